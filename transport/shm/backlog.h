#ifndef WHARF_TRANSPORT_SHM_BACKLOG_H_
#define WHARF_TRANSPORT_SHM_BACKLOG_H_

#include <cstddef>

#include "proto/record.h"
#include "transport/os/byte_queue.h"

namespace wharf {

// Records that wait for room in a ring, oldest first. Its owner bounds it.
class Backlog {
 public:
  bool empty() const { return bytes_.empty(); }
  size_t size_bytes() const { return bytes_.size(); }
  Bytes bytes() const { return bytes_.bytes(); }

  void Add(const OutgoingRecord& record) { record.WriteTo(bytes_.Extend(record.header.length)); }
  void Clear() { bytes_ = ByteQueue(); }

  // Offers records to `send` until it returns false. Returns whether it took any.
  template <typename Send>
  bool Drain(Send send) {
    const size_t before = bytes_.size();
    while (!bytes_.empty()) {
      const Record record = Record::First(bytes_.bytes());
      if (!send(record.Readdressed(record.channel()))) {
        break;
      }
      bytes_.Drop(record.length());
    }
    bytes_.ShrinkIfEmpty();
    return bytes_.size() != before;
  }

 private:
  ByteQueue bytes_;
};

}  // namespace wharf

#endif  // WHARF_TRANSPORT_SHM_BACKLOG_H_
