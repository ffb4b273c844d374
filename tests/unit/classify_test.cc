
#include "daemon/assemble/totals.h"
#include "daemon/classify/sibling_samples.h"
#include "tests/unit/made_up.h"

namespace spind {
namespace {

RC_GTEST_PROP(Shares, SumToTheLedgerInEveryBucket, ()) {
  ThreadSums sums;
  for (Nanos& time : sums.time) time = Nanos(*rc::gen::inRange(0, 1'000'000));
  for (uint64_t waker = 0; waker < 12; ++waker) {
    sums.AddStack({{.waker = ThreadKey{waker}},
                   nullptr,
                   static_cast<abi::Bucket>(*rc::gen::inRange<int>(0, abi::kBuckets))},
                  {Nanos(*rc::gen::inRange(1, 1'000'000)), 1});
  }
  std::array<double, abi::kBuckets> shared{};
  for (const Share& share : SharesOf(sums)) shared[share.bucket] += share.seconds;
  for (size_t i = 0; i < shared.size(); ++i)
    RC_ASSERT(std::abs(shared[i] - Seconds(sums.time[i])) < 1e-12);
}

constexpr Location::Lookup kFailed = Location::Lookup::kFailed;

class Classifier : public testing::Test {
 protected:
  // "work", "unknown", or the runtime and the kind of its spin.
  static std::string Verdict(const std::vector<MadeUpFrame>& frames) {
    const Stack stack = StackOf(frames);
    const Activity activity = ActivityOf(stack);
    if (activity.kind != Activity::Kind::kSpin)
      return activity.kind == Activity::Kind::kWork ? "work" : "unknown";
    return std::string(activity.runtime) + " " + NameOf(activity.spin_kind);
  }

