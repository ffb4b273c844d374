// A loop and a source of slices that tests drive by hand.
#pragma once

#include <poll.h>

#include "daemon/base/event_loop.h"
#include "daemon/ingest/slice_source.h"
#include "tests/unit/made_up.h"

namespace spind {

class ManualLoop final : public Loop {
 public:
  Instant Now() const override { return now_; }
  void After(Nanos delay, Task task) override { timers_.emplace(now_ + delay, std::move(task)); }

  // Moves the clock, and runs the timers that fall due.
  void Advance(Nanos time) {
    const Instant end = now_ + time;
    while (!timers_.empty() && timers_.begin()->first <= end) {
      auto due = timers_.extract(timers_.begin());
      now_ = due.key();
      due.mapped()();
    }
    now_ = end;
  }

  // Runs what other threads post until `done` holds. The clock stands still meanwhile.
  void Await(const std::function<bool()>& done) {
    constexpr int kHangMs = 30'000;
    while (!done()) {
      pollfd posted{mailbox()->fd(), POLLIN, 0};
      if (poll(&posted, 1, kHangMs) == 0) throw std::runtime_error("no thread has answered");
      for (Task& task : mailbox()->Take()) task();
    }
  }

 private:
  Instant now_ = Clock::now();
  std::multimap<Instant, Task> timers_;
};

// Processes of one thread each. A process with a stack is on a CPU, and is sampled there at each
// cut.
class MadeUpSource final : public SliceSource {
 public:
  explicit MadeUpSource(const Loop& loop) : loop_(loop), table_(QuietThreadTable(loop.Now())) {}

  Process& Start(uint32_t pid, uid_t uid, const Stack& stack = nullptr) {
    abi::ThreadReading reading = Sleeper(pid, 0, uid, loop_.Now());
    if (stack) reading.bucket = abi::kOnCpu;
    live_[pid] = {reading, stack};
    table_.OnFork(reading);
    return *table_.Find(static_cast<pid_t>(pid));
  }

  void Exec(uint32_t pid) { table_.OnExec(ReadingNow(pid), "command"); }

  void Exit(uint32_t pid) {
    table_.OnExit(ReadingNow(pid));
    live_.erase(pid);
  }

  Slice Cut(const std::vector<const Selection*>& selections) override {
    ++cuts;
    recorded = selections.size();
    std::vector<abi::ThreadReading> readings;
    for (const auto& [pid, process] : live_) {
      readings.push_back(ReadingNow(pid));
      if (process.second) AddSamples(*table_.SumsOf(ThreadKey{pid}), process.second, 10);
    }
    table_.OnReadings(readings, loop_.Now());
    return table_.Cut(loop_.Now());
  }

  void CatchUp() override {}
  void Sweep() override {}
  bool IsLocatingJobs() const override { return locating_jobs; }
  void LookUpStacks() override {}
  bool IsReadingCode(uid_t /*user*/) const override { return reading_code; }
  bool CaptureOpenWaits(const std::vector<Slice>& /*slices*/, uid_t /*user*/) override {
    return true;
  }
  ThreadTable& threads() override { return table_; }
  size_t stack_bytes() const override { return used_stack_bytes; }
  void set_max_stack_bytes(size_t bytes) override { max_stack_bytes = bytes; }

  int cuts = 0;
  bool reading_code = false;
  bool locating_jobs = false;
  size_t recorded = 0;  // how many selections the last cut was asked to sample faster
  size_t used_stack_bytes = 0;
  size_t max_stack_bytes = 0;

 private:
  abi::ThreadReading ReadingNow(uint32_t pid) const {
    abi::ThreadReading reading = live_.at(pid).first;
    reading.time = loop_.Now().time_since_epoch().count();
    return reading;
  }

  const Loop& loop_;
  ThreadTable table_;
  std::map<uint32_t, std::pair<abi::ThreadReading, Stack>> live_;
};

}  // namespace spind
