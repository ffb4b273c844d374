#pragma once

#include "daemon/ledger/thread_table.h"

namespace spind {

// Where the engine gets its slices. Collector gets them from the kernel; unit tests make them up.
class SliceSource {
 public:
  virtual ~SliceSource() = default;

  // Takes in the events that are waiting, such as forks and exits.
  virtual void CatchUp() = 0;

  // Returns everything since the last cut. The `recorded` selections are sampled faster until the
  // next cut.
  virtual Slice Cut(const std::vector<const Selection*>& recorded) = 0;

  // Frees what is no longer needed. Call it about once a second.
  virtual void Sweep() = 0;

  // Whether some processes may be in jobs, and we are still finding out.
  virtual bool IsLocatingJobs() const = 0;

  // Starts the lookups that stacks need in order to become final.
  virtual void LookUpStacks() = 0;

  // Whether lookups for `user` are making progress. Root stands for every user.
  virtual bool IsReadingCode(uid_t user) const = 0;

  // Asks for the stacks of the open waits in `slices`, and returns whether they have been taken. It
  // asks only once the libraries of `user`'s processes are known; root stands for every user.
  virtual bool CaptureOpenWaits(const std::vector<Slice>& slices, uid_t user) = 0;

  virtual ThreadTable& threads() = 0;
  virtual size_t stack_bytes() const = 0;
  virtual void set_max_stack_bytes(size_t bytes) = 0;
};

}  // namespace spind
