#include "lib/catalog/overheads.h"

#include <set>

#include "absl/strings/numbers.h"
#include "lib/diagnose/findings.h"

namespace spind {
namespace {

// Any job starts and compiles for a while.
constexpr double kLongStart = 1;

constexpr Overhead kStartUp = {
    .finding = "start-up",
    .subject = "Starting Python and its imports",
    .cure = "Do more work in each run, or import a package only where it is needed."};

bool StartsPython(const v1::Frame& frame) {
  return frame.interpreter() &&
         (frame.name() == "Py_InitializeFromConfig" || frame.name() == "pymain_init");
}

class Overheads {
 public:
  // The outermost overhead of a stack includes any other under it.
  const Overhead* Of(const Stretch& stretch) {
    const Overhead* found = nullptr;
    for (const v1::Frame* frame : stretch.frames) {
      // The user's own module may do the whole job while it is being imported.
      if (found == &kStartUp && IsPython(*frame) && IsUsersCode(*frame)) found = nullptr;
      if (found == nullptr) found = OfFrame(*frame);
    }
    const State state = StateOf(stretch.time);
    return found != nullptr && found->only_work && state == State::kBlocked ? nullptr : found;
  }

  // What a thread waits for inside an overhead is part of it.
  const Overhead* OnPath(const Leg& leg) {
    for (const Leg* one = &leg; one != nullptr; one = one->via) {
      if (const Overhead* found = Of(*one)) return found;
    }
    return nullptr;
  }

 private:
  const Overhead* OfFrame(const v1::Frame& frame) {
    const auto [entry, is_new] = of_frame_.try_emplace(&frame);
    if (!is_new) return entry->second;
    return entry->second = IsImportMachinery(frame) || StartsPython(frame) ? &kStartUp
                           : IsPython(frame)
                               ? OverheadOfPython(frame.file(), frame.name())
                               : OverheadOfNative(FileName(frame.library()), frame.name());
  }

  absl::flat_hash_map<const v1::Frame*, const Overhead*> of_frame_;
};

struct Burden {
  Legs legs;
  double cpu_s = 0;
};

// Advises four times the present value. If we could not read the setting, the advice says so.
void AdviseLargerHeap(const Overhead& overhead, const v1::Process& process, v1::Finding& finding) {
  const std::string variable(overhead.variable);
  const auto found = process.settings().find(variable);
  uint32_t now = overhead.default_value;
  if (found != process.settings().end() && !absl::SimpleAtoi(found->second, &now)) return;
  (*finding.mutable_env())[variable] = std::to_string(uint64_t{4} * now);
  if (!process.settings_known())
    *finding.mutable_change() += fmt::format(" If {} is set already, multiply it by 4.", variable);
}

// One start is part of any job, so it must be long to count. Many starts are a fault.
bool DescribeStarts(const Diagnosis& diagnosis, const Legs& legs, v1::Finding& finding) {
  constexpr size_t kManyStarts = 5;
  constexpr double kShareOfOneStart = 1.0 / 3;
  std::map<const v1::Process*, double> starts;
  std::map<std::string, double> packages;
  for (const Leg* leg : legs) {
    starts[leg->whose.process] += leg->time.seconds();
    packages[PackageBeingImported(leg->frames)] += leg->time.seconds();
  }
  const auto seconds = [](const auto& one) { return one.second; };
  const double all_s = SecondsOf(legs);
  const double longest_s = std::ranges::max_element(starts, {}, seconds)->second;
  if (starts.size() >= kManyStarts && longest_s < all_s / 2) {
    finding.set_subject("Starting Python again and again");
    finding.set_evidence(
        fmt::format("The job waited {} while {} started and imported their modules.",
                    Duration(all_s), Plural(starts.size(), "process", "processes")));
    finding.set_change(
        "Keep the workers alive, as with one pool, no maxtasksperchild, or "
        "persistent_workers=True. "
        "Or give each process more work.");
    finding.set_wall_s(std::min(finding.wall_s(), all_s - longest_s));
    return true;
  }
  const auto& [package, package_s] = *std::ranges::max_element(packages, {}, seconds);
  if (!package.empty())
    *finding.mutable_evidence() += fmt::format(" Of that, {} is {}.", Duration(package_s), package);
  return all_s >= std::max(kLongStart, kShareOfOneStart * diagnosis.profile().wall_s());
}

}  // namespace

void FindOverheads(Diagnosis& diagnosis) {
  constexpr double kShare = 0.15;
  Overheads overheads;
  std::map<const Overhead*, Burden> burdens;
  for (Leg* leg : diagnosis.OpenLegs()) {
    if (const Overhead* overhead = overheads.OnPath(*leg)) burdens[overhead].legs.push_back(leg);
  }
  if (burdens.empty()) return;
  diagnosis.ForEachStretch(State::kWork, [&](const Stretch& stretch) {
    if (const auto found = burdens.find(overheads.Of(stretch)); found != burdens.end())
      found->second.cpu_s += stretch.time.seconds();
  });
  for (const auto& [overhead, burden] : burdens) {
    const double wall_s = SecondsOf(burden.legs);
    // Its helper threads may have stacks that do not show what they work for.
    double path_cpu_s = 0;
    for (const Leg* leg : burden.legs)
      path_cpu_s += StateOf(leg->time) == State::kWork ? leg->time.seconds() : 0;
    // Even a small overhead is no fault of a team or a producer.
    Explain(burden.legs);
    // A collector that runs beside the program takes a CPU that the program may not miss.
    const bool beside =
        overhead->finding == "garbage-collection" && burden.cpu_s > 2 * kShare * diagnosis.cpu_s();
    if (!diagnosis.HoldsUp(beside ? burden.cpu_s : wall_s, kShare)) continue;
    if (overhead->finding == "compiling" && wall_s < kLongStart) continue;
    v1::Finding found;
    found.set_wall_s(wall_s);
    found.set_subject(std::string(overhead->subject));
    // The runtime's own functions would tell the user nothing.
    const Tally lines = LinesOf(burden.legs);
    const bool has_place = lines.Heaviest() != nullptr && IsEditable(*lines.Heaviest());
    found.set_evidence(fmt::format("The job waited {} for it{}.", Duration(wall_s),
                                   has_place ? PlaceAt(lines, found) : ""));
    found.set_change(std::string(overhead->cure));
    if (!overhead->variable.empty())
      AdviseLargerHeap(*overhead, *burden.legs[0]->whose.process, found);
    if (overhead == &kStartUp && !DescribeStarts(diagnosis, burden.legs, found)) continue;
    diagnosis.Add(std::string(overhead->finding), "caller", std::max(burden.cpu_s, path_cpu_s), 0)
        .MergeFrom(found);
  }
}

}  // namespace spind
