
#include "lib/catalog/runtimes.h"
#include "lib/catalog/schedulers.h"
#include "tests/unit/support.h"

namespace spind {
namespace {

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
