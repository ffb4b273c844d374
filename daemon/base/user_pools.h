#pragma once

#include <sys/types.h>

#include "daemon/base/blocking_pool.h"

namespace spind {

// A BlockingPool for each user. Work on a job's files or memory can hang, or come in a flood, and
// must then hold up only its own user.
class UserPools {
 public:
  explicit UserPools(const Loop& loop) : loop_(loop) {}

  BlockingPool& Of(uid_t user) { return pools_.try_emplace(user, loop_, kThreads).first->second; }

 private:
  static constexpr int kThreads = 32;

  const Loop& loop_;
  std::map<uid_t, BlockingPool> pools_;
};

}  // namespace spind
