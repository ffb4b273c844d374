#pragma once

#include "daemon/base/event_loop.h"
#include "daemon/history/history.h"
#include "daemon/ingest/slice_source.h"

namespace spind {

// Decides when to cut, hands each slice to its listeners and then to the history, and keeps stacks
// within their memory limit. It cuts once a second, less often on an idle node, and when asked.
// Like all of the engine's classes, it belongs to the event loop's thread.
class CutScheduler {
 public:
  static constexpr Nanos kTick = std::chrono::seconds(1);
  static constexpr size_t kMaxStackBytes = 32 << 20;

  // What the recordings need.
  struct Demand {
    std::vector<const Selection*> recorded;  // these must stay valid until the next SetDemand
    Nanos interval = kTick;                  // the longest time between two cuts
  };

  CutScheduler(Loop& loop, SliceSource& source, History& history)
      : loop_(loop), source_(source), history_(history), last_active_(loop.Now()) {}

  void OnSlice(std::function<void(const Slice&)> listener) {
    on_slice_.push_back(std::move(listener));
  }
  // The listener runs about once a second, unless the node is idle.
  void OnTick(std::function<void()> listener) { on_tick_.push_back(std::move(listener)); }

  // Makes the first cut, and keeps cutting from then on.
  void Start() { Tick(); }
  void Cut();
  // Runs `task` once the history holds everything that has happened until now. However many callers
  // ask, this cuts at most 50 times a second, so they may have to wait and share a cut.
  void AfterNextCut(Task task);
  void SetDemand(Demand demand);

  Instant last_cut() const { return last_cut_; }
  // Whether stacks are close to their memory limit.
  bool StacksAreShort() const { return source_.stack_bytes() > stack_limit_ * 3 / 4; }

 private:
  void Tick();
  bool MayRest();
  void CutOften();
  void LimitStacks();

  Loop& loop_;
  SliceSource& source_;
  History& history_;
  std::vector<std::function<void(const Slice&)>> on_slice_;
  std::vector<std::function<void()>> on_tick_;
  std::vector<Task> awaiting_cut_;
  Demand demand_;
  bool cutting_often_ = false;
  size_t stack_limit_ = kMaxStackBytes;
  Nanos kept_span_{};  // how much history we mean to keep
  Instant last_cut_;
  Instant last_active_;
};

}  // namespace spind
