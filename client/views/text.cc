#include "client/views/text.h"

#include <fmt/format.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cmath>
#include <cwchar>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "lib/base/utf8.h"

namespace spinctl {
namespace {

constexpr int kNarrowest = 60;

bool LocaleIsUtf8() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const char* value = getenv(name);
    if (value == nullptr || *value == '\0') continue;
    const std::string lower = absl::AsciiStrToLower(value);
    return absl::StrContains(lower, "utf-8") || absl::StrContains(lower, "utf8");
  }
  return false;
}

// Returns a character's width in columns, or a negative number if it is not safe to print.
int CellsOf(char32_t code) {
  const bool reorders = (code >= 0x200e && code <= 0x200f) || (code >= 0x2028 && code <= 0x202e) ||
                        (code >= 0x2066 && code <= 0x2069) || code == 0x61c;
  if (code < 0x20 || (code >= 0x7f && code < 0xa0) || reorders) return -1;
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (code < 0x7f || kUtf8 == nullptr) return 1;
  const locale_t before = uselocale(kUtf8);
  const int cells = wcwidth(static_cast<wchar_t>(code));
  uselocale(before);
  return cells;
}

}  // namespace

Screen Screen::Of(int fd) {
  Screen screen{.unicode = LocaleIsUtf8()};
  if (winsize size{}; ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
    screen.columns = std::max<int>(kNarrowest, size.ws_col);
    screen.rows = size.ws_row;
  }
  return screen;
}

std::string Printable(std::string_view text, const Screen& screen) {
  std::string printable;
  while (!text.empty()) {
    const spind::Character next = spind::FirstCharacter(text);
    if (!next.valid || (next.code < 0x80 && CellsOf(next.code) < 0)) {
      printable += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    } else if (CellsOf(next.code) < 0 || (next.code >= 0x80 && !screen.unicode)) {
      printable += fmt::format("\\u{:04x}", static_cast<uint32_t>(next.code));
    } else {
      printable += text.substr(0, next.bytes);
    }
    text.remove_prefix(next.bytes);
  }
  return printable;
}

int WidthOf(std::string_view text) {
  int width = 0;
  while (!text.empty()) {
    const spind::Character next = spind::FirstCharacter(text);
    width += std::max(0, CellsOf(next.code));
    text.remove_prefix(next.bytes);
  }
  return width;
}

std::string Clip(std::string_view text, int width, const Screen& screen) {
  if (WidthOf(text) <= width) return std::string(text);
  const std::string_view mark = screen.unicode ? "…" : "...";
  size_t kept = 0;
  for (int room = width - WidthOf(mark); kept < text.size();) {
    const spind::Character next = spind::FirstCharacter(text.substr(kept));
    room -= std::max(0, CellsOf(next.code));
    if (room < 0) break;
    kept += next.bytes;
  }
  return fmt::format("{}{}", text.substr(0, kept), mark);
}

std::string Wrap(std::string_view text, int width, int first_indent, int indent) {
  std::string wrapped(first_indent, ' ');
  int column = first_indent;
  bool first = true;
  for (const absl::string_view piece :
       absl::StrSplit(absl::string_view(text.data(), text.size()), ' ')) {
    const std::string_view word(piece.data(), piece.size());
    if (!std::exchange(first, false)) {
      const bool fits = column + 1 + WidthOf(word) <= width;
      wrapped += fits ? " " : "\n" + std::string(indent, ' ');
      column = fits ? column + 1 : indent;
    }
    wrapped += word;
    column += WidthOf(word);
  }
  return wrapped + "\n";
}

std::string Bar(double part, double whole, int width, const Screen& screen) {
  constexpr std::array<std::string_view, 8> kEighths = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const double cells = whole > 0 ? std::clamp(part / whole, 0.0, 1.0) * width : 0;
  std::string bar;
  if (screen.unicode) {
    const int64_t eighths = std::lround(cells * 8);
    for (int64_t i = 0; i < eighths / 8; ++i) bar += "█";
    bar += kEighths[eighths % 8];
  } else {
    bar.assign(std::lround(cells), '#');
  }
  return bar + std::string(width - WidthOf(bar), ' ');
}

}  // namespace spinctl
