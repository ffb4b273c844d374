#pragma once

#include <string>
#include <thread>

namespace spinctl {

// While this object lives, a line on the terminal says how long the work has taken. The line goes
// to standard error, appears only after a moment, and is wiped at the end.
class Progress {
 public:
  // `total_s` is 0 if it is unknown.
  explicit Progress(std::string work, double total_s = 0);

 private:
  std::jthread thread_;
};

}  // namespace spinctl
