#include <algorithm>
#include <atomic>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "client/tools/perf/workloads.h"

namespace wharf::tools {
namespace {

// The server sees no single operation, so a verified phase goes a window at a time, with signals
// in between. Any other is one round.
void ForEachRound(const Plan& plan, Phase phase, auto run) {
  const uint64_t length = plan.verify ? plan.window : phase.end - phase.begin;
  for (uint64_t begin = phase.begin; begin < phase.end; begin += length) {
    run(Phase{begin, std::min(begin + length, phase.end)});
  }
}

void Prepare(const Side& side, Phase round) {
  for (uint64_t i = round.begin; side.plan.verify && i < round.end; ++i) {
    side.buffers.Write(i);
  }
}

void Inspect(const Side& side, Phase round) {
  for (uint64_t i = round.begin; side.plan.verify && i < round.end; ++i) {
    side.buffers.Verify(i, i);
  }
}

// Calls `start(blocks, operation)` for each batch, at the same offsets here and there.
void MoveBlocks(Side& client, Phase round, const Handle& remote, auto start) {
  const Plan& plan = client.plan;
  std::vector<Block> blocks(plan.batch);
  client.conversation.Pipeline(
      round, plan.window,
      [&](uint64_t i, Operation* operation) {
        // Last block first: like a real scatter, no block continues the one before it.
        uint64_t offset = client.buffers.OffsetFor(i) + plan.operation_bytes();
        for (Block& block : blocks) {
          offset -= plan.size_bytes;
          block = {client.buffers.all().data() + offset, plan.size_bytes, &remote, offset};
        }
        return start(blocks, operation);
      },
      [](uint64_t, const Operation&) {});
}

}  // namespace

void PutBlocks(Side& client, Phase phase, const Handle& target) {
  const EndpointRef peer = client.conversation.peer();
  ForEachRound(client.plan, phase, [&](Phase round) {
    Prepare(client, round);
    MoveBlocks(client, round, target, [&](std::span<const Block> blocks, Operation* put) {
      return peer.PutBatch(blocks, put);
    });
    client.conversation.Signal();
    client.conversation.AwaitSignal();
  });
}

void ServePuts(Side& server, Phase phase) {
  ForEachRound(server.plan, phase, [&](Phase round) {
    server.conversation.AwaitSignal();
    Inspect(server, round);
    server.conversation.Signal();
  });
}

void GetBlocks(Side& client, Phase phase, const Handle& source) {
  const EndpointRef peer = client.conversation.peer();
  ForEachRound(client.plan, phase, [&](Phase round) {
    client.conversation.AwaitSignal();
    MoveBlocks(client, round, source, [&](std::span<const Block> blocks, Operation* get) {
      return peer.GetBatch(blocks, get);
    });
    Inspect(client, round);
    client.conversation.Signal();
  });
  client.conversation.AwaitSignal();
}

void ServeGets(Side& server, Phase phase) {
  ForEachRound(server.plan, phase, [&](Phase round) {
    Prepare(server, round);
    server.conversation.Signal();
    server.conversation.AwaitSignal();
  });
  server.conversation.Signal();
}

void FetchAdd(Side& client, Phase phase, const Handle& counter) {
  const EndpointRef peer = client.conversation.peer();
  auto& previous = client.old_values;
  uint64_t surplus = 0;  // In whatever order they ran, the old values add up to the indices.
  client.conversation.AwaitSignal();
  client.conversation.Pipeline(
      phase, client.plan.window,
      [&](uint64_t i, Operation* add) {
        return peer.FetchAdd(counter, 0, 1, &previous[i % kMaxWindow], add);
      },
      [&](uint64_t i, const Operation&) { surplus += previous[i % kMaxWindow] - i; });
  if (client.plan.verify && surplus != 0) {
    throw std::runtime_error("verification failed: fetch-add returned wrong old values");
  }
  client.conversation.Signal();
  client.conversation.AwaitSignal();
}

void ServeAtomics(Side& server, Phase phase) {
  const std::atomic_ref counter(*reinterpret_cast<uint64_t*>(server.buffers.all().data()));
  counter = phase.begin;
  server.conversation.Signal();
  server.conversation.AwaitSignal();
  if (server.plan.verify && counter != phase.end) {
    throw std::runtime_error("verification failed: the counter is " + std::to_string(counter) +
                             ", not " + std::to_string(phase.end));
  }
  server.conversation.Signal();
}

}  // namespace wharf::tools
