#pragma once

#include "daemon/base/blocking_pool.h"
#include "daemon/model/process.h"
#include "daemon/resolve/proc_files.h"

namespace spind {

// Finds out which job a process is in, each time that its cgroups change.
class JobLocator {
 public:
  explicit JobLocator(const EventLoop& loop) : pool_(loop, 2) {}

  void Place(Process& process, uint64_t cgroups);

 private:
  std::shared_ptr<BatchJob> JobAt(const JobPlace& place);

  BlockingPool pool_;
  std::map<std::string, std::weak_ptr<BatchJob>> jobs_;
};

}  // namespace spind
