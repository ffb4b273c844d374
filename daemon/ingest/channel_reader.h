#pragma once

#include "daemon/base/user_pools.h"
#include "daemon/ledger/thread_table.h"

namespace spind {

// Finds out which pipes and local sockets a job's processes hold, so that a long wait for one can
// name who is at its other end.
class ChannelReader {
 public:
  explicit ChannelReader(UserPools& pools) : pools_(pools) {}

  // If a selected thread is in such a wait at the end of `slice`, reads the channels of the
  // selected processes. Returns whether none is still being read.
  bool Read(const Slice& slice, const Selection& selection);

 private:
  UserPools& pools_;
  absl::flat_hash_set<const Process*> reading_;
};

}  // namespace spind
