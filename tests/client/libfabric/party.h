// Users of the provider, through libfabric's own API.
#ifndef WHARF_TESTS_CLIENT_LIBFABRIC_PARTY_H_
#define WHARF_TESTS_CLIENT_LIBFABRIC_PARTY_H_

#include <gtest/gtest.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#include <array>
#include <cstdlib>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "tests/support/node.h"
#include "tests/support/patience.h"
#include "tests/support/process.h"

namespace wharf::test {

using Info = std::unique_ptr<fi_info, decltype(&fi_freeinfo)>;
using FabricName = std::array<char, FI_NAME_MAX>;

struct CloseFid {
  void operator()(auto* object) const { EXPECT_EQ(fi_close(&object->fid), 0); }
};
template <typename T>
using Owned = std::unique_ptr<T, CloseFid>;

inline void Must(ssize_t result) {
  if (result < 0) {
    throw std::runtime_error(fi_strerror(static_cast<int>(-result)));
  }
}

// The object that `open` stores through its argument.
template <typename T, typename Open>
Owned<T> Make(Open open) {
  T* object = nullptr;
  Must(open(&object));
  return Owned<T>(object);
}

// Two daemons that serve all tests.
class Cluster : public testing::Environment {
 public:
  static NodePair& nodes() { return *instance; }

 private:
  void SetUp() override {
    setenv("FI_PROVIDER", "wharf", 1);
    setenv("FI_PROVIDER_PATH", RunfilePath("client/libfabric").c_str(), 1);
    instance = std::make_unique<NodePair>();
  }
  void TearDown() override { instance.reset(); }

  static inline std::unique_ptr<NodePair> instance;
  static const testing::Environment* const kRegistered;
};
inline const testing::Environment* const Cluster::kRegistered =
    testing::AddGlobalTestEnvironment(new Cluster);

struct PartyOptions {
  std::function<void(fi_info&)> hints = [](fi_info& /*hints*/) {};
  fi_cq_format format = FI_CQ_FORMAT_TAGGED;
  uint64_t bind_flags = 0;
};

// Null if the provider steps aside.
inline Info GetInfo(const std::string& runtime_dir, const PartyOptions& options = {}) {
  setenv("WHARF_RUNTIME_DIR", runtime_dir.c_str(), 1);
  const Info hints(fi_allocinfo(), fi_freeinfo);
  options.hints(*hints);
  fi_info* info = nullptr;
  const int result = fi_getinfo(fi_version(), nullptr, nullptr, 0, hints.get(), &info);
  Must(result == -FI_ENODATA ? 0 : result);
  return {info, fi_freeinfo};
}

struct Result : fi_cq_err_entry {
  fi_addr_t source = FI_ADDR_NOTAVAIL;
};

// An endpoint in a domain of its own, with a queue for each direction.
struct Party {
  explicit Party(const Node& node, const PartyOptions& options = {})
      : info(GetInfo(node.runtime_dir(), options)) {
    Must(info ? 0 : -FI_ENODATA);
    fabric = Make<fid_fabric>([&](auto out) { return fi_fabric(info->fabric_attr, out, nullptr); });
    domain = Make<fid_domain>(
        [&](auto out) { return fi_domain(fabric.get(), info.get(), out, nullptr); });
    fi_av_attr av_attributes{};
    av_attributes.type = info->domain_attr->av_type;
    av = Make<fid_av>(
        [&](auto out) { return fi_av_open(domain.get(), &av_attributes, out, nullptr); });
    fi_cq_attr cq_attributes{};
    cq_attributes.format = options.format;
    cq_attributes.wait_obj = FI_WAIT_FD;
    for (Owned<fid_cq>* queue : {&tx, &rx}) {
      *queue = Make<fid_cq>(
          [&](auto out) { return fi_cq_open(domain.get(), &cq_attributes, out, nullptr); });
    }
    OpenEndpoint(options.bind_flags);
  }

  void OpenEndpoint(uint64_t bind_flags = 0) {
    endpoint =
        Make<fid_ep>([&](auto out) { return fi_endpoint(domain.get(), info.get(), out, nullptr); });
    Must(fi_ep_bind(ep(), &av->fid, 0));
    Must(fi_ep_bind(ep(), &tx->fid, FI_TRANSMIT | bind_flags));
    Must(fi_ep_bind(ep(), &rx->fid, FI_RECV | bind_flags));
    Must(fi_enable(ep()));
    size_t length = name.size();
    Must(fi_getname(&ep()->fid, name.data(), &length));
  }

  fid_ep* ep() const { return endpoint.get(); }

  fi_addr_t Insert(const Party& other) const {
    fi_addr_t address = FI_ADDR_NOTAVAIL;
    EXPECT_EQ(fi_av_insert(av.get(), other.name.data(), 1, &address, 0, nullptr), 1);
    return address;
  }

  Owned<fid_mr> Register(void* data, size_t length, uint64_t access, uint64_t key) const {
    return Make<fid_mr>([&](auto out) {
      return fi_mr_reg(domain.get(), data, length, access, 0, key, 0, out, nullptr);
    });
  }

  void Progress() const { fi_cq_read(tx.get(), nullptr, 0); }

  const Info info;
  Owned<fid_fabric> fabric;
  Owned<fid_domain> domain;
  Owned<fid_av> av;
  Owned<fid_cq> tx;
  Owned<fid_cq> rx;
  Owned<fid_ep> endpoint;
  FabricName name{};
};

// Repeats a call until it answers anything but -FI_EAGAIN, while these parties make progress.
template <typename Call>
ssize_t Retry(Call call, const std::vector<const Party*>& active = {}) {
  const TimePoint deadline = Clock::now() + kPatience;
  ssize_t result = 0;
  while ((result = call()) == -FI_EAGAIN && Clock::now() < deadline) {
    for (const Party* party : active) {
      party->Progress();
    }
  }
  return result;
}

// The queue's next success or error.
inline Result Next(const Owned<fid_cq>& queue, const std::vector<const Party*>& active = {}) {
  Result result{};
  const ssize_t count =
      Retry([&] { return fi_cq_readfrom(queue.get(), &result, 1, &result.source); }, active);
  Must(count == -FI_EAVAIL ? fi_cq_readerr(queue.get(), &result, 0) : count);
  return result;
}

inline bool IsEmpty(const Owned<fid_cq>& queue) {
  return fi_cq_read(queue.get(), nullptr, 0) == -FI_EAGAIN;
}

}  // namespace wharf::test

#endif  // WHARF_TESTS_CLIENT_LIBFABRIC_PARTY_H_
