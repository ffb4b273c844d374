#include "daemon/collect/mapping_feed.h"

#include <sys/ioctl.h>

#include <cstring>

#include "daemon/collect/perf_event.h"
#include "daemon/collect/programs.h"

namespace spind {
namespace {

constexpr size_t kMaxFollowers = 16384;

struct MmapRecord {
  perf_event_header header;
  uint32_t pid, tid;
  uint64_t address, length, offset;
  uint32_t major, minor;
  uint64_t inode, generation;
  uint32_t protection, flags;
};

struct CommRecord {
  perf_event_header header;
  uint32_t pid, tid;
};

struct LostRecord {
  perf_event_header header;
  uint64_t id, count;
};

perf_event_attr Attributes(bool listening) {
  perf_event_attr attributes{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY};
  attributes.sample_type = PERF_SAMPLE_TIME;
  attributes.sample_id_all = 1;
  attributes.use_clockid = 1;
  attributes.clockid = CLOCK_MONOTONIC;
  attributes.watermark = 1;
  attributes.wakeup_watermark = 1;
  if (listening) attributes.mmap = attributes.mmap2 = attributes.comm = attributes.comm_exec = 1;
  return attributes;
}

template <typename T>
T Load(const std::string& record, size_t at = 0) {
  T value;
  std::memcpy(&value, record.data() + at, sizeof(value));
  return value;
}

// Adds one record to `events`, and returns how many records it reports as lost. A pid of 0 means a
// process outside our namespace.
uint64_t Parse(const std::string& record, std::vector<Event>& events) {
  const auto header = Load<perf_event_header>(record);
  const Instant time = KernelTime(Load<uint64_t>(record, record.size() - sizeof(uint64_t)));
  if (header.type == PERF_RECORD_LOST) return Load<LostRecord>(record).count;
  if (header.type == PERF_RECORD_COMM && (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0) {
    const auto pid = static_cast<pid_t>(Load<CommRecord>(record).pid);
    if (pid != 0) events.push_back({time, Unmapped{pid}});
  } else if (header.type == PERF_RECORD_MMAP2) {
    const auto map = Load<MmapRecord>(record);
    if (map.pid == 0) return 0;
    events.push_back({time, MappedCode{static_cast<pid_t>(map.pid), static_cast<pid_t>(map.tid),
                                       map.address, map.address + map.length, map.offset, map.inode,
                                       record.c_str() + sizeof(map)}});
  }
  return 0;
}

}  // namespace

absl::Status MappingFeed::Start(int cpu) {
  // Followers survive while a CPU is offline, and keep writing to their buffer, so we must keep it.
  if (!whole_node_ && buffers_.contains(cpu)) return absl::OkStatus();
  const size_t data_bytes = PossibleCpus() > 32 ? 64 << 10 : 256 << 10;
  // A follower can write only to the buffer of a per-CPU event on its own CPU.
  Fd event = OpenPerfEvent(Attributes(whole_node_), kAnyThread, cpu);
  if (!event.valid() && errno == ENODEV) return absl::OkStatus();
  if (!event.valid()) return SystemError("cannot watch for new mappings with perf_event_open");
  auto memory = MapShared<perf_event_mmap_page>(event.get(), getpagesize() + data_bytes);
  RETURN_IF_ERROR(memory.status());
  buffers_[cpu] = {std::move(event), *std::move(memory)};
  return absl::OkStatus();
}

absl::Status MappingFeed::Follow(pid_t tid) {
  if (followers_.size() + buffers_.size() > kMaxFollowers) {
    return absl::ResourceExhaustedError("the scope already has too many threads for so many CPUs");
  }
  perf_event_attr attributes = Attributes(true);
  attributes.inherit = 1;
  for (const auto& [cpu, buffer] : buffers_) {
    Fd follower = OpenPerfEvent(attributes, tid, cpu);
    if (!follower.valid() && errno == ESRCH) break;
    if (!follower.valid() ||
        ioctl(follower.get(), PERF_EVENT_IOC_SET_OUTPUT, buffer.event.get()) != 0) {
      return SystemError("cannot watch a thread for new mappings");
    }
    followers_.push_back(std::move(follower));
  }
  return absl::OkStatus();
}

std::vector<int> MappingFeed::fds() const {
  std::vector<int> fds;
  fds.reserve(buffers_.size());
  for (const auto& [cpu, buffer] : buffers_) fds.push_back(buffer.event.get());
  return fds;
}

uint64_t MappingFeed::Drain(std::vector<Event>& events) {
  uint64_t lost = 0;
  std::string record;
  for (auto& [cpu, buffer] : buffers_) {
    perf_event_mmap_page& page = *buffer.memory;
    const char* data = reinterpret_cast<const char*>(&page) + page.data_offset;
    const uint64_t head = __atomic_load_n(&page.data_head, __ATOMIC_ACQUIRE);
    for (uint64_t tail = page.data_tail; tail < head; tail += record.size()) {
      const size_t at = tail % page.data_size;
      const size_t bytes = reinterpret_cast<const perf_event_header*>(data + at)->size;
      record.assign(data + at, std::min<size_t>(bytes, page.data_size - at));
      record.append(data, bytes - record.size());
      lost += Parse(record, events);
    }
    __atomic_store_n(&page.data_tail, head, __ATOMIC_RELEASE);
  }
  return lost;
}

}  // namespace spind
