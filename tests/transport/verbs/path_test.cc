#include "transport/verbs/path.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

namespace wharf::verbs {
namespace {

using testing::HasSubstr;

constexpr ibv_gid_type kV1 = IBV_GID_TYPE_ROCE_V1;
constexpr ibv_gid_type kV2 = IBV_GID_TYPE_ROCE_V2;

Gid GidOf(const std::string& address) { return Gid::Parse(address).value(); }
Address Roce(const std::string& address) { return {.gid = GidOf(address), .mtu_bytes = 4096}; }

Port ActivePort(std::vector<GidEntry> gids, uint16_t lid = 0) {
  return {.device = "test0",
          .number = 1,
          .state = IBV_PORT_ACTIVE,
          .ethernet = lid == 0,
          .lid = lid,
          .mtu_bytes = 1024,
          .gids = std::move(gids)};
}

// `routes` gives the source address for each destination.
absl::StatusOr<Path> Choose(const Port& port, const std::vector<Address>& remotes,
                            const std::map<std::string, std::string>& routes = {}) {
  return ChoosePath(UsableAddresses(port, 0), remotes,
                    [&](const Gid& destination) -> std::optional<Gid> {
                      for (const auto& [to, from] : routes) {
                        if (GidOf(to) == destination) {
                          return GidOf(from);
                        }
                      }
                      return std::nullopt;
                    });
}

std::string ErrorOf(const absl::StatusOr<Path>& path) {
  return std::string(path.status().message());
}

TEST(PathTest, PassesOverLinkLocalAndRoceV1EntriesAndHoles) {
  const Port port = ActivePort({{0, GidOf("fe80::1"), kV1},
                                {1, GidOf("fe80::1"), kV2},
                                {6, GidOf("192.0.2.1"), kV1},
                                {9, GidOf("192.0.2.1"), kV2}});
  EXPECT_EQ(UsableAddresses(port, 0).size(), 1);
  EXPECT_EQ(Choose(port, {Roce("192.0.2.2")}, {{"192.0.2.2", "192.0.2.1"}}).value().local.gid_index,
            9);
}

TEST(PathTest, OfTwoAddressesTakesTheSourceOfTheRoute) {
  const Port port = ActivePort({{1, GidOf("192.0.2.1"), kV2}, {2, GidOf("198.51.100.1"), kV2}});
  const Path path = Choose(port, {Roce("203.0.113.2")}, {{"203.0.113.2", "198.51.100.1"}}).value();
  EXPECT_EQ(path.local.gid_index, 2);
}

TEST(PathTest, AnIpv6OnlyPortReachesThePeersIpv6Address) {
  const Port port = ActivePort({{0, GidOf("fe80::1"), kV2}, {1, GidOf("2001:db8::1"), kV2}});
  const Path path = Choose(port, {Roce("192.0.2.2"), Roce("2001:db8::2")},
                           {{"192.0.2.2", "198.51.100.1"}, {"2001:db8::2", "2001:db8::1"}})
                        .value();
  EXPECT_EQ(path.local.gid_index, 1);
  EXPECT_EQ(path.remote, Roce("2001:db8::2"));
}

TEST(PathTest, SaysWhyEachRemoteAddressIsOutOfReach) {
  const Port port = ActivePort({{0, GidOf("192.0.2.1"), kV1}});
  EXPECT_EQ(
      ErrorOf(Choose(port, {Roce("192.0.2.2"), Roce("2001:db8::2")}, {{"192.0.2.2", "192.0.2.1"}})),
      "the route to GID ::ffff:192.0.2.2 leaves from ::ffff:192.0.2.1, which is no RoCE v2 "
      "GID of an active port; there is no route to GID 2001:db8::2");
}

TEST(PathTest, APortThatIsDownHasNoAddress) {
  Port port = ActivePort({{1, GidOf("192.0.2.1"), kV2}});
  port.state = IBV_PORT_DOWN;
  EXPECT_TRUE(UsableAddresses(port, 0).empty());
}

TEST(PathTest, InfinibandGoesByLidWithinItsSubnet) {
  const Port port = ActivePort({{0, GidOf("fe80::1"), IBV_GID_TYPE_IB}}, /*lid=*/7);
  const Path path = Choose(port, {Roce("192.0.2.2"), {GidOf("fe80::2"), 8, 4096}}).value();
  const ibv_ah_attr vector = AddressVector(path, 37, 3);
  EXPECT_EQ(vector.dlid, 8);
  EXPECT_EQ(vector.sl, 3);
  EXPECT_EQ(vector.is_global, 0);
  EXPECT_THAT(ErrorOf(Choose(port, {{GidOf("fec0::2"), 8, 4096}})), HasSubstr("subnet of LID 8"));
}

TEST(PathTest, OnRoceTheDscpIsTheTopSixBitsOfTheTrafficClass) {
  const Port port = ActivePort({{3, GidOf("192.0.2.1"), kV2}});
  const Path path = Choose(port, {Roce("192.0.2.2")}, {{"192.0.2.2", "192.0.2.1"}}).value();
  const ibv_ah_attr vector = AddressVector(path, 37, 0);
  EXPECT_EQ(vector.is_global, 1);
  EXPECT_EQ(vector.grh.sgid_index, 3);
  EXPECT_EQ(vector.grh.traffic_class, 0x94);
}

}  // namespace
}  // namespace wharf::verbs
