#include "daemon/collect/event_stream.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"

namespace spind {
namespace {

// A job that loads and unloads a library in a loop makes the same mapping again and again. We open
// its file only after we have read all these events, so once is enough.
void DropRepeatedMappings(std::vector<Event>& events) {
  absl::flat_hash_map<pid_t, MappedCode> latest;
  std::erase_if(events, [&](const Event& event) {
    if (const auto* exec = std::get_if<Unmapped>(&event.what)) latest.erase(exec->pid);
    const auto* code = std::get_if<MappedCode>(&event.what);
    return code != nullptr && std::exchange(latest[code->pid], *code) == *code;
  });
}

}  // namespace

std::vector<Event> EventStream::TakeBefore(Instant time) {
  std::vector<Event> events = std::exchange(held_, {});
  ring_->Drain(events);
  lost_mappings_ += mappings_.Drain(events);
  std::stable_sort(events.begin(), events.end(),
                   [](const Event& a, const Event& b) { return a.time < b.time; });
  const auto later = std::partition_point(events.begin(), events.end(),
                                          [&](const Event& event) { return event.time < time; });
  held_.assign(std::make_move_iterator(later), std::make_move_iterator(events.end()));
  events.erase(later, events.end());
  DropRepeatedMappings(events);
  return events;
}

std::vector<int> EventStream::fds() const {
  std::vector<int> fds = mappings_.fds();
  fds.push_back(ring_->fd());
  return fds;
}

}  // namespace spind
