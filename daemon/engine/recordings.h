#pragma once

#include "daemon/engine/queries.h"

namespace spind {

enum class RecordingId : uint64_t {};

// The recordings that are under way, and their memory quotas. A recording has its target sampled
// faster, and keeps its slices however long it lasts.
class Recordings {
 public:
  struct Quotas {
    size_t bytes_of_user = 128 << 20;
    size_t bytes_of_all = 384 << 20;
  };

  Recordings(CutScheduler& cuts, ThreadTable& threads, TargetCounters& counters, Queries& queries,
             Quotas quotas);

  // With `from_exec`, the profile leaves out what the target's root does before its next exec.
  void Start(const Selection& selection, bool from_exec, Reply<RecordingId> reply);
  // Whether the recording's target has ended, or its quota has run out.
  bool IsOver(RecordingId id) const;
  void Finish(RecordingId id, Reply<v1::Profile> reply, TimedResults timed = {});
  // Does nothing if the recording has already been finished or dropped.
  void Drop(RecordingId id);

  size_t CountFor(const Viewer& viewer) const;

 private:
  struct Recording {
    Timeline timeline;
    bool started = false;  // true once its hardware counters run
    TargetCounters::Ref counters;
    bool full = false;
  };

  void Extend(const Slice& slice);
  void UpdateDemand();

  CutScheduler& cuts_;
  ThreadTable& threads_;
  TargetCounters& counters_;
  Queries& queries_;
  Quotas quotas_;
  uint64_t last_id_ = 0;
  std::map<RecordingId, Recording> recordings_;
};

}  // namespace spind
