#include "daemon/reader/jit_files.h"

#include <re2/re2.h>

#include <cstring>
#include <functional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "daemon/base/text.h"
#include "lib/names/demangle.h"

namespace spind {
namespace {

using OnFunction = std::function<void(uint64_t start, uint64_t size, std::string_view name)>;

void ReadPerfMap(std::string_view map, const OnFunction& add) {
  const absl::string_view whole(map.data(), map.rfind('\n') + 1);
  for (const absl::string_view line : absl::StrSplit(whole, '\n')) {
    const std::vector<absl::string_view> fields = absl::StrSplit(line, absl::MaxSplits(' ', 2));
    uint64_t start = 0;
    uint64_t size = 0;
    if (fields.size() == 3 && absl::SimpleHexAtoi(fields[0], &start) &&
        absl::SimpleHexAtoi(fields[1], &size))
      add(start, size, {fields[2].data(), fields[2].size()});
  }
}

// The format is in Linux's tools/perf/Documentation/jitdump-specification.txt.
constexpr std::string_view kDumpMagic = "DTiJ";

void ReadJitDump(std::string_view dump, const OnFunction& add) {
  struct Start {
    uint32_t magic, version, bytes;
  } start{};
  struct Record {
    uint32_t kind, bytes;
    uint64_t time;
    uint32_t pid, tid;
    uint64_t address, code_address, code_bytes, index;
  } record{};
  constexpr uint32_t kCodeLoad = 0;
  std::memcpy(&start, dump.data(), std::min(dump.size(), sizeof(start)));
  for (size_t at = start.bytes; at + sizeof(record) <= dump.size(); at += record.bytes) {
    std::memcpy(&record, dump.data() + at, sizeof(record));
    if (record.bytes < offsetof(Record, pid) || record.bytes > dump.size() - at) return;
    if (record.kind != kCodeLoad || record.bytes < sizeof(record)) continue;
    const std::string_view rest = dump.substr(at + sizeof(record), record.bytes - sizeof(record));
    add(record.code_address, record.code_bytes, rest.substr(0, rest.find('\0')));
  }
}

}  // namespace

// numba hides its compiler's options in tags of a hundred letters.
std::string NameOfJitSymbol(std::string_view symbol) {
  static const RE2 kTag(R"(\[abi:\w+\])");
  std::string name = symbol.starts_with('_') ? Demangle(symbol) : std::string(symbol);
  RE2::GlobalReplace(&name, kTag, "");
  return BoundedText(name);
}

std::vector<internal::Name> NamesFromJitFile(std::string_view bytes,
                                             const std::vector<uint64_t>& addresses) {
  std::vector<internal::Name> names(addresses.size());
  (bytes.starts_with(kDumpMagic) ? ReadJitDump : ReadPerfMap)(
      bytes, [&](uint64_t start, uint64_t size, std::string_view name) {
        for (size_t i = 0; i < addresses.size(); ++i) {
          if (addresses[i] >= start && addresses[i] - start < size)
            names[i].set_function(NameOfJitSymbol(name));
        }
      });
  return names;
}

}  // namespace spind
