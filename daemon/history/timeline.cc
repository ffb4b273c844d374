#include "daemon/history/timeline.h"

#include "absl/container/flat_hash_set.h"
#include "lib/profile/stacks.h"

namespace spind {
namespace {

constexpr size_t kMaxPhases = 64;
constexpr size_t kFewestPhases = 4;
constexpr size_t kMaxPrograms = 4096;

bool HasRoom(const Slice& phase, Nanos length) { return phase.end - phase.begin < length * 9 / 10; }

}  // namespace

void Timeline::Append(const Slice& slice) {
  Slice own{.begin = slice.begin};
  own.Append(slice, selection_);
  NoteCrowding(own);
  // The time before the target started is not one of its phases.
  if (phases_.size() == 1 && phases_.back().threads.empty()) phases_.clear();
  if (!phases_.empty() && (own.threads.empty() || HasRoom(phases_.back(), phase_length_))) {
    phases_.back().Append(own);
  } else {
    phases_.push_back(std::move(own));
  }
  LimitSteps(phases_.back());
  // We merge one slice late, because a thread's last samples can come in the slice after its exit.
  merger_.Merge(phases_, std::exchange(previous_begin_, slice.begin), selection_.target.root);
  while (true) {
    bytes_ = 0;
    for (const Slice& phase : phases_) bytes_ += phase.Bytes();
    if (phases_.size() <= (bytes_ > bytes_of_phases_ ? kFewestPhases : kMaxPhases)) break;
    Coarsen();
  }
}

// Steps may take a quarter of the phases' memory.
void Timeline::LimitSteps(Slice& phase) const {
  constexpr size_t kFewestSteps = 128;
  phase.LimitSteps(std::max(kFewestSteps, bytes_of_phases_ / 4 / kMaxPhases / sizeof(Step)));
}

void Timeline::Coarsen() {
  phase_length_ *= 2;
  std::vector<Slice> longer;
  for (Slice& phase : phases_) {
    if (longer.empty() || !HasRoom(longer.back(), phase_length_)) {
      longer.push_back(std::move(phase));
    } else {
      longer.back().Append(phase);
      LimitSteps(longer.back());
    }
  }
  phases_ = std::move(longer);
}

void Timeline::NoteCrowding(const Slice& slice) {
  using Lives = std::vector<std::pair<Instant, Instant>>;
  std::map<std::string, std::pair<Lives, Lives>> programs;
  absl::flat_hash_set<const void*> seen;
  const auto note = [&](const auto& record, Lives& own, Lives& all) {
    if (!seen.insert(&record).second) return;
    own.push_back(
        all.emplace_back(std::max(record.start, slice.begin), record.end.value_or(slice.end)));
  };
  for (const auto& [key, sums] : slice.threads) {
    const Thread& thread = *key.first;
    if (thread.end.value_or(slice.end) <= slice.begin) continue;
    auto& all = programs[""];
    auto& own = programs[thread.process->comm.empty() ? " " : thread.process->comm];
    note(*thread.process, own.first, all.first);
    note(thread, own.second, all.second);
  }
  for (const auto& [name, lives] : programs) {
    if (crowding_.size() >= kMaxPrograms && !crowding_.contains(name)) continue;
    Crowding& most = crowding_[name];
    most = {std::max(most.processes, MostAtOnce(lives.first)),
            std::max(most.threads, MostAtOnce(lives.second))};
  }
}

const std::map<std::string, Crowding>& Timeline::crowding() const {
  static const std::map<std::string, Crowding> kNone;
  return merger_.has_merged() ? crowding_ : kNone;
}

}  // namespace spind
