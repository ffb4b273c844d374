#pragma once

#include "daemon/base/types.h"
#include "daemon/counters/plan.h"
#include "lib/base/fd.h"

namespace spind {

// Counters that travel with some threads, and with all that those start. Opening, reading and
// closing them may block. Any thread may read.
class JobCounters {
 public:
  JobCounters(std::shared_ptr<const CounterPlan> plan, const std::vector<pid_t>& tids);

  ~JobCounters();

  // Since they were opened.
  v1::Hardware Read() const;

 private:
  struct Counted {
    std::string name;
    std::vector<Fd> fds;
  };
  void OpenGroup(const std::vector<CounterPlan::Event>& group, const std::vector<pid_t>& tids);

  std::shared_ptr<const CounterPlan> plan_;
  std::vector<Counted> events_;
  std::vector<std::string> missing_;
  std::string unavailable_;
  size_t reserved_ = 0;  // descriptors
  Instant opened_ = Clock::now();
};

// One thread's count, with the nanoseconds that it was wanted and that it had a counter.
struct CounterReading {
  uint64_t value;
  uint64_t enabled;
  uint64_t running;
};

// Scales each for multiplexing. One that never had a counter is taken to be like the others.
v1::HardwareEvent SumReadings(const std::vector<CounterReading>& readings);

}  // namespace spind
