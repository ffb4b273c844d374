#include "absl/strings/ascii.h"
#include "lib/diagnose/findings.h"

namespace spind {
namespace {

// The share of time that a tuned library saves. Level 3 routines are limited by arithmetic, and the
// others by memory.
constexpr double kSavedOfLevel3 = 0.9;
constexpr double kSavedOfOthers = 0.5;
// Smaller calls gain little from any library.
constexpr double kFlopsOfRealWork = 20'000;

// OpenBLAS's targets that have no wider vectors than SSE.
constexpr std::array<std::string_view, 10> kOldTargets = {
    "_PRESCOTT", "_CORE2", "_PENRYN",  "_DUNNINGTON",   "_NEHALEM",
    "_ATOM",     "_NANO",  "_OPTERON", "_OPTERON_SSE3", "_BARCELONA"};

struct Target {
  std::string_view vectors;
  std::string_view name;
  double saved;  // the share that it saves of the time in an old target's matrix kernels
};
constexpr std::array kNewTargets = {Target{"avx2", "Haswell", 0.72},
                                    Target{"avx512", "SkylakeX", 0.8}};

bool IsLevel3(std::string_view name) {
  return name.ends_with("mm_") || name.ends_with("sm_") || name.ends_with("rk_") ||
         name.ends_with("r2k_");
}

bool CallsAreLarge(const v1::Profile& profile) {
  double flops = 0;
  double large_flops = 0;
  for (const v1::Call& call : profile.calls()) {
    for (const v1::Shape& shape : call.shapes()) {
      const double all = shape.flops() * static_cast<double>(shape.count());
      flops += all;
      if (shape.flops() >= kFlopsOfRealWork) large_flops += all;
    }
  }
  return large_flops >= flops / 2;
}

std::string DescribeRate(const v1::Profile& profile) {
  if (profile.calls().empty() || profile.calls(0).gflops() <= 0) return "";
  return fmt::format(" {} runs at {:.1f} GFLOP/s.", profile.calls(0).routine(),
                     profile.calls(0).gflops());
}

void FindReference(Diagnosis& diagnosis) {
  const Teams teams = diagnosis.TeamsWhere([](const Team& team) { return team.known().untuned; });
  if (teams.empty()) return;
  const std::string& library = teams.front()->runtime->library();
  ByThread spent;
  ByThread saved;
  diagnosis.ForEachStretch(State::kWork, [&](const Stretch& stretch) {
    const v1::Frame* running = RunningFunction(stretch.frames);
    // Count only names that look like BLAS routines. A program with BLAS linked in is mostly other
    // code.
    if (running == nullptr || running->library() != library || !running->name().ends_with('_') ||
        running->name().size() > std::string_view("dsyr2k_").size()) {
      return;
    }
    spent.Add(stretch);
    saved.Add(stretch, IsLevel3(running->name()) ? kSavedOfLevel3 : kSavedOfOthers);
  });
  if (!diagnosis.Matters(saved.total(), saved.most())) return;
  v1::Finding& finding = diagnosis.Add("slow-blas", "library", saved.total(), saved.most());
  finding.set_subject("The reference BLAS");
  finding.set_evidence(fmt::format("{} is not tuned for any CPU, and does {} of work.{}", library,
                                   Duration(spent.total()), DescribeRate(diagnosis.profile())));
  // Advise preloading only for libblas.so. A library of another name may use 64-bit integers, which
  // the preloaded one would get wrong.
  const std::string& fast = diagnosis.profile().machine().fast_blas();
  if (!fast.empty() && FileName(library).starts_with("libblas.so") &&
      teams.front()->Setting("LD_PRELOAD").empty()) {
    (*finding.mutable_env())["LD_PRELOAD"] = fast;
    if (const uint32_t processes = ProcessesAtOnce(teams); processes > 1)
      (*finding.mutable_env())["OPENBLAS_NUM_THREADS"] =
          std::to_string(std::max(1U, diagnosis.profile().cpus_allowed() / processes));
  } else {
    finding.set_change("Install OpenBLAS, BLIS or MKL, and link with that.");
  }
}

void FindOldKernel(Diagnosis& diagnosis) {
  const auto* target = std::find_if(kNewTargets.begin(), kNewTargets.end(), [&](const Target& one) {
    return one.vectors == diagnosis.profile().machine().vectors();
  });
  const Teams teams =
      diagnosis.TeamsWhere([](const Team& team) { return !team.known().kernel_variable.empty(); });
  if (target == kNewTargets.end() || teams.empty()) return;
  ByThread saved;
  Tally kernels;
  diagnosis.ForEachStretch(State::kWork, [&](const Stretch& stretch) {
    const v1::Frame* running = RunningFunction(stretch.frames);
    if (running == nullptr || running->name().find("mm_kernel") == std::string::npos ||
        std::none_of(kOldTargets.begin(), kOldTargets.end(),
                     [&](std::string_view old) { return running->name().ends_with(old); })) {
      return;
    }
    saved.Add(stretch, target->saved);
    kernels.Add(running, stretch.time.seconds());
  });
  if (!diagnosis.Matters(saved.total(), saved.most())) return;
  const std::string variable(teams.front()->known().kernel_variable);
  const bool forced = !teams.front()->Setting(variable).empty();
  v1::Finding& finding =
      diagnosis.Add("slow-blas", forced ? "launcher" : "library", saved.total(), saved.most());
  finding.set_subject(fmt::format("An {} kernel for a far older CPU", TitlesOf({teams.front()})));
  finding.set_evidence(fmt::format(
      "{} does {} of work with SSE, though this CPU has {}. {}{}", kernels.Heaviest()->name(),
      Duration(kernels.seconds()), absl::AsciiStrToUpper(std::string(target->vectors)),
      forced ? variable + " chose it." : "The library does not know this CPU.",
      DescribeRate(diagnosis.profile())));
  (*finding.mutable_env())[variable] = target->name;
}

}  // namespace

void FindSlowBlas(Diagnosis& diagnosis) {
  if (!CallsAreLarge(diagnosis.profile())) return;
  FindReference(diagnosis);
  FindOldKernel(diagnosis);
}

}  // namespace spind
