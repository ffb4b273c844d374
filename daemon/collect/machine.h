#pragma once

#include <string>

namespace spind {

// What advice depends on, of the machine that the daemon runs on.
struct Machine {
  // Takes a millisecond or two.
  static Machine Measure();

  std::string vectors;
  double tick_hz;
  double pause_s;
  std::string fast_blas;
};

}  // namespace spind
