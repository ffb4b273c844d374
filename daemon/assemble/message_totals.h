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
  void Add(const Process& process, const std::vector<const ThreadSums*>& threads, Instant begin,
           Instant end);
  // Writes nothing unless the probes were there for most of the time, as in a recording.
  void WriteTo(v1::Profile& profile) const;

 private:
  struct Total {
    CallCount count;
    std::map<uint64_t, uint64_t> calls_by_bytes;
  };

  std::map<ProbeId, Total> routines_;
  // The ranks' time with MPI loaded, the part of it with probes, and the most of one rank's share.
  Nanos loaded_{};
  Nanos probed_{};
  double best_share_ = 0;
};

}  // namespace spind
