#ifndef WHARF_CLIENT_LIB_LAZY_INDEX_H_
#define WHARF_CLIENT_LIB_LAZY_INDEX_H_

#include <cstddef>
#include <cstdint>
#include <unordered_map>

#include "client/lib/intrusive_list.h"
#include "transport/os/random.h"

namespace wharf::client {

struct InOrder {};

struct IndexKey {
  uint64_t first = 0;
  uint64_t second = 0;

  bool operator==(const IndexKey&) const = default;
};

// A hash index over a queue, brought up to date only when it is asked. Traffic that matches near
// the head of its queue never asks, and so never pays for it; each element is hashed at most once.
// `By::KeyOf(element)` gives the key, and elements derive from Hook<InOrder> and Hook<By>.
template <typename T, typename By>
class LazyIndex {
 public:
  using Bucket = List<T, By>;

  explicit LazyIndex(const List<T, InOrder>& queue) : queue_(queue) {}

  // The elements with this key, oldest first, or null if there are none.
  const Bucket* Find(IndexKey key) {
    CatchUp();
    const auto entry = buckets_.find(key);
    return entry == buckets_.end() ? nullptr : &entry->second;
  }
  T* Oldest(IndexKey key) {
    const Bucket* bucket = Find(key);
    return bucket == nullptr ? nullptr : bucket->front();
  }

  // Call when an element leaves the queue.
  void Remove(T& element) {
    if (element.Hook<By>::linked()) [[unlikely]] {
      Unindex(element);
    }
  }

 private:
  // Seeded, since peers choose the tags.
  struct Hash {
    size_t operator()(IndexKey key) const noexcept {
      const auto product = static_cast<__uint128_t>(key.first ^ seed) * (key.second ^ ~seed);
      return static_cast<size_t>(product ^ (product >> 64));
    }
    uint64_t seed = RandomId();
  };

  // Those not yet indexed are the newest.
  void CatchUp() {
    T* oldest_new = nullptr;
    for (T* element = queue_.back(); element != nullptr && !element->Hook<By>::linked();
         element = queue_.Before(*element)) {
      oldest_new = element;
    }
    for (T* element = oldest_new; element != nullptr; element = queue_.After(*element)) {
      buckets_[By::KeyOf(*element)].PushBack(*element);
    }
  }

  [[gnu::noinline]] void Unindex(T& element) {
    element.Hook<By>::Unlink();
    if (const auto entry = buckets_.find(By::KeyOf(element)); entry->second.empty()) {
      buckets_.erase(entry);
    }
  }

  const List<T, InOrder>& queue_;
  std::unordered_map<IndexKey, Bucket, Hash> buckets_;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_LAZY_INDEX_H_
