#include "daemon/collect/user_read_guard.h"

#include <bpf/bpf.h>
#include <fmt/format.h>
#include <sys/utsname.h>

#include <fstream>
#include <tuple>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "daemon/collect/perf_event.h"

namespace spind {
namespace {

using Release = std::tuple<int, int, int>;

constexpr const char* kLockingFunction = "find_vmap_area";

// Returns the highest release in `text` that has the same major and minor numbers as the first.
Release UpstreamRelease(const std::string& text) {
  Release best;
  for (const absl::string_view word : absl::StrSplit(text, absl::ByAnyChar(" -+~_\n"))) {
    const std::vector<absl::string_view> parts = absl::StrSplit(word, '.');
    Release found;
    auto& [major, minor, patch] = found;
    if (parts.size() < 3 || !absl::SimpleAtoi(parts[0], &major) ||
        !absl::SimpleAtoi(parts[1], &minor) || !absl::SimpleAtoi(parts[2], &patch)) {
      continue;
    }
    const bool same_series = major == std::get<0>(best) && minor == std::get<1>(best);
    if (best == Release() || same_series) best = std::max(best, found);
  }
  return best;
}

// The change that brought the fault also made that function global.
bool MayHaveBackport() {
  std::ifstream symbols("/proc/kallsyms");
  const std::string global = fmt::format(" T {}", kLockingFunction);
  bool any = false;
  for (std::string line; std::getline(symbols, line); any = true) {
    if (line.ends_with(global)) return true;
  }
  return !any;
}

// A program that reads user memory into a map's. A map that can be mapped is always in vmalloc's
// memory, which is what the kernel looks up.
Fd LoadUserRead(const void* address) {
  constexpr int kBytes = 64;
  const bpf_map_create_opts mappable{.sz = sizeof(mappable), .map_flags = BPF_F_MMAPABLE};
  const Fd map(bpf_map_create(BPF_MAP_TYPE_ARRAY, nullptr, sizeof(uint32_t), kBytes, 1, &mappable));
  const auto from = reinterpret_cast<uint64_t>(address);
  constexpr uint8_t kLoadWide = BPF_DW;  // BPF_LD and BPF_IMM are both 0
  const std::array code = {bpf_insn{kLoadWide, BPF_REG_1, BPF_PSEUDO_MAP_VALUE, 0, map.get()},
                           bpf_insn{},
                           bpf_insn{BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_2, 0, 0, kBytes},
                           bpf_insn{kLoadWide, BPF_REG_3, 0, 0, static_cast<int32_t>(from)},
                           bpf_insn{.imm = static_cast<int32_t>(from >> 32)},
                           bpf_insn{.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_user},
                           bpf_insn{.code = BPF_JMP | BPF_EXIT}};
  return Fd(bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, nullptr, "GPL", code.data(), code.size(),
                          nullptr));
}

}  // namespace

std::optional<bool> UserReadCalls(const char* function) {
  const std::array<char, 64> memory{};
  const Fd program = LoadUserRead(memory.data());
  perf_event_attr attributes{.type = ProbeEventType("kprobe")};
  attributes.kprobe_func = reinterpret_cast<uint64_t>(function);
  const Fd counter = attributes.type == 0 ? Fd() : OpenPerfEvent(attributes, 0, kAnyCpu);
  bpf_test_run_opts run{.sz = sizeof(run)};
  uint64_t calls = 0;
  if (bpf_prog_test_run_opts(program.get(), &run) != 0 || run.retval != 0 ||
      read(counter.get(), &calls, sizeof(calls)) != sizeof(calls))
    return std::nullopt;
  return calls > 0;
}

// Hardened usercopy began to take a vmap lock in 5.19, also in copy_from_user_nofault. Commit
// d319f344561d ("mm: Fix copy_from_user_nofault()") ended that in 6.4, 6.3.10 and 6.1.36.
bool HasUserReadDeadlock(std::string_view release, std::string_view build) {
  const Release found = UpstreamRelease(fmt::format("{} {}", release, build));
  return (found >= Release(5, 19, 0) && found < Release(6, 1, 36)) ||
         (found >= Release(6, 2, 0) && found < Release(6, 3, 10));
}

std::string WhyUserReadsAreUnsafe() {
  utsname system{};
  uname(&system);
  const std::string signature = ReadFile("/proc/version_signature", 256).value_or("");
  constexpr const char* kHasFault = "reading a stack can deadlock this kernel; update it";
  if (HasUserReadDeadlock(system.release, fmt::format("{} {}", system.version, signature)))
    return kHasFault;
  if (UpstreamRelease(system.release) >= Release(5, 19, 0) || !MayHaveBackport()) return "";
  // We believe a probe that sees no call only if another, which must see one, does.
  const std::optional<bool> locks = UserReadCalls(kLockingFunction);
  if (locks == true) return kHasFault;
  if (locks && UserReadCalls("copy_from_user_nofault") == true) return "";
  return "this kernel has backports that can make reading a stack deadlock it, and checking for "
         "their fix needs kprobes";
}

}  // namespace spind
