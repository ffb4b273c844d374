#include <re2/re2.h>
#include <unistd.h>
#include <x86intrin.h>

#include <algorithm>

#include "daemon/base/types.h"
#include "daemon/collect/machine.h"
#include "lib/base/fd.h"

namespace spind {
namespace {

std::string WidestVectors() {
  if (__builtin_cpu_supports("avx512vl")) return "avx512";
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return "avx2";
  return __builtin_cpu_supports("avx") ? "avx" : "sse";
}

// Where Debian, RHEL and SUSE put OpenBLAS.
std::string FindFastBlas() {
  for (const char* path : {"/usr/lib/x86_64-linux-gnu/libopenblas.so.0",
                           "/usr/lib64/libopenblasp.so.0", "/usr/lib64/libopenblas.so.0"}) {
    if (access(path, R_OK) == 0) return path;
  }
  return "";
}

std::string ModelOfCpu() {
  constexpr size_t kFirstCpuBytes = 1024;
  std::string model;
  RE2::PartialMatch(ReadFile("/proc/cpuinfo", kFirstCpuBytes).value_or(""), "model name\\s*: (.*)",
                    &model);
  return model;
}

}  // namespace

Machine Machine::Measure() {
  constexpr int kPauses = 4000;
  // We keep the quickest of several rounds, because any round may be interrupted.
  std::pair<Nanos, uint64_t> quickest{Nanos::max(), 0};
  for (int round = 0; round < 8; ++round) {
    const Instant start = Clock::now();
    const uint64_t ticks = __rdtsc();
    for (int i = 0; i < kPauses; ++i) _mm_pause();
    const uint64_t passed = __rdtsc() - ticks;
    quickest = std::min(quickest, {std::max(Clock::now() - start, Nanos(1)), passed});
  }
  const double seconds = Seconds(quickest.first);
  return {WidestVectors(), static_cast<double>(quickest.second) / seconds, seconds / kPauses,
          FindFastBlas(), ModelOfCpu()};
}

}  // namespace spind
