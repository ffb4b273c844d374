#include "client/input/host_list.h"
#include "daemon/assemble/profile_builder.h"
#include "daemon/jobs/meters.h"
#include "daemon/jobs/tracker.h"
#include "daemon/serve/rate_limiter.h"
#include "lib/catalog/schedulers.h"
#include "lib/join/join.h"
#include "lib/profile/profile_file.h"
#include "lib/profile/stacks.h"
#include "tests/unit/support.h"

namespace spind {
namespace {

std::string Expanded(std::string_view list) {
  const auto hosts = spinctl::ParseHostList(list);
  if (!hosts.ok()) return absl::IsResourceExhausted(hosts.status()) ? "too many" : "wrong";
  std::string text;
  for (const HostPort& host : *hosts)
    text += (host.port == kDefaultPort ? host.host : host.Text()) + " ";
  return text;
}

TEST(HostList, IsReadAsSlurmWritesIt) {
  EXPECT_EQ(Expanded("n[08-10,3],gpu"), "n08 n09 n10 n3 gpu ");
  EXPECT_EQ(Expanded("r[1-2]n[9-10].ib:7"), "r1n9.ib:7 r1n10.ib:7 r2n9.ib:7 r2n10.ib:7 ");
  EXPECT_EQ(Expanded(" a\r\nb, a,[::1]:7,"), "a b [::1]:7 ");
  for (const char* wrong :
       {"", "a[", "a]", "a[]", "a[2-1]", "a[1-]", "a[[1]]", "a:0", "a:65536", "a/b", "unix:x"})
    EXPECT_EQ(Expanded(wrong), "wrong") << wrong;
  for (const char* many : {"a[0-1024]", "a[1-33]b[1-32]", "a[1-999999999999999999]", "a[1-1024],b"})
    EXPECT_EQ(Expanded(many), "too many") << many;
}

RC_GTEST_PROP(HostList, GivesOnlyPlainNamesWhateverIsTyped, ()) {
  const auto text = *rc::gen::container<std::string>(rc::gen::elementOf(std::string("a01[],-: /")));
  for (const HostPort& host : spinctl::ParseHostList(text).value_or(std::vector<HostPort>()))
    RC_ASSERT(HostPort::Parse(host.Text()).value_or(HostPort()) == host);
}

TEST(Schedulers, CountOnlyPathsFromTheRootAndNotSlurmsOwnDaemons) {
  const JobPlace place =
      FindJob("5:cpuset:/slurm/uid_7/job_9\n4:freezer:/slurm/uid_7/job_9/step_2\n0::/x\n");
  EXPECT_EQ(std::tuple(place.id, place.step, place.owner), std::tuple("9", "2", 7));
  for (const char* other :
       {"0::/system.slice/slurmstepd.scope/job_9/step_0/slurm",
        "0::/system.slice/slurmstepd.scope/system", "0::/user.slice/slurm/uid_7/job_9",
        "0::/../slurm/uid_7/job_9", "0::/slurm/uid_7/job_9x", "0::/pbs_jobs.service/jobs/.."})
    EXPECT_EQ(FindJob(other).scheduler, "") << other;
  EXPECT_FALSE(NamesJob("4", "41", "41"));
}

TEST(RateLimiter, RefuseAFloodUntilItIsPaidForAndServeOthers) {
  RateLimiter limiter;
  const Instant now = Clock::now();
  int served = 0;
  while (limiter.Admit("a", RateLimiter::kQuery, now).ok()) ++served;
  EXPECT_EQ(served, 2001);
  EXPECT_TRUE(limiter.Admit("b", RateLimiter::kQuery, now).ok());
  EXPECT_TRUE(limiter.Admit("a", RateLimiter::kQuery, now + std::chrono::seconds(1)).ok());
  EXPECT_NEAR(Seconds(limiter.Charge("b", 100 << 20, now)), 30, 0.1);
  EXPECT_THAT(MessageOf(limiter.Admit("b", RateLimiter::kQuery, now).status()),
              testing::HasSubstr("again in 30 s"));
}

TEST(RateLimiter, KeepRoomForQueriesWhenRecordingsAreAtTheirLimit) {
  RateLimiter limiter;
  std::vector<RateLimiter::Pass> held;
  for (int i = 0; i < 9 * 300; ++i) {
    if (auto pass = limiter.Admit(std::to_string(i / 300), RateLimiter::kRecording, Clock::now());
        pass.ok())
      held.push_back(*pass);
    if (i == 299) {
      EXPECT_EQ(held.size(), 256);
    }
  }
  EXPECT_EQ(held.size(), 2048);
  EXPECT_TRUE(limiter.Admit("other", RateLimiter::kQuery, Clock::now()).ok());
}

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
  const int seconds = *rc::gen::inRange(40, 100);
  JobTracker tracker;
  std::map<PartNumber, v1::Profile> saved;
  const auto save = [&](const std::vector<JobTracker::Review>& reviews) {
    for (const auto& [part, wanted] : reviews) {
      const Slice whole = part->timeline.Whole();
      if (wanted && !whole.threads.empty())
        saved[part->number] = BuildProfile(whole, BusiestProcess(whole));
    }
  };
  for (int second = 0; second < seconds; ++second) {
    tracker.Add(job.Second(second));
    save(tracker.TakeDue(job.Second(second).end, true));
  }
  save(tracker.TakeAll());
  RC_ASSERT(std::ssize(saved) == (seconds + 30) / 31);
  std::vector<v1::Profile> parts;
  parts.reserve(saved.size());
  for (auto& [number, profile] : saved) parts.push_back(std::move(profile));
  const v1::Profile whole = JoinParts(parts);
  RC_ASSERT(IsSound(whole) && NumberThreads(whole).size() == job.threads.size() + 1);
  RC_ASSERT(std::abs(whole.wall_s() - seconds) < 0.05);
  double in_stacks = 0;
  for (const v1::StackTime& time : whole.stacks().times()) in_stacks += time.seconds();
  RC_ASSERT(whole.time().work_s() == seconds * job.threads.size() &&
            in_stacks == whole.time().work_s());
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

}  // namespace
}  // namespace spind
