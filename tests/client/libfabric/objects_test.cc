// Discovery, address vectors, completion queues, waiting and threads.
#include <rdma/fi_rma.h>

#include <cstring>
#include <thread>
#include <utility>

#include "tests/client/libfabric/party.h"
#include "transport/os/wakeup.h"

namespace wharf::test {
namespace {

Node& Near() { return Cluster::nodes().first(); }

std::string Print(const Party& party) {
  std::array<char, 128> text{};
  size_t length = text.size();
  return fi_av_straddr(party.av.get(), party.name.data(), text.data(), &length);
}

void Inject(const Party& from, fi_addr_t to, uint64_t tag) {
  Must(Retry([&] { return fi_tinjectdata(from.ep(), "x", 1, 9, to, tag); }));
}

void Post(const Party& party, uint64_t tag, void* context = nullptr) {
  static thread_local char buffer;
  Must(fi_trecv(party.ep(), &buffer, 1, nullptr, FI_ADDR_UNSPEC, tag, 0, context));
}

TEST(Discovery, StepsAsideFromWhatItCannotDo) {
  EXPECT_TRUE(GetInfo(Near().runtime_dir()));
  EXPECT_FALSE(GetInfo(TempDir().path()));
  const std::vector<std::function<void(fi_info&)>> demands = {
      [](fi_info& hints) { hints.ep_attr->type = FI_EP_MSG; },
      [](fi_info& hints) { hints.caps = FI_MSG | FI_MULTI_RECV; },
      [](fi_info& hints) { hints.caps = FI_TAGGED | FI_HMEM; },
      [](fi_info& hints) { hints.addr_format = FI_SOCKADDR_IN; },
      [](fi_info& hints) { hints.tx_attr->msg_order = FI_ORDER_WAW; },
      [](fi_info& hints) { hints.tx_attr->inject_size = 16385; },
      [](fi_info& hints) { hints.tx_attr->tclass = fi_tc_dscp_set(46); },
      [](fi_info& hints) { hints.ep_attr->mem_tag_format = UINT64_MAX; },
      [](fi_info& hints) { hints.domain_attr->data_progress = FI_PROGRESS_AUTO; },
      [](fi_info& hints) { hints.domain_attr->mr_mode = FI_MR_BASIC; },
      [](fi_info& hints) { hints.domain_attr->cntr_cnt = 1; },
  };
  for (size_t i = 0; i < demands.size(); ++i) {
    EXPECT_FALSE(GetInfo(Near().runtime_dir(), {.hints = demands[i]})) << "demand " << i;
  }
}

TEST(Discovery, GivesOnlyThePrimaryCapabilitiesAskedForAndDemandsNothing) {
  const Info info = GetInfo(Near().runtime_dir(), {.hints = [](fi_info& hints) {
                              hints.caps = FI_TAGGED;
                              hints.mode = FI_CONTEXT;
                              hints.domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR;
                            }});
  ASSERT_TRUE(info);
  EXPECT_EQ(info->caps, FI_TAGGED | FI_SEND | FI_RECV | FI_LOCAL_COMM | FI_REMOTE_COMM);
  EXPECT_EQ(info->mode, 0);
  EXPECT_EQ(info->src_addrlen, sizeof(FabricName));
  EXPECT_EQ(info->domain_attr->mr_mode, 0);
  EXPECT_EQ(info->domain_attr->data_progress, FI_PROGRESS_MANUAL);
}

TEST(Classes, ComeFromTheEnvironmentOrElseFromTclass) {
  const PartyOptions fast = {
      .hints = [](fi_info& hints) { hints.domain_attr->tclass = FI_TC_LOW_LATENCY; }};
  EXPECT_TRUE(Print(Party(Near())).ends_with("?class=default"));
  EXPECT_TRUE(Print(Party(Near(), fast)).ends_with("?class=latency"));
  setenv("FI_WHARF_CLASS", "gold", 1);
  EXPECT_TRUE(Print(Party(Near(), fast)).ends_with("?class=gold"));
  for (const char* unknown : {"unheard-of", "no name"}) {
    setenv("FI_WHARF_CLASS", unknown, 1);
    EXPECT_THROW(Party{Near()}, std::runtime_error);
  }
  unsetenv("FI_WHARF_CLASS");
}

TEST(Classes, AreTheTenantsOwnUnlessNamed) {
  const Node node(
      {.policy = "[policy.tenants.default]\nclasses = ['bulk']\ndefault_class = 'bulk'"});
  EXPECT_TRUE(Print(Party(node)).ends_with("?class=bulk"));
  const PartyOptions fast = {
      .hints = [](fi_info& hints) { hints.tx_attr->tclass = FI_TC_LOW_LATENCY; }};
  EXPECT_THROW(Party(node, fast), std::runtime_error);
}

TEST(AddressVectors, RefuseWhatIsNoNameAndReuseTheLowestIndex) {
  for (const fi_av_type type : {FI_AV_MAP, FI_AV_TABLE}) {
    const Party party(Near(),
                      {.hints = [&](fi_info& hints) { hints.domain_attr->av_type = type; }});
    std::array names = {party.name, FabricName{}, party.name, party.name};
    names[2].fill('x');
    std::array<fi_addr_t, 4> addresses{};
    std::array<int, 4> errors{};
    EXPECT_EQ(fi_av_insert(party.av.get(), &names, 4, addresses.data(), FI_SYNC_ERR, &errors), 2);
    EXPECT_EQ(addresses, (std::array<fi_addr_t, 4>{0, FI_ADDR_NOTAVAIL, FI_ADDR_NOTAVAIL, 1}));
    EXPECT_EQ(errors, (std::array{0, FI_EINVAL, FI_EINVAL, 0}));

    FabricName found{};
    size_t length = found.size();
    Must(fi_av_remove(party.av.get(), addresses.data(), 1, 0));
    EXPECT_EQ(fi_av_lookup(party.av.get(), 0, &found, &length), -FI_EINVAL);
    EXPECT_EQ(fi_av_lookup(party.av.get(), 1, &found, &length), 0);
    EXPECT_EQ(found, party.name);
    EXPECT_EQ(party.Insert(party), 0);
  }
}

TEST(Objects, CannotBeClosedWhileInUse) {
  const Party party(Near());
  for (fid* object : {&party.fabric->fid, &party.domain->fid, &party.av->fid, &party.tx->fid}) {
    EXPECT_EQ(fi_close(object), -FI_EBUSY);
  }
}

TEST(Memory, IsServedByLaterEndpointsUnderAKeyOfEitherSidesChoice) {
  for (const int mode : {0, FI_MR_PROV_KEY}) {
    Party party(Near(), {.hints = [&](fi_info& hints) { hints.domain_attr->mr_mode = mode; }});
    char memory = 0;
    const Owned<fid_mr> region = party.Register(&memory, 1, FI_REMOTE_WRITE, 7);
    const uint64_t key = fi_mr_key(region.get());
    EXPECT_EQ(key == 7, mode == 0);
    if (fid_mr* same = nullptr; mode == 0) {
      EXPECT_EQ(fi_mr_reg(party.domain.get(), &memory, 1, FI_REMOTE_READ, 0, 7, 0, &same, nullptr),
                -FI_ENOKEY);
    }
    party.OpenEndpoint();
    const fi_addr_t self = party.Insert(party);
    Must(Retry([&] { return fi_write(party.ep(), "w", 1, nullptr, self, 0, key, nullptr); }));
    EXPECT_EQ(Next(party.tx).err, 0);
    EXPECT_EQ(memory, 'w');
  }
}

TEST(Completions, ComeInEveryFormat) {
  for (const auto& [format, size] : {std::pair(FI_CQ_FORMAT_CONTEXT, sizeof(fi_cq_entry)),
                                     std::pair(FI_CQ_FORMAT_MSG, sizeof(fi_cq_msg_entry)),
                                     std::pair(FI_CQ_FORMAT_DATA, sizeof(fi_cq_data_entry)),
                                     std::pair(FI_CQ_FORMAT_TAGGED, sizeof(fi_cq_tagged_entry))}) {
    Party party(Near(), {.format = format});
    const fi_addr_t self = party.Insert(party);
    const fi_cq_tagged_entry entry = {
        &party, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA, 1, nullptr, 9, 3};
    std::array<char, 3 * sizeof entry> expected{};
    for (size_t i = 0; i < 2; ++i) {
      Post(party, 3, &party);
      Inject(party, self, 3);
      std::memcpy(&expected[i * size], &entry, size);
    }
    decltype(expected) entries{};
    const ssize_t count = Retry([&] { return fi_cq_read(party.rx.get(), &entries, 3); });
    ASSERT_EQ(count, format == FI_CQ_FORMAT_TAGGED ? 1 : 2);
    if (count == 1) {
      EXPECT_EQ(fi_cq_read(party.rx.get(), &entries[size], 2), 1);
    }
    EXPECT_EQ(entries, expected);
  }
}

TEST(Completions, AreSelectiveExceptForErrors) {
  const Party party(Near(), {.bind_flags = FI_SELECTIVE_COMPLETION});
  fi_msg message = {nullptr, nullptr, 0, party.Insert(party), nullptr, 0};
  int wanted = 0;
  Must(fi_recvmsg(party.ep(), &message, 0));
  Must(Retry([&] { return fi_sendmsg(party.ep(), &message, 0); }));
  message.context = &wanted;
  Must(fi_recvmsg(party.ep(), &message, FI_COMPLETION));
  Must(fi_sendmsg(party.ep(), &message, FI_COMPLETION));
  EXPECT_EQ(Next(party.tx).op_context, &wanted);
  EXPECT_EQ(Next(party.rx).op_context, &wanted);
  Must(fi_recvmsg(party.ep(), &message, 0));
  Must(fi_cancel(&party.ep()->fid, &wanted));
  EXPECT_EQ(Next(party.rx).err, FI_ECANCELED);
}

TEST(Waiting, EndsWithTheTimeoutOrASignal) {
  const Party party(Near());
  fi_cq_tagged_entry entry{};
  const TimePoint start = Clock::now();
  EXPECT_EQ(fi_cq_sread(party.rx.get(), &entry, 1, nullptr, 20), -FI_EAGAIN);
  EXPECT_GE(Clock::now() - start, std::chrono::milliseconds(20));
  const std::jthread signaller([&] { fi_cq_signal(party.rx.get()); });
  EXPECT_EQ(fi_cq_sread(party.rx.get(), &entry, 1, nullptr, -1), -FI_EAGAIN);
}

TEST(Waiting, ADescriptorWakesItsSleeperWhateverOtherCallsComeBetween) {
  const Party sender(Near());
  const Party sleeper(Near());
  const fi_addr_t to = sender.Insert(sleeper);
  Post(sleeper, 1);
  Inject(sender, to, 1);
  Next(sleeper.rx);

  Post(sleeper, 1);
  int fd = -1;
  fid* queue = &sleeper.rx->fid;
  Must(fi_control(queue, FI_GETWAIT, &fd));
  ASSERT_TRUE(Eventually([&] {
    return IsEmpty(sleeper.rx) && fi_trywait(sleeper.fabric.get(), &queue, 1) == 0 &&
           !Await(fd, POLLIN, Clock::now() + std::chrono::milliseconds(5));
  }));
  EXPECT_TRUE(IsEmpty(sleeper.tx));
  std::thread([&] { EXPECT_TRUE(IsEmpty(sleeper.rx)); }).join();
  Inject(sender, to, 1);
  EXPECT_TRUE(Await(fd, POLLIN, Clock::now() + kPatience));
  EXPECT_EQ(Next(sleeper.rx).tag, 1);
}

TEST(Threads, ShareAnEndpointWhileOthersSleepOnItsQueues) {
  constexpr uint64_t kSenders = 3;
  constexpr uint64_t kEach = 2000;
  const Party party(Near());
  const fi_addr_t self = party.Insert(party);
  const auto collect = [](fid_cq* queue) {
    uint64_t count = 0;
    for (fi_cq_tagged_entry entry{}; count < kSenders * kEach; ++count) {
      ASSERT_EQ(fi_cq_sread(queue, &entry, 1, nullptr, 30'000), 1) << "after " << count;
    }
  };
  std::array<std::array<uint64_t, kEach>, kSenders> received{};
  {
    std::vector<std::jthread> threads;
    threads.emplace_back(collect, party.tx.get());
    threads.emplace_back(collect, party.rx.get());
    for (uint64_t tag = 0; tag < kSenders; ++tag) {
      threads.emplace_back([&, tag] {
        for (uint64_t i = 0; i < kEach; ++i) {
          ASSERT_EQ(fi_trecv(party.ep(), &received[tag][i], 8, nullptr, self, tag, 0, nullptr), 0);
          ASSERT_EQ(Retry([&] { return fi_tsend(party.ep(), &i, 8, nullptr, self, tag, nullptr); }),
                    0);
        }
      });
    }
  }
  for (const auto& numbers : received) {
    for (uint64_t i = 0; i < kEach; ++i) {
      ASSERT_EQ(numbers[i], i);
    }
  }
}

}  // namespace
}  // namespace wharf::test
