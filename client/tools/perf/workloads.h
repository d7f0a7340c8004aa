// The measured loops. Each has a client's half and a server's, which run the same phases.
// The server has the last word, so a client that leaves before it has cut the run short.
#ifndef WHARF_CLIENT_TOOLS_PERF_WORKLOADS_H_
#define WHARF_CLIENT_TOOLS_PERF_WORKLOADS_H_

#include <array>
#include <cstdint>
#include <string>
#include <utility>

#include "client/tools/perf/buffers.h"
#include "client/tools/perf/conversation.h"
#include "client/tools/perf/histogram.h"
#include "client/tools/perf/plan.h"
#include "wharf/wharf.hpp"

namespace wharf::tools {

// One side of a run.
struct Side {
  Side(const Client& client, const Plan& agreed, std::string failure)
      : plan(agreed),
        buffers(client, plan),
        replies(plan.test == Test::kLatency ? Buffers(client, plan) : Buffers()),
        conversation(client.CreateWorker(plan.worker_options()), std::move(failure)) {
    if (plan.unordered) {
      conversation.worker().OrderAfter(WHARF_AFTER_NOTHING);
    }
  }

  const Plan plan;
  // Destroyed after the worker, whose operations may still use them.
  const Buffers buffers;
  const Buffers replies;
  std::array<uint64_t, kMaxWindow> old_values = {};
  Conversation conversation;
};

void Ping(Side& client, Phase phase, Histogram& round_trips);
void Pong(Side& server, Phase phase);

// Ends on the receiver's word that it has everything.
void SendMessages(Side& client, Phase phase);
void ReceiveMessages(Side& server, Phase phase);

// Opens an endpoint for each message, and ends likewise.
void ConnectEndpoints(Side& client, Phase phase, const std::string& address,
                      const ConnectOptions& options);
void AcceptEndpoints(Side& server, Phase phase);

void PutBlocks(Side& client, Phase phase, const Handle& target);
void ServePuts(Side& server, Phase phase);

void GetBlocks(Side& client, Phase phase, const Handle& source);
void ServeGets(Side& server, Phase phase);

// Counts the first word of the server's buffers up from `phase.begin`.
void FetchAdd(Side& client, Phase phase, const Handle& counter);
void ServeAtomics(Side& server, Phase phase);

}  // namespace wharf::tools

#endif  // WHARF_CLIENT_TOOLS_PERF_WORKLOADS_H_
