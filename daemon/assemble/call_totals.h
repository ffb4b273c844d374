#pragma once

#include <map>

#include "daemon/classify/shares.h"
#include "spind/v1/profile.pb.h"

namespace spind {

// What is known of the calls that were made while a function's probes were paused.
struct CallEstimate {
  double missed;
  bool paused;
  bool blind;  // so much of the pauses has no estimate that the count is only a lower bound
};
CallEstimate EstimateCalls(const CallCount& count);

// Adds up the BLAS calls of a profile's threads, and the time that they took.
class CallTotals {
 public:
  // What its threads need to know about a process.
  struct Coverage {
    static Coverage Of(const Process& process, const std::vector<const ThreadSums*>& threads,
                       Instant begin);

    bool has_blas = false;
    bool misses_all = false;       // one of its libraries had no probes
    bool misses_uncommon = false;  // or had them only on the common routines
    // How many CPUs it used. A pause in a parent that only waits hides nothing.
    double busy_cpus = 0;
  };

  void Add(const ThreadSums& sums, const std::vector<Share>& shares, const Coverage& coverage);
  void WriteTo(v1::Profile& profile) const;

  struct Total {
    CallCount count;
    double caller_cpu_s = 0;
    double worker_s = 0;
    double elapsed_s = 0;
    double unprobed_s = 0;  // the part of `elapsed_s` before any probe was hit in its process
    uint64_t samples = 0;
    absl::flat_hash_map<const Location*, double> callers;
  };

 private:
  struct RoutineTotal {
    Total all;
    std::map<Shape, Total> shapes;
    bool paused = false;
  };

  void AddTime(const Share& share, bool makes_calls);

  std::map<ProbeId, RoutineTotal> routines_;
  bool misses_all_ = false;
  bool misses_uncommon_ = false;
};

}  // namespace spind
