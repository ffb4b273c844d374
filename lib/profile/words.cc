#include "lib/profile/words.h"

#include <fmt/format.h>

#include <cmath>

#include "lib/catalog/mpi.h"
#include "lib/catalog/runtimes.h"
#include "lib/names/demangle.h"
#include "lib/profile/landmarks.h"

namespace spind {
namespace {

// Returns the file's name. Every package has an __init__.py, so that name keeps its folder.
std::string_view ShortFile(std::string_view path) {
  const std::string_view name = FileName(path);
  if (name != "__init__.py" || path.size() <= name.size() + 1) return name;
  return path.substr(path.rfind('/', path.size() - name.size() - 2) + 1);
}

std::string LabelAs(std::string name, const v1::Frame& frame, bool python_line, bool native_line) {
  if (KindOf(frame) == FrameKind::kKernel) return name + "_[k]";
  if (frame.inferred()) name += " [inferred]";
  if (frame.inlined()) name += " [inlined]";
  const bool python = IsPython(frame);
  if (frame.file().empty() || (!python && !native_line)) return name;
  if (python && !python_line) return fmt::format("{} ({})", name, ShortFile(frame.file()));
  return fmt::format("{} ({}:{})", name, ShortFile(frame.file()), frame.line());
}

}  // namespace

std::string ShortName(std::string_view name) {
  if (name.starts_with("PMPI_")) name.remove_prefix(1);
  if (name.find("::") == std::string_view::npos && name.find('(') == std::string_view::npos)
    return std::string(name);
  std::string plain = WithoutArguments(name);
  // The body of a parallel region is not the function that it was cut from.
  if (const size_t region = name.find("._omp_fn."); region != std::string_view::npos)
    plain += name.substr(region, name.find(']', region) - region);
  size_t start = plain.size();
  // A lambda's name means nothing without the function that it is in.
  for (int parts = plain.find("{lambda") == std::string::npos ? 2 : 4; parts > 0; --parts) {
    start = start < 2 ? std::string::npos : plain.rfind("::", start - 2);
    if (start == std::string::npos) return plain.empty() ? std::string(name) : plain;
  }
  return plain.substr(start + 2);
}

std::string WholeLabel(const v1::Frame& frame, bool python_line, bool native_line) {
  return LabelAs(frame.name(), frame, python_line, native_line);
}

std::string Label(const v1::Frame& frame, bool python_line, bool native_line) {
  if (IsMpiCall(frame)) return MpiRoutineNamed(frame.name());
  const bool whole = KindOf(frame) != FrameKind::kNative || frame.ambiguous();
  return LabelAs(whole ? frame.name() : ShortName(frame.name()), frame, python_line, native_line);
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

std::string Ranges(std::vector<uint32_t> numbers, size_t most_pieces) {
  std::ranges::sort(numbers);
  std::vector<std::string> pieces;
  size_t first = 0;
  while (first < numbers.size() && pieces.size() < most_pieces) {
    size_t last = first;
    while (last + 1 < numbers.size() && numbers[last + 1] - numbers[last] <= 1) ++last;
    if (last == first + 1) last = first;
    pieces.push_back(last == first ? std::to_string(numbers[first])
                                   : fmt::format("{}-{}", numbers[first], numbers[last]));
    first = last + 1;
  }
  return fmt::format(
      "{}{}", fmt::join(pieces, ", "),
      first < numbers.size() ? " and " + Count(numbers.size() - first) + " more" : "");
}

std::string SignalName(uint32_t signal) {
  // glibc has their names only from 2.32. x86-64 and arm64 number them alike.
  static const std::vector<std::string_view> kNames = WordsOf(
      "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP "
      "TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH POLL PWR SYS");
  return signal - 1 < kNames.size() ? fmt::format("SIG{}", kNames[signal - 1])
                                    : fmt::format("signal {}", signal);
}

std::string_view FileName(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string_view LibraryTitle(std::string_view path) {
  return path == kJitLibrary ? "JIT code" : FileName(path);
}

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
  if (reason == WaitReason::kPipe) return "pipe/socket";
  return reason == WaitReason::kNone ? NameOf(state) : NameOf(reason);
}

std::string WaitText(State state, WaitReason reason, const v1::Object* object) {
  if (object == nullptr || state != State::kBlocked) return StateText(state, reason);
  const auto named = [&](std::string_view alone, std::string_view joint) {
    return object->name().empty() ? std::string(alone)
                                  : fmt::format("{} {}{}", alone, joint, object->name());
  };
  switch (KindOf(*object)) {
    case ObjectKind::kFile:
      return named(reason == WaitReason::kLock ? "lock" : "I/O", "on ");
    case ObjectKind::kPipe:
      return object->writes() ? named("full pipe", "to ") : named("pipe", "from ");
    case ObjectKind::kSocket:
      return named("socket", "to ");
    case ObjectKind::kTerminal:
    case ObjectKind::kChild:
      return named(object->kind(), "");
    case ObjectKind::kMutex:
      return named("mutex", "held by ");
    case ObjectKind::kThread:
      return named("join", "of ");
    default:
      return StateText(state, reason);
  }
}

}  // namespace spind
