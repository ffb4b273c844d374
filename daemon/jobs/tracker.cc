#include "daemon/jobs/tracker.h"

#include "daemon/assemble/profile_builder.h"
#include "daemon/assemble/totals.h"
#include "daemon/classify/sibling_samples.h"
#include "lib/profile/jobs.h"

namespace spind {
namespace {

constexpr size_t kMaxJobs = 1024;
constexpr size_t kKeptThreads = 1000;
// The limit for all jobs together. Above it, we close each part that exceeds an equal share.
constexpr size_t kBytesOfParts = 96 << 20;
constexpr size_t kLargestShare = 16 << 20;

// A thread's last samples can come in the slice after its exit.
constexpr auto kSettleTime = std::chrono::milliseconds(900);
// How long we keep a job that has no process. On all but its first node, a job has none between two
// steps.
constexpr auto kLinger = std::chrono::seconds(60);
constexpr Nanos kFirstReview = std::chrono::seconds(5);
// This leaves time to build and write the profile, so that a killed daemon loses under a minute.
constexpr Nanos kReviewInterval = std::chrono::seconds(50);
constexpr auto kShortestPart = std::chrono::seconds(30);
constexpr size_t kReviewsAtOnce = 16;

// Slurm keeps a process of root's in every allocation, whether its user runs anything or not.
bool IsOnlyHeldOpen(const Slice& share) {
  return std::all_of(share.threads.begin(), share.threads.end(), [](const auto& entry) {
    return entry.first.second == 0 && entry.first.first->process->placement->step == "extern";
  });
}

}  // namespace

JobTracker::PartRef JobTracker::NewPart(const std::shared_ptr<const BatchJob>& job, Instant time) {
  const auto now = std::chrono::duration_cast<std::chrono::microseconds>(
      std::chrono::system_clock::now().time_since_epoch());
  last_number_ = std::max<PartNumber>(last_number_ + 1, now.count());
  return std::make_shared<Part>(
      Part{.job = job,
           .number = last_number_,
           .timeline = Timeline({{.job = job}, Viewer::User(job->owner)}, kKeptThreads),
           .last_alive = time,
           .next_review = time + kFirstReview});
}

bool JobTracker::MakeRoom() {
  if (parts_.size() >= kMaxJobs)
    std::erase_if(parts_, [](const auto& entry) { return entry.second->saved_end; });
  return parts_.size() < kMaxJobs;
}

void JobTracker::Part::CatchUp() {
  if (!pending) return;
  timeline.Append(*std::exchange(pending, std::nullopt));
  summary.reset();
}

void JobTracker::Part::KeepDiagnosis(const v1::Profile& profile) {
  end_diagnosed = !profile.job().running();
  cpus = CpusGiven(profile);
  findings = profile.findings();
  for (v1::Finding& finding : findings) finding.clear_evidence();
  summary.reset();
}

// The owner is the user whose process the scheduler started, not a user that a container maps to.
// If root has done real work in a job, the job stays root's, whoever joins it later.
void JobTracker::SettleOwner(BatchJob& job, const Slice& slice, Part* part) {
  for (const auto& [key, sums] : slice.threads) {
    const Process* parent = key.first->process->parent.get();
    if (job.owner_known || key.second == 0 ||
        (parent != nullptr && parent->job() == &job && parent->uid != 0))
      continue;
    job.owner_known = true;
    if (part != nullptr) part->CatchUp();
    if (part == nullptr || SummaryOf(*part).time().work_s() < 1) job.owner = key.second;
  }
}

void JobTracker::Add(const Slice& slice) {
  const Slice empty{
      .begin = slice.begin, .end = slice.end, .losses = slice.losses, .load = slice.load};
  std::map<std::shared_ptr<BatchJob>, Slice> shares;
  for (const auto& [key, sums] : slice.threads) {
    const Process& process = *key.first->process;
    if (process.job() != nullptr)
      shares.try_emplace(process.placement->job, empty).first->second.threads.emplace(key, sums);
  }
  std::set<const BatchJob*> refused;
  std::map<const BatchJob*, const Slice*> own;
  for (const auto& [job, share] : shares) {
    const auto found = parts_.find(job.get());
    Part* part = found == parts_.end() ? nullptr : found->second.get();
    if (part == nullptr && IsOnlyHeldOpen(share)) continue;
    SettleOwner(*job, share, part);
    if (part == nullptr && !MakeRoom()) {
      refused.insert(job.get());
      lost_ += refused_.contains(job.get()) ? 0 : 1;
      continue;
    }
    if (part == nullptr || part->timeline.selection().viewer.uid() != job->owner)
      parts_[job.get()] = NewPart(job, slice.end);
    own[job.get()] = &share;
  }
  refused_ = std::move(refused);
  for (const auto& [job, part] : parts_) {
    const Slice& share = own.contains(job) ? *own[job] : empty;
    part->running = std::any_of(share.threads.begin(), share.threads.end(),
                                [](const auto& entry) { return !entry.first.first->end; });
    if (part->running) part->end_diagnosed = false;
    if (!share.threads.empty()) {
      part->last_alive = slice.end;
      part->ended_reviewed = part->saved_end = false;
    }
    if (!part->pending) part->pending = Slice{.begin = share.begin};
    part->pending->Append(share);
  }
}

std::vector<JobTracker::Review> JobTracker::TakeDue(Instant now, bool stacks_are_short) {
  std::erase_if(parts_, [&](const auto& entry) {
    return entry.second->saved_end && now - entry.second->last_alive > kLinger;
  });
  const size_t share = std::min(kLargestShare, kBytesOfParts / std::max<size_t>(1, parts_.size()));
  size_t all_bytes = 0;
  const Part* largest = nullptr;
  std::vector<PartRef*> queue;
  for (auto& [job, part] : parts_) {
    part->timeline.set_bytes_of_phases(share / 2);
    part->CatchUp();
    all_bytes += part->timeline.bytes();
    if (part->running && (largest == nullptr || part->timeline.bytes() > largest->timeline.bytes()))
      largest = part.get();
    if (!part->timeline.phases().empty()) queue.push_back(&part);
  }
  // Jobs that have ended come first, and then those that have waited longest.
  std::sort(queue.begin(), queue.end(), [](const PartRef* a, const PartRef* b) {
    return std::pair((*a)->running, (*a)->next_review) <
           std::pair((*b)->running, (*b)->next_review);
  });
  std::vector<Review> due;
  for (size_t i = 0; i < queue.size() && due.size() < kReviewsAtOnce; ++i) {
    PartRef& part = *queue[i];
    const Nanos age = now - part->timeline.phases().front().begin;
    const bool relieves =
        stacks_are_short && part.get() == largest && now - last_relief_ > kShortestPart;
    const bool too_large =
        part->timeline.bytes() > (all_bytes > kBytesOfParts ? share : kLargestShare);
    if (!part->running) {
      if (now - part->last_alive < kSettleTime || std::exchange(part->ended_reviewed, true))
        continue;
      due.push_back({part, true});
    } else if ((relieves || too_large) && age > kShortestPart) {
      last_relief_ = now;
      due.push_back({std::exchange(part, NewPart(part->job, now)), true});
      part->before = due.back().part;
    } else if (now >= part->next_review) {
      part->next_review = now + std::clamp(age, kFirstReview, kReviewInterval);
      due.push_back({part, age >= kShortestPart});
    }
  }
  return due;
}

std::vector<JobTracker::Review> JobTracker::TakeAll() {
  std::vector<Review> all;
  for (const auto& [job, part] : parts_) {
    part->CatchUp();
    if (!part->saved_end) all.push_back({part, true});
  }
  return all;
}

JobTracker::PartRef JobTracker::Find(std::string_view typed, const Viewer& viewer) const {
  const auto rank = [&](const Part& part) {
    return std::pair(viewer.MaySee(part.job->owner), part.number);
  };
  PartRef best;
  for (const auto& [job, part] : parts_) {
    if (NamesJob(typed, job->names()) && (!best || rank(*part) > rank(*best))) best = part;
  }
  return best;
}

std::vector<JobTracker::PartRef> JobTracker::Visible(const Viewer& viewer) const {
  std::vector<PartRef> visible;
  for (const auto& [job, part] : parts_) {
    if (viewer.MaySee(job->owner)) visible.push_back(part);
  }
  return visible;
}

const v1::JobSummary& JobTracker::SummaryOf(const Part& part) {
  if (part.summary) return *part.summary;
  v1::JobSummary& summary = part.summary.emplace();
  Slice whole = part.timeline.Whole();
  whole.Withhold(part.timeline.selection().viewer);
  const SiblingSamples siblings(whole);
  Totals totals;
  Instant start = part.last_alive;
  Instant end = whole.begin;
  uint32_t cpus = 0;
  for (const auto& [key, sums] : whole.threads) {
    totals.Add(TotalsOf(sums, siblings.SharesOf(*key.first, sums)));
    start = std::min(start, std::max(key.first->start, whole.begin));
    end = std::max(end, std::min(key.first->end.value_or(whole.end), whole.end));
    cpus = std::max<uint32_t>(cpus, key.first->cpus.Count());
  }
  v1::Profile ledger;
  WriteLedger(totals, ledger);
  *summary.mutable_time() = ledger.time();
  *summary.mutable_job() = ToMessage(*part.job, part.running);
  *summary.mutable_findings() = part.findings;
  if (const Process* busiest = BusiestProcess(whole))
    summary.set_command(busiest->command.empty() ? busiest->comm : busiest->command);
  summary.set_start_unix_s(UnixSeconds(start));
  summary.set_end_unix_s(UnixSeconds(end = std::max(start, end)));
  summary.add_hosts(HostName());
  v1::Allocation& allocation = *summary.mutable_allocation();
  allocation.set_seconds(Seconds(end - start));
  for (const uint32_t surer : {part.cpus, part.job->facts.node_cpus})
    cpus = surer > 0 ? surer : cpus;
  allocation.set_cpus(cpus);
  return summary;
}

}  // namespace spind
