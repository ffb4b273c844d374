#pragma once

#include <string>

namespace spind {

// The facts about this machine that advice depends on.
struct Machine {
  // Takes a millisecond or two.
  static Machine Measure();

  std::string vectors;
  double tick_hz;
  double pause_s;
  std::string fast_blas;
  std::string model;
};

}  // namespace spind
