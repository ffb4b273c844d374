#pragma once

#include <set>

#include "daemon/base/user_pools.h"
#include "daemon/model/process.h"
#include "daemon/resolve/proc_files.h"

namespace spind {

// Finds out which job a process is in, each time that its cgroups change, and what the scheduler
// says about that job.
class JobLocator {
 public:
  JobLocator(const EventLoop& loop, UserPools& pools, CgroupLayouts layouts)
      : pool_(loop, 2),
        pools_(pools),
        layouts_(std::make_shared<CgroupLayouts>(std::move(layouts))) {}

  void Place(const std::shared_ptr<Process>& process, uint64_t cgroups);
  // Call it when a process has begun another program.
  void AskForFacts(const Process& process);

  // Whether a read is under way that has not been so for long enough to be hung.
  bool IsReading() const;

 private:
  std::shared_ptr<BatchJob> JobAt(const JobPlace& place);

  BlockingPool pool_;
  UserPools& pools_;
  std::shared_ptr<const CgroupLayouts> layouts_;
  std::map<std::string, std::weak_ptr<BatchJob>> jobs_;
  std::multiset<Instant> reads_;
};

}  // namespace spind
