#include "lib/catalog/mpi.h"

#include <fmt/format.h>

#include "lib/analyze/analyze.h"
#include "lib/diagnose/diagnose.h"
#include "lib/join/join.h"
#include "lib/profile/profile_file.h"
#include "lib/profile/stack_sums.h"
#include "lib/profile/sums.h"
#include "lib/profile/words.h"
#include "tests/unit/support.h"

namespace spind {
namespace {

using testing::HasSubstr;

constexpr double kRunS = 100;

// What a made-up rank does outside MPI. It polls in MPI_Barrier for the rest of the run.
struct Deed {
  std::string function;
  double seconds;
  State state = State::kWork;
  WaitReason reason = WaitReason::kNone;
};
using Deeds = std::vector<Deed>;

// Every node has the same pids. Its path is that of its first rank.
v1::Profile NodeOfRanks(const std::vector<Deeds>& ranks, size_t first, size_t launched) {
  v1::Profile profile;
  StackSums sums;
  for (size_t i = 0; i < ranks.size(); ++i) {
    v1::Process& process = *profile.add_processes();
    v1::Thread& thread = *process.add_threads();
    process.set_pid(100 + i);
    process.set_comm("solver");
    process.set_rank(first + i);
    process.set_end_s(kRunS);
    process.set_exited(true);
    (*process.mutable_settings())["PMI_RANK"] = std::to_string(first + i);
    (*process.mutable_settings())["PMI_SIZE"] = std::to_string(launched);
    thread.set_tid(process.pid());
    thread.set_lifetime_s(kRunS);
    thread.set_samples(1'000'000);
    Deeds deeds = ranks[i];
    double rest_s = kRunS;
    for (const Deed& deed : deeds) rest_s -= deed.seconds;
    deeds.push_back({"PMPI_Barrier", rest_s, State::kSpin});
    for (const Deed& deed : deeds) {
      uint32_t node = 0;
      for (const std::string& name : {std::string("main"), deed.function}) {
        v1::Frame frame;
        frame.set_kind(NameOf(FrameKind::kNative));
        frame.set_name(name);
        frame.set_library(name.starts_with("PMPI") ? "/usr/lib/libmpi.so.12" : "/home/solver");
        node = sums.AddNode(node, sums.AddFrame(frame));
      }
      const StackSums::Key key{static_cast<uint32_t>(i + 1), node, deed.state, deed.reason};
      sums.AddTime(key, deed.seconds);
      if (i == 0) *sums.stacks().add_path() = StackSums::ToMessage(key, deed.seconds);
    }
    thread.mutable_time()->set_spin_s(rest_s);
    thread.mutable_time()->set_work_s(kRunS - rest_s);
    Add(*profile.mutable_time(), *process.mutable_time() = thread.time());
  }
  profile.set_pid(100);
  profile.set_wall_s(kRunS);
  profile.set_start_unix_s(1e9);
  profile.set_cpus_allowed(ranks.size());
  profile.mutable_sampling()->set_samples(1'000'000);
  *profile.mutable_stacks() = sums.stacks();
  Analyze(profile);
  Diagnose(profile);
  return profile;
}

// Deals the ranks out to nodes. `prepare` may change each node's answer, or leave it out.
v1::Profile JobOfRanks(const std::vector<Deeds>& ranks, size_t per_node,
                       const std::function<bool(size_t, v1::Profile&)>& prepare = nullptr) {
  std::vector<v1::Node> nodes;
  std::vector<v1::Profile> profiles;
  for (size_t first = 0; first < ranks.size(); first += per_node) {
    const auto begin = ranks.begin() + static_cast<ptrdiff_t>(first);
    const auto count = static_cast<ptrdiff_t>(std::min(per_node, ranks.size() - first));
    v1::Profile profile = NodeOfRanks({begin, begin + count}, first, ranks.size());
    nodes.emplace_back().set_host(fmt::format("n{}", first / per_node));
    if (prepare && !prepare(first / per_node, profile)) {
      nodes.back().set_error("it is down");
    } else {
      profiles.push_back(std::move(profile));
    }
  }
  return JoinNodes(nodes, profiles, Alignment::kUnknown);
}

std::string AdviceOnRanks(const v1::Profile& profile) {
  std::string text;
  for (const v1::Finding& one : profile.findings()) {
    if (one.id() == "mpi-imbalance") text += fmt::format("{} {}", one.evidence(), one.change());
  }
  return text;
}

RC_GTEST_PROP(Ranks, HaveThePopEfficienciesHoweverTheyAreDealtOutAndWhateverTheClocks, ()) {
  const auto useful_s =
      *rc::gen::nonEmpty(rc::gen::container<std::vector<int>>(rc::gen::inRange(1, 100)));
  std::vector<Deeds> ranks;
  double sum_s = 0;
  for (const int seconds : useful_s)
    ranks.push_back({{"Solve", static_cast<double>(seconds)}}), sum_s += seconds;
  const double mean_s = sum_s / static_cast<double>(ranks.size());
  const double most_s = std::ranges::max(useful_s);
  const size_t per_node = *rc::gen::inRange<size_t>(1, 9);
  const auto job = JobOfRanks(ranks, per_node, [](size_t /*node*/, v1::Profile& profile) {
    profile.set_start_unix_s(profile.start_unix_s() + *rc::gen::inRange(-5000, 5000));
    if (*rc::gen::arbitrary<bool>()) Condense(profile, *rc::gen::inRange(1U, 5U));
    RC_ASSERT(IsSound(profile));
    return true;
  });
  const auto near = [](double a, double b) { return std::abs(a - b) < 1e-4 * std::max(1.0, b); };
  const v1::Mpi& mpi = job.mpi();
  RC_ASSERT(IsSound(job) && mpi.ranks() == ranks.size() && mpi.missing_ranks().empty());
  RC_ASSERT(near(job.wall_s(), kRunS) && near(job.path().seconds(), kRunS));
  RC_ASSERT(near(mpi.parallel_efficiency(), mean_s / kRunS) &&
            near(mpi.load_balance(), mean_s / most_s));
  RC_ASSERT(near(mpi.serialisation_efficiency() * mpi.transfer_efficiency(), most_s / kRunS));
  const v1::MpiSite& site = mpi.sites(0);
  RC_ASSERT(near(site.late_s() + site.moving_s() + site.unsplit_s(), site.seconds()));
  RC_ASSERT(near(site.least_s(), kRunS - most_s) && useful_s[site.least_rank()] == most_s);
  RC_ASSERT(useful_s[site.greatest_rank()] == std::ranges::min(useful_s));
  uint32_t grouped = 0;
  for (const v1::RankGroup& group : mpi.groups()) grouped += group.count();
  RC_ASSERT(grouped == ranks.size() && job.usage().all().processes() == ranks.size());
}

TEST(Ranks, OneOddRankAmongManyIsAGroupAndIsNamedWithWhatItDoesMore) {
  std::vector<Deeds> ranks(128, {{"Solve", 50}, {"Refine", 5}});
  ranks[127][1].seconds = 48;
  const v1::Profile job = JobOfRanks(ranks, 16);
  ASSERT_EQ(job.mpi().groups_size(), 2);
  EXPECT_EQ(job.mpi().groups(0).ranks() + " " + job.mpi().groups(1).ranks(), "127 0-126");
  EXPECT_THAT(AdviceOnRanks(job),
              HasSubstr("Rank 127 on n7 is late: it spends 48.0 s in Refine, against 5.00 s"));
  EXPECT_EQ(job.host(), "n7");
}

TEST(Ranks, ALateRankThatHasNoMoreWorkIsNotToldToMoveIt) {
  const Deeds usual = {{"Solve", 30}, {"Refine", 20}};
  const auto advice = [&](const Deed& more) {
    std::vector<Deeds> ranks(4, usual);
    ranks[1].push_back(more);
    return AdviceOnRanks(JobOfRanks(ranks, 2));
  };
  EXPECT_THAT(advice({"Solve", 45}), HasSubstr("Move some of that work"));
  EXPECT_THAT(advice({"Save", 45, State::kBlocked, WaitReason::kIo}),
              HasSubstr("waiting for I/O in Save"));
  EXPECT_THAT(advice({"Nap", 45, State::kBlocked, WaitReason::kSleep}),
              HasSubstr("no work to move"));
  EXPECT_THAT(advice({"Solve", 45, State::kRunqueue}), HasSubstr("a CPU that nothing else uses"));
  const Deeds slower = {{"Solve", 57}, {"Refine", 40}};
  EXPECT_THAT(AdviceOnRanks(JobOfRanks({usual, usual, slower, slower}, 2)),
              HasSubstr("without n1"));
  const Deeds busier = {{"Solve", 77}, {"Refine", 20}};
  EXPECT_THAT(AdviceOnRanks(JobOfRanks({usual, usual, busier, busier}, 2)), HasSubstr("Move some"));
}

TEST(Ranks, NoneIsBlamedForAMissingNode) {
  const std::vector<Deeds> ranks = {
      {{"Solve", 10}}, {{"Solve", 60}}, {{"Solve", 99}}, {{"Solve", 10}}};
  const auto without = [&](size_t down) {
    return JobOfRanks(ranks, 1,
                      [down](size_t node, v1::Profile& /*profile*/) { return node != down; });
  };
  EXPECT_EQ(without(2).mpi().missing_ranks(), "2");
  EXPECT_EQ(without(2).findings_size(), 0);
  EXPECT_THAT(AdviceOnRanks(without(1)), HasSubstr("Rank 2 on n2 is late"));
}

TEST(Ranks, NoneIsBlamedIfTheirNumberIsUnknownAndANodeIsDown) {
  const auto job = JobOfRanks(
      {{{"Solve", 10}}, {{"Solve", 60}}, {{"Solve", 99}}}, 1,
      [](size_t node, v1::Profile& profile) {
        profile.mutable_mpi()->mutable_detail()->mutable_ranks(0)->clear_launched_ranks();
        return node != 2;
      });
  EXPECT_EQ(job.findings_size(), 0);
}

TEST(Ranks, OfLaunchesThatRunAtOnceAreNeitherAddedUpNorBlamed) {
  std::vector<v1::Node> nodes(2);
  nodes[0].set_host("a"), nodes[1].set_host("b");
  const v1::Profile job = JoinNodes(nodes,
                                    {NodeOfRanks({{{"Solve", 99}}, {{"Solve", 99}}}, 0, 2),
                                     NodeOfRanks({{{"Solve", 50}}, {{"Solve", 50}}}, 0, 2)},
                                    Alignment::kUnknown);
  EXPECT_TRUE(job.mpi().mixed());
  EXPECT_EQ(std::pair(job.mpi().ranks(), job.mpi().run_s()), std::pair(4U, kRunS));
  EXPECT_EQ(AdviceOnRanks(job), "");
}

TEST(Ranks, AreKnownUnderEachLauncherAndTheInnermostDecides) {
  using Settings = std::map<std::string, std::string>;
  const auto launch = [](const Settings& settings) {
    const Launch found = LaunchIn(settings).value_or(Launch{99, 99});
    return std::pair(found.rank, found.ranks);
  };
  EXPECT_EQ(launch({{"PALS_RANKID", "3"}}), std::pair(3U, 0U));
  EXPECT_EQ(launch({{"FLUX_TASK_RANK", "3"}, {"FLUX_JOB_SIZE", "8"}}), std::pair(3U, 8U));
  EXPECT_EQ(launch({{"PMIX_RANK", "3"}, {"SLURM_PROCID", "3"}, {"SLURM_STEP_NUM_TASKS", "8"}}),
            std::pair(3U, 8U));
  EXPECT_EQ(launch({{"PMI_ID", "0"},
                    {"MPI_LOCALRANKID", "0"},
                    {"SLURM_PROCID", "0"},
                    {"SLURM_STEP_NUM_TASKS", "2"}}),
            std::pair(0U, 0U));
  EXPECT_EQ(
      launch({{"OMPI_COMM_WORLD_RANK", "5"}, {"OMPI_COMM_WORLD_SIZE", "8"}, {"SLURM_PROCID", "1"}}),
      std::pair(5U, 8U));
  EXPECT_EQ(launch({{"PMI_RANK", "-1"}}), std::pair(99U, 99U));
}

TEST(Ranks, RoutinesHaveTheStandardsNames) {
  for (const char* name :
       {"MPI_Waitall", "PMPI_Waitall", "PMPI_Waitall.cold", "internal_Waitall", "MPI_Waitall_f08"})
    EXPECT_EQ(MpiRoutineNamed(name), "MPI_Waitall") << name;
  for (const char* name :
       {"MPI_WAITALL", "MPIR_Waitall", "internal_solve", "mpi_exchange_", "MPI_"})
    EXPECT_EQ(MpiRoutineNamed(name), "") << name;
  EXPECT_FALSE(MpiRoutineBlocks("MPI_Reduce_local") || IsMpiInit("MPI_Initialized") ||
               IsMpiLibrary("/home/libmpi_utils.so"));
  EXPECT_EQ(Ranges({9, 0, 1, 2, 4, 5, 7}, 3), "0-2, 4, 5 and 2 more");
}

}  // namespace
}  // namespace spind
