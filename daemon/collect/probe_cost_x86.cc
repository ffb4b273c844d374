#include <fcntl.h>
#include <link.h>

#include <algorithm>

#include "daemon/collect/uprobes.h"

// The kernel emulates a push. Most other first instructions it has to single-step.
asm(R"(
  .pushsection .text
  .local SpindEmulatedEntry, SpindSteppedEntry
SpindEmulatedEntry:
  push %rbx
  pop %rbx
  ret
SpindSteppedEntry:
  mov %rdi, %rax
  ret
  .popsection
)");

extern "C" {
__attribute__((visibility("hidden"))) void SpindEmulatedEntry();
__attribute__((visibility("hidden"))) void SpindSteppedEntry();
}

namespace spind {
namespace {

using Function = void (*)();

FileOffset OffsetInOwnFile(Function function) {
  auto position = reinterpret_cast<uint64_t>(function);
  dl_iterate_phdr(
      [](dl_phdr_info* program, size_t, void* data) {
        uint64_t& address = *static_cast<uint64_t*>(data);
        for (int i = 0; i < program->dlpi_phnum; ++i) {
          const ElfW(Phdr)& segment = program->dlpi_phdr[i];
          const uint64_t into = address - program->dlpi_addr - segment.p_vaddr;
          if (segment.p_type != PT_LOAD || into >= segment.p_filesz) continue;
          address = segment.p_offset + into;
          break;
        }
        return 1;  // the program itself comes first
      },
      &position);
  return FileOffset{position};
}

// The median of several batches, since any one of them may be interrupted.
Nanos TimeOfCall(Function function) {
  constexpr int kCalls = 32;
  std::array<Nanos, 15> batches;
  for (Nanos& batch : batches) {
    const Instant start = Clock::now();
    for (int i = 0; i < kCalls; ++i) function();
    batch = Clock::now() - start;
  }
  std::sort(batches.begin(), batches.end());
  return batches[batches.size() / 2] / kCalls;
}

}  // namespace

absl::StatusOr<ProbeCost> Uprobes::MeasureCost(ProbeLinks& links) const {
  const Fd own_file(open("/proc/self/exe", O_PATH | O_CLOEXEC));
  auto attached =
      Attach(getpid(), own_file,
             {{OffsetInOwnFile(SpindEmulatedEntry)}, {OffsetInOwnFile(SpindSteppedEntry)}});
  RETURN_IF_ERROR(attached.status());
  links = *std::move(attached);
  return ProbeCost{TimeOfCall(SpindEmulatedEntry), TimeOfCall(SpindSteppedEntry)};
}

}  // namespace spind
