#pragma once

#include <map>

#include "daemon/history/folder.h"

namespace spind {

// The most that were alive at once.
struct Crowding {
  uint32_t processes = 0;
  uint32_t threads = 0;
};

// One target's slices, in bounded memory: they are merged into a few dozen phases, and brief
// threads are folded once there are many. No time or count is lost by either.
class Timeline {
 public:
  explicit Timeline(Selection selection) : selection_(std::move(selection)) {}

  // `slice` must begin where the last one ended.
  void Append(const Slice& slice);
  // After the last slice.
  void Close() { folder_.Fold(phases_, Instant::max(), selection_.root); }

  const Selection& selection() const { return selection_; }
  const std::vector<Slice>& phases() const { return phases_; }
  Slice Whole() const;
  Nanos phase_length() const { return phase_length_; }
  size_t bytes() const { return bytes_; }

  // By program, with "" for all of them. Empty unless it cannot be told from the phases any more.
  const std::map<std::string, Crowding>& crowding() const;

 private:
  void Coarsen();
  void NoteCrowding(const Slice& slice);

  Selection selection_;
  std::vector<Slice> phases_;
  Nanos phase_length_ = std::chrono::milliseconds(100);
  Folder folder_;
  Instant previous_begin_;
  std::map<std::string, Crowding> crowding_;
  size_t bytes_ = 0;
};

}  // namespace spind