  const ModuleRef job = Library("/job");
  const ModuleRef libc = Library("/libc.so.6");
  const ModuleRef blas = Library("/libopenblas.so", "openblas");
  const ModuleRef gomp = Library("/libgomp.so", "libgomp");
  const ModuleRef omp = Library("/libomp.so", "libomp");
  const ModuleRef mpi = Library("/libmpi.so", "openmpi");
  const MadeUpFrame main{job, "main"};
  const MadeUpFrame start{libc, "start_thread"};
  const MadeUpFrame yield{libc, "sched_yield"};
};

TEST_F(Classifier, FindsAPollLoopAndWhatItCalls) {
  EXPECT_EQ(Verdict({{job, "Solve", "computes"}, main}), "work");
  EXPECT_EQ(Verdict({{job, "Wait", "polls"}, main}), "other unknown");
  EXPECT_EQ(Verdict({yield, {job, "Wait", "polls"}, main}), "other unknown");
}

TEST_F(Classifier, TakesAYieldOrAPauseForSpinWhereverItIs) {
  EXPECT_EQ(Verdict({yield, {job, "Step"}, main}), "other unknown");
  EXPECT_EQ(Verdict({{job, "Relax", "at a pause"}, {job, "Steal"}, main}), "other unknown");
  EXPECT_EQ(Verdict({{libc, "clock_gettime"}, {job, "Step"}, main}), "work");
}

TEST_F(Classifier, KnowsSomeRuntimesByTheirFunctions) {
  const MadeUpFrame rayon{job, "rayon_core::registry::WorkerThread::wait_until_cold"};
  EXPECT_EQ(Verdict({yield, rayon, start}), "rayon idle");
  EXPECT_EQ(Verdict({{job, "ticks::main::closure"}, rayon, start}), "work");
  const MadeUpFrame eigen{job, "Eigen::ThreadPoolTempl<Env>::WorkerLoop(int)"};
  EXPECT_EQ(Verdict({{job, "Eigen::ThreadPoolTempl<Env>::GlobalSteal()"}, eigen, start}),
            "eigen idle");
  EXPECT_EQ(Verdict({{job, "runtime.runqgrab"}, {job, "runtime.findRunnable"}}), "go idle");
  const ModuleRef cuda = Library("/libcuda.so.1");
  EXPECT_EQ(Verdict({{cuda, ""}, {cuda, "cuStreamSynchronize"}, main}), "cuda sync");
  EXPECT_EQ(Verdict({{cuda, ""}, {cuda, "cuLaunchKernel"}, main}), "work");
}

TEST_F(Classifier, TellsAnIdlePoolFromAWaitInsideACall) {
  EXPECT_EQ(Verdict({yield, {blas, "server", "polls timed"}, start}), "openblas idle");
  EXPECT_EQ(Verdict({yield, {blas, "inner", "polls"}, main}), "openblas sync");
  EXPECT_EQ(Verdict({{gomp, "dock", "polls"}, start, start}), "libgomp idle");
  EXPECT_EQ(Verdict({{gomp, "gomp_team_barrier_wait_end", "polls"}, start, start}), "libgomp sync");
  EXPECT_EQ(Verdict({{gomp, "wait", "polls"}, {job, "Region"}, main, start, start}),
            "libgomp sync");
  EXPECT_EQ(Verdict({{gomp, "wait", "polls"}, {}}), "libgomp unknown");
}

TEST_F(Classifier, TakesTheSearchForTasksAsSpinAndATaskAsWork) {
  const MadeUpFrame search{omp, "wait", "pauses"};
  EXPECT_EQ(Verdict({yield, {omp, "steal"}, search, start}), "libomp idle");
  EXPECT_EQ(Verdict({{job, "Task"}, {omp, "invoke"}, search, start}), "work");
}

TEST_F(Classifier, TakesABlockingMpiCallAsSpinUnlessItMovesData) {
  const MadeUpFrame receive{mpi, "PMPI_Recv"};
  EXPECT_EQ(Verdict({{mpi, "progress"}, receive, main}), "openmpi sync");
  EXPECT_EQ(Verdict({{libc, "memcpy"}, receive, main}), "work");
  EXPECT_EQ(Verdict({{job, "OwnReduction"}, receive, main}), "work");
  EXPECT_EQ(Verdict({{mpi, "MPI_Type_commit"}, main}), "work");
}

TEST_F(Classifier, SaysUnknownWhereAMissingNameCouldHideAWait) {
  EXPECT_EQ(Verdict({{mpi, "", "", kFailed}, {mpi, "", "", kFailed}, main}), "unknown");
  EXPECT_EQ(Verdict({{libc, "", "", kFailed}, {mpi, "PMPI_Recv"}, main}), "unknown");
  EXPECT_EQ(Verdict({{libc, "", "", kFailed}, {omp, "wait", "pauses"}, start}), "unknown");
  EXPECT_EQ(Verdict({{gomp, "", "polls", kFailed}, start, start}), "libgomp unknown");
  EXPECT_EQ(Verdict({{job, "", "", kFailed}, start}), "work");
}

TEST_F(Classifier, SaysUnknownWhereUnreadCodeCouldHideAWait) {
  EXPECT_EQ(Verdict({}), "unknown");
  EXPECT_EQ(Verdict({{job, "", "unread", kFailed}, start}), "unknown");
  EXPECT_EQ(
      Verdict({{libc, "clock_gettime"}, {gomp, "", "unread", Location::Lookup::kPending}, start}),
      "unknown");
  EXPECT_EQ(Verdict({yield, {}}), "unknown");
  EXPECT_EQ(Verdict({{blas, "kernel", "computes"}, {job, "", "unread", kFailed}}), "work");
}

TEST_F(Classifier, PutsStolenTimeOnTheStacksThatWereRunning) {
  ThreadSums sums{.stolen = 1s};
  sums.time[abi::kOnCpu] = 2s;
  sums.time[abi::kRunqueue] = 4s;
  const Stack stack = StackOf({main});
  AddSamples(sums, stack, 10);
  std::map<Stack, double> queued;
  for (const Share& share : SharesOf(sums)) {
    if (share.bucket == abi::kRunqueue) queued[share.context->stack] += share.seconds;
  }
  EXPECT_EQ(queued, (std::map<Stack, double>{{nullptr, 3}, {stack, 1}}));
}

TEST_F(Classifier, SplitsUnsampledTimeLikeThatOfBriefSiblingsOnly) {
  const auto process = std::make_shared<Process>(Process{.pid = 1});
  Slice slice;
  const auto add = [&](const std::string& comm, Nanos time,
                       const std::vector<MadeUpFrame>& frames) {
    auto thread = std::make_shared<Thread>(Thread{.tid = 2, .process = process, .comm = comm});
    ThreadSums& sums = slice.threads[{thread, 0}];
    sums.time[abi::kOnCpu] = time;
    if (!frames.empty()) AddSamples(sums, StackOf(frames), std::max<int64_t>(1, time / 2ms));
    return thread;
  };
  for (int i = 0; i < 3; ++i) add("brief", 1ms, {{job, "Wait", "polls"}});
  add("brief", 1ms, {main});
  add("brief", 1s, {main});
  const auto unsampled = add("brief", 1ms, {});
  const auto stranger = add("other", 1ms, {});

  const SiblingSamples siblings(slice);
  const auto ledger = [&](const std::shared_ptr<Thread>& thread) {
    const ThreadSums& sums = slice.threads.at({thread, 0});
    v1::Thread message;
    WriteLedger(TotalsOf(sums, siblings.SharesOf(*thread, sums)), message);
    return std::pair(message.time().spin_s(), message.unsampled_s());
  };
  EXPECT_THAT(ledger(unsampled),
              testing::Pair(testing::DoubleEq(0.00075), testing::DoubleEq(0.001)));
  EXPECT_THAT(ledger(stranger), testing::Pair(0, testing::DoubleEq(0.001)));
}

}  // namespace
}  // namespace spind
