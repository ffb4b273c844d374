#pragma once

#include <string>
#include <thread>

namespace spinctl {

// While it lives, and once the work has taken a moment, a line on a terminal's standard error says
// for how long it has gone on. The line is then wiped.
class Progress {
 public:
  // `total_s` is 0 if it is unknown.
  explicit Progress(std::string work, double total_s = 0);

 private:
  std::jthread thread_;
};

}  // namespace spinctl
