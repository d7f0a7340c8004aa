#ifndef WHARF_TESTS_SUPPORT_TEST_ENDPOINT_H_
#define WHARF_TESTS_SUPPORT_TEST_ENDPOINT_H_

#include <gtest/gtest.h>

#include <cstdint>
#include <span>
#include <string>

#include "tests/support/driver.h"
#include "wharf/wharf.hpp"

namespace wharf::test {

// Names an endpoint, and starts its operations through TestWorker::Start().
class TestEndpoint {
 public:
  TestEndpoint(TestWorker& worker, wharf_endpoint_t id) : worker_(&worker), id_(id) {}

  TestWorker& worker() const { return *worker_; }
  wharf_endpoint_t id() const { return id_; }
  EndpointRef ref() const { return worker()->endpoint(id_); }

  Operation Send(uint64_t tag, Bytes data) const;
  Operation SendParts(uint64_t tag, Parts parts, const SendOptions& options = {}) const;
  Operation Lend(uint64_t tag, Bytes data) const;
  Operation Receive(uint64_t tag, MutableBytes buffer) const;
  Operation Flush() const;
  Operation Put(Bytes data, const Handle& handle, uint64_t offset = 0) const;
  Operation Get(MutableBytes buffer, const Handle& handle, uint64_t offset = 0) const;
  Operation PutBatch(std::span<const Block> blocks) const;
  Operation PutAndNotify(std::span<const Block> blocks, uint64_t immediate) const;
  Operation GetBatch(std::span<const Block> blocks) const;
  Operation FetchAdd(const Handle& handle, uint64_t offset, uint64_t addend,
                     uint64_t* previous = nullptr) const;
  Operation Swap(const Handle& handle, uint64_t offset, uint64_t value,
                 uint64_t* previous = nullptr) const;
  Operation CompareSwap(const Handle& handle, uint64_t offset, uint64_t expected, uint64_t value,
                        uint64_t* previous = nullptr) const;
  Operation ApplyAtomic(const Handle& handle, uint64_t offset, const wharf_atomic_t& atomic,
                        void* previous = nullptr) const;
  Operation Fence() const;
  Operation Close(wharf_close_mode_t mode = WHARF_CLOSE_GRACEFUL) const;

  // WHARF_OK, or why it failed to connect.
  Status AwaitConnected(Caller caller = Caller::current()) const;
  Status AwaitEnd(Caller caller = Caller::current()) const;

 private:
  template <typename Method, typename... Arguments>
  Operation Start(Method method, const Arguments&... arguments) const;

  TestWorker* worker_;
  wharf_endpoint_t id_;
};

struct Connection {
  TestEndpoint out;  // The side that connected.
  TestEndpoint in;
};

TestEndpoint StartConnect(TestWorker& from, const std::string& address,
                          const ConnectOptions& options = {});
// These return open endpoints, or throw.
TestEndpoint Connect(TestWorker& from, const std::string& address,
                     const ConnectOptions& options = {});
Connection Connect(TestWorker& from, TestWorker& to, const ConnectOptions& options = {});
// The next connection to the worker's own address.
TestEndpoint AwaitAccepted(TestWorker& worker, Caller caller = Caller::current());

// Lets whatever the two workers have set going take effect, before a test expects that something
// has not happened. It goes there and back on an endpoint of its own, and sends no message.
void RoundTrip(TestWorker& from, TestWorker& to);

// Whether a message gets through, in each direction.
testing::AssertionResult CarriesMessages(const Connection& connection);

inline iovec Part(MutableBytes bytes) { return {bytes.data(), bytes.size()}; }

inline Block BlockAt(MutableBytes local, const Handle& handle, uint64_t offset = 0) {
  return {.local = local.data(), .length = local.size(), .handle = &handle, .offset = offset};
}

}  // namespace wharf::test

#endif  // WHARF_TESTS_SUPPORT_TEST_ENDPOINT_H_
