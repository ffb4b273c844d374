// The functions that the daemon puts probes on. A probe is a symbol, an id and a list of arguments
// to read. Code that attaches and counts probes knows no more than that.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "lib/catalog/mpi.h"
#include "lib/catalog/routines.h"

namespace spind {

// An index into ProbedFunctions(). 0 is no probe.
using ProbeId = uint16_t;

struct ProbedFunction {
  enum class Purpose {
    kCalls,      // count its calls, by the values of their arguments
    kIntervals,  // measure the time from each call to the next
    kMessages,   // count its calls by the size of their messages, in a recording only
  };

  std::string_view name;
  Purpose purpose = Purpose::kCalls;
  // It is probed even where probes are slow to attach: in a job of many processes, and on kernels
  // that attach each probe by itself.
  bool essential = false;
  const Routine* routine = nullptr;  // if it is a BLAS or LAPACK routine
  const CountedMpiRoutine* message = nullptr;
};

// The BLAS and LAPACK routines, the runtimes' dispatchers, and then the MPI routines.
const std::vector<ProbedFunction>& ProbedFunctions();

// How to probe one exported symbol. A function can have several, which pass arguments differently.
struct ProbedSymbol {
  ProbeId id;
  // The positions of the integer arguments to read, or kNoPlace.
  std::array<int, 3> arguments = {kNoPlace, kNoPlace, kNoPlace};
  bool by_reference = false;
  bool wide_integers = false;
};

std::optional<ProbedSymbol> FindProbedSymbol(std::string_view symbol);

}  // namespace spind
