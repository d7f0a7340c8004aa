#ifndef WHARF_CLIENT_LIB_SLAB_H_
#define WHARF_CLIENT_LIB_SLAB_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace wharf::client {

// Values under ids that are never zero, and that find nothing once their value is gone. So an id
// can be handed to a peer or an application, and looked up without trust.
template <typename T>
class Slab {
 public:
  size_t size() const { return slots_.size() - free_.size(); }

  uint64_t Insert(T value) {
    if (free_.empty()) {
      free_.push_back(static_cast<uint32_t>(slots_.size()));
      slots_.emplace_back();
    }
    const uint32_t index = free_.back();
    free_.pop_back();
    slots_[index].value.emplace(std::move(value));
    return IdOf(index);
  }

  // Valid until the next Insert().
  T* Find(uint64_t id) {
    const auto index = static_cast<uint32_t>(id);
    const bool live = index < slots_.size() && IdOf(index) == id && slots_[index].value;
    return live ? &*slots_[index].value : nullptr;
  }

  std::optional<T> Take(uint64_t id) {
    if (Find(id) == nullptr) {
      return std::nullopt;
    }
    Slot& slot = slots_[static_cast<uint32_t>(id)];
    free_.push_back(static_cast<uint32_t>(id));
    slot.generation = slot.generation == UINT32_MAX ? 1 : slot.generation + 1;
    return std::exchange(slot.value, std::nullopt);
  }

  std::vector<uint64_t> ids() const {
    std::vector<uint64_t> all;
    for (uint32_t index = 0; index < slots_.size(); ++index) {
      if (slots_[index].value) {
        all.push_back(IdOf(index));
      }
    }
    return all;
  }

 private:
  struct Slot {
    uint32_t generation = 1;
    std::optional<T> value;
  };

  uint64_t IdOf(uint32_t index) const { return uint64_t{slots_[index].generation} << 32 | index; }

  std::vector<Slot> slots_;
  std::vector<uint32_t> free_;
};

}  // namespace wharf::client

#endif  // WHARF_CLIENT_LIB_SLAB_H_
