#pragma once

#include "daemon/engine/answer.h"
#include "daemon/engine/profile_threads.h"
#include "daemon/engine/target_counters.h"
#include "daemon/engine/target_finder.h"
#include "daemon/jobs/store.h"

namespace spind {

// Answers queries about the history and about jobs. For each query it waits for the target's
// stacks, takes a snapshot, and has a profile thread build the profile. Replies come later, on the
// event loop.
class Queries {
 public:
  // How long a query waits for final stacks, since a reader may be stuck on a job's file. After
  // that, time in pending stacks may be reported as unclassified.
  static constexpr Nanos kPatience = std::chrono::seconds(3);
  // A profile that will be kept cannot be asked for again. So it waits up to this long, as long as
  // the readers are at work.
  static constexpr Nanos kPatienceWhenKept = std::chrono::seconds(30);
  enum class Use { kShown, kKept };

  Queries(Loop& loop, SliceSource& source, CutScheduler& cuts, const History& history,
          const JobTracker& jobs, TargetFinder& targets, TargetCounters& counters, NodeFacts node)
      : loop_(loop),
        source_(source),
        cuts_(cuts),
        history_(history),
        jobs_(jobs),
        targets_(targets),
        counters_(counters),
        node_(std::move(node)),
        threads_(loop) {}

  void Select(const Viewer& viewer, const v1::Target& target, Reply<Selection> reply);

  // Profiles the target's last `window` of time, or its whole history if there is no window.
  void Query(const Selection& selection, std::optional<Nanos> window, bool with_phases,
             Reply<v1::Profile> reply);

  // The profile of a timeline that has had its last slice. `counters` may be null.
  void Finish(Timeline timeline, TargetCounters::Ref counters, TimedResults timed,
              Reply<v1::Profile> reply);

  // The profile of one part of a job, as it stands.
  void QueryPart(const JobTracker::PartRef& part, bool with_phases, Use use,
                 Reply<v1::Profile> reply);

  // The open part of a job. It has no profile if the job's owner has run nothing in it.
  struct OpenPart {
    v1::Job job;
    PartNumber number;
    std::optional<v1::Profile> profile;
  };
  void QueryJob(const Viewer& viewer, const std::string& job, bool with_phases,
                Reply<OpenPart> reply);
  void ListJobs(const Viewer& viewer, Reply<std::vector<JobStore::Listed>> reply);
  // The same as of the last cut, with no wait for stacks.
  std::vector<JobStore::Listed> ListJobsAtOnce(const Viewer& viewer) const;

 private:
  struct Question {
    const std::vector<Slice>& Slices() const { return unclosed ? unclosed->phases() : slices; }

    Selection selection;
    Use use = Use::kShown;
    std::vector<Slice> slices;
    // Set instead of `slices`. We close it only after the wait, since merging needs final stacks.
    std::optional<Timeline> unclosed;
    AnswerParts parts;
    Reply<v1::Profile> reply;
  };

  // Runs `then` after a cut in which the processes that have just begun are in their jobs.
  void AfterJobsAreLocated(Task then);
  void AskAboutJob(const Viewer& viewer, const std::string& job, bool with_phases,
                   Reply<OpenPart> reply);
  void SummarizeJobs(const Viewer& viewer, Reply<std::vector<JobStore::Listed>> reply);
  void Ask(Question question, TargetCounters::Ref counters);
  void Build(Question& question);
  // Runs `then` once `ready` says so, or once `patience` has passed after `since`.
  void Await(std::function<bool()> ready, std::function<Nanos()> patience, Instant since,
             Task then);

  Loop& loop_;
  SliceSource& source_;
  CutScheduler& cuts_;
  const History& history_;
  const JobTracker& jobs_;
  TargetFinder& targets_;
  TargetCounters& counters_;
  NodeFacts node_;
  ProfileThreads threads_;
};

}  // namespace spind
