#pragma once

#include "daemon/probe/family.h"
#include "daemon/resolve/layout.h"

namespace spind {

// Puts probes on every process that maps a library with probed functions.
class CallProbes {
 public:
  CallProbes(EventLoop& loop, ThreadTable& thread_table, Uprobes uprobes);

  void OnMapped(ProcessKey process, const Mapping& mapping, Instant time);
  // A probe keeps its library's file open, so it must go when the library does.
  void KeepOnlyMapped(ProcessKey process, const Layout& layout);
  void SetRecorded(absl::flat_hash_set<ProcessKey> processes);
  void OnOverBudget(const abi::OverBudgetEvent& event);

  // We remove a process's probes while it is debugged. The probes would swallow the debugger's
  // breakpoints. The debugger would also save the probes' breakpoints as the program's own code,
  // and write them back after the probes had gone.
  void OnDebugged(ProcessKey process);
  void OnReadings(const std::vector<abi::ThreadReading>& readings);

  // The process has exited, or is running another program.
  void Forget(ProcessKey process, Instant time);

  // Adds the calls that paused probes have missed to the open slice.
  void Settle(Instant now);
  // The kernel times only our programs. This adds the traps that led to them.
  void AddCostOfTraps(Slice& slice) const;
  // Measures what a trap costs, unless that has been done.
  void MeasureCost();

 private:
  struct Entry {
    std::shared_ptr<ProbedProcess> process;
    std::shared_ptr<Family> family;
  };
  // A batch job or else a parent, and the program's name.
  using FamilyKey = std::tuple<const BatchJob*, ProcessKey, uid_t, std::string>;

  Entry Enter(const std::shared_ptr<Process>& record, bool inherited);
  void YieldToDebuggers();

  BlockingPool pool_;
  ProbeContext context_;
  bool cost_measured_ = false;
  absl::flat_hash_set<ProcessKey> debugged_;
  absl::flat_hash_set<ProcessKey> recorded_;
  absl::flat_hash_map<ProcessKey, Entry> processes_;
  std::map<FamilyKey, std::weak_ptr<Family>> families_;
};

}  // namespace spind
