#ifndef WHARF_TESTS_SUPPORT_FILES_H_
#define WHARF_TESTS_SUPPORT_FILES_H_

#include <sys/types.h>

#include <cstddef>
#include <string>
#include <string_view>

namespace wharf::test {

// A fresh directory, removed with this object. Its path is short enough to hold Unix sockets, which
// Bazel's own temporary directory is not.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }

 private:
  std::string path_ = "/tmp/wharf-XXXXXX";
};

std::string ReadFile(const std::string& path);
void WriteFile(const std::string& path, std::string_view contents);

size_t CountDescriptors(pid_t pid);
size_t CountThreads(pid_t pid);

}  // namespace wharf::test

#endif  // WHARF_TESTS_SUPPORT_FILES_H_
