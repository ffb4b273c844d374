// Styled text, and the shapes that the live view draws with it.
#pragma once

#include <deque>
#include <vector>

#include "client/views/sections.h"

namespace spinctl {

// The first four are the states, in their usual order.
enum class Style { kWork, kSpin, kRunqueue, kBlocked, kPlain, kFaint, kStrong };

struct Span {
  std::string text;  // printable
  Style style = Style::kPlain;
};

struct Line {
  std::vector<Span> spans;
  bool reversed = false;
};

using Shares = std::array<double, 4>;

// Each state has its own character, so that colour is not needed.
std::string_view GlyphOf(size_t state, const Screen& screen);

// `shares` are of the whole width, and may sum to less than 1.
void AppendBar(Line& line, const Shares& shares, int width, const Screen& screen);
// Draws the latest shares on the right. A mark's height is work. If spin or runqueue is larger and
// at least a fifth, the mark is that state's character instead.
void AppendTrend(Line& line, const std::deque<Shares>& trend, int width, const Screen& screen);

// Makes a job's text printable, and exactly `width` columns wide.
std::string Fit(std::string_view text, int width, const Screen& screen);

}  // namespace spinctl
