// The rules of one-sided access. They are the same whoever applies them: a daemon, the owner of
// heap memory, or a peer that has mapped the region.
#ifndef WHARF_TRANSPORT_SHM_EXPOSED_MEMORY_H_
#define WHARF_TRANSPORT_SHM_EXPOSED_MEMORY_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "proto/access_records.h"
#include "proto/record.h"
#include "wharf/status.h"

namespace wharf {

constexpr bool Contains(uint64_t size, uint64_t offset, uint64_t length) {
  return offset <= size && length <= size - offset;
}

struct ExposedMemory {
  std::span<std::byte> bytes;
  uint32_t rights = 0;
  bool on_gpu = false;

  // For an access by the CPU.
  wharf_status_t Check(uint32_t right, uint64_t offset, uint64_t length) const {
    return on_gpu ? WHARF_ERR_UNSUPPORTED_MEMORY : CheckRange(right, offset, length);
  }
  // For one by a NIC or a GPU.
  wharf_status_t CheckRange(uint32_t right, uint64_t offset, uint64_t length) const {
    if ((rights & right) == 0) {
      return WHARF_ERR_ACCESS_DENIED;
    }
    return Contains(bytes.size(), offset, length) ? WHARF_OK : WHARF_ERR_OUT_OF_BOUNDS;
  }

  // The low `word_bytes` of `previous` become what the word was.
  wharf_status_t Apply(uint64_t offset, const wire::AtomicOperation& operation,
                       uint64_t& previous) const {
    switch (operation.word_bytes) {
      case sizeof(uint32_t):
        return ApplyTo<uint32_t>(offset, operation, previous);
      case sizeof(uint64_t):
        return ApplyTo<uint64_t>(offset, operation, previous);
      default:
        return WHARF_ERR_INVALID_ARGUMENT;
    }
  }

 private:
  template <typename Word>
  wharf_status_t ApplyTo(uint64_t offset, const wire::AtomicOperation& operation,
                         uint64_t& previous) const {
    if (const wharf_status_t status = Check(wire::kMayAtomic, offset, sizeof(Word));
        status != WHARF_OK) {
      return status;
    }
    if (reinterpret_cast<uintptr_t>(&bytes[offset]) % sizeof(Word) != 0) {
      return WHARF_ERR_MISALIGNED;
    }
    const std::atomic_ref word(*reinterpret_cast<Word*>(&bytes[offset]));
    const auto operand = static_cast<Word>(operation.operand);
    auto found = static_cast<Word>(operation.expected);
    switch (operation.kind) {
      case wire::AtomicKind::kFetchAdd:
        found = word.fetch_add(operand);
        break;
      case wire::AtomicKind::kSwap:
        found = word.exchange(operand);
        break;
      case wire::AtomicKind::kCompareSwap:
        word.compare_exchange_strong(found, operand);
        break;
      case wire::AtomicKind::kAnd:
        found = word.fetch_and(operand);
        break;
      case wire::AtomicKind::kOr:
        found = word.fetch_or(operand);
        break;
      case wire::AtomicKind::kXor:
        found = word.fetch_xor(operand);
        break;
      default:
        return WHARF_ERR_INVALID_ARGUMENT;
    }
    previous = found;
    return WHARF_OK;
  }
};

// The memory behind a key, or why there is none.
struct FoundMemory {
  wharf_status_t status = WHARF_OK;
  ExposedMemory memory;
};

// Carries out a Put, Get or Atomic record, of either flavour. `find` maps a key to FoundMemory,
// and `answer` takes the Result and its payload.
template <typename Find, typename Answer>
void ServeAccess(const Record& record, Find find, Answer answer) {
  const auto common = record.As<wire::Put>();  // All three start alike.
  const uint64_t offset = common.target.offset;
  const FoundMemory found = find(common.target.key);
  wharf_status_t status = found.status;
  uint64_t previous = 0;
  Bytes payload;
  if (status != WHARF_OK) {
    // Nothing to do but answer.
  } else if (record.type() == RecordType::kPut || record.type() == RecordType::kHeapPut) {
    const Bytes data = record.PayloadAfter(common);
    status = found.memory.Check(wire::kMayWrite, offset, data.size());
    if (status == WHARF_OK) {
      CopyBytes(found.memory.bytes.data() + offset, data);
    }
  } else if (record.type() == RecordType::kGet || record.type() == RecordType::kHeapGet) {
    const uint64_t length = record.As<wire::Get>().length;
    Require(length <= kMaxPayloadBytes, "a get asks for more than a record holds");
    status = found.memory.Check(wire::kMayRead, offset, length);
    payload = status == WHARF_OK ? found.memory.bytes.subspan(offset, length) : Bytes();
  } else {
    const wire::AtomicOperation operation = record.As<wire::Atomic>().operation;
    status = found.memory.Apply(offset, operation, previous);
    payload = status == WHARF_OK ? BytesOf(previous).first(operation.word_bytes) : Bytes();
  }
  answer(wire::Result{.request = common.request, .status = status, .partly_done = 0}, payload);
}

}  // namespace wharf

#endif  // WHARF_TRANSPORT_SHM_EXPOSED_MEMORY_H_
