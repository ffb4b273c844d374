#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "lib/catalog/schedulers.h"

namespace spind {

// When hardware counters are used.
enum class CounterMode { kNever, kRecordings, kAlways };

struct EngineOptions {
  CounterMode counter_mode() const {
    return counters == "never"    ? CounterMode::kNever
           : counters == "always" ? CounterMode::kAlways
                                  : CounterMode::kRecordings;
  }

  pid_t scope_pid = 0;
  size_t history_mb = 32;
  std::vector<std::string> disabled_features;
  std::string counters = "recordings";  // or "never", or "always"
  std::string events_file;              // instead of the tables that are built in
  CgroupLayouts job_cgroups;
  bool follows_jobs = true;
  bool keeps_meters = false;
};

}  // namespace spind
