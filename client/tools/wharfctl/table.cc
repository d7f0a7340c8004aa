#include "client/tools/wharfctl/table.h"

#include <algorithm>

namespace wharf::ctl {

void Table::AddRow(std::initializer_list<absl::AlphaNum> cells) {
  widths_.resize(std::max(widths_.size(), cells.size()));
  std::vector<std::string>& row = rows_.emplace_back();
  for (const absl::AlphaNum& cell : cells) {
    size_t& width = widths_[row.size()];
    width = std::max(width, row.emplace_back(cell.size() == 0 ? "-" : cell.Piece()).size());
  }
}

std::string Table::ToString() const {
  constexpr size_t kGap = 2;
  std::string text;
  for (const std::vector<std::string>& row : rows_) {
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      text.append(row[i]).append(widths_[i] - row[i].size() + kGap, ' ');
    }
    text.append(row.back()).append("\n");
  }
  return text;
}

}  // namespace wharf::ctl
