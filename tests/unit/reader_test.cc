#include <bcc/bcc_proc.h>
#include <bcc/bcc_syms.h>

#include "daemon/reader/architecture.h"
#include "daemon/reader/cfi.h"
#include "daemon/reader/jit_files.h"
#include "daemon/reader/module_reader.h"
#include "lib/catalog/probes.h"
#include "lib/catalog/runtimes.h"
#include "lib/names/demangle.h"
#include "tests/unit/support.h"

namespace spind {
namespace {

TEST(PollLoop, FindsWaitsAndOnlyWaits) {
  const auto file = OpenElf(CODE_SAMPLES);
  int samples = 0;
  for (const auto& [name, address] : FunctionsOf(*file)) {
    if (!name.ends_with("_at") || name.starts_with("frame_")) continue;
    const auto loop = FindPollLoop(*file, address, name.find("_return_") != std::string::npos);
    EXPECT_EQ(loop.has_value(), name.starts_with("poll_")) << name;
    EXPECT_EQ(loop && loop->timed, name.starts_with("poll_timed_")) << name;
    ++samples;
  }
  EXPECT_EQ(samples, 29);
}

auto Fields(const abi::Rule& rule) {
  return std::tuple(int{rule.base_register}, rule.offset, rule.saved[abi::kSavedFp],
                    rule.saved[abi::kSavedBx]);
}

TEST(Prologue, FollowsTheStackPointer) {
  const auto file = OpenElf(CODE_SAMPLES);
  auto functions = FunctionsOf(*file);
  const auto rule = [&](const std::string& name) {
    return Fields(
        DeriveRules(*file, functions.at(name), UINT64_MAX).at(functions.at(name + "_at")));
  };
  EXPECT_THAT(rule("frame_pushes"), testing::FieldsAre(abi::kRegisterSp, 48, 0, -24));
  EXPECT_THAT(rule("frame_realigned"), testing::FieldsAre(abi::kRegisterBx, 104, -96, -104));
  EXPECT_THAT(rule("frame_after_early_return"), testing::FieldsAre(abi::kRegisterSp, 16, -16, 0));
}

// The compiler's own CFI is the truth about compiled code.
TEST(Prologue, AgreesWithCfi) {
  const auto file = OpenElf(SYSTEM_LIBRARIES "/blas/libblas.so.3");
  const SymbolTable symbols({file.get()});
  int compared = 0;
  for (const auto& [name, function] : FunctionsOf(*file)) {
    if (!name.starts_with("dt")) continue;
    for (const auto& [address, derived] :
         DeriveRules(*file, function, function + symbols.Holding(function)->size)) {
      const auto row = FindCfiRow(*file, address);
      if (!row || derived.base_register != abi::kRegisterSp ||
          row->rule.base_register != abi::kRegisterSp)
        continue;
      ASSERT_EQ(derived.offset, row->rule.offset) << name << "+" << address - function;
      ++compared;
    }
  }
  EXPECT_GT(compared, 5000);
}

TEST(EntryPoints, HaveTheOffsetsThatBccFinds) {
  for (const char* path :
       {SYSTEM_LIBRARIES "/openblas-pthread/libopenblas.so.0",
        SYSTEM_LIBRARIES "/openblas-pthread/libblas.so.3", SYSTEM_LIBRARIES "/blas/libblas.so.3",
        SYSTEM_LIBRARIES "/lapack/liblapack.so.3", BLAS_STATIC}) {
    std::set<std::pair<uint64_t, uint32_t>> expected;
    for (const auto& [name, address] : FunctionsOf(*OpenElf(path))) {
      const auto symbol = FindProbedSymbol(name);
      if (!symbol) continue;
      bcc_symbol found{};
      ASSERT_EQ(bcc_resolve_symname(path, name.c_str(), 0, 0, nullptr, &found), 0) << name;
      const std::unique_ptr<const char, void (*)(const char*)> module(found.module,
                                                                      bcc_procutils_free);
      expected.emplace(found.offset, symbol->id);
    }
    std::set<std::pair<uint64_t, uint32_t>> ours;
    const internal::ModuleInfo info = ModuleReader(OpenElf(path)).Inspect();
    for (const auto& entry : info.entry_points()) ours.emplace(entry.offset(), entry.probe_id());
    EXPECT_FALSE(ours.empty()) << path;
    EXPECT_EQ(ours, expected) << path;
  }
}

TEST(Demangle, SpellsNamesAsTheirSourceDoes) {
  EXPECT_EQ(Demangle("_ZN4mesh6refineEi"), "mesh::refine(int)");
  EXPECT_EQ(Demangle("_ZN4mesh6refineEi.cold"), "mesh::refine(int)");
  EXPECT_EQ(Demangle("__solver_MOD_time_step"), "solver::time_step");
  EXPECT_EQ(Demangle("sweep.constprop.0"), "sweep");
  EXPECT_EQ(Demangle("_Znot_mangled"), "_Znot_mangled");
  EXPECT_EQ(Demangle("f"), "f");
  EXPECT_EQ(Demangle("_RNvNtCs1234_7mycrate4mesh6refine"), "mycrate::mesh::refine");
  EXPECT_EQ(Demangle("_ZN4mesh6refine17h0123456789abcdefE"), "mesh::refine");
  EXPECT_EQ(Demangle("_Run"), "_Run");
}

// The C library's CFI is the truth, and the rules must do without it.
TEST(RulesFromExits, AgreeWithTheCompilers) {
  const auto file = OpenElf(SYSTEM_LIBRARIES "/libc.so.6");
  int agreed = 0;
  int compared = 0;
  int functions = 0;
  int split_well = 0;
  for (const auto& [name, address] : FunctionsOf(*file)) {
    const auto bounds = FindCfiFunction(*file, address);
    if (!bounds || std::hash<std::string>()(name) % 8 != 0) continue;
    ++functions;
    split_well += SplitIntoFunctions(*file, bounds->start, bounds->end).size() == 1 ? 1 : 0;
    for (const auto& [at, rule] : DeriveRulesFromExits(*file, bounds->start, bounds->end)) {
      const auto row = FindCfiRow(*file, at);
      if (!row || rule.base_register != abi::kRegisterSp ||
          row->rule.base_register != abi::kRegisterSp)
        continue;
      ++compared;
      agreed += rule.offset == row->rule.offset ? 1 : 0;
    }
  }
  EXPECT_GT(compared, 5000);
  EXPECT_GT(agreed, 0.98 * compared);
  EXPECT_GT(split_well, 0.8 * functions);
}

// A probe anywhere else would change what the job computes.
TEST(Exits, AreAtTheStartsOfInstructions) {
  const auto file = OpenElf(SYSTEM_LIBRARIES "/libc.so.6");
  int found = 0;
  for (const auto& [name, address] : FunctionsOf(*file)) {
    const auto bounds = FindCfiFunction(*file, address);
    for (const Address exit :
         bounds ? FindExits(*file, *bounds, address).returns : std::set<Address>()) {
      const std::vector<Address> starts = CutBetweenInstructions(*file, *bounds, 1);
      EXPECT_TRUE(std::ranges::binary_search(starts, exit)) << name;
      ++found;
    }
  }
  EXPECT_GT(found, 2000);
}

TEST(PerfMap, TakesTheLastWholeLineThatCoversAnAddress) {
  const auto names =
      NamesFromJitFile("10 8 old\n0x10 4 new one\nnoise\n20 8 half writ", {0x12, 0x16, 0x18, 0x20});
  std::vector<std::string> functions;
  std::transform(names.begin(), names.end(), std::back_inserter(functions),
                 [](auto& name) { return name.function(); });
  EXPECT_THAT(functions, testing::ElementsAre("new one", "old", "", ""));
}

TEST(Routines, AreAllInOpenBlasAndFitTheKernelsTables) {
  const internal::ModuleInfo info =
      ModuleReader(OpenElf(SYSTEM_LIBRARIES "/openblas-pthread/libopenblas.so.0")).Inspect();
  std::set<uint32_t> exported;
  for (const auto& entry : info.entry_points()) exported.insert(entry.probe_id());
  for (size_t id = 1; id < ProbedFunctions().size(); ++id) {
    const ProbedFunction& function = ProbedFunctions()[id];
    EXPECT_EQ(exported.contains(id),
              function.routine != nullptr || function.name == "exec_blas_async")
        << function.name;
  }
  EXPECT_LE(ProbedFunctions().size(), abi::kMaxProbeIds);
  EXPECT_EQ(RuntimeOf(info.runtime()).name, "openblas");
}

TEST(Routines, AreKnownByEverySpelling) {
  const auto parse = [](std::string_view name) {
    const auto symbol = FindProbedSymbol(name);
    if (!symbol) return std::string("none");
    return std::string(ProbedFunctions()[symbol->id].name) +
           (symbol->by_reference ? "" : " cblas") + (symbol->wide_integers ? " wide" : "");
  };
  EXPECT_EQ(parse("dgemm_"), "dgemm");
  EXPECT_EQ(parse("scipy_dgemm_"), "dgemm");
  EXPECT_EQ(parse("dgemm_64_"), "dgemm wide");
  EXPECT_EQ(parse("dgemm_64"), "dgemm wide");
  EXPECT_EQ(parse("dnrm264_"), "dnrm2 wide");
  EXPECT_EQ(parse("scipy_cblas_sgemv64_"), "sgemv cblas wide");
  EXPECT_EQ(parse("cblas_zdotc_sub64_"), "zdotc cblas wide");
  EXPECT_THAT(FindProbedSymbol("dgemm_")->arguments, testing::ElementsAre(2, 3, 4));
  EXPECT_THAT(FindProbedSymbol("cblas_dgemm")->arguments, testing::ElementsAre(3, 4, 5));
  for (const char* other :
       {"GOMP_parallel_", "dgemm", "dgemm_nn", "dgemm_kernel_", "xdgemm_", "cblas_", "_", ""}) {
    EXPECT_EQ(parse(other), "none") << other;
  }
  EXPECT_EQ(RuntimeOf(RuntimeMarkedBy("scipy_openblas_get_num_threads64_")).name, "openblas");
}

}  // namespace
}  // namespace spind
