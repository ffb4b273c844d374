#include "daemon/base/text.h"

#include <fmt/format.h>

#include "lib/base/utf8.h"

namespace spind {

std::string ValidUtf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const Character next = FirstCharacter(bytes);
    if (next.valid) {
      text += bytes.substr(0, next.bytes);
    } else {
      text += fmt::format("\\x{:02x}", static_cast<uint8_t>(bytes[0]));
    }
    bytes.remove_prefix(next.bytes);
  }
  return text;
}

std::string BoundedText(std::string_view bytes) {
  constexpr size_t kMaxBytes = 1024;
  std::string text = ValidUtf8(bytes.substr(0, kMaxBytes + 1));
  if (text.size() <= kMaxBytes) return text;
  return ValidUtf8(std::string_view(text).substr(0, kMaxBytes)) + "...";
}

std::string JoinArguments(std::string_view arguments) {
  std::string line;
  // A program that rewrites its title pads it with NULs.
  arguments = arguments.substr(0, arguments.find_last_not_of('\0') + 1);
  while (!arguments.empty()) {
    const std::string_view word = arguments.substr(0, arguments.find('\0'));
    arguments.remove_prefix(std::min(word.size() + 1, arguments.size()));
    const bool first = line.empty();
    if (!first) line += ' ';
    if (first ||
        (!word.empty() && word.find_first_of(" \t\n'\"\\$`&|;<>()*?#") == std::string_view::npos)) {
      line += word;
      continue;
    }
    line += '\'';
    for (const char c : word)
      line += c == '\'' ? std::string_view("'\\''") : std::string_view(&c, 1);
    line += '\'';
  }
  return ValidUtf8(line);
}

}  // namespace spind
