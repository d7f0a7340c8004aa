#include "tests/support/test_endpoint.h"

#include <utility>

namespace wharf::test {

template <typename Method, typename... Arguments>
Operation TestEndpoint::Start(Method method, const Arguments&... arguments) const {
  return worker_->Start([&](void* context) { return (ref().*method)(arguments..., context); });
}

Operation TestEndpoint::Send(uint64_t tag, Bytes data) const {
  return Start(&EndpointRef::Send, tag, data);
}

Operation TestEndpoint::SendParts(uint64_t tag, Parts parts, const SendOptions& options) const {
  return Start(&EndpointRef::SendParts, tag, parts, options);
}

Operation TestEndpoint::Lend(uint64_t tag, Bytes data) const {
  return Start(&EndpointRef::Lend, tag, data);
}

Operation TestEndpoint::Receive(uint64_t tag, MutableBytes buffer) const {
  return Start(&EndpointRef::Receive, tag, buffer);
}

Operation TestEndpoint::Flush() const { return Start(&EndpointRef::Flush); }

Operation TestEndpoint::Put(Bytes data, const Handle& handle, uint64_t offset) const {
  return Start(&EndpointRef::Put, data, handle, offset);
}

Operation TestEndpoint::Get(MutableBytes buffer, const Handle& handle, uint64_t offset) const {
  return Start(&EndpointRef::Get, buffer, handle, offset);
}

Operation TestEndpoint::PutBatch(std::span<const Block> blocks) const {
  return Start(&EndpointRef::PutBatch, blocks);
}

Operation TestEndpoint::PutAndNotify(std::span<const Block> blocks, uint64_t immediate) const {
  return Start(&EndpointRef::PutAndNotify, blocks, immediate);
}

Operation TestEndpoint::GetBatch(std::span<const Block> blocks) const {
  return Start(&EndpointRef::GetBatch, blocks);
}

Operation TestEndpoint::FetchAdd(const Handle& handle, uint64_t offset, uint64_t addend,
                                 uint64_t* previous) const {
  return Start(&EndpointRef::FetchAdd, handle, offset, addend, previous);
}

Operation TestEndpoint::ApplyAtomic(const Handle& handle, uint64_t offset,
                                    const wharf_atomic_t& atomic, void* previous) const {
  return Start(&EndpointRef::ApplyAtomic, handle, offset, atomic, previous);
}

Operation TestEndpoint::Swap(const Handle& handle, uint64_t offset, uint64_t value,
                             uint64_t* previous) const {
  return Start(&EndpointRef::Swap, handle, offset, value, previous);
}

Operation TestEndpoint::CompareSwap(const Handle& handle, uint64_t offset, uint64_t expected,
                                    uint64_t value, uint64_t* previous) const {
  return Start(&EndpointRef::CompareSwap, handle, offset, expected, value, previous);
}

Operation TestEndpoint::Fence() const {
  return worker_->Start([&](void*) { return ref().Fence(); });
}

Operation TestEndpoint::Close(wharf_close_mode_t mode) const {
  return worker_->Try(
      [&](void* context) { return wharf_close(worker_->get(), id_, mode, context); });
}

Status TestEndpoint::AwaitConnected(Caller caller) const {
  std::optional<Event> news;
  worker_->driver().Until(
      [&] {
        return (news = worker_->TakeNews(WHARF_EVENT_CONNECTED, id_)) ||
               (news = worker_->TakeNews(WHARF_EVENT_ENDED, id_));
      },
      caller);
  return news->status;
}

Status TestEndpoint::AwaitEnd(Caller caller) const {
  return worker_->AwaitNews(WHARF_EVENT_ENDED, id_, caller).status;
}

TestEndpoint StartConnect(TestWorker& from, const std::string& address,
                          const ConnectOptions& options) {
  return {from, from->Connect(address, options).Release().id()};
}

TestEndpoint Connect(TestWorker& from, const std::string& address, const ConnectOptions& options) {
  const TestEndpoint endpoint = StartConnect(from, address, options);
  if (const Status status = endpoint.AwaitConnected(); status != WHARF_OK) {
    throw Error(status, "connecting to " + address + ": " + endpoint.ref().Query().error);
  }
  return endpoint;
}

Connection Connect(TestWorker& from, TestWorker& to, const ConnectOptions& options) {
  return {.out = Connect(from, to->address(), options), .in = AwaitAccepted(to)};
}

TestEndpoint AwaitAccepted(TestWorker& worker, Caller caller) {
  return {worker, worker.AwaitNews(WHARF_EVENT_ACCEPTED, WHARF_ANY_ENDPOINT, caller).endpoint};
}

void RoundTrip(TestWorker& from, TestWorker& to) {
  const auto [out, in] = Connect(from, to);
  EXPECT_EQ(out.Close().Result(), WHARF_OK);
  EXPECT_EQ(in.AwaitEnd(), WHARF_ERR_CLOSED);
  in.Close().Await();
}

testing::AssertionResult CarriesMessages(const Connection& connection) {
  constexpr uint64_t kTag = 0xca5513d;
  const auto [out, in] = connection;
  for (const auto& [from, to] : {std::pair(out, in), std::pair(in, out)}) {
    uint64_t received = 0;
    Status status = from.Send(kTag, AsBytes(kTag)).Result();
    if (status == WHARF_OK) {
      status = to.Receive(kTag, AsMutableBytes(received)).Result();
    }
    if (status != WHARF_OK || received != kTag) {
      return testing::AssertionFailure() << wharf_status_string(status) << ", with " << received;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace wharf::test
