#pragma once

#include <map>

#include "daemon/history/exited_thread_merger.h"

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
  explicit Timeline(Selection selection, size_t max_kept = ExitedThreadMerger::kKeptInARecording)
      : selection_(std::move(selection)), merger_(max_kept) {}

  // `slice` must begin where the last one ended.
  void Append(const Slice& slice);
  // Merges the last exited threads. Call it after the last slice, once its stacks are final.
  void Close() { merger_.Merge(phases_, Instant::max(), selection_.target.root); }

  const Selection& selection() const { return selection_; }
  const std::vector<Slice>& phases() const { return phases_; }
  std::vector<Slice> TakePhases() { return std::move(phases_); }
  Slice Whole() const { return Concatenate(phases_); }
  Nanos phase_length() const { return phase_length_; }
  size_t bytes() const { return bytes_; }
  // A thread is in every phase of its life, so past this size there are only a few phases.
  void set_bytes_of_phases(size_t bytes) { bytes_of_phases_ = bytes; }

  // By program, with "" for all of them. Empty unless it cannot be told from the phases any more.
  const std::map<std::string, Crowding>& crowding() const;

 private:
  void Coarsen();
  void NoteCrowding(const Slice& slice);

  Selection selection_;
  std::vector<Slice> phases_;
  Nanos phase_length_ = std::chrono::milliseconds(100);
  ExitedThreadMerger merger_;
  Instant previous_begin_;
  std::map<std::string, Crowding> crowding_;
  size_t bytes_ = 0;
  size_t bytes_of_phases_ = 48 << 20;
};

}  // namespace spind
