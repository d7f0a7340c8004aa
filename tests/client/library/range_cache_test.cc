#include "client/lib/range_cache.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <set>
#include <vector>

namespace wharf::client {

struct Region {};

namespace {

// Takes random steps on a table with two workers' caches, and on a list that is searched in full.
class RangeCacheProperty : public testing::TestWithParam<bool> {
 protected:
  uintptr_t Below(uintptr_t limit) { return random_() % limit; }

  // Often at an edge, and far enough apart to use, and share, the slots of recent answers.
  uintptr_t RandomAddress() { return (1 + Below(200)) * kMebibyte + Below(3) - 1; }
  size_t RandomLength() { return Below(2) == 0 ? Below(3) : Below(8) * kMebibyte + Below(3); }

  void StepAdd() {
    const bool is_region = Below(4) == 0;
    const KnownRange range{{RandomAddress(), 1 + RandomLength()},
                           static_cast<wharf_memory_type_t>(Below(5)),
                           static_cast<int>(Below(3)) - 1,
                           is_region ? &region_ : nullptr};
    const auto overlaps = [&](const KnownRange& other) {
      return other.start < range.start + range.size && range.start < other.start + other.size;
    };
    const bool accepted = is_region || std::ranges::none_of(reference_, overlaps);
    ASSERT_EQ(table_.Add(range), accepted);
    if (accepted) {
      std::erase_if(reference_, overlaps);
      reference_.push_back(range);
    }
  }

  void StepRemove() {
    const uintptr_t start = reference_.empty() || Below(4) == 0
                                ? RandomAddress()
                                : reference_[Below(reference_.size())].start;
    const Region* region = Below(4) == 0 ? &region_ : nullptr;
    const size_t removed = std::erase_if(reference_, [&](const KnownRange& range) {
      return range.start == start && range.region == region;
    });
    ASSERT_EQ(table_.Remove(start, region).has_value(), removed == 1);
  }

  void StepFind(RangeCache& cache) {
    const uintptr_t address = RandomAddress();
    const size_t length = RandomLength();
    const auto expected = std::ranges::find_if(reference_, [&](const KnownRange& range) {
      return range.start <= address && address < range.start + range.size &&
             (range.region != nullptr || switched_off_ == 0);
    });
    const void* data = reinterpret_cast<const void*>(address);
    const bool remembered = cache.RemembersAsHost(data, length);
    const RangeCache::Answer answer = cache.Find(data, length);
    ++seen_.at(answer.index());
    remembered_ += remembered ? 1 : 0;

    if (expected == reference_.end()) {
      const bool complete = GetParam() && switched_off_ == 0;
      ASSERT_TRUE(complete ? std::holds_alternative<RangeCache::Miss>(answer)
                           : std::holds_alternative<RangeCache::CannotTell>(answer));
      ASSERT_TRUE(complete || !remembered);
      return;
    }
    const auto* hit = std::get_if<RangeCache::Hit>(&answer);
    ASSERT_NE(hit, nullptr);
    EXPECT_EQ(hit->range->type, expected->type);
    EXPECT_EQ(hit->range->device, expected->device);
    EXPECT_EQ(hit->range->region, expected->region);
    EXPECT_EQ(hit->covers, address + length <= expected->start + expected->size);
    EXPECT_TRUE(!remembered || (hit->covers && expected->type == WHARF_MEMORY_HOST));
  }

  static constexpr uintptr_t kMebibyte = 1 << 20;

  std::mt19937_64 random_{1};
  Region region_;
  std::atomic<uint32_t> switched_off_ = 0;
  RangeTable table_{/*complete=*/GetParam()};
  std::array<RangeCache, 2> caches_{{{table_, switched_off_}, {table_, switched_off_}}};
  std::vector<KnownRange> reference_;
  std::array<size_t, 3> seen_{};
  size_t remembered_ = 0;
};
INSTANTIATE_TEST_SUITE_P(Complete, RangeCacheProperty, testing::Bool());

TEST_P(RangeCacheProperty, AgreesWithAReference) {
  for (int step = 0; step < 2000; ++step) {
    if (const uintptr_t choice = Below(10); choice < 5) {
      StepAdd();
    } else if (choice < 9) {
      StepRemove();
    } else {
      switched_off_ = Below(3) == 0 ? 1 : 0;
    }
    for (uintptr_t finds = Below(60); finds > 0; --finds) {
      StepFind(caches_.at(Below(2)));
    }
    ASSERT_FALSE(HasFailure()) << "step " << step;
  }
  EXPECT_GT(seen_[0], 1000) << "hits";
  EXPECT_EQ(seen_[1] > 1000, GetParam()) << "misses";
  EXPECT_GT(seen_[2], 1000) << "cannot tell";
  EXPECT_GT(remembered_, 10);
}

TEST(AddressIndex, AgreesWithABinarySearchHoweverAddressesCluster) {
  std::mt19937_64 random(1);
  for (const size_t count : {0U, 1U, 8U, 9U, 100U, 10'000U}) {
    std::set<uintptr_t> distinct = {0};
    for (uintptr_t last = 0; distinct.size() <= count; distinct.insert(last)) {
      last += random() >> (random() % 100 == 0 ? 0 : 30 + random() % 34);
    }
    const std::vector<uintptr_t> starts(distinct.begin(), distinct.end());
    const AddressIndex index(starts);
    for (const uintptr_t start : starts) {
      for (const uintptr_t address : {start - 1, start, start + 1, uintptr_t{random()}}) {
        ASSERT_EQ(index.Find(address, starts.data()),
                  std::ranges::upper_bound(starts, address) - starts.begin() - 1);
      }
    }
  }
}

}  // namespace
}  // namespace wharf::client
