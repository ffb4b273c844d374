#pragma once

#include <map>

#include "daemon/model/slice.h"
#include "spind/v1/profile.pb.h"

namespace spind {

// Whether the process has loaded an MPI itself. A child that a rank has forked has not.
bool UsesMpi(const Process& process);

// Adds up the MPI calls of a profile's ranks. Ranks that had probes stand for those that had none.
class MessageTotals {
 public:
  // Call it for each process of the profile, in order.
  void Add(const Process& process, const std::vector<const ThreadSums*>& threads, Instant end);
  // Writes nothing unless the probes were there for most of the time, as in a recording. The
  // profile's times count from `begin`.
  void WriteTo(v1::Profile& profile, Instant begin) const;

 private:
  struct Total {
    CallCount count;
    std::map<uint64_t, uint64_t> calls_by_bytes;
  };

  // When a rank had MPI loaded, and when it had probes.
  struct Cover {
    int process;
    Instant from;
    Instant until;
    Instant probed_from;
    Instant probed_until;
  };

  std::map<ProbeId, Total> routines_;
  std::vector<Cover> covers_;
  int processes_ = 0;
};

}  // namespace spind
