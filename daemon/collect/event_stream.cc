#include "daemon/collect/event_stream.h"

#include <algorithm>

namespace spind {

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
  return events;
}

std::vector<int> EventStream::fds() const {
  std::vector<int> fds = mappings_.fds();
  fds.push_back(ring_->fd());
  return fds;
}

}  // namespace spind
