#include "lib/catalog/probes.h"

#include "absl/container/flat_hash_map.h"
#include "lib/catalog/runtimes.h"

namespace spind {

const std::vector<ProbedFunction>& ProbedFunctions() {
  static const auto kFunctions = [] {
    std::vector<ProbedFunction> functions(1);
    for (const Routine& routine : Routines())
      functions.push_back(
          {routine.name, ProbedFunction::Purpose::kCalls, routine.essential, &routine});
    for (const Runtime& runtime : Runtimes()) {
      for (const std::string_view name : WordsOf(runtime.dispatchers))
        functions.push_back({name, ProbedFunction::Purpose::kIntervals, true});
    }
    for (const CountedMpiRoutine& routine : CountedMpiRoutines())
      functions.push_back(
          {routine.name, ProbedFunction::Purpose::kMessages, false, nullptr, &routine});
    return functions;
  }();
  return kFunctions;
}

std::optional<ProbedSymbol> FindProbedSymbol(std::string_view symbol) {
  static const auto kByName = [] {
    absl::flat_hash_map<std::string_view, ProbeId> by_name;
    for (size_t id = 1; id < ProbedFunctions().size(); ++id)
      by_name[ProbedFunctions()[id].name] = id;
    return by_name;
  }();

  // SciPy's wheels put this in front of every export of the OpenBLAS that they bundle.
  constexpr std::string_view kBundled = "scipy_";
  if (symbol.starts_with(kBundled)) symbol.remove_prefix(kBundled.size());
  if (symbol.starts_with("PMPI_")) symbol.remove_prefix(1);
  const std::optional<RoutineSpelling> spelling = ParseRoutineSpelling(symbol);
  const auto found = kByName.find(spelling ? spelling->name : symbol);
  if (found == kByName.end()) return std::nullopt;
  if (const CountedMpiRoutine* message = ProbedFunctions()[found->second].message)
    return spelling ? std::optional<ProbedSymbol>()
                    : ProbedSymbol{found->second, {message->count, message->type, kNoPlace}};
  const Routine* routine = ProbedFunctions()[found->second].routine;
  if (routine == nullptr && !spelling) return ProbedSymbol{found->second};
  if (routine == nullptr || !spelling) return std::nullopt;
  return ProbedSymbol{found->second, routine->Arguments(spelling->cblas), !spelling->cblas,
                      spelling->wide_integers};
}

}  // namespace spind
