#include <set>

#include "lib/diagnose/findings.h"

namespace spind {
namespace {

// OpenBLAS's own rule from 0.3.27 on: the operations that make a thread worth waking.
constexpr double kFlopsForAThread = 2 * 262'144;
constexpr double kTimeForAThread = 50e-6;
constexpr uint64_t kManyCalls = 100;
// A 12x12x12 product, which one core does in a fraction of a microsecond.
constexpr double kFlopsOfATrifle = 3500;
constexpr double kFlopsOfACore = 10e9;
constexpr double kShortestCall = 20e-9;
constexpr double kShareOfInterpreter = 0.02;

struct Small {
  double flops = 0;
  double all_flops = 0;
  // The routine and shape whose small calls have the most operations.
  const v1::Call* call = nullptr;
  const v1::Shape* shape = nullptr;
};

Small FindSmall(const v1::Call& call, double limit, Small small = {}) {
  for (const v1::Shape& shape : call.shapes()) {
    const double flops = shape.flops() * static_cast<double>(shape.count());
    small.all_flops += flops;
    if (shape.flops() <= 0 || shape.flops() > limit) continue;
    small.flops += flops;
    if (small.shape == nullptr ||
        flops > small.shape->flops() * static_cast<double>(small.shape->count()))
      small.call = &call, small.shape = &shape;
  }
  return small;
}

bool Dominates(const Small& small) {
  return small.shape != nullptr && small.flops >= 0.8 * small.all_flops;
}

std::string DescribeCalls(const Small& small, v1::Finding& finding) {
  const v1::Call& call = *small.call;
  if (!call.callers().empty()) *finding.mutable_frame() = call.callers(0).frame();
  return fmt::format("{}{} {} calls of {}{}",
                     call.lower_bound() ? "Over "
                     : call.estimated() ? "About "
                                        : "",
                     Count(small.shape->count()), call.routine(), ShapeText(*small.shape),
                     finding.has_frame() ? " from " + Label(finding.frame()) : "");
}

void FindThreadedTrifles(Diagnosis& diagnosis) {
  const Teams pools = diagnosis.TeamsWhere([](const Team& team) {
    const auto jobs = static_cast<double>(team.runtime->dispatches());
    return team.HasPool() && !team.IsOwn() && jobs >= kManyCalls &&
           team.WorkerWork() < kTimeForAThread * jobs;
  });
  double served_s = 0;
  Small small;
  for (const v1::Call& call : diagnosis.profile().calls()) {
    served_s += call.worker_s();
    if (!pools.empty())
      small = FindSmall(call, kFlopsForAThread * pools.front()->runtime->threads(), small);
  }
  double worker_s = 0;
  for (const Team* pool : pools) worker_s += pool->WorkerWork() * (pool->runtime->threads() - 1);
  // An OpenMP pool may have other work than BLAS.
  if (!Dominates(small) || served_s < worker_s / 2) return;
  // Collect the pools, and any BLAS that runs on their threads.
  Teams teams;
  std::set<const Team*> seen;
  for (const Team* pool : pools) {
    for (Team* team : diagnosis.TeamsOf(pool->process)) {
      if ((team == pool || (pool->IsOpenMp() && team->RunsOnOpenMp())) && seen.insert(team).second)
        teams.push_back(team);
    }
  }
  const auto enough = static_cast<uint32_t>(std::max(1.0, small.shape->flops() / kFlopsForAThread));
  if (enough > pools.front()->runtime->threads() / 2 || !diagnosis.Matters(SpinOf(teams), 0))
    return;
  // With fewer threads the caller waits less, but does more of the work itself.
  const v1::Thread* main = pools.front()->main;
  const double gained_s =
      main == nullptr
          ? 0
          : main->time().spin_s() - worker_s / static_cast<double>(pools.size()) / enough;
  v1::Finding& finding = diagnosis.Add(
      "tiny-calls", "library",
      SpinOf(teams) * (1 - (enough - 1.0) / (pools.front()->runtime->threads() - 1)), gained_s);
  finding.set_subject("Threading tiny matrices");
  finding.set_evidence(
      fmt::format("{} give each of {}'s threads {} of work at a time.",
                  DescribeCalls(small, finding), TitlesOf({pools.front()}),
                  Duration(pools.front()->WorkerWork() /
                           static_cast<double>(pools.front()->runtime->dispatches()))));
  LimitThreads(teams, enough, finding);
  Explain(teams);
}

// If the count is only a lower bound, this is an upper bound, from the time inside the calls.
double ArithmeticOf(const v1::Call& call, const Small& small) {
  const double arithmetic_s = small.all_flops / kFlopsOfACore;
  if (!call.lower_bound()) return arithmetic_s;
  return call.seconds() *
         std::min(1.0, arithmetic_s / static_cast<double>(call.count()) / kShortestCall);
}

void FindCallOverhead(Diagnosis& diagnosis) {
  std::vector<std::string> lines;
  Small worst;
  double native_s = 0;
  double arithmetic_s = 0;
  for (const v1::Call& call : diagnosis.profile().calls()) {
    const Small small = FindSmall(call, kFlopsOfATrifle);
    // Report only calls so frequent that the governor paused the probes. Otherwise our probes would
    // be most of the overhead.
    if (!Dominates(small) || !call.estimated()) continue;
    if (worst.call == nullptr) worst = small;
    arithmetic_s += ArithmeticOf(call, small);
    for (const v1::Caller& caller : call.callers()) {
      if (IsPython(caller.frame())) {
        lines.push_back(Label(caller.frame()));
      } else if (!IsInstalled(caller.frame())) {
        native_s += caller.seconds();
      }
    }
  }
  if (worst.call == nullptr) return;
  // From Python, most of a call's cost is the wrapper's.
  ByThread wrapped;
  double interpreting_s = 0;
  diagnosis.ForEachStretch(State::kWork, [&](const Stretch& stretch) {
    const v1::Frame* line = InnermostPython(stretch.frames);
    if (line == nullptr || std::count(lines.begin(), lines.end(), Label(*line)) == 0) return;
    wrapped.Add(stretch);
    if (stretch.frames.back() == line || stretch.frames.back()->interpreter())
      interpreting_s += stretch.time.seconds();
  });
  // If the interpreter hardly runs at those lines, the loop is inside a library that they call.
  if (interpreting_s < kShareOfInterpreter * wrapped.total()) wrapped = {};
  const double spent_s = native_s + wrapped.total();
  const double overhead_s = spent_s - arithmetic_s;
  if (overhead_s < spent_s / 2 || !diagnosis.Matters(overhead_s, 0)) return;
  v1::Finding& finding = diagnosis.Add("tiny-calls", "caller", overhead_s,
                                       overhead_s / spent_s * (native_s + wrapped.most()));
  finding.set_subject("The overhead of tiny BLAS calls");
  finding.set_evidence(
      fmt::format("{}. The code that makes them takes {}, of which the arithmetic needs {} {}.",
                  DescribeCalls(worst, finding), Duration(spent_s),
                  worst.call->lower_bound() ? "at most" : "about", Percent(arithmetic_s, spent_s)));
  finding.set_change(lines.empty()
                         ? "Batch them into one larger product, or write the loops inline."
                         : "Stack the matrices, and make one call of np.matmul or np.einsum.");
}

}  // namespace

void FindTinyCalls(Diagnosis& diagnosis) {
  FindThreadedTrifles(diagnosis);
  FindCallOverhead(diagnosis);
}

}  // namespace spind
