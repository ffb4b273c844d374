#include "daemon/collect/waits.h"

#include <thread>

#include "daemon/collect/perf_event.h"
#include "daemon/collect/skeleton.h"

namespace spind {

absl::StatusOr<StackInterrupt> InstallStackInterrupt(const Programs& programs, int cpu) {
  perf_event_attr attributes{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_BPF_OUTPUT};
  attributes.sample_period = 1;
  attributes.sample_type = PERF_SAMPLE_RAW;
  attributes.wakeup_events = 1;
  Fd event = OpenPerfEvent(attributes, kAnyThread, cpu);
  if (!event.valid() && errno == ENODEV) return StackInterrupt();
  const int fd = event.get();
  // Mapped read-only, a buffer overwrites itself and is never full.
  auto memory = MapShared<char>(fd, 2 * static_cast<size_t>(getpagesize()), PROT_READ);
  RETURN_IF_ERROR(memory.status());
  if (bpf_map_update_elem(bpf_map__fd(programs.skeleton().maps.stack_interrupts), &cpu, &fd,
                          BPF_ANY) != 0)
    return SystemError("cannot set up stacks of waiting threads");
  return StackInterrupt{std::move(event), *std::move(memory)};
}

ParkedStacks::ParkedStacks(const Programs& programs)
    : iterator_(bpf_link__fd(programs.skeleton().links.CaptureParked)),
      lanes_(bpf_map__fd(programs.skeleton().maps.lanes)),
      wanted_(bpf_map__fd(programs.skeleton().maps.wanted_waits)) {}

void ParkedStacks::Capture(uint32_t lane, const std::vector<uint64_t>& wait_ids) const {
  const pid_t tid = gettid();
  bpf_map_update_elem(lanes_, &tid, &lane, BPF_ANY);
  for (size_t first = 0; first < wait_ids.size(); first += abi::kMaxWantedWaits) {
    const size_t count = std::min<size_t>(abi::kMaxWantedWaits, wait_ids.size() - first);
    std::vector<uint64_t> left(&wait_ids[first], &wait_ids[first] + count);
    for (const uint64_t& wait_id : left) bpf_map_update_elem(wanted_, &wait_id, &lane, BPF_ANY);
    // A pass stops when the ring fills, and skips waits that have ended.
    for (int fruitless = 0; fruitless < 2 && !left.empty();) {
      Fd(bpf_iter_create(iterator_)).Read(1).IgnoreError();
      const size_t taken = std::erase_if(left, [this](const uint64_t& wait_id) {
        uint32_t value = 0;
        return bpf_map_lookup_elem(wanted_, &wait_id, &value) != 0;
      });
      fruitless = taken == 0 ? fruitless + 1 : 0;
      if (!left.empty()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    for (const uint64_t& wait_id : left) bpf_map_delete_elem(wanted_, &wait_id);
  }
  bpf_map_delete_elem(lanes_, &tid);
}

}  // namespace spind
