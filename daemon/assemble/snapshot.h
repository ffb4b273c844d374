#pragma once

#include "daemon/model/slice.h"

namespace spind {

// Slices that share nothing changeable with the event loop, so that another thread may read them.
// They have their own copies of the process and thread records, and refer only to final stacks.
struct Snapshot {
  // Call it on the event loop. It leaves out what the viewer may no longer see. A location that is
  // still pending is copied as failed, and an open wait gets its provisional stack.
  static Snapshot Take(std::vector<Slice> slices, const Selection& selection);

  std::vector<Slice> slices;
  std::shared_ptr<const Process> root;  // the target's root process, if it has one
};

}  // namespace spind
