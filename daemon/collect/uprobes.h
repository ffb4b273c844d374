// Probes on the functions of one file, in one process. We use no return probes, because a C++
// exception that passes through a return probe aborts the job.
#pragma once

#include <vector>

#include "bpf/abi/timers.h"
#include "daemon/collect/programs.h"

namespace spind {

// BPF_TRACE_UPROBE_MULTI, which is newer than the headers that we build with.
inline constexpr int kUprobeMultiAttachType = 48;

bool CanAttachSingleProbes();
bool CanAttachProbeSets();

// Fails if the file is on a file system that a user can make hang. To attach a probe, the kernel
// reads the file while it holds up every fork on the node. This check may block.
absl::Status CheckSafeToProbe(const Fd& file);

struct Probe {
  FileOffset offset;
  abi::ProbeCookie cookie;
};

// The probes stay attached until these links are closed. Closing a link takes tens of milliseconds.
using ProbeLinks = std::vector<Fd>;

// The time that one probe hit adds to a call.
struct ProbeCost {
  Nanos emulated;
  Nanos single_stepped;
};

// A copyable handle. Attach and MeasureCost block; any thread may call them.
class Uprobes {
 public:
  enum class Purpose { kCounting, kTiming };

  Uprobes(const Programs& programs, bool in_sets, Purpose purpose = Purpose::kCounting);

  bool in_sets() const { return in_sets_; }

  absl::StatusOr<ProbeLinks> Attach(pid_t pid, const Fd& file,
                                    const std::vector<Probe>& probes) const;

  // Times probes on two of the daemon's own functions. The caller gets their `links` to close.
  absl::StatusOr<ProbeCost> MeasureCost(ProbeLinks& links) const;

  absl::Status SetActiveProbes(ProcessKey process, const abi::ActiveProbes& active) const;
  void DropActiveProbes(ProcessKey process) const;

  absl::Status AddTimer(uint32_t id, const abi::Timer& timer) const;
  // Removes a timer, and returns its sums.
  abi::Timer TakeTimer(uint32_t id) const;

 private:
  bool in_sets_;
  bool has_cookies_;
  int program_;
  int active_probes_;
  int timers_;
};

}  // namespace spind
