#include "client/tools/perf/server.h"

#include <array>
#include <atomic>
#include <csignal>
#include <iostream>
#include <map>
#include <memory>
#include <stdexcept>
#include <stop_token>
#include <thread>
#include <tuple>
#include <utility>

#include "client/tools/perf/workloads.h"

namespace wharf::tools {
namespace {

// Makes SIGINT and SIGTERM end a worker's wait.
class WakeOnSignal {
 public:
  explicit WakeOnSignal(const Worker& worker) {
    woken = worker.get();
    SetHandler([](int) { wharf_wake(woken); });
  }
  WakeOnSignal(const WakeOnSignal&) = delete;
  ~WakeOnSignal() { SetHandler(SIG_DFL); }

 private:
  static void SetHandler(void (*handler)(int)) {
    std::signal(SIGINT, handler);
    std::signal(SIGTERM, handler);
  }

  static inline std::atomic<wharf_worker_t*> woken = nullptr;
};

void ServePhase(Side& side, Phase phase) {
  switch (side.plan.test) {
    case Test::kLatency:
      return Pong(side, phase);
    case Test::kRate:
    case Test::kBandwidth:
      return ReceiveMessages(side, phase);
    case Test::kConnect:
      return AcceptEndpoints(side, phase);
    case Test::kPut:
      return ServePuts(side, phase);
    case Test::kGet:
      return ServeGets(side, phase);
    case Test::kAtomic:
      return ServeAtomics(side, phase);
  }
}

struct ServedRun {
  ServedRun(const Client& client, const Plan& plan) : side(client, plan, "a run was cut short") {
    if (plan.one_sided()) {
      exported = side.conversation.worker().Export(side.buffers.all(),
                                                   WHARF_READ | WHARF_WRITE | WHARF_ATOMIC);
    }
  }

  Offer MakeOffer() {
    Offer offer = {.handle = exported.handle()};
    side.conversation.worker().address().copy(offer.worker_address.data(),
                                              offer.worker_address.size() - 1);
    return offer;
  }

  Side side;
  ExportedRange exported;
};

// A run's thread. It keeps the run's endpoints open until the client has left.
void ServeRun(const std::stop_token& stop, std::unique_ptr<ServedRun> run) {
  Side& side = run->side;
  const std::stop_callback interrupt(stop, [&] { side.conversation.worker().Wake(); });
  bool finished = false;
  try {
    side.conversation.AwaitEndpoints(1);
    if (side.plan.test != Test::kConnect) {
      ServePhase(side, side.plan.warm_up());
    }
    ServePhase(side, side.plan.timed());
    for (finished = true;;) {
      side.conversation.Poll();
    }
  } catch (const Interrupted&) {
    return;
  } catch (const std::exception& error) {
    if (!finished) {
      std::cerr << "wharf-perf: " + std::string(error.what()) + "\n";
      SendPartingWords(side.conversation.peer(), error.what());
    }
  }
}

class Server {
 public:
  explicit Server(const std::string& name) : listener_(worker_.Listen(name)) {}

  void Run() {
    const WakeOnSignal wake(worker_);
    std::cerr << "listening on " + listener_.address() + "\n";
    ReceivePlan();
    for (Event event = {}; !worker_.Wait({&event, 1}).empty();) {
      switch (event.type) {
        case WHARF_EVENT_CONNECT_REQUEST:
          // This fails if the client has already gone.
          if (wharf_accept(worker_.get(), event.endpoint, nullptr) == WHARF_OK) {
            visitors_[event.endpoint].endpoint = worker_.Adopt(event);
          }
          break;
        case WHARF_EVENT_RECEIVE:
          Answer(event);
          ReceivePlan();
          break;
        case WHARF_EVENT_ENDED:
          visitors_.erase(event.endpoint);
          break;
        case WHARF_EVENT_LISTENER_LOST:
          throw Error(event.status, wharf_status_string(event.status));
        default:
          break;
      }
    }
  }

 private:
  struct Visitor {
    Endpoint endpoint;
    std::jthread run;
  };

  void ReceivePlan() { Check(worker_.Receive(Tag(kPlanTag), AsMutableBytes(plan_))); }

  void Answer(const Event& received) {
    const auto found = visitors_.find(received.endpoint);
    if (found == visitors_.end()) {
      return;
    }
    Visitor& visitor = found->second;
    try {
      if (received.status != WHARF_OK || received.length != sizeof plan_) {
        plan_.version = 0;
      }
      plan_.Validate();
      Reply(visitor, kSignalTag, {});
      if (plan_.timed().begin < plan_.timed().end) {
        auto run = std::make_unique<ServedRun>(client_, plan_);
        Reply(visitor, kOfferTag, AsBytes(run->MakeOffer()));
        visitor.run = std::jthread(ServeRun, std::move(run));
      }
    } catch (const std::exception& error) {
      SendPartingWords(visitor.endpoint, error.what());
      std::ignore = visitor.endpoint.Close();
      visitors_.erase(found);
    }
  }

  // A new channel has credit for these two short messages.
  static void Reply(const Visitor& visitor, uint64_t tag, Bytes data) {
    if (const Status status = visitor.endpoint.Send(tag, data); status != WHARF_OK) {
      throw Error(status, wharf_status_string(status));
    }
  }

  Client client_;
  Plan plan_;
  Worker worker_ = client_.CreateWorker();
  Listener listener_;
  std::map<wharf_endpoint_t, Visitor> visitors_;
};

}  // namespace

void Serve(const std::string& name) { Server(name).Run(); }

}  // namespace wharf::tools
