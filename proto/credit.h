// The receiving side of a channel's credit. Daemons use it for the records that they relay, and
// workers for the messages that they may have to hold.
#ifndef WHARF_PROTO_CREDIT_H_
#define WHARF_PROTO_CREDIT_H_

#include <algorithm>
#include <cstdint>

#include "proto/record.h"

namespace wharf {

// What a sender has without asking. Up to a quarter of a window can await its return.
inline constexpr uint32_t kInitialCredit = uint32_t{64} << 10;
static_assert(kInitialCredit / 4 * 3 >= Footprint(kMaxRecordBytes));

// What all the windows of one receiver can grow by.
struct CreditPool {
  uint32_t available = uint32_t{8} << 20;
};

class CreditWindow {
 public:
  explicit CreditWindow(CreditPool& pool) : pool_(pool) {}
  CreditWindow(const CreditWindow&) = delete;
  CreditWindow& operator=(const CreditWindow&) = delete;
  ~CreditWindow() { pool_.available += size_ - kInitialCredit; }

  // A record has arrived.
  void Spend(uint32_t bytes) {
    spent_ += bytes;
    Require(spent_ <= size_, "the sender overran its credit");
  }
  // Spent bytes that are held still take room here, and are not returned.
  void Hold(uint32_t bytes) { held_ += bytes; }
  void Unhold(uint32_t bytes) { held_ -= std::min(held_, bytes); }
  uint32_t held() const { return held_; }

  struct Amounts {
    uint32_t size;
    uint32_t spent;
    uint32_t held;
  };
  Amounts amounts() const { return {size_, spent_, held_}; }
  // Makes a new window go on where another left off. Throws ProtocolViolation.
  void Restore(Amounts amounts) {
    Require(amounts.size - size_ <= pool_.available && amounts.held <= amounts.spent &&
                amounts.spent <= amounts.size,
            "a window of credit is impossible");
    pool_.available -= amounts.size - size_;
    size_ = amounts.size;
    spent_ = amounts.spent;
    held_ = amounts.held;
  }

  // Returns go in batches, unless so much is held that the sender may be stuck without this one.
  bool ReturnIsDue() const {
    const uint32_t owed = spent_ - held_;
    return owed >= size_ / 4 || (held_ != 0 && owed != 0 && size_ - spent_ < kMaxRecordBytes);
  }

  // The credit to send back. A window that is keeping up doubles, to at most an eighth of what
  // the pool has for it; one that is over that share shrinks.
  uint32_t TakeReturn() {
    const uint32_t owed = spent_ - held_;
    const uint32_t reachable = pool_.available + (size_ - kInitialCredit);
    const uint32_t wanted = held_ == 0 ? 2 * size_ : size_;
    const uint32_t size = std::max(std::min(wanted, kInitialCredit + reachable / 8), size_ - owed);
    const uint32_t credit = owed + size - size_;
    pool_.available = reachable - (size - kInitialCredit);
    size_ = size;
    spent_ = held_;
    return credit;
  }

 private:
  CreditPool& pool_;
  uint32_t size_ = kInitialCredit;
  uint32_t spent_ = 0;
  uint32_t held_ = 0;
};

}  // namespace wharf

#endif  // WHARF_PROTO_CREDIT_H_
