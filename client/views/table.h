#pragma once

#include <map>
#include <vector>

#include "client/views/text.h"

namespace spinctl {

using Cells = std::vector<std::string>;

// Aligned columns that fit the screen. Cells may hold a job's text as it is.
class Table {
 public:
  // `layout` has a letter for each column: l aligns left, r aligns right, and f aligns left and may
  // be clipped to fit.
  Table(std::string_view layout, const Screen& screen) : layout_(layout), screen_(screen) {}

  void Add(Cells cells);
  // For cells that are printable already.
  void AddPrintable(Cells cells) { rows_.push_back(std::move(cells)); }
  // A line of its own, before the next row.
  void AddHeading(const std::string& text) { headings_[rows_.size()] += text + "\n"; }

  std::string Render(int indent = 2) const;

 private:
  std::string layout_;
  Screen screen_;
  std::vector<std::vector<std::string>> rows_;
  std::map<size_t, std::string> headings_;
};

}  // namespace spinctl
