#include "client/live/line.h"

#include <cmath>

namespace spinctl {

std::string_view GlyphOf(size_t state, const Screen& screen) {
  constexpr std::array<std::string_view, 4> kUnicode = {"█", "▒", "+", "·"};
  constexpr std::array<std::string_view, 4> kAscii = {"#", "~", "+", "."};
  return (screen.unicode ? kUnicode : kAscii)[state];
}

void AppendBar(Line& line, const Shares& shares, int width, const Screen& screen) {
  double covered = 0;
  int64_t drawn = 0;
  for (size_t state = 0; state < shares.size(); ++state) {
    covered += shares[state];
    Span& span = line.spans.emplace_back(Span{"", static_cast<Style>(state)});
    for (const int64_t end = std::lround(std::clamp(covered, 0.0, 1.0) * width); drawn < end;
         ++drawn)
      span.text += GlyphOf(state, screen);
  }
  line.spans.push_back({std::string(width - drawn, ' ')});
}

void AppendTrend(Line& line, const std::deque<Shares>& trend, int width, const Screen& screen) {
  constexpr std::array<std::string_view, 7> kHeights = {"▁", "▂", "▃", "▄", "▅", "▆", "▇"};
  constexpr std::array<std::string_view, 7> kAsciiHeights = {"_", "_", "-", "-", "=", "=", "#"};
  constexpr double kNextToNothing = 0.02;
  constexpr double kWorthItsMark = 0.2;
  const auto shown = std::min<int64_t>(width, std::ssize(trend));
  line.spans.push_back({std::string(width - shown, ' ')});
  for (auto one = trend.end() - shown; one != trend.end(); ++one) {
    size_t state = std::max_element(one->begin(), one->end() - 1) - one->begin();
    if ((*one)[state] < kWorthItsMark) state = (*one)[0] < kNextToNothing ? one->size() - 1 : 0;
    const auto height = static_cast<size_t>(std::clamp((*one)[0], 0.0, 0.999) * kHeights.size());
    line.spans.push_back(
        {std::string(state == 0 ? (screen.unicode ? kHeights : kAsciiHeights)[height]
                                : GlyphOf(state, screen)),
         static_cast<Style>(state)});
  }
}

std::string Fit(std::string_view text, int width, const Screen& screen) {
  const std::string clipped = Clip(Printable(text, screen), width, screen);
  return clipped + std::string(std::max(0, width - WidthOf(clipped)), ' ');
}

}  // namespace spinctl
