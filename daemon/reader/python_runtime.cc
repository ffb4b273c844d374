#include "daemon/reader/python_runtime.h"

#include <fmt/format.h>

#include <array>
#include <set>

#include "bpf/abi/python.h"
#include "daemon/reader/architecture.h"
#include "daemon/reader/cfi.h"

namespace spind {
namespace {

struct PythonLayout {
  uint32_t minor;
  std::array<uint32_t, abi::kPythonFields> fields;
};

#define PYTHON_LAYOUT(minor, ...) PythonLayout{minor, {__VA_ARGS__}},
constexpr std::array kPythonLayouts = {
#include "lib/catalog/python_layouts.def"
};
#undef PYTHON_LAYOUT

constexpr uint32_t kFirstToPublishOffsets = 13;
constexpr uint32_t kFirstWithEntryAddresses = 12;
constexpr uint64_t kOffsetsCookie = 0x7970677562656478;  // "xdebugpy"
constexpr uint64_t kFreeThreadedAt = 16;
constexpr uint64_t kMaxFieldOffset = 1 << 20;

using Exports = absl::flat_hash_map<std::string_view, Symbol>;

// Py_Version came with 3.11. Earlier versions are known by functions that they added.
uint32_t MinorVersion(const ElfFile& file, const Exports& exports) {
  if (const auto version = exports.find("Py_Version"); version != exports.end()) {
    return file.WordAt(version->second.address).value_or(0) >> 16 & 0xff;
  }
  return exports.contains("PyAIter_Check") ? 10 : exports.contains("PyCMethod_New") ? 9 : 0;
}

absl::Status ReadOffsets(const ElfFile& file, Address runtime, internal::PythonInfo& python) {
  const auto* layout =
      std::find_if(kPythonLayouts.begin(), kPythonLayouts.end(),
                   [&](const PythonLayout& row) { return row.minor == python.minor(); });
  if (layout == kPythonLayouts.end()) {
    return absl::UnimplementedError(fmt::format("only Python 3.{} to 3.{} can be read",
                                                kPythonLayouts.front().minor,
                                                kPythonLayouts.back().minor));
  }
  const bool published = python.minor() >= kFirstToPublishOffsets;
  if (published && file.WordAt(runtime) != kOffsetsCookie) {
    return absl::UnimplementedError("it does not publish its offsets");
  }
  python.set_free_threaded(published && file.WordAt(runtime + kFreeThreadedAt) != 0);
  for (const uint32_t field : layout->fields) {
    const uint64_t offset =
        published && field != 0 ? file.WordAt(runtime + field).value_or(UINT64_MAX) : field;
    if (offset > kMaxFieldOffset) return absl::UnimplementedError("its offsets make no sense");
    python.add_offsets(offset);
  }
  return absl::OkStatus();
}

// Finds every piece of the eval loop. The compiler moves a function's rare paths elsewhere, and a
// stripped file has no name for them. Unlike the start of another function, such a piece begins
// with a frame already built.
void FindEvalLoop(ElfFile& file, const Symbol& eval, internal::PythonInfo& python) {
  std::set<Address> parts = {eval.address};
  for (const Address target : JumpsOutOf(file, eval.address, eval.address + eval.size)) {
    const auto row = FindCfiRow(file, target);
    const auto part = FindCfiFunction(file, target);
    if (row && part && row->rule.offset > static_cast<int>(sizeof(uint64_t)))
      parts.insert(part->start);
  }
  for (const Address start : parts) {
    const auto part = FindCfiFunction(file, start);
    const auto offset = file.OffsetOf(start);
    if (!part || !offset) continue;
    internal::Range& range = *python.add_eval_loop();
    range.set_start(Raw(*offset));
    range.set_end(Raw(*offset) + (part->end - start));
  }
}

}  // namespace

std::optional<internal::PythonInfo> FindPython(ElfFile& file) {
  Exports exports;
  for (const int type : {STT_OBJECT, STT_FUNC}) {
    file.ForEachSymbol(SHT_DYNSYM, type, [&](const Symbol& symbol) {
      if (symbol.name.starts_with("Py") || symbol.name.starts_with("_Py"))
        exports[symbol.name] = symbol;
    });
  }
  const auto runtime = exports.find("_PyRuntime");
  const auto eval = exports.find(kPythonEvalLoop);
  if (eval == exports.end()) return std::nullopt;
  const auto eval_offset = file.OffsetOf(eval->second.address);
  if (!eval_offset) return std::nullopt;

  internal::PythonInfo python;
  const Address runtime_address = runtime == exports.end() ? 0 : runtime->second.address;
  python.set_minor(runtime_address == 0 ? 0 : MinorVersion(file, exports));
  python.set_runtime(runtime_address - eval->second.address + Raw(*eval_offset));
  python.set_error(MessageOf(ReadOffsets(file, runtime_address, python)));
  if (python.error().empty() && python.minor() < kFirstWithEntryAddresses)
    FindEvalLoop(file, eval->second, python);
  return python;
}

}  // namespace spind
