// fi_atomic(3), as far as Wharf's atomics go: on one integer of 32 or 64 bits.
#include <cstring>
#include <optional>

#include "client/libfabric/endpoint.h"
#include "client/libfabric/transfers.h"

namespace wharf::libfabric {
namespace {

// The three families of calls, as fi_query_atomic() names them.
constexpr uint64_t kBlind = 0;
constexpr uint64_t kFetch = FI_FETCH_ATOMIC;
constexpr uint64_t kCompare = FI_COMPARE_ATOMIC;

// Without its operands. Nothing if Wharf has no such atomic.
std::optional<wharf_atomic_t> Translate(uint64_t family, fi_datatype datatype, fi_op op) {
  const bool is_short = datatype == FI_INT32 || datatype == FI_UINT32;
  if ((!is_short && datatype != FI_INT64 && datatype != FI_UINT64) ||
      (family == kCompare) != (op == FI_CSWAP) || (family == kBlind && op == FI_ATOMIC_READ)) {
    return std::nullopt;
  }
  const auto atomic = [&](uint32_t kind) { return wharf_atomic_t{kind, is_short ? 4U : 8U, 0, 0}; };
  switch (op) {
    case FI_SUM:
    case FI_ATOMIC_READ:
      return atomic(WHARF_ATOMIC_ADD);
    case FI_ATOMIC_WRITE:
      return atomic(WHARF_ATOMIC_SWAP);
    case FI_CSWAP:
      return atomic(WHARF_ATOMIC_COMPARE_SWAP);
    case FI_BAND:
      return atomic(WHARF_ATOMIC_AND);
    case FI_BOR:
      return atomic(WHARF_ATOMIC_OR);
    case FI_BXOR:
      return atomic(WHARF_ATOMIC_XOR);
    default:
      return std::nullopt;
  }
}

// The address of the list's one element, or null if it has any other number.
void* OnlyElement(const fi_ioc* list, size_t count) {
  return list != nullptr && count == 1 && list->count == 1 ? list->addr : nullptr;
}

// Zero for null.
uint64_t Load(const void* word, size_t word_bytes) {
  uint64_t value = 0;
  if (word != nullptr) {
    std::memcpy(&value, word, word_bytes);
  }
  return value;
}

struct Words {
  const void* expected = nullptr;
  void* previous = nullptr;
};

// Operands are read within the call, so every atomic is as good as injected.
ssize_t Apply(fid_ep* self, uint64_t family, const fi_msg_atomic& message, const Words& words,
              uint64_t flags) {
  std::optional<wharf_atomic_t> atomic = Translate(family, message.datatype, message.op);
  if (!atomic) {
    return -FI_EOPNOTSUPP;
  }
  if ((flags & FI_REMOTE_CQ_DATA) != 0) {
    return -FI_EBADFLAGS;
  }
  const bool reads = message.op == FI_ATOMIC_READ;
  const void* operand = reads ? nullptr : OnlyElement(message.msg_iov, message.iov_count);
  if (message.rma_iov_count != 1 || message.rma_iov->count != 1 || (!reads && operand == nullptr) ||
      (family != kBlind && words.previous == nullptr) ||
      (family == kCompare && words.expected == nullptr)) {
    return -FI_EINVAL;
  }
  atomic->operand = Load(operand, atomic->word_bytes);
  atomic->expected = Load(words.expected, atomic->word_bytes);
  Endpoint& endpoint = AsEndpoint(self);
  const auto start = [&](wharf_endpoint_t peer, Request& request) {
    const wharf_handle_t handle = wharf_numbered_handle(message.rma_iov->key);
    return wharf_apply_atomic(endpoint.worker(), peer, &handle, message.rma_iov->addr, &*atomic,
                              words.previous, &request);
  };
  return endpoint.Transmit(message.addr,
                           flags | FI_ATOMIC | (family == kBlind ? FI_WRITE : FI_READ),
                           message.context, start);
}

// The last parameters of every call that has no fi_msg_atomic.
ssize_t ApplyAt(fid_ep* self, uint64_t family, const void* operand, const Words& words,
                uint64_t flags, fi_addr_t peer, uint64_t offset, uint64_t key, fi_datatype datatype,
                fi_op op, void* context = nullptr) {
  const fi_ioc local{const_cast<void*>(operand), 1};
  const fi_rma_ioc remote{offset, 1, key};
  return Apply(self, family, {&local, nullptr, 1, peer, &remote, 1, datatype, op, context, 0},
               words, flags);
}

template <typename T>
T* IfOne(T* element, size_t count) {
  return count == 1 ? element : nullptr;
}

template <uint64_t kFamily>
int Valid(fid_ep* /*self*/, fi_datatype datatype, fi_op op, size_t* count) {
  *count = Translate(kFamily, datatype, op) ? 1 : 0;
  return *count != 0 ? 0 : -FI_EOPNOTSUPP;
}

}  // namespace

int QueryAtomic(fid_domain* /*domain*/, fi_datatype datatype, fi_op op, fi_atomic_attr* attributes,
                uint64_t flags) {
  if (flags != kBlind && flags != kFetch && flags != kCompare) {
    return (flags & FI_TAGGED) != 0 ? -FI_EOPNOTSUPP : -FI_EBADFLAGS;
  }
  const std::optional<wharf_atomic_t> atomic = Translate(flags, datatype, op);
  if (!atomic) {
    return -FI_EOPNOTSUPP;
  }
  *attributes = {.count = 1, .size = atomic->word_bytes};
  return 0;
}

// No buffer needs a descriptor, so those parameters go unnamed.
fi_ops_atomic atomic_table = {
    .size = sizeof atomic_table,
    .write =
        [](fid_ep* self, const void* operand, size_t count, void*, auto... target) {
          return ApplyAt(self, kBlind, IfOne(operand, count), {}, TransmitFlags(self), target...);
        },
    .writev =
        [](fid_ep* self, const fi_ioc* operands, void**, size_t count, auto... target) {
          return ApplyAt(self, kBlind, OnlyElement(operands, count), {}, TransmitFlags(self),
                         target...);
        },
    .writemsg =
        [](fid_ep* self, const fi_msg_atomic* message, uint64_t flags) {
          return Apply(self, kBlind, *message, {}, TransmitFlags(self, flags));
        },
    .inject =
        [](fid_ep* self, const void* operand, size_t count, auto... target) {
          return ApplyAt(self, kBlind, IfOne(operand, count), {}, FI_INJECT, target...);
        },
    .readwrite =
        [](fid_ep* self, const void* operand, size_t count, void*, void* result, void*,
           auto... target) {
          return ApplyAt(self, kFetch, operand, {.previous = IfOne(result, count)},
                         TransmitFlags(self), target...);
        },
    .readwritev =
        [](fid_ep* self, const fi_ioc* operands, void**, size_t count, fi_ioc* results, void**,
           size_t result_count, auto... target) {
          return ApplyAt(self, kFetch, OnlyElement(operands, count),
                         {.previous = OnlyElement(results, result_count)}, TransmitFlags(self),
                         target...);
        },
    .readwritemsg =
        [](fid_ep* self, const fi_msg_atomic* message, fi_ioc* results, void**, size_t result_count,
           uint64_t flags) {
          return Apply(self, kFetch, *message, {.previous = OnlyElement(results, result_count)},
                       TransmitFlags(self, flags));
        },
    .compwrite =
        [](fid_ep* self, const void* operand, size_t count, void*, const void* expected, void*,
           void* result, void*, auto... target) {
          return ApplyAt(self, kCompare, IfOne(operand, count), {expected, result},
                         TransmitFlags(self), target...);
        },
    .compwritev =
        [](fid_ep* self, const fi_ioc* operands, void**, size_t count, const fi_ioc* expected,
           void**, size_t expected_count, fi_ioc* results, void**, size_t result_count,
           auto... target) {
          return ApplyAt(
              self, kCompare, OnlyElement(operands, count),
              {OnlyElement(expected, expected_count), OnlyElement(results, result_count)},
              TransmitFlags(self), target...);
        },
    .compwritemsg =
        [](fid_ep* self, const fi_msg_atomic* message, const fi_ioc* expected, void**,
           size_t expected_count, fi_ioc* results, void**, size_t result_count, uint64_t flags) {
          return Apply(self, kCompare, *message,
                       {OnlyElement(expected, expected_count), OnlyElement(results, result_count)},
                       TransmitFlags(self, flags));
        },
    .writevalid = Valid<kBlind>,
    .readwritevalid = Valid<kFetch>,
    .compwritevalid = Valid<kCompare>,
};

}  // namespace wharf::libfabric
