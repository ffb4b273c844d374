#include "lib/names/pattern.h"

#include "lib/names/demangle.h"
#include "tests/unit/support.h"

namespace spind {
namespace {

TEST(Pattern, TakesNamesAsPeopleWriteThem) {
  constexpr const char* kMethod = "_ZN9LAMMPS_NS9PairLJCut7computeEii";
  for (const auto& [text, symbol, matches] :
       std::vector<std::tuple<const char*, const char*, bool>>{
           {"compute", kMethod, true},
           {"PairLJCut::compute", kMethod, true},
           {"Pair*::compute", kMethod, true},
           {"PairLJCut::*", kMethod, true},
           {"PairLJCut::compute(int,int)", kMethod, true},
           {"PairLJCut::compute(double)", kMethod, false},
           {"LJCut::compute", kMethod, false},
           {"*int*", kMethod, false},
           {"Compute", kMethod, false},
           {"step", "_Z4stepILi3EEvi", true},
           {"step<3>", "_Z4stepILi3EEvi", true},
           {"step<4>", "_Z4stepILi3EEvi", false},
           {"Grid::operator[]", "_ZNK4GridixEi", true},
           {"Time_Step", "__solver_MOD_time_step", true},
           {"Solver::Time_Step", "solver_mp_time_step_", true},
           {"mesh::refine", "r::mesh::refine::<u32>", true},
           {"DGEMM", "dgemm_", true},
           {"Read", "read", false},
           {"solve", "solve.constprop.0", true},
           {"solve", "solve._omp_fn.0", false},
           {"solve", "_Z5solvei._omp_fn.0", false},
           {"solve._omp_fn.0", "solve._omp_fn.0", true}}) {
    const Pattern pattern(text);
    EXPECT_EQ(pattern.Matches(Demangle(symbol)), matches) << text << " " << symbol;
    EXPECT_TRUE(!matches || pattern.MayMatch(symbol)) << text;
  }
}

TEST(Pattern, SuggestsWhatWasMeant) {
  const Pattern pattern("comptue");
  EXPECT_TRUE(pattern.MayBeNear("_ZN4Pair7computeEii"));
  EXPECT_THAT(pattern.Nearest({"main", "Pair::compute(int, int)", "complain_loudly"}),
              testing::ElementsAre("Pair::compute"));
}

}  // namespace
}  // namespace spind
