#pragma once

#include "daemon/collect/events.h"
#include "daemon/collect/programs.h"

struct ring_buffer;

namespace spind {

// The ring buffer that the BPF programs write to.
class EventRing {
 public:
  static absl::StatusOr<std::unique_ptr<EventRing>> Open(const Programs& programs);

  // Readable when the kernel wants the daemon's attention.
  int fd() const { return fd_; }

  void Drain(std::vector<Event>& events);

 private:
  struct Free {
    void operator()(ring_buffer* ring) const;
  };

  static int OnRecord(void* self, void* data, size_t bytes);

  std::unique_ptr<ring_buffer, Free> ring_;
  int fd_ = -1;
  std::vector<Event>* draining_into_ = nullptr;
  size_t drained_bytes_ = 0;
};

}  // namespace spind
