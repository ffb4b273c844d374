#include "client/views/table.h"

#include <algorithm>
#include <numeric>

namespace spinctl {
namespace {

constexpr int kGap = 2;
constexpr int kNarrowestColumn = 8;

}  // namespace

void Table::Add(Cells cells) {
  for (std::string& cell : cells) cell = Printable(cell, screen_);
  AddPrintable(std::move(cells));
}

std::string Table::Render(int indent) const {
  std::vector<int> widths(layout_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], WidthOf(row[i]));
  }
  const int gaps = kGap * (static_cast<int>(widths.size()) - 1);
  int excess = std::accumulate(widths.begin(), widths.end(), indent + gaps) - screen_.columns;
  for (; excess > 0; --excess) {
    int* widest = nullptr;
    for (size_t i = 0; i < widths.size(); ++i) {
      if (layout_[i] == 'f' && (widest == nullptr || widths[i] > *widest)) widest = &widths[i];
    }
    if (widest == nullptr || *widest <= kNarrowestColumn) break;
    --*widest;
  }

  std::string text;
  for (const auto& row : rows_) {
    if (const auto heading = headings_.find(&row - rows_.data()); heading != headings_.end())
      text += heading->second;
    std::string line(indent, ' ');
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Clip(row[i], widths[i], screen_);
      const std::string padding(std::max(0, widths[i] - WidthOf(cell)), ' ');
      line += layout_[i] == 'r' ? padding + cell : cell + padding;
      line.append(kGap, ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += line + "\n";
  }
  if (const auto last = headings_.find(rows_.size()); last != headings_.end()) text += last->second;
  return text;
}

}  // namespace spinctl
