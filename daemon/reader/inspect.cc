#include "daemon/reader/inspect.h"

#include <fmt/format.h>

#include <cstring>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "daemon/reader/architecture.h"
#include "daemon/reader/python_runtime.h"
#include "lib/catalog/probes.h"
#include "lib/catalog/runtimes.h"

namespace spind {
namespace {

// We search the full symbol table to find a statically linked BLAS. We skip a giant table, because
// reading it would delay other probes.
constexpr size_t kMaxSymbolsToInspect = 100'000;
constexpr size_t kMaxConstantsToSearch = 8 << 20;
// A dgemm with this many multiplications does the arithmetic itself, like the reference BLAS. An
// optimised dgemm multiplies only its dimensions, to choose a number of threads.
constexpr int kMultiplicationsOfReference = 6;

std::string_view AsText(std::span<const uint8_t> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

void ForEachKnownSymbol(const ElfFile& file, int type,
                        const std::function<void(const Symbol&)>& visit) {
  file.ForEachSymbol(SHT_DYNSYM, type, visit);
  if (file.CountSymbols(SHT_SYMTAB) <= kMaxSymbolsToInspect)
    file.ForEachSymbol(SHT_SYMTAB, type, visit);
}

// The version that `text` starts with, if any.
std::string LeadingVersion(std::string_view text) {
  constexpr size_t kLongest = 32;
  const auto* end = std::find_if(text.begin(), text.begin() + std::min(text.size(), kLongest),
                                 [](char c) { return !absl::ascii_isalnum(c) && c != '.'; });
  const std::string version(text.begin(), end);
  const bool plausible = version.find('.') != std::string::npos && absl::ascii_isdigit(version[0]);
  return plausible ? version : "";
}

// Reads a version that is stored as text, or as in MKL as a year, a minor version and an update.
std::string VersionAt(const ElfFile& file, Address address) {
  const std::string_view bytes = AsText(file.BytesFrom(address));
  std::array<uint32_t, 3> numbers{};
  if (bytes.size() >= sizeof(numbers)) std::memcpy(numbers.data(), bytes.data(), sizeof(numbers));
  if (numbers[0] >= 2017 && numbers[0] < 2100 && numbers[2] < 100)
    return fmt::format("{}.{}", numbers[0], numbers[2]);
  return LeadingVersion(bytes);
}

// libgomp has no version of its own, so the newest version of its interface stands for it.
std::string NewestInterface(const ElfFile& file) {
  std::string_view newest;
  file.ForEachSymbol(SHT_DYNSYM, STT_OBJECT, [&](const Symbol& symbol) {
    constexpr std::string_view kStart = "GOMP_";
    if (!symbol.name.starts_with(kStart)) return;
    const std::string_view number = symbol.name.substr(kStart.size());
    if (LeadingVersion(number) == number) newest = std::max(newest, symbol.name);
  });
  return std::string(newest);
}

std::string FindVersion(const ElfFile& file, const Runtime& runtime, std::string_view constants) {
  std::vector<Address> places;
  const auto look = [&](int type) {
    ForEachKnownSymbol(file, type, [&](const Symbol& symbol) {
      if (symbol.name != runtime.version_symbol || !places.empty()) return;
      places = type == STT_OBJECT
                   ? std::vector{symbol.address}
                   : DataReferredToIn(file, symbol.address, symbol.address + symbol.size);
    });
  };
  if (!runtime.version_symbol.empty()) look(STT_OBJECT), look(STT_FUNC);
  for (const Address place : places) {
    if (std::string version = VersionAt(file, place); !version.empty()) return version;
  }
  const std::string_view lead = runtime.version_after;
  for (size_t at = 0; !lead.empty() && (at = constants.find(lead, at)) != std::string::npos;) {
    at += lead.size();
    if (std::string version = LeadingVersion(constants.substr(at)); !version.empty())
      return version;
  }
  return runtime.waiting == Waiting::kTeam ? NewestInterface(file) : "";
}

// If a runtime is split over several files, only the file that has the threads shows its threading.
std::string_view FindThreading(const ElfFile& file, const Runtime& runtime, bool is_layer) {
  for (const Layer& layer : Layers()) {
    if (file.Imports(layer.symbol) && !(runtime.in_parts && layer.name == "pthreads"))
      return layer.name;
  }
  return !runtime.in_parts || is_layer ? "serial" : "";
}

void DescribeRuntime(const ElfFile& file, const std::optional<Symbol>& dgemm, bool is_layer,
                     internal::ModuleInfo& info) {
  if (info.runtime() == 0 && !dgemm) return;
  const std::string_view constants =
      AsText(file.Section(".rodata")).substr(0, kMaxConstantsToSearch);
  for (RuntimeId id = 1; id < Runtimes().size(); ++id) {
    const Runtime& candidate = RuntimeOf(id);
    const bool possible = candidate.markers.empty()
                              ? candidate.settings == RuntimeOf(info.runtime()).settings
                              : info.runtime() == 0;
    if (possible && !candidate.signature.empty() &&
        constants.find(candidate.signature) != std::string::npos) {
      info.set_runtime(id);
    }
  }
  if (info.runtime() == 0 && dgemm &&
      CountMultiplications(file, dgemm->address, dgemm->address + dgemm->size) >=
          kMultiplicationsOfReference) {
    const auto untuned =
        std::find_if(Runtimes().begin(), Runtimes().end(), std::mem_fn(&Runtime::untuned));
    info.set_runtime(untuned - Runtimes().begin());
    info.set_threading("serial");
    return;
  }
  const Runtime& runtime = RuntimeOf(info.runtime());
  info.set_version(FindVersion(file, runtime, constants));
  if (runtime.waiting == Waiting::kIdleIfTimed || runtime.waiting == Waiting::kInCalls ||
      (runtime.family == RuntimeFamily::kTasks && runtime.layer.empty()))
    info.set_threading(std::string(FindThreading(file, runtime, is_layer)));
}

// The symbol is often hidden in a giant table, so we search only files that a JIT could be in:
// those that register unwind tables as they run.
void FindJitDescriptor(const ElfFile& file, internal::ModuleInfo& info) {
  const auto bias = file.BiasOfCode();
  if (!bias || !file.Imports("__register_frame")) return;
  for (const uint32_t table : {SHT_DYNSYM, SHT_SYMTAB}) {
    if (info.jit_descriptor() != 0) return;
    file.ForEachSymbol(table, STT_OBJECT, [&](const Symbol& symbol) {
      if (symbol.name == "__jit_debug_descriptor") info.set_jit_descriptor(symbol.address - *bias);
    });
  }
}

}  // namespace

internal::ModuleInfo InspectFile(ElfFile& file) {
  internal::ModuleInfo info;
  info.set_is_program(file.is_program());
  info.set_build_id(file.BuildId());
  FindJitDescriptor(file, info);
  absl::flat_hash_set<FileOffset> seen;
  bool has_python = false;
  bool has_first_marker = false;
  std::optional<Symbol> dgemm;
  ForEachKnownSymbol(file, STT_FUNC, [&](const Symbol& symbol) {
    has_python = has_python || symbol.name == kPythonEvalLoop;
    if (const RuntimeId runtime = RuntimeMarkedBy(symbol.name); runtime != 0) {
      if (info.runtime() == 0 || runtime < info.runtime()) info.set_runtime(runtime);
      has_first_marker = has_first_marker || RuntimeOf(runtime).markers.starts_with(symbol.name);
    }
    const auto probed = FindProbedSymbol(symbol.name);
    if (!probed) return;
    const auto offset = file.OffsetOf(symbol.address);
    if (!offset || Raw(*offset) > UINT32_MAX || !seen.insert(*offset).second) return;
    internal::EntryPoint& entry = *info.add_entry_points();
    entry.set_offset(Raw(*offset));
    entry.set_probe_id(probed->id);
    entry.mutable_arguments()->Add(probed->arguments.begin(), probed->arguments.end());
    entry.set_by_reference(probed->by_reference);
    entry.set_wide_integers(probed->wide_integers);
    entry.set_single_stepped(IsSingleStepped(file, symbol.address));
    const ProbedFunction& function = ProbedFunctions()[probed->id];
    if (function.purpose == ProbedFunction::Purpose::kCalls) info.set_counts_calls(true);
    if (function.name == "dgemm" && probed->by_reference) dgemm = symbol;
  });
  DescribeRuntime(file, dgemm, has_first_marker, info);
  // A tool that wraps MPI's routines has their names too, and passes each call on.
  if (auto& entries = *info.mutable_entry_points();
      RuntimeOf(info.runtime()).family != RuntimeFamily::kMpi)
    entries.erase(std::remove_if(entries.begin(), entries.end(),
                                 [](const auto& entry) {
                                   return ProbedFunctions()[entry.probe_id()].message != nullptr;
                                 }),
                  entries.end());
  if (auto python = has_python ? FindPython(file) : std::nullopt)
    *info.mutable_python() = *std::move(python);
  return info;
}

}  // namespace spind
