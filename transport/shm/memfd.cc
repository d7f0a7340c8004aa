#include "transport/shm/memfd.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>

#include <algorithm>
#include <string>

#include "proto/status.h"

namespace wharf {
namespace {

constexpr int kSizeSeals = F_SEAL_SHRINK | F_SEAL_GROW;

bool HasSizeSeals(int memfd) {
  const int seals = fcntl(memfd, F_GET_SEALS);
  return seals >= 0 && (seals & kSizeSeals) == kSizeSeals;
}

void CheckLength(size_t length, size_t min_length) {
  if (length < min_length || length > kMaxMemfdBytes) {
    throw Failure(WHARF_ERR_INVALID_ARGUMENT, "shared memory of " + std::to_string(length) +
                                                  " bytes is not between " +
                                                  std::to_string(min_length) + " bytes and 1 TiB");
  }
}

struct Extent {
  size_t length;
  size_t allocated;
};

Extent Inspect(int memfd, size_t min_length) {
  struct statfs filesystem{};
  struct stat file{};
  // Seals come first: only files in memory have them, and asking any other might block.
  // A hole punched in huge pages cannot always be filled again.
  if (fcntl(memfd, F_GET_SEALS) < 0 || fstatfs(memfd, &filesystem) != 0 ||
      filesystem.f_type != TMPFS_MAGIC || fstat(memfd, &file) != 0) {
    throw Failure(WHARF_ERR_INVALID_ARGUMENT, "the descriptor is not a memfd of ordinary pages");
  }
  CheckLength(static_cast<size_t>(file.st_size), min_length);
  return {static_cast<size_t>(file.st_size), static_cast<size_t>(file.st_blocks) * S_BLKSIZE};
}

}  // namespace

Fd CreateMemfd(const char* name, size_t length) {
  CheckLength(length, 1);
  Fd memfd(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memfd || ftruncate(memfd.get(), static_cast<off_t>(length)) != 0 ||
      fcntl(memfd.get(), F_ADD_SEALS, kSizeSeals | F_SEAL_SEAL) != 0) {
    throw Failure::FromErrno("creating shared memory");
  }
  return memfd;
}

void SealAndFill(int memfd) {
  const size_t length = Inspect(memfd, 1).length;
  // The kernel would answer this with its out-of-memory killer.
  if (struct sysinfo machine{};
      sysinfo(&machine) == 0 && length / machine.mem_unit > machine.totalram) {
    throw Failure(WHARF_ERR_NO_MEMORY,
                  std::to_string(length) + " bytes is more memory than this machine has");
  }
  if (!HasSizeSeals(memfd) && fcntl(memfd, F_ADD_SEALS, kSizeSeals) != 0) {
    throw Failure(WHARF_ERR_INVALID_ARGUMENT,
                  "the memfd cannot be sealed; create it with MFD_ALLOW_SEALING");
  }
  // A signal undoes the call that it interrupts, so small steps get through a profiler's timer.
  constexpr size_t kStep = size_t{1} << 20;
  for (size_t done = 0; done < length; done += kStep) {
    const auto step = static_cast<off_t>(std::min(kStep, length - done));
    if (TEMP_FAILURE_RETRY(fallocate(memfd, 0, static_cast<off_t>(done), step)) != 0) {
      throw Failure::FromErrno("allocating " + std::to_string(length) + " bytes of shared memory");
    }
  }
}

Mapping MapMemfd(int memfd, Pages pages, size_t min_length) {
  if (!HasSizeSeals(memfd)) {
    throw Failure(WHARF_ERR_INVALID_ARGUMENT, "the descriptor is not a memfd sealed in size");
  }
  const Extent extent = Inspect(memfd, min_length);
  if (pages == Pages::kAllPresent && extent.allocated < extent.length) {
    throw Failure(WHARF_ERR_INVALID_ARGUMENT, "the memfd has pages that are not allocated");
  }
  Mapping mapping = Mapping::Shared(memfd, extent.length, pages == Pages::kAllPresent);
  if (!mapping) {
    throw Failure::FromErrno("mapping shared memory");
  }
  return mapping;
}

}  // namespace wharf
