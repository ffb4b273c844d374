#include "lib/profile/words.h"

#include <fmt/format.h>

#include <cmath>

#include "lib/catalog/runtimes.h"
#include "lib/profile/stacks.h"

namespace spind {
namespace {

// Returns the file's name. Every package has an __init__.py, so that name keeps its folder.
std::string_view ShortFile(std::string_view path) {
  const std::string_view name = FileName(path);
  if (name != "__init__.py" || path.size() <= name.size() + 1) return name;
  return path.substr(path.rfind('/', path.size() - name.size() - 2) + 1);
}

}  // namespace

std::string Label(const v1::Frame& frame, bool python_line, bool native_line) {
  if (KindOf(frame) == FrameKind::kKernel) return frame.name() + "_[k]";
  std::string name = frame.inferred() ? frame.name() + " [inferred]" : frame.name();
  const bool python = IsPython(frame);
  if (frame.file().empty() || (!python && !native_line)) return name;
  if (python && !python_line) return fmt::format("{} ({})", name, ShortFile(frame.file()));
  return fmt::format("{} ({}:{})", name, ShortFile(frame.file()), frame.line());
}

std::string Duration(double seconds) {
  const double size = std::abs(seconds);
  if (size == 0) return "0 s";
  if (size < 0.000995) return fmt::format("{:.{}f} ms", seconds * 1e3, size < 0.0000995 ? 3 : 2);
  if (size < 0.00995) return fmt::format("{:.1f} ms", seconds * 1e3);
  if (size < 0.0995) return fmt::format("{:.0f} ms", seconds * 1e3);
  if (size >= 2 * 3600)
    return fmt::format("{:.{}f} h", seconds / 3600, size < 99.95 * 3600 ? 1 : 0);
  return fmt::format("{:.{}f} s", seconds, size < 9.995 ? 2 : size < 999.95 ? 1 : 0);
}

std::string Percent(double part, double whole) {
  const double percent = whole > 0 ? 100 * part / whole : 0;
  return percent > 0 && percent < 0.5 ? "<1%" : fmt::format("{:.0f}%", percent);
}

std::string Count(uint64_t count) {
  std::string digits = std::to_string(count);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, 1, ',');
  return digits;
}

std::string Plural(uint64_t count, std::string_view one, std::string_view many) {
  if (count != 1 && many.empty()) return fmt::format("{} {}s", Count(count), one);
  return fmt::format("{} {}", Count(count), count == 1 ? one : many);
}

std::string_view FileName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string Bytes(double bytes) {
  constexpr double kKilo = 1024;
  if (bytes < kKilo) return fmt::format("{:.0f} B", bytes);
  for (const char* unit : {"KB", "MB", "GB"}) {
    if ((bytes /= kKilo) < 999.5)
      return fmt::format("{:.{}f} {}", bytes, bytes < 9.95 ? 1 : 0, unit);
  }
  return fmt::format("{:.1f} TB", bytes / kKilo);
}

std::string ShapeText(const v1::Shape& shape) {
  if (shape.m() != 0 && shape.n() != 0) {
    return fmt::format("{}x{}{}", shape.m(), shape.n(),
                       shape.k() != 0 ? fmt::format("x{}", shape.k()) : "");
  }
  std::vector<std::string> parts;
  for (const auto& [name, size] : {std::pair('m', shape.m()), {'n', shape.n()}, {'k', shape.k()}}) {
    if (size != 0) parts.push_back(fmt::format("{}={}", name, size));
  }
  return parts.empty() ? "empty" : fmt::format("{}", fmt::join(parts, " "));
}

std::string_view RuntimeTitle(std::string_view name) {
  const std::string_view title = RuntimeOf(RuntimeNamed(name)).title;
  return title.empty() ? name : title;
}

std::string StateText(State state, WaitReason reason) {
  if (reason == WaitReason::kIo) return "I/O";
  if (reason == WaitReason::kPageFault) return "page fault";
  return reason == WaitReason::kNone ? NameOf(state) : NameOf(reason);
}

}  // namespace spind
