
#include "daemon/assemble/profile_builder.h"
#include "daemon/jobs/meters.h"
#include "daemon/jobs/tracker.h"
#include "lib/join/join.h"
#include "lib/profile/profile_file.h"
#include "lib/profile/stacks.h"
#include "tests/unit/made_up.h"

namespace spind {
namespace {

// A job whose threads are on a CPU all the time.
struct SteadyJob {
  SteadyJob(const std::string& id, int count) {
    const auto process = std::make_shared<Process>(
        Process{.key = ProcessKey{1ULL << 40}, .pid = 1, .uid = 7, .start = start});
    process->placement = std::make_shared<Placement>(
        Placement{1, std::make_shared<BatchJob>(BatchJob{"slurm", id, id})});
    for (int tid = 1; tid <= count; ++tid)
      threads.push_back(std::make_shared<Thread>(Thread{
          .key = ThreadKey{(1ULL << 40) + tid}, .tid = tid, .process = process, .start = start}));
  }

  Slice Second(int number) const {
    Slice slice{.begin = start + std::chrono::seconds(number),
                .end = start + std::chrono::seconds(number + 1)};
    for (const auto& thread : threads)
      slice.threads[{thread, 7}].time[abi::kOnCpu] = std::chrono::seconds(1);
    return slice;
  }

  Instant start = Clock::now();
  std::vector<std::shared_ptr<Thread>> threads;
};

RC_GTEST_PROP(JobTracker, ClosesPartsWhenStacksAreShortAndTheyJoinIntoTheWhole, ()) {
  const SteadyJob job("5", *rc::gen::inRange(1, 4));
  const int length = *rc::gen::inRange(40, 100);
  JobTracker tracker;
  std::map<PartNumber, v1::Profile> saved;
  const auto save = [&](const std::vector<JobTracker::Review>& reviews) {
    for (const auto& [part, wanted] : reviews) {
      const Slice whole = part->timeline.Whole();
      if (wanted && !whole.threads.empty())
        saved[part->number] = BuildProfile(whole, BusiestProcess(whole));
    }
  };
  for (int second = 0; second < length; ++second) {
    tracker.Add(job.Second(second));
    save(tracker.TakeDue(job.Second(second).end, true));
  }
  save(tracker.TakeAll());
  RC_ASSERT(std::ssize(saved) == (length + 30) / 31);
  std::vector<v1::Profile> parts;
  parts.reserve(saved.size());
  for (auto& [number, profile] : saved) parts.push_back(std::move(profile));
  const v1::Profile whole = JoinParts(parts);
  RC_ASSERT(IsSound(whole) && NumberThreads(whole).size() == job.threads.size() + 1);
  RC_ASSERT(std::abs(whole.wall_s() - length) < 0.05);
  double in_stacks = 0;
  for (const v1::StackTime& time : whole.stacks().times()) in_stacks += time.seconds();
  RC_ASSERT(whole.time().work_s() == length * job.threads.size() &&
            in_stacks == whole.time().work_s());
}

TEST(JoinParts, ReportsTwoGapsOfTheSameLength) {
  const auto part = [](double start_s) {
    v1::Profile profile;
    profile.set_start_unix_s(start_s);
    profile.set_wall_s(10);
    profile.mutable_job()->set_running(true);
    return profile;
  };
  const v1::Profile whole =
      JoinParts({JoinParts({part(0), part(12)}), JoinParts({part(22), part(34)})});
  EXPECT_THAT(whole.notes(), testing::ElementsAre(testing::HasSubstr("2.00 s of the job"),
                                                  testing::HasSubstr("1970-01-01 00:00:32")));
}

TEST(JobTracker, SavesARunningJobEveryMinute) {
  const SteadyJob job("5", 1);
  JobTracker tracker;
  int last_save = 0;
  for (int second = 0; second < 1000; ++second) {
    tracker.Add(job.Second(second));
    for (const JobTracker::Review& review : tracker.TakeDue(job.Second(second).end, false))
      last_save = review.save ? second : last_save;
    ASSERT_LT(second - last_save, 55);
  }
}

TEST(Meters, HaveBoundedLabelsLoseNothingAndForgetAFinishedJob) {
  Meters meters;
  const SteadyJob first("0", 1);
  Slice crowded = first.Second(0);
  for (int id = 1; id < 1500; ++id)
    crowded.threads.merge(SteadyJob(std::to_string(id), 1).Second(0).threads);
  for (const auto& [key, sums] : crowded.threads) key.first->process->placement->job->owner = 7;
  meters.Add(crowded);
  const auto idle_until = [&](int second) {
    meters.Add({.begin = crowded.end, .end = first.Second(second).end});
  };
  idle_until(10);
  double work_s = 0;
  for (const auto& [key, meter] : meters.all()) work_s += meter.work_s;
  EXPECT_EQ(std::pair(meters.all().size(), work_s), std::pair(size_t{1025}, 1500.0));
  idle_until(400);
  EXPECT_TRUE(meters.all().empty());
}

// The spin and unknown seconds of a job whose first second is looked up after `delay` seconds.
std::pair<double, double> MeteredAfter(int delay) {
  Meters meters;
  const SteadyJob job("5", 1);
  const Stack loop = PendingLoop();
  Slice first = job.Second(0);
  AddSamples(first.threads.begin()->second, loop);
  meters.Add(first);
  for (int second = 1; second < 30; ++second) {
    if (second == delay) ResolveAsSpin(loop);
    meters.Add({.begin = job.Second(second).begin, .end = job.Second(second).end});
  }
  const Meters::Meter& meter = meters.all().begin()->second;
  return {meter.spin_s, meter.unknown_s};
}

TEST(Meters, WaitForCodeToBeClassifiedAndPastTheDeadlineSayUnknown) {
  EXPECT_EQ(MeteredAfter(10), std::pair(1.0, 0.0));
  EXPECT_EQ(MeteredAfter(25), std::pair(0.0, 1.0));
}

}  // namespace
}  // namespace spind
