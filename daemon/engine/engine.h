#pragma once

#include "daemon/engine/job_saver.h"
#include "daemon/engine/recordings.h"
#include "daemon/ingest/collector.h"

namespace spind {

// Constructs and connects the parts that keep the history and answer questions about it. They all
// belong to the event loop's thread.
class Engine {
 public:
  // The host must have passed CheckHost.
  static absl::StatusOr<std::unique_ptr<Engine>> Start(EventLoop& loop,
                                                       const EngineOptions& options,
                                                       JobStore& store);

  Engine(EventLoop& loop, const EngineOptions& options, const Features& features, KernelSide kernel,
         CounterPlan plan, JobStore& store);

  Collector& collector() { return collector_; }
  TargetFinder& targets() { return targets_; }
  Queries& queries() { return queries_; }
  Recordings& recordings() { return recordings_; }
  JobSaver& job_saver() { return job_saver_; }
  const Meters& meters() const { return meters_; }
  Instant started() const { return started_; }

  v1::Status Status(const Viewer& viewer);

 private:
  const Instant started_ = Clock::now();
  const pid_t scope_pid_;
  Features features_;
  const JobStore& store_;
  Collector collector_;
  History history_;
  JobTracker jobs_;
  Meters meters_;
  CutScheduler cuts_;
  TargetFinder targets_;
  TargetCounters counters_;
  Queries queries_;
  Recordings recordings_;
  JobSaver job_saver_;
};

}  // namespace spind
