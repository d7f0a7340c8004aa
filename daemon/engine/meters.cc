#include "daemon/engine/meters.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

namespace wharf::daemon {
namespace {

Tally TallyOf(const Meter& meter, bool open) {
  Tally tally{.bytes_sent = meter.bytes_sent,
              .bytes_received = meter.bytes_received,
              .queued_byte_seconds = meter.queued_byte_seconds};
  if (!open) {
    return tally;
  }
  tally.queued_bytes = static_cast<uint64_t>(meter.queued_bytes);
  if (const Wait wait = *meter.link_wait; wait == kRetransmission || tally.queued_bytes != 0) {
    tally.waiting[wait] = 1;
  } else if (meter.channels_without_credit != 0) {
    tally.waiting[kCredit] = 1;
  }
  return tally;
}

void Count(const Meter& meter, bool open, TrafficReport& report) {
  const Tally tally = TallyOf(meter, open);
  for (size_t axis = 0; axis < report.size(); ++axis) {
    report[axis][meter.names[axis]] += tally;
  }
}

}  // namespace

bool Meters::Add(std::shared_ptr<const Meter> meter) {
  const std::scoped_lock lock(fresh_mutex_);
  fresh_.push_back(std::move(meter));
  return fresh_.size() == sweep_at_;
}

void Meters::Sweep() {
  List fresh;
  {
    const std::scoped_lock lock(fresh_mutex_);
    fresh.swap(fresh_);
    sweep_at_ = std::max(kMinSweep, open_.size());
  }
  open_.insert(open_.end(), fresh.begin(), fresh.end());
  std::set<std::string_view> clients;
  std::erase_if(open_, [&](const std::shared_ptr<const Meter>& meter) {
    const bool closed = meter->closed.load(std::memory_order_acquire);
    if (closed) {
      Count(*meter, /*open=*/false, closed_);
    } else {
      clients.insert(meter->names[kByClient]);
    }
    return closed;
  });
  std::erase_if(closed_[kByClient], [&](const auto& row) { return !clients.contains(row.first); });
}

TrafficReport Meters::Read() {
  const std::scoped_lock lock(reader_mutex_);
  Sweep();
  TrafficReport report = closed_;
  for (const std::shared_ptr<const Meter>& meter : open_) {
    Count(*meter, /*open=*/true, report);
  }
  return report;
}

}  // namespace wharf::daemon
