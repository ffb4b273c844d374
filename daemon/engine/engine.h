#pragma once

#include "daemon/counters/job_counters.h"
#include "daemon/engine/collector.h"
#include "daemon/history/history.h"
#include "spind/v1/queries.pb.h"

namespace spind {

struct EngineOptions {
  pid_t scope_pid = 0;
  size_t history_bytes = size_t{32} << 20;
  std::vector<std::string> disabled_features;
  enum class Counters { kNever, kRecordings, kAlways };
  Counters counters = Counters::kRecordings;
  std::string events_file;  // instead of the tables that are built in
};

enum class RecordingId : uint64_t {};

// Keeps the history and the recordings, and answers questions about them. It belongs to the event
// loop's thread. `caller` is always the user who asks, as the kernel vouched for it.
class Engine {
 public:
  template <typename T>
  using Reply = absl::AnyInvocable<void(absl::StatusOr<T>)>;

  static absl::StatusOr<std::unique_ptr<Engine>> Start(EventLoop& loop,
                                                       const EngineOptions& options);

  // A pid of 0 selects every process.
  absl::StatusOr<Selection> Select(uid_t caller, pid_t pid,
                                   const std::vector<pid_t>& more_pids = {});
  bool Running(const Selection& selection) const;
  // For how long the selection has been watched.
  Nanos Age(const Selection& selection) const;

  void Query(const Selection& selection, std::optional<Nanos> window, bool with_phases,
             Reply<v1::Profile> reply);

  void StartRecording(const Selection& selection, Reply<RecordingId> reply);
  // Whether it has nothing left to record, or no room.
  bool RecordingOver(RecordingId id) const;
  void FinishRecording(RecordingId id, Reply<v1::Profile> reply);
  void DropRecording(RecordingId id);

  v1::Status Status(uid_t caller);

  Engine(EventLoop& loop, EngineOptions options, Features features, KernelSide kernel,
         CounterPlan plan);

 private:
  using CountersRef = std::shared_ptr<const JobCounters>;
  struct Recording {
    Timeline timeline;
    bool started = false;  // once its samplers run
    std::vector<Fd> samplers;
    CountersRef counters;
    bool full = false;
  };
  struct Question {
    Selection selection;
    Slice slice;
    std::optional<Timeline> timeline;
    v1::Hardware hardware;
    Instant deadline;
    Reply<v1::Profile> reply;
  };

  void Tick();
  void Cut();
  // A young recording has shorter phases than a tick.
  void CutForPhases();
  // Starts counting for a target that is asked about, if the daemon is to.
  CountersRef StandingCounters(const Selection& selection);
  std::vector<pid_t> LiveThreads(const Selection& selection) const;
  void Ask(Question question, CountersRef counters);
  void Answer(Question question);

  EventLoop& loop_;
  EngineOptions options_;
  Features features_;
  BlockingPool pool_;
  BlockingPool sampler_pool_;  // apart, so that one job's hung files stop no recording
  Collector collector_;
  History history_;
  size_t stack_limit_;
  v1::Machine machine_;
  Instant started_ = Clock::now();
  Instant last_cut_;
  uint64_t last_recording_ = 0;
  std::map<RecordingId, Recording> recordings_;
  bool cutting_for_phases_ = false;
  std::shared_ptr<const CounterPlan> plan_;
  std::map<std::shared_ptr<const Process>, CountersRef> standing_counters_;
};

}  // namespace spind
