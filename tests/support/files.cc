#include "tests/support/files.h"

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>
#include <system_error>

namespace wharf::test {
namespace {

size_t CountProcEntries(pid_t pid, const char* directory) {
  const std::filesystem::directory_iterator entries("/proc/" + std::to_string(pid) + directory);
  return static_cast<size_t>(std::distance(begin(entries), end(entries)));
}

}  // namespace

TempDir::TempDir() {
  if (mkdtemp(path_.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), "mkdtemp");
  }
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ReadFile(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) {
    throw std::system_error(errno, std::generic_category(), "reading " + path);
  }
  std::ostringstream contents;
  contents << file.rdbuf();
  return std::move(contents).str();
}

void WriteFile(const std::string& path, std::string_view contents) {
  std::ofstream file(path, std::ios::binary);
  if (!(file << contents << std::flush)) {
    throw std::system_error(errno, std::generic_category(), "writing " + path);
  }
}

size_t CountDescriptors(pid_t pid) { return CountProcEntries(pid, "/fd"); }

size_t CountThreads(pid_t pid) { return CountProcEntries(pid, "/task"); }

}  // namespace wharf::test
