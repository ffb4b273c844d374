#pragma once

#include "daemon/probe/timing.h"

namespace spind {

enum class TimingId : uint64_t {};

// The timings that are under way. It passes each of them the news of what processes map.
class Timings {
 public:
  struct Started {
    TimingId id;
    std::vector<std::string> notes;
  };
  using OnStarted = absl::AnyInvocable<void(absl::StatusOr<Started>)>;

  Timings(EventLoop& loop, ThreadTable& threads, const AddressSpaces& spaces, Readers& readers,
          Uprobes uprobes);

  // It replies once the functions in the files that are mapped now have their probes.
  void Start(TimingRequest request, OnStarted reply);
  // Takes the probes off. The results are empty if it has been finished before.
  TimedResults Finish(TimingId id);

  void OnMapped(ProcessKey process, const Mapping& mapping, Instant time);
  void OnExec(ProcessKey process);
  // `layout` is null if the process has exited.
  void KeepOnlyMapped(ProcessKey process, const Layout* layout);
  // Whether the process has probes in a file that it has loaded during a recording. It may unload
  // that file and write other code into it, and the probes must be gone by then.
  bool HasLateFiles(ProcessKey process) const;
  void OnOverBudget(const abi::TimerEvent& event);
  void OnDebugged(ProcessKey process);
  void OnReadings(const std::vector<abi::ThreadReading>& readings);

 private:
  void AwaitProbes(TimingId id, Instant deadline, OnStarted reply);

  ThreadTable& threads_;
  const AddressSpaces& spaces_;
  BlockingPool attaching_;
  BlockingPool closing_;
  TimingContext context_;
  uint64_t last_id_ = 0;
  absl::flat_hash_set<ProcessKey> debugged_;
  std::map<TimingId, std::shared_ptr<Timing>> timings_;
};

}  // namespace spind
