#pragma once

#include "daemon/collect/event_ring.h"
#include "daemon/collect/mapping_feed.h"

namespace spind {

// The event ring and the mapping feed as one sequence, in the order that things happened.
class EventStream {
 public:
  EventStream(std::unique_ptr<EventRing> ring, bool whole_node)
      : ring_(std::move(ring)), mappings_(whole_node) {}

  // Returns every event from before `time`, which must be in the past. The kernel writes a cause
  // before its effect, so the cause of a returned event cannot turn up later.
  std::vector<Event> TakeBefore(Instant time);

  // Whether we have already read some later events. No descriptor will become readable for those.
  bool holds_events() const { return !held_.empty(); }

  std::vector<int> fds() const;
  MappingFeed& mappings() { return mappings_; }
  uint64_t lost_mappings() const { return lost_mappings_; }

 private:
  std::unique_ptr<EventRing> ring_;
  MappingFeed mappings_;
  std::vector<Event> held_;
  uint64_t lost_mappings_ = 0;
};

}  // namespace spind
