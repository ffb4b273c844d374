#include "daemon/engine/queries.h"

#include "daemon/assemble/neighbours.h"
#include "daemon/assemble/profile_builder.h"

namespace spind {
namespace {

constexpr Nanos kShortestPoll = std::chrono::milliseconds(2);
constexpr auto kSavePoll = std::chrono::milliseconds(10);

std::vector<JobStore::Listed> ListParts(const std::vector<JobTracker::PartRef>& parts) {
  std::vector<JobStore::Listed> listed;
  listed.reserve(parts.size());
  for (const JobTracker::PartRef& part : parts)
    listed.push_back({part->number, JobTracker::SummaryOf(*part)});
  return listed;
}

}  // namespace

void Queries::Select(const Viewer& viewer, const v1::Target& target, Reply<Selection> reply) {
  auto select = [=, this, reply = std::move(reply)]() mutable {
    reply(targets_.Select(viewer, target));
  };
  // A process is known from its first event, but a job only from its first slice.
  target.job().empty() ? select() : AfterJobsAreLocated(std::move(select));
}

void Queries::AfterJobsAreLocated(Task then) {
  source_.CatchUp();
  Await([this] { return !source_.IsLocatingJobs(); }, [] { return kPatience; }, loop_.Now(),
        [this, then = std::move(then)]() mutable { cuts_.AfterNextCut(std::move(then)); });
}

void Queries::Query(const Selection& selection, std::optional<Nanos> window, bool with_phases,
                    Reply<v1::Profile> reply) {
  auto ask = [=, this, reply = std::move(reply)]() mutable {
    // For a target that has ended, the window ends when the target did. Otherwise it could be
    // empty.
    const Instant since = window ? targets_.LastAlive(selection) - *window : Instant::min();
    Question question{.selection = selection, .reply = std::move(reply)};
    if (with_phases && !selection.target.IsWholeNode()) {
      question.unclosed = history_.Phases(since, selection);
    } else {
      question.slices.push_back(history_.Since(since, selection));
    }
    Ask(std::move(question), counters_.Standing(selection));
  };
  cuts_.AfterNextCut(
      [this, ask = std::move(ask)]() mutable { threads_.WhenThereIsRoom(std::move(ask)); });
}

void Queries::Finish(Timeline timeline, TargetCounters::Ref counters, TimedResults timed,
                     Reply<v1::Profile> reply) {
  Question question{
      .selection = timeline.selection(), .use = Use::kKept, .reply = std::move(reply)};
  question.unclosed = std::move(timeline);
  question.parts.timed = std::move(timed);
  threads_.WhenThereIsRoom(
      [this, question = std::move(question), counters = std::move(counters)]() mutable {
        Ask(std::move(question), std::move(counters));
      });
}

void Queries::QueryPart(const JobTracker::PartRef& part, bool with_phases, Use use,
                        Reply<v1::Profile> reply) {
  threads_.WhenThereIsRoom([=, this, reply = std::move(reply)]() mutable {
    const Timeline& timeline = part->timeline;
    Question question{.selection = timeline.selection(), .use = use, .reply = std::move(reply)};
    if (with_phases) {
      question.slices = timeline.phases();
      question.parts.has_phases = true;
      question.parts.crowding = timeline.crowding();
    } else {
      question.slices.push_back(timeline.Whole());
    }
    Ask(std::move(question), nullptr);
  });
}

void Queries::Ask(Question question, TargetCounters::Ref counters) {
  const auto asked = std::make_shared<Question>(std::move(question));
  const auto& [target, viewer] = asked->selection;
  const uid_t user = target.root ? target.root->uid : viewer.uid();
  const auto ready = [this, asked, user] {
    // A profile of the whole node has no stacks, so we need not capture those of open waits.
    const bool captured =
        asked->selection.target.IsWholeNode() || source_.CaptureOpenWaits(asked->Slices(), user);
    source_.LookUpStacks();
    asked->parts.code_is_unread = !AreFinal(asked->Slices());
    return captured && !asked->parts.code_is_unread;
  };
  const auto patience = [this, use = asked->use, user] {
    return use == Use::kKept && source_.IsReadingCode(user) ? kPatienceWhenKept : kPatience;
  };
  counters_.Read(std::move(counters), [=, this](v1::Hardware hardware) {
    asked->parts.hardware = std::move(hardware);
    Await(ready, patience, loop_.Now(), [this, asked] { Build(*asked); });
  });
}

void Queries::Await(std::function<bool()> ready, std::function<Nanos()> patience, Instant since,
                    Task then) {
  const Nanos waited = loop_.Now() - since;
  if (ready() || waited >= patience()) return then();
  // Each check passes over all the target's stacks, so we check less often as the wait goes on.
  loop_.After(std::max(kShortestPoll, waited / 16), [=, this, then = std::move(then)]() mutable {
    Await(std::move(ready), std::move(patience), since, std::move(then));
  });
}

void Queries::Build(Question& question) {
  const auto& [target, viewer] = question.selection;
  AnswerParts& parts = question.parts;
  if (question.unclosed) {
    question.unclosed->Close();
    parts.has_phases = true;
    parts.crowding = question.unclosed->crowding();
    question.slices = question.unclosed->TakePhases();
  }
  // Looking at the whole node is costly, so we do it only for a job that neighbours hold up.
  auto reply = [this, selection = question.selection,
                begin = question.slices.empty() ? loop_.Now() : question.slices.front().begin,
                reply = std::move(question.reply)](absl::StatusOr<v1::Profile> profile) mutable {
    if (profile.ok() && HasNeighbours(*profile)) {
      Slice node = history_.Since(begin, {{}, selection.viewer});
      node.Withhold(selection.viewer);
      NameNeighbours(node, selection.target, *profile);
    }
    reply(std::move(profile));
  };
  parts.snapshot = Snapshot::Take(std::move(question.slices), question.selection);
  if (target.job) {
    parts.job = ToMessage(*target.job, targets_.IsRunning(question.selection));
    // The job's owner may have changed since we selected the slices. Report the owner whose time
    // they hold.
    parts.job->set_uid(viewer.uid());
    parts.job->set_step(target.step);
  }
  parts.root_is_hidden = target.root && !viewer.MaySee(target.root->uid);
  parts.more_roots = target.more_roots.size();
  parts.node = node_;
  threads_.Run([parts = std::move(parts)]() mutable { return BuildAnswer(std::move(parts)); },
               std::move(reply));
}

void Queries::QueryJob(const Viewer& viewer, const std::string& job, bool with_phases,
                       Reply<OpenPart> reply) {
  AfterJobsAreLocated([=, this, reply = std::move(reply)]() mutable {
    AskAboutJob(viewer, job, with_phases, std::move(reply));
  });
}

void Queries::AskAboutJob(const Viewer& viewer, const std::string& job, bool with_phases,
                          Reply<OpenPart> reply) {
  const auto found = targets_.FindJob(viewer, job);
  if (!found.ok()) return reply(found.status());
  const JobTracker::PartRef& part = *found;
  // Wait until the previous part has reached the store. Until then it is in neither the tracker nor
  // the store, and the answer would miss it.
  if (!part->before.expired()) {
    return loop_.After(kSavePoll, [=, this, reply = std::move(reply)]() mutable {
      AskAboutJob(viewer, job, with_phases, std::move(reply));
    });
  }
  part->CatchUp();
  QueryPart(part, with_phases, Use::kShown,
            [part, open = OpenPart{ToMessage(*part->job, part->running), part->number},
             reply = std::move(reply)](absl::StatusOr<v1::Profile> profile) mutable {
              if (profile.ok()) part->KeepDiagnosis(*profile);
              if (profile.ok()) open.profile = *std::move(profile);
              reply(std::move(open));
            });
}

void Queries::ListJobs(const Viewer& viewer, Reply<std::vector<JobStore::Listed>> reply) {
  AfterJobsAreLocated(
      [=, this, reply = std::move(reply)]() mutable { SummarizeJobs(viewer, std::move(reply)); });
}

void Queries::SummarizeJobs(const Viewer& viewer, Reply<std::vector<JobStore::Listed>> reply) {
  const std::vector<JobTracker::PartRef> parts = jobs_.Visible(viewer);
  // A job that has just ended would have no findings until its review.
  constexpr int kMostDiagnoses = 16;
  const auto diagnoses = std::make_shared<int>(0);
  for (const JobTracker::PartRef& part : parts) {
    part->CatchUp();
    if (part->running || part->end_diagnosed || *diagnoses == kMostDiagnoses) continue;
    ++*diagnoses;
    part->end_diagnosed = true;
    QueryPart(part, false, Use::kShown, [part, diagnoses](absl::StatusOr<v1::Profile> profile) {
      if (profile.ok()) part->KeepDiagnosis(*profile);
      --*diagnoses;
    });
  }
  auto ready = [this, diagnoses, unready = parts]() mutable {
    source_.LookUpStacks();
    std::erase_if(unready, [](const auto& part) { return AreFinal(part->timeline.phases()); });
    return unready.empty() && *diagnoses == 0;
  };
  Await(
      ready, [] { return kPatience; }, loop_.Now(),
      [parts, reply = std::move(reply)]() mutable {
        // A summary from before the wait may lack stacks.
        for (const JobTracker::PartRef& part : parts) part->summary.reset();
        reply(ListParts(parts));
      });
}

std::vector<JobStore::Listed> Queries::ListJobsAtOnce(const Viewer& viewer) const {
  const std::vector<JobTracker::PartRef> parts = jobs_.Visible(viewer);
  for (const JobTracker::PartRef& part : parts) part->CatchUp();
  return ListParts(parts);
}

}  // namespace spind
