
#include "lib/catalog/job_facts.h"
#include "lib/catalog/runtimes.h"
#include "lib/catalog/schedulers.h"
#include "tests/unit/support.h"

namespace spind {
namespace {

TEST(Schedulers, CountOnlyPathsFromTheRootAndNotSlurmsOwnDaemons) {
  const JobPlace place = CgroupLayouts().FindJob(
      "5:cpuset:/slurm/uid_7/job_9\n4:freezer:/slurm/uid_7/job_9/step_2\n0::/x\n");
  EXPECT_EQ(std::tuple(place.id, place.step, place.owner), std::tuple("9", "2", 7));
  for (const char* other :
       {"0::/system.slice/slurmstepd.scope/job_9/step_0/slurm",
        "0::/system.slice/slurmstepd.scope/system", "0::/user.slice/slurm/uid_7/job_9",
        "0::/../slurm/uid_7/job_9", "0::/slurm/uid_7/job_9x", "0::/pbs_jobs.service/jobs/.."})
    EXPECT_EQ(CgroupLayouts().FindJob(other).scheduler, "") << other;
  EXPECT_FALSE(NamesJob("4", {"41", "41"}));
}

TEST(Schedulers, TellAnArraysTasksFromEachOtherAndFromItsRawId) {
  const JobNames task{"43", "43", "41", "2"};
  for (const char* typed : {"43", "43.0", "41_2", "41_2.batch", "41_*", "41[2]", "41[].server"})
    EXPECT_TRUE(NamesJob(typed, task)) << typed;
  for (const char* typed : {"41", "41_1", "41_22", "43_2", "4_*", "_"})
    EXPECT_FALSE(NamesJob(typed, task)) << typed;
  EXPECT_EQ(CgroupLayouts().FindJob("0::/pbspro.service/jobs/41.2.head").id, "41[2].head");
  EXPECT_EQ(CgroupLayouts().FindJob("0::/pbspro.service/jobs/41.2head").id, "41.2head");
}

TEST(Schedulers, TakeNoIdFromASitesPatternThatCouldBeAPath) {
  CgroupLayouts layouts;
  ASSERT_TRUE(layouts.Add("pbs", "/batch/(?P<job>.*)/end").ok());
  EXPECT_EQ(layouts.FindJob("0::/batch/7/end/more").id, "7");
  EXPECT_EQ(layouts.FindJob("0::/batch/a/../b/end").scheduler, "");
}

TEST(JobFacts, PairEachNodeWithItsCpusOrGiveNone) {
  using Nodes = std::vector<std::pair<std::string, uint32_t>>;
  EXPECT_EQ(NodesOfJob("n[09-10],g1", "64(x2),8"), Nodes({{"n09", 64}, {"n10", 64}, {"g1", 8}}));
  for (const char* cpus : {"64", "64(x3)", "0,0", "64(x2", "", "1(x99999)"})
    EXPECT_EQ(NodesOfJob("n[1-2]", cpus), Nodes()) << cpus;
  EXPECT_EQ(NodesOfJob("victim:22", "1"), Nodes());
}

TEST(Runtimes, ObeyEveryVariableThatTheirRowAdvises) {
  for (const Runtime& runtime : Runtimes()) {
    std::vector<std::string_view> advised = WordsOf(runtime.loop_variables);
    advised.insert(advised.end(), {runtime.thread_variable, runtime.idle_timeout.variable,
                                   runtime.kernel_variable});
    for (const std::string_view variable : advised)
      EXPECT_TRUE(variable.empty() || Obeys(runtime, variable)) << runtime.name << " " << variable;
    EXPECT_EQ(&RuntimeOf(RuntimeNamed(runtime.name)), &runtime);
  }
}

}  // namespace
}  // namespace spind
