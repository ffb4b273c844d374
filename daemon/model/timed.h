// What a recording learnt about the functions that it timed.
#pragma once

#include <map>
#include <set>
#include <string>

#include "bpf/abi/timers.h"

namespace spind {

struct TimedSums {
  void Add(const abi::Timer& timer);

  abi::Timer sums{};
  bool paused = false;  // it went over budget, so its probes were off for some of the time
  bool missed = false;  // it may have been called while it had no probes for another reason
};

struct TimedResults {
  std::map<std::pair<std::string, std::string>, TimedSums> functions;  // by name and library
  std::map<std::string, std::string> unmatched;  // for each such pattern, a note
  std::set<std::string> notes;
};

}  // namespace spind
