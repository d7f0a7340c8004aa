#ifndef WHARF_DAEMON_ENGINE_FAIR_SHARE_H_
#define WHARF_DAEMON_ENGINE_FAIR_SHARE_H_

#include <algorithm>
#include <cstdint>
#include <vector>

namespace wharf::daemon {

// A node of a tree in which siblings get equal numbers of bytes, by start-time fair queueing. Only
// leaves have work. One that had none for a while has saved nothing up.
class FairShare {
 public:
  FairShare() = default;
  FairShare(const FairShare&) = delete;
  FairShare& operator=(const FairShare&) = delete;

  FairShare* parent() const { return parent_; }
  bool has_members() const { return members_ != 0; }
  // Whether any leaf below has work.
  bool has_work() const { return !queue_.empty(); }

  void Join(FairShare& parent) {
    parent_ = &parent;
    ++parent.members_;
  }
  // Its own members have left already.
  void Leave() {
    DequeueIfIdle();
    --parent_->members_;
    parent_ = nullptr;
  }

  // This leaf has work.
  void Wake() {
    for (FairShare* share = this; share->parent_ != nullptr && !share->queued_;
         share = share->parent_) {
      share->start_ = std::max(share->start_, share->parent_->clock_);
      share->Enqueue();
    }
  }

  // The leaf whose turn it is. Charge() it before anything else changes.
  FairShare& Next() {
    FairShare* share = this;
    while (share->has_work()) {
      share = share->queue_.front();
    }
    return *share;
  }
  // This leaf was the Next() of `top`. The turns above that stay as they are.
  void Charge(uint64_t bytes, bool has_more, FairShare& top) {
    for (FairShare* share = this; share != &top; share = share->parent_) {
      FairShare& above = *share->parent_;
      std::ranges::pop_heap(above.queue_, StartsLater);
      above.queue_.pop_back();
      above.clock_ = share->start_;
      share->start_ += bytes;
      share->queued_ = false;
      if (has_more) {
        share->Enqueue();
      }
      has_more = above.has_work();
    }
    top.DequeueIfIdle();
  }

 private:
  static bool StartsLater(const FairShare* a, const FairShare* b) { return a->start_ > b->start_; }

  void DequeueIfIdle() {
    for (FairShare* share = this; share->queued_ && !share->has_work(); share = share->parent_) {
      share->queued_ = false;
      std::erase(share->parent_->queue_, share);
      std::ranges::make_heap(share->parent_->queue_, StartsLater);
    }
  }

  void Enqueue() {
    queued_ = true;
    parent_->queue_.push_back(this);
    std::ranges::push_heap(parent_->queue_, StartsLater);
  }

  FairShare* parent_ = nullptr;
  std::vector<FairShare*> queue_;  // A heap of the members that have work.
  uint64_t clock_ = 0;             // The start of the member that was served last.
  uint64_t start_ = 0;             // On the parent's clock.
  uint32_t members_ = 0;
  bool queued_ = false;
};

}  // namespace wharf::daemon

#endif  // WHARF_DAEMON_ENGINE_FAIR_SHARE_H_
