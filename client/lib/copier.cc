#include "client/lib/copier.h"

#include <algorithm>
#include <utility>

namespace wharf::client {

void EarlierWork::Capture(const Location& where, const Order& order) {
  if (std::ranges::find(captured_, where.context, &Captured::context) != captured_.end()) {
    return;
  }
  if (std::unique_ptr<GpuWork> work = where.driver->Capture(where, order)) {
    captured_.push_back({where.context, std::move(work)});
  }
}

wharf_status_t EarlierWork::Check(bool wait) {
  for (; !captured_.empty(); captured_.pop_back()) {
    if (const wharf_status_t status = captured_.back().work->Check(wait); status != WHARF_OK) {
      return status;
    }
  }
  return WHARF_OK;
}

void Copier::Defer(const Location& where, std::byte* to, Bytes from) {
  if (from.empty()) {
    return;
  }
  if (!moves_.empty() && where.context != where_.context) {
    failed_ = !Submit();
  }
  where_ = where;
  moves_.push_back({to, from});
  gpu_bytes_copied += from.size();
}

bool Copier::Submit() {
  const bool copied = where_.driver->Copy(where_, moves_);
  moves_.clear();
  return !std::exchange(failed_, false) && copied;
}

}  // namespace wharf::client
