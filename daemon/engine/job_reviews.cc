// The profiles of scheduler's jobs: for callers, for the store and for the meters.
#include "daemon/assemble/profile_builder.h"
#include "daemon/engine/engine.h"

namespace spind {
namespace {

constexpr auto kSaveCheckInterval = std::chrono::milliseconds(10);

}  // namespace

void Engine::DescribeJob(const Question& question, v1::Job& job) const {
  job = ToMessage(*question.selection.job, Running(question.selection));
  // The owner may have become known since, but what was selected is still the earlier one's.
  job.set_uid(question.selection.caller);
  for (const auto& [key, sums] : question.slice.threads) {
    const Process& process = *key.first->process;
    if (process.adopted && process.start >= question.slice.begin - std::chrono::seconds(2))
      job.set_start_unseen(true);
  }
}

void Engine::AskAboutPart(const JobTracker::Part& part, bool with_phases,
                          Reply<v1::Profile> reply) {
  Question question{part.timeline.selection(), part.timeline.Whole()};
  if (with_phases) question.timeline = part.timeline;
  question.reply = std::move(reply);
  Ask(std::move(question), nullptr);
}

void Engine::Review(const JobTracker::Review& review) {
  saves_under_way_ += review.save ? 1 : 0;
  AskAboutPart(
      *review.part, review.save,
      [this, review, number = ++review.part->reviews](absl::StatusOr<v1::Profile> profile) {
        JobTracker::Part& part = *review.part;
        saves_under_way_ -= review.save ? 1 : 0;
        // A later review can overtake this one.
        if (number != part.reviews) return;
        part.saved_end = review.save && part.ended_reviewed;
        if (!profile.ok()) return;
        std::map<std::string, std::pair<double, double>> costs;
        part.summary.reset();
        part.findings = profile->findings();
        for (v1::Finding& finding : part.findings) {
          finding.clear_evidence();
          costs[finding.id()].first += finding.cpu_s();
          costs[finding.id()].second += finding.wall_s();
        }
        if (options_.keeps_meters) meters_.SetFindings(*part.job, std::move(costs));
        if (review.save) store_.Put(part.number, *std::move(profile));
      });
}

void Engine::QueryJob(const Selection& viewer, const std::string& job, bool with_phases,
                      Reply<OpenPart> reply) {
  const auto found = FindJob(viewer, job);
  if (!found.ok()) return reply(found.status());
  // A part that has just been closed must reach the store first, or it would be in neither place.
  if (const JobTracker::PartRef before = (*found)->before.lock()) {
    return loop_.After(kSaveCheckInterval, [=, this, reply = std::move(reply)]() mutable {
      QueryJob(viewer, job, with_phases, std::move(reply));
    });
  }
  JobTracker::Part& part = **found;
  part.CatchUp();
  AskAboutPart(part, with_phases,
               [open = OpenPart{ToMessage(*part.job, part.running), part.number},
                reply = std::move(reply)](absl::StatusOr<v1::Profile> profile) mutable {
                 if (profile.ok()) open.profile = *std::move(profile);
                 reply(std::move(open));
               });
}

void Engine::ListJobs(const Selection& viewer, Reply<std::vector<JobStore::Listed>> reply) {
  static const Slice kNoSlice;
  CutIfStale();
  WhenComplete(kNoSlice, viewer.caller, false, Clock::now() + kPatience,
               [this, viewer, reply = std::move(reply)]() mutable {
                 std::vector<JobStore::Listed> listed;
                 for (const JobTracker::PartRef& part : jobs_.Visible(viewer)) {
                   part->CatchUp();
                   listed.push_back({part->number, JobTracker::SummaryOf(*part)});
                   listed.back().summary.add_hosts(HostName());
                 }
                 reply(std::move(listed));
               });
}

void Engine::SaveJobs(Task done) {
  if (!std::exchange(closing_, true)) {
    Cut();
    for (const JobTracker::Review& review : jobs_.TakeAll()) Review(review);
  }
  if (saves_under_way_ == 0) return done();
  loop_.After(kSaveCheckInterval,
              [this, done = std::move(done)]() mutable { SaveJobs(std::move(done)); });
}

}  // namespace spind
