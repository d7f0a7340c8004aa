#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <string>
#include <vector>

#include "client/tools/perf/workloads.h"

namespace wharf::tools {
namespace {

// Endpoints keep no order among each other, so in a connect run the tag numbers the message.
constexpr int kIndexShift = 8;
constexpr Match kAnyNumberedMessage = {.tag = kDataTag, .mask = (1 << kIndexShift) - 1};

Bytes Prepare(const Plan& plan, const Buffers& buffers, uint64_t index) {
  if (plan.verify) [[unlikely]] {
    buffers.Write(index);
  }
  return buffers.For(index);
}

// Out of line, or the compiler would not inline Inspect() into the measured loops.
[[gnu::noinline]] void VerifyMessage(uint64_t message, uint64_t length, const Buffers& buffers,
                                     uint64_t index) {
  if (length != buffers.For(index).size()) {
    throw std::runtime_error("verification failed: message " + std::to_string(message) + " has " +
                             std::to_string(length) + " bytes");
  }
  buffers.Verify(index, message);
}

// The message has arrived in the buffer for `index`.
void Inspect(const Plan& plan, uint64_t message, const Operation& receive, const Buffers& buffers,
             uint64_t index) {
  if (plan.verify) [[unlikely]] {
    VerifyMessage(message, receive.length, buffers, index);
  }
}

}  // namespace

void Ping(Side& client, Phase phase, Histogram& round_trips) {
  using Clock = std::chrono::steady_clock;
  Conversation& conversation = client.conversation;
  Operation send;
  Operation receive;
  Clock::time_point previous;
  for (uint64_t i = phase.begin; i < phase.end; ++i) {
    conversation.StartSend(conversation.peer(), kDataTag, Prepare(client.plan, client.buffers, i),
                           send);
    // A round trip is timed from send to send, so the clock is read while a message travels.
    const Clock::time_point now = Clock::now();
    if (i > phase.begin) {
      round_trips.Add(now - previous);
    }
    previous = now;
    conversation.position.store(i, std::memory_order_relaxed);
    conversation.StartReceive(kDataTag, client.replies.For(i), receive);
    conversation.Await(receive);
    conversation.Await(send);
    Inspect(client.plan, i, receive, client.replies, i);
  }
  round_trips.Add(Clock::now() - previous);
}

void Pong(Side& server, Phase phase) {
  Conversation& conversation = server.conversation;
  Operation send;
  Operation receive;
  for (uint64_t i = phase.begin; i < phase.end; ++i) {
    conversation.StartReceive(kDataTag, server.buffers.For(i), receive);
    conversation.Await(receive);
    conversation.Await(send);
    Inspect(server.plan, i, receive, server.buffers, i);
    conversation.StartSend(conversation.peer(), kDataTag, Prepare(server.plan, server.replies, i),
                           send);
  }
  conversation.Await(send);
}

void SendMessages(Side& client, Phase phase) {
  const EndpointRef peer = client.conversation.peer();
  client.conversation.Pipeline(
      phase, client.plan.window,
      [&](uint64_t i, Operation* send) {
        return peer.Send(kDataTag, Prepare(client.plan, client.buffers, i), send);
      },
      [](uint64_t, const Operation&) {});
  client.conversation.AwaitSignal();
}

void ReceiveMessages(Side& server, Phase phase) {
  Worker& worker = server.conversation.worker();
  server.conversation.Pipeline(
      phase, server.plan.window,
      [&](uint64_t i, Operation* receive) {
        return worker.Receive(Tag(kDataTag), server.buffers.For(i), receive);
      },
      [&](uint64_t i, const Operation& receive) {
        Inspect(server.plan, i, receive, server.buffers, i);
      });
  server.conversation.Signal();
}

void ConnectEndpoints(Side& client, Phase phase, const std::string& address,
                      const ConnectOptions& options) {
  Conversation& conversation = client.conversation;
  const uint64_t window = client.plan.window;
  std::vector<EndpointRef> connecting(window);
  uint64_t next = phase.begin;
  for (uint64_t i = phase.begin; i < phase.end; ++i) {
    for (; next < std::min(i + window, phase.end); ++next) {
      connecting[next % window] = conversation.worker().Connect(address, options).Release();
    }
    conversation.AwaitEndpoints(i - phase.begin + 1);
    conversation.position.store(i, std::memory_order_relaxed);
    Operation send;
    conversation.StartSend(connecting[i % window], i << kIndexShift | kDataTag,
                           Prepare(client.plan, client.buffers, i), send);
    conversation.Await(send);
  }
  conversation.AwaitSignal();
}

void AcceptEndpoints(Side& server, Phase phase) {
  Worker& worker = server.conversation.worker();
  server.conversation.Pipeline(
      phase, server.plan.window,
      [&](uint64_t i, Operation* receive) {
        return worker.Receive(kAnyNumberedMessage, server.buffers.For(i), receive);
      },
      [&](uint64_t i, const Operation& receive) {
        Inspect(server.plan, receive.tag >> kIndexShift, receive, server.buffers, i);
      });
  server.conversation.Signal();
}

}  // namespace wharf::tools
