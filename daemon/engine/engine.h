#pragma once

#include "daemon/config/options.h"
#include "daemon/counters/job_counters.h"
#include "daemon/history/history.h"
#include "daemon/ingest/collector.h"
#include "daemon/jobs/meters.h"
#include "daemon/jobs/store.h"
#include "spind/v1/queries.pb.h"

namespace spind {

enum class RecordingId : uint64_t {};

// Keeps the history and the recordings, and answers questions about them. It belongs to the event
// loop's thread. A `viewer` is a selection with no target: all that the caller may see.
class Engine {
 public:
  template <typename T>
  using Reply = absl::AnyInvocable<void(absl::StatusOr<T>)>;

  // The host must have passed CheckHost.
  static absl::StatusOr<std::unique_ptr<Engine>> Start(EventLoop& loop,
                                                       const EngineOptions& options,
                                                       JobStore& store);

  absl::StatusOr<Selection> Select(const Selection& viewer, const v1::Target& target);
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

  // The open part of a job. It has no profile if the job's owner has run nothing in it.
  struct OpenPart {
    v1::Job job;
    PartNumber number;
    std::optional<v1::Profile> profile;
  };
  void QueryJob(const Selection& viewer, const std::string& job, bool with_phases,
                Reply<OpenPart> reply);
  void ListJobs(const Selection& viewer, Reply<std::vector<JobStore::Listed>> reply);
  // Hands every job to the store, as it stands.
  void SaveJobs(Task done);

  v1::Status Status(const Selection& viewer);
  const Meters& meters() const { return meters_; }

  Engine(EventLoop& loop, EngineOptions options, Features features, KernelSide kernel,
         CounterPlan plan, JobStore& store);

 private:
  // A reader may be stuck on a job's file. What it has not resolved by then is reported as such.
  static constexpr auto kPatience = std::chrono::seconds(3);

  using CountersRef = std::shared_ptr<const JobCounters>;
  struct Recording {
    Timeline timeline;
    bool started = false;  // once its counters run
    CountersRef counters;
    bool full = false;
  };
  struct Question {
    Selection selection;
    Slice slice;
    std::optional<Timeline> timeline;
    v1::Hardware hardware;
    Reply<v1::Profile> reply;
  };

  // On an idle node, most ticks do nothing.
  bool MayRest();
  void Tick();
  void Cut();
  void CutIfStale();
  void ExtendRecordings(const Slice& slice);
  absl::StatusOr<std::shared_ptr<const Process>> FindProcess(const Selection& viewer, uint32_t pid);
  absl::StatusOr<JobTracker::PartRef> FindJob(const Selection& viewer, const std::string& job);
  void AskAboutPart(const JobTracker::Part& part, bool with_phases, Reply<v1::Profile> reply);
  void DescribeJob(const Question& question, v1::Job& job) const;
  void Review(const JobTracker::Review& review);
  // A young recording has shorter phases than a tick.
  void CutForPhases();
  // Starts counting for a target that is asked about, if the daemon is to.
  CountersRef StandingCounters(const Selection& selection);
  std::vector<pid_t> LiveThreads(const Selection& selection) const;
  void Ask(Question question, CountersRef counters);
  void Answer(Question question);
  void Respond(Question& question);
  // Runs `then` once the readers have said all that they can about `slice`, which must last so
  // long.
  void WhenComplete(const Slice& slice, uid_t owner, bool with_stacks, Instant deadline, Task then);

  EventLoop& loop_;
  EngineOptions options_;
  Features features_;
  BlockingPool pool_;
  BlockingPool counter_pool_;  // apart, so that one job's hung files stop no recording
  Collector collector_;
  History history_;
  JobTracker jobs_;
  JobStore& store_;
  int saves_under_way_ = 0;
  bool closing_ = false;
  Meters meters_;
  size_t stack_limit_;
  v1::Machine machine_;
  Instant started_ = Clock::now();
  Instant last_cut_;
  Instant last_active_ = started_;
  uint64_t last_recording_ = 0;
  std::map<RecordingId, Recording> recordings_;
  bool cutting_for_phases_ = false;
  std::shared_ptr<const CounterPlan> plan_;
  std::map<std::shared_ptr<const Process>, CountersRef> standing_counters_;
};

}  // namespace spind
