#include "daemon/engine/job_saver.h"

namespace spind {

JobSaver::JobSaver(Loop& loop, CutScheduler& cuts, JobTracker& jobs, Queries& queries,
                   Meters* meters, Save save)
    : loop_(loop),
      cuts_(cuts),
      jobs_(jobs),
      queries_(queries),
      meters_(meters),
      save_(std::move(save)) {
  cuts.OnTick([this] {
    if (closing_) return;
    for (const JobTracker::Review& review : jobs_.TakeDue(loop_.Now(), cuts_.StacksAreShort()))
      Review(review);
  });
}

void JobSaver::Review(const JobTracker::Review& review) {
  saves_under_way_ += review.save ? 1 : 0;
  queries_.QueryPart(
      review.part, review.save, review.save ? Queries::Use::kKept : Queries::Use::kShown,
      [this, review, number = ++review.part->reviews](absl::StatusOr<v1::Profile> profile) {
        JobTracker::Part& part = *review.part;
        saves_under_way_ -= review.save ? 1 : 0;
        // Reviews can finish out of order, and an older result must not replace a newer one.
        const bool latest = number == part.reviews;
        if (latest) part.saved_end = review.save && part.ended_reviewed;
        if (!profile.ok()) return;
        if (latest) KeepFindings(*profile, part);
        if (!review.save || number < part.saved_review) return;
        part.saved_review = number;
        save_(part.number, *std::move(profile));
      });
}

void JobSaver::KeepFindings(const v1::Profile& profile, JobTracker::Part& part) {
  std::map<std::string, std::pair<double, double>> costs;
  part.KeepDiagnosis(profile);
  for (const v1::Finding& finding : part.findings) {
    costs[finding.id()].first += finding.cpu_s();
    costs[finding.id()].second += finding.wall_s();
  }
  if (meters_ != nullptr) meters_->SetFindings(*part.job, std::move(costs));
}

void JobSaver::SaveAll(Task done) {
  constexpr auto kPoll = std::chrono::milliseconds(10);
  if (!std::exchange(closing_, true)) {
    cuts_.Cut();
    for (const JobTracker::Review& review : jobs_.TakeAll()) Review(review);
  }
  if (saves_under_way_ == 0) return done();
  loop_.After(kPoll, [this, done = std::move(done)]() mutable { SaveAll(std::move(done)); });
}

}  // namespace spind
