#pragma once

#include "daemon/model/slice.h"
#include "spind/v1/profile.pb.h"

namespace spind {

// Names what threads waited for. It names only the processes and threads of one slice, so nothing
// of another user's can show.
class Objects {
 public:
  explicit Objects(const Slice& slice);

  v1::Object Describe(const abi::WaitObject& object, const Process& waiter) const;

 private:
  void AddHolders(Channel channel, const Process& waiter, v1::Object& message) const;

  std::multimap<Channel, const Process*> holders_;
  // By pid or by the parent's pid, and then by id in the process's own PID namespace.
  std::map<std::pair<pid_t, uint64_t>, const Thread*> threads_;
  std::map<std::pair<pid_t, uint64_t>, const Thread*> children_;
};

}  // namespace spind
