#ifndef WHARF_CLIENT_TOOLS_WHARFCTL_TABLE_H_
#define WHARF_CLIENT_TOOLS_WHARFCTL_TABLE_H_

#include <initializer_list>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

namespace wharf::ctl {

// Aligned columns of ASCII text. An empty cell shows as "-", so that every row has every field.
class Table {
 public:
  void AddRow(std::initializer_list<absl::AlphaNum> cells);
  std::string ToString() const;

 private:
  std::vector<std::vector<std::string>> rows_;
  std::vector<size_t> widths_;
};

}  // namespace wharf::ctl

#endif  // WHARF_CLIENT_TOOLS_WHARFCTL_TABLE_H_
