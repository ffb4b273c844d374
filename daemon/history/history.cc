#include "daemon/history/history.h"

namespace spind {
namespace {

constexpr auto kMaxAge = std::chrono::hours(1);
constexpr int kFineParts = 16;
constexpr int kCoarseParts = 3;
constexpr size_t kStepsOfSlice = 1024;

}  // namespace

void History::Add(Slice slice) {
  slice.LimitSteps(kStepsOfSlice);
  const size_t bytes = slice.Bytes();
  bytes_ += bytes;
  entries_.push_back({std::move(slice), bytes});
  Coarsen(bytes_ > max_bytes_ ? kCoarseParts : kFineParts);
  while (entries_.size() > 1 && bytes_ > max_bytes_) DropOldest();
  Trim(kMaxAge);
}

void History::Coarsen(int parts_of_age) {
  const Instant now = entries_.back().slice.end;
  for (size_t i = 0; i + 1 < entries_.size(); ++i) {
    Entry& older = entries_[i];
    const Entry& newer = entries_[i + 1];
    // A slice is dropped whole, so none may grow to be most of the history.
    if ((newer.slice.end - older.slice.begin) * parts_of_age > now - newer.slice.end ||
        older.bytes + newer.bytes > max_bytes_ / 4) {
      continue;
    }
    bytes_ -= older.bytes + newer.bytes;
    older.slice.Append(newer.slice);
    older.slice.LimitSteps(kStepsOfSlice);
    older.bytes = older.slice.Bytes();
    bytes_ += older.bytes;
    entries_.erase(entries_.begin() + static_cast<ptrdiff_t>(i) + 1);
  }
}

void History::DropOldest() {
  bytes_ -= entries_.front().bytes;
  entries_.pop_front();
}

void History::Trim(Nanos age) {
  while (entries_.size() > 1 && entries_.back().slice.end - entries_.front().slice.end > age)
    DropOldest();
}

Slice History::Since(Instant since, const Selection& selection) const {
  Slice merged;
  bool started = false;
  for (const Entry& entry : entries_) {
    if (entry.slice.end <= since && &entry != &entries_.back()) continue;
    if (!std::exchange(started, true)) merged.begin = entry.slice.begin;
    merged.Append(entry.slice, selection);
  }
  return merged;
}

Timeline History::Phases(Instant since, const Selection& selection) const {
  Timeline timeline(selection);
  for (const Entry& entry : entries_) {
    if (entry.slice.end > since || &entry == &entries_.back()) timeline.Append(entry.slice);
  }
  return timeline;
}

std::shared_ptr<const Process> History::Find(pid_t pid) const {
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    if (auto process = entry->slice.Find(pid)) return process;
  }
  return nullptr;
}

Nanos History::span() const {
  return entries_.empty() ? Nanos(0) : entries_.back().slice.end - entries_.front().slice.begin;
}

}  // namespace spind
