#pragma once

#include <deque>

#include "daemon/history/timeline.h"

namespace spind {

// The last hour, or as much of it as fits. Slices are merged as they age, so that each spans a
// small fraction of its age.
class History {
 public:
  explicit History(size_t max_bytes) : max_bytes_(max_bytes) {}

  // `slice` must begin where the last one ended.
  void Add(Slice slice);

  // Drops what is older than `age`.
  void Trim(Nanos age);

  // Returns the fewest slices that reach back to `since`, merged into one.
  Slice Since(Instant since, const Selection& selection) const;

  // Like Since, but keeps the time in phases. The caller must close the timeline.
  Timeline Phases(Instant since, const Selection& selection) const;

  // The latest process that had this id.
  std::shared_ptr<const Process> Find(pid_t pid) const;

  size_t bytes() const { return bytes_; }
  size_t max_bytes() const { return max_bytes_; }
  Nanos span() const;

 private:
  struct Entry {
    Slice slice;
    size_t bytes;
  };

  void Coarsen(int parts_of_age);
  void DropOldest();

  size_t max_bytes_;
  size_t bytes_ = 0;
  std::deque<Entry> entries_;
};

}  // namespace spind
