// The BLAS and LAPACK routines that are counted, and the names that libraries give them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace spind {

inline constexpr int kNoPlace = -1;

struct Routine {
  // Returns the floating-point operations of one call by the usual formulas, if the shape
  // determines them.
  std::optional<double> Flops(const std::array<uint32_t, 3>& shape) const;
  // Where m, n and k are among the arguments of the CBLAS or the Fortran interface.
  std::array<int, 3> Arguments(bool cblas) const;

  std::string name;
  // Where m, n and k are among the arguments of the Fortran interface.
  std::array<int, 3> places;
  // CBLAS puts the matrix layout first at levels 2 and 3.
  bool takes_layout;
  // It is probed even on kernels where each probe must be attached and detached by itself.
  bool essential;
  // The operations of one call on real numbers. Negative if the shape does not determine them.
  double (*real_flops)(double m, double n, double k);
  bool complex;
};

const std::vector<Routine>& Routines();

struct RoutineSpelling {
  std::string_view name;
  bool cblas;
  bool wide_integers;
};

// Takes apart a symbol such as dgemm_, cblas_dgemm or dgemm_64_. It does not check that the name is
// a known routine.
std::optional<RoutineSpelling> ParseRoutineSpelling(std::string_view symbol);

}  // namespace spind
