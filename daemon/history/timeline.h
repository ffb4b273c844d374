#pragma once

#include <map>

#include "daemon/history/exited_thread_merger.h"

namespace spind {

// The most processes and threads that were alive at once.
struct Crowding {
  uint32_t processes = 0;
  uint32_t threads = 0;
};

// One target's slices, in bounded memory. The timeline merges slices into a few dozen phases, and
// merges brief threads into stand-ins once there are many. Neither step loses any time or count.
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
  // Above this size the timeline keeps only a few phases. That saves memory, because a thread has
  // an entry in every phase of its life.
  void set_bytes_of_phases(size_t bytes) { bytes_of_phases_ = bytes; }

  // The crowding of each program, with the key "" for all programs together. It is empty until
  // threads have been merged, because until then the phases give the same answer.
  const std::map<std::string, Crowding>& crowding() const;

 private:
  void LimitSteps(Slice& phase) const;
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
