#include "daemon/collect/event_ring.h"

#include <poll.h>

#include <cstring>

#include "daemon/collect/skeleton.h"

namespace spind {
namespace {

// This is more than the ring holds, so a drain gets every event that was there when it began. The
// limit ensures that a drain ends even while new events keep coming.
constexpr size_t kMaxDrainBytes = 20 << 20;

RawStack ToRawStack(const abi::StackEvent& event) {
  return {
      .process = ProcessKey{event.process_key},
      .kernel = {event.kernel, event.kernel + event.kernel_count},
      .native = {event.native, event.native + event.native_count},
      .python = {event.python, event.python + event.python_count},
      .reached_root = event.status == abi::kWalkRoot,
      .python_whole = event.python_status == abi::kWalkRoot,
      .object = event.object.kind == abi::kObjectNone
                    ? nullptr
                    : std::make_shared<abi::WaitObject>(event.object),
  };
}

UnfinishedStack ToUnfinishedStack(const abi::UnfinishedStackEvent& event) {
  return {
      .stack = ToRawStack(event.stack),
      .sample = event.sample,
      .walk = event.walk,
      .exec_id = event.exec_id,
      .memory_address = event.memory_address,
      .memory = {reinterpret_cast<const char*>(&event + 1), event.memory_bytes},
  };
}

// The event holds none of the thread's memory, so the walk will stop at the leaf.
UnfinishedStack ToUnfinishedStack(const abi::LeafEvent& event) {
  return {.stack = {.process = ProcessKey{event.process_key}, .python_whole = true},
          .sample = event.sample,
          .walk = {.pc = event.pc, .interrupted = 1},
          .exec_id = event.exec_id,
          .leaf_only = true};
}

// A ThreadEvent ends after the last word of the CPU mask that this node needs.
abi::ThreadReading ReadingIn(const void* event, size_t bytes) {
  abi::ThreadReading reading{};
  std::memcpy(&reading, static_cast<const char*>(event) + sizeof(abi::EventHeader),
              bytes - sizeof(abi::EventHeader));
  return reading;
}

}  // namespace

void EventRing::Free::operator()(ring_buffer* ring) const { ring_buffer__free(ring); }

absl::StatusOr<std::unique_ptr<EventRing>> EventRing::Open(const Programs& programs) {
  auto ring = std::make_unique<EventRing>();
  ring->fd_ = bpf_map__fd(programs.skeleton().maps.events);
  ring->ring_.reset(ring_buffer__new(ring->fd_, OnRecord, ring.get(), nullptr));
  if (!ring->ring_) return SystemError("cannot map the event ring");
  return ring;
}

int EventRing::OnRecord(void* self, void* data, size_t bytes) {
  auto& ring = *static_cast<EventRing*>(self);
  const auto& header = *static_cast<const abi::EventHeader*>(data);
  const auto add = [&](auto what) {
    ring.draining_into_->push_back({KernelTime(header.time), std::move(what)});
  };
  switch (header.type) {
    case abi::kEventFork:
      add(Forked{ReadingIn(data, bytes)});
      break;
    case abi::kEventExit:
      add(Exited{ReadingIn(data, bytes)});
      break;
    case abi::kEventDebugged:
      add(Debugged{ProcessKey{ReadingIn(data, bytes).process_key}});
      break;
    case abi::kEventCodeShrank: {
      const auto& shrank = *static_cast<const abi::CodeShrankEvent*>(data);
      add(CodeShrank{ProcessKey{shrank.process_key}, static_cast<pid_t>(shrank.tid)});
      break;
    }
    case abi::kEventExec: {
      const auto& exec = *static_cast<const abi::ExecEvent*>(data);
      add(Execed{exec.event.thread, std::string(exec.command, exec.command_bytes)});
      break;
    }
    case abi::kEventStack: {
      const auto& stack = *static_cast<const abi::StackEvent*>(data);
      add(AnnouncedStack{stack.hash, ToRawStack(stack)});
      break;
    }
    case abi::kEventUnfinishedStack:
      add(ToUnfinishedStack(*static_cast<const abi::UnfinishedStackEvent*>(data)));
      break;
    case abi::kEventLeaf:
      add(ToUnfinishedStack(*static_cast<const abi::LeafEvent*>(data)));
      break;
    case abi::kEventCode: {
      const auto& code = *static_cast<const abi::CodeEvent*>(data);
      add(std::make_unique<AnnouncedCode>(
          AnnouncedCode{code, {reinterpret_cast<const char*>(&code + 1), code.line_table_bytes}}));
      break;
    }
    case abi::kEventRetries:
      add(*static_cast<const abi::RetriesEvent*>(data));
      break;
    case abi::kEventTimerOverBudget:
      add(*static_cast<const abi::TimerEvent*>(data));
      break;
    case abi::kEventSample:
      add(*static_cast<const abi::SampleEvent*>(data));
      break;
    case abi::kEventOverBudget:
      add(std::make_unique<abi::OverBudgetEvent>(*static_cast<const abi::OverBudgetEvent*>(data)));
      break;
    default:
      break;
  }
  ring.drained_bytes_ += bytes;
  return ring.drained_bytes_ > kMaxDrainBytes ? -ENOBUFS : 0;
}

void EventRing::Drain(std::vector<Event>& events) {
  draining_into_ = &events;
  drained_bytes_ = 0;
  // A record that another CPU is still filling hides the finished records behind it. That lasts
  // only microseconds, so we try again.
  constexpr int kTries = 200;
  for (int i = 0; i < kTries && ring_buffer__consume(ring_.get()) >= 0; ++i) {
    pollfd more{fd_, POLLIN, 0};
    if (poll(&more, 1, 0) <= 0) break;
  }
}

}  // namespace spind
