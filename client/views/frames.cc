#include "client/views/frames.h"

#include <fmt/format.h>

#include "client/views/text.h"
#include "proto/common/stacks.h"

namespace spinctl {
namespace {

// Every package has an __init__.py, so that one keeps its folder.
std::string_view ShortFile(std::string_view path) {
  const std::string_view name = FileName(path);
  if (name != "__init__.py" || path.size() <= name.size() + 1) return name;
  return path.substr(path.rfind('/', path.size() - name.size() - 2) + 1);
}

}  // namespace

std::string Label(const spind::v1::Frame& frame, bool python_line, bool native_line) {
  if (frame.kind() == "kernel") return frame.name() + "_[k]";
  std::string name = frame.inferred() ? frame.name() + " [inferred]" : frame.name();
  const bool python = spind::IsPython(frame);
  if (frame.file().empty() || (!python && !native_line)) return name;
  if (python && !python_line) return fmt::format("{} ({})", name, ShortFile(frame.file()));
  return fmt::format("{} ({}:{})", name, ShortFile(frame.file()), frame.line());
}

}  // namespace spinctl
