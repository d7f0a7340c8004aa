#include "client/tools/perf/measure.h"

#include <algorithm>
#include <chrono>

#include "client/tools/common/progress.h"
#include "client/tools/perf/workloads.h"
#include "proto/text/human.h"

namespace wharf::tools {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Microseconds = std::chrono::duration<double, std::micro>;
using Nanoseconds = std::chrono::duration<double, std::nano>;

Seconds Time(auto work) {
  const Clock::time_point start = Clock::now();
  work();
  return Clock::now() - start;
}

std::vector<Figure> MeasureLatency(Side& side) {
  Histogram discarded;
  Histogram round_trips;
  Ping(side, side.plan.warm_up(), discarded);
  const Seconds elapsed = Time([&] { Ping(side, side.plan.timed(), round_trips); });
  const auto one_way = [](Nanoseconds round_trip) { return round_trip.count() / 2; };
  return {{"mean_ns", one_way(elapsed / side.plan.count)},
          {"p50_ns", one_way(round_trips.Quantile(0.5))},
          {"p99_ns", one_way(round_trips.Quantile(0.99))}};
}

void StreamPhase(Side& side, Phase phase, const Handle& remote) {
  switch (side.plan.test) {
    case Test::kPut:
      return PutBlocks(side, phase, remote);
    case Test::kGet:
      return GetBlocks(side, phase, remote);
    case Test::kAtomic:
      return FetchAdd(side, phase, remote);
    default:
      return SendMessages(side, phase);
  }
}

std::vector<Figure> MeasureThroughput(Side& side, const Handle& remote) {
  const Plan& plan = side.plan;
  StreamPhase(side, plan.warm_up(), remote);
  const Seconds elapsed = Time([&] { StreamPhase(side, plan.timed(), remote); });
  const double operations_per_second = static_cast<double>(plan.count) / elapsed.count();
  return {
      {"messages_per_second", operations_per_second * static_cast<double>(plan.batch)},
      {"bytes_per_second", operations_per_second * static_cast<double>(plan.operation_bytes())}};
}

// The driver's own copies of the same size, queued back to back: what no transfer can beat.
void MeasurePlainCopies(const Plan& plan, std::vector<Figure>& figures) {
  constexpr uint64_t kMaxCopies = 1000;
  const CudaDevice& gpu = CudaDevice::First();
  const size_t size = std::max<size_t>(plan.size_bytes, 1);
  const uint64_t count = std::min(plan.count * plan.batch, kMaxCopies);
  const CudaDevice::Memory pinned = gpu.AllocatePinned(size);
  const CudaDevice::Memory device = gpu.Allocate(size);
  const CudaDevice::Memory other = gpu.Allocate(size);
  const auto rate = [&](const CudaDevice::Memory& from, const CudaDevice::Memory& to) {
    gpu.Copy(to.get(), {from.get(), size});
    return static_cast<double>(size * count) /
           Time([&] { gpu.Copy(to.get(), {from.get(), size}, count); }).count();
  };
  figures.push_back({"device_to_pinned_bytes_per_second", rate(device, pinned)});
  figures.push_back({"pinned_to_device_bytes_per_second", rate(pinned, device)});
  figures.push_back({"device_to_device_bytes_per_second", rate(device, other)});
}

const char* GpuPath(const wharf_worker_stats_t& stats) {
  if (stats.gpu_bytes_staged >= std::max(stats.gpu_bytes_ipc, stats.gpu_bytes_nic)) {
    return "staging";
  }
  return stats.gpu_bytes_ipc > stats.gpu_bytes_nic ? "ipc" : "nic";
}

}  // namespace

Result Measure(const Plan& plan, const std::string& address, const std::string& traffic_class) {
  const ConnectOptions options = {.traffic_class = traffic_class};
  const Clock::time_point start = Clock::now();
  const Client client;
  Offer offer;
  Conversation server(client.CreateWorker(plan.worker_options()), "cannot run on " + address);
  server.worker().Connect(address, options).Release();
  server.AwaitEndpoints(1);
  server.Send(kPlanTag, AsBytes(plan));
  server.AwaitSignal();
  const Figure first_message = {"first_message_us", Microseconds(Clock::now() - start).count()};

  const wharf_endpoint_info_t info = server.peer().Query();
  Result result = {.transport = info.transport, .traffic_class = info.traffic_class, .figures = {}};
  if (plan.test == Test::kConnect && plan.count == 1) {
    result.figures = {first_message, {"connect_us", 0}};
    return result;
  }

  server.Receive(kOfferTag, AsMutableBytes(offer));
  offer.worker_address.back() = '\0';
  const std::string worker_address = offer.worker_address.data();
  Side side(client, plan, "the run on " + address + " failed");
  const std::jthread progress = ShowProgress([&](double seconds) {
    const uint64_t percent = 100 * side.conversation.position / plan.timed().end;
    return HumanBytes(plan.size_bytes) + ": " + std::to_string(percent) + "% after " +
           Fixed(seconds, 1) + " s";
  });
  if (plan.test == Test::kConnect) {
    const Microseconds elapsed =
        Time([&] { ConnectEndpoints(side, plan.timed(), worker_address, options); });
    result.figures = {first_message, {"connect_us", (elapsed / (plan.count - 1)).count()}};
    return result;
  }

  side.conversation.worker().Connect(worker_address, options).Release();
  side.conversation.AwaitEndpoints(1);
  result.figures =
      plan.test == Test::kLatency ? MeasureLatency(side) : MeasureThroughput(side, offer.handle);
  if (plan.memory == Memory::kCuda) {
    result.gpu_path = GpuPath(side.conversation.worker().Query());
    if (plan.test != Test::kLatency && !plan.verify) {
      MeasurePlainCopies(plan, result.figures);
    }
  }
  return result;
}

}  // namespace wharf::tools
