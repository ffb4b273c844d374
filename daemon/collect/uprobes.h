// Entry probes on the functions of one file, in one process. There are no return probes: an
// exception that passes through one aborts the job.
#pragma once

#include <vector>

#include "daemon/collect/programs.h"

namespace spind {

// BPF_TRACE_UPROBE_MULTI, which is newer than the headers that we build with.
inline constexpr int kUprobeMultiAttachType = 48;

bool CanAttachSingleProbes();
bool CanAttachProbeSets();

// The kernel reads the file while it holds up every fork on the node, so a file system that a user
// can make hang must not be probed. May block.
absl::Status CheckSafeToProbe(const Fd& file);

struct Probe {
  FileOffset offset;
  abi::ProbeCookie cookie;
};

// The probes stay until these are closed, and closing each takes tens of milliseconds.
using ProbeLinks = std::vector<Fd>;

// What one hit adds to a call.
struct ProbeCost {
  Nanos emulated;
  Nanos single_stepped;
};

// A copyable handle. Attach and MeasureCost block; any thread may call them.
class Uprobes {
 public:
  Uprobes(const Programs& programs, bool in_sets);

  bool in_sets() const { return in_sets_; }

  absl::StatusOr<ProbeLinks> Attach(pid_t pid, const Fd& file,
                                    const std::vector<Probe>& probes) const;

  // Times probes on two functions of the daemon's own. It leaves their links in `links`.
  absl::StatusOr<ProbeCost> MeasureCost(ProbeLinks& links) const;

  absl::Status SetActiveProbes(ProcessKey process, const abi::ActiveProbes& active) const;
  void DropActiveProbes(ProcessKey process) const;

 private:
  bool in_sets_;
  int program_;
  int active_probes_;
};

}  // namespace spind
