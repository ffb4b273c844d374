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
  // The floating-point operations of one call, by the usual counts, if its shape settles them.
  std::optional<double> Flops(const std::array<uint32_t, 3>& shape) const;
  // Where m, n and k are among the arguments of the CBLAS or the Fortran interface.
  std::array<int, 3> Arguments(bool cblas) const;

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
};

const std::vector<Routine>& Routines();

struct RoutineSpelling {
  std::string_view name;
  bool cblas;
  bool wide_integers;
};

// Takes apart a symbol such as dgemm_, cblas_dgemm or dgemm_64_. The name may be no known routine.
std::optional<RoutineSpelling> ParseRoutineSpelling(std::string_view symbol);

}  // namespace spind
