// The routines that are counted, and the names that libraries give them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace spind {

// An index into Routines(). 0 is no routine.
using RoutineId = uint16_t;

inline constexpr int kNoPlace = -1;

struct Routine {
  // The floating-point operations of one call, by the usual counts, if its shape settles them.
  std::optional<double> Flops(const std::array<uint32_t, 3>& shape) const;

  std::string name;
  // Where m, n and k are among the arguments of the Fortran interface.
  std::array<int, 3> places;
  // CBLAS puts the matrix layout first at levels 2 and 3.
  bool takes_layout;
  // One of the few that are probed where each probe has to be attached and detached by itself.
  bool essential;
  // For real numbers. Negative if the shape is not enough.
  double (*real_flops)(double m, double n, double k);
  bool complex;
  // It is no BLAS routine, but where a runtime hands a job to its pool.
  bool dispatches = false;
};

const std::vector<Routine>& Routines();

struct RoutineSymbol {
  RoutineId routine;
  bool cblas;
  bool wide_integers;
};

// Recognises dgemm_, cblas_dgemm, dgemm_64_, scipy_cblas_dgemm64_ and the like.
std::optional<RoutineSymbol> ParseRoutineSymbol(std::string_view symbol);

}  // namespace spind
