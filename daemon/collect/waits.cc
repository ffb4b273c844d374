#include "daemon/collect/waits.h"

#include <thread>

#include "daemon/collect/loans.h"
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
    : loans_(bpf_map__fd(programs.skeleton().maps.loans)),
      lanes_(bpf_map__fd(programs.skeleton().maps.lanes)),
      wanted_(bpf_map__fd(programs.skeleton().maps.wanted_waits)) {
  const spind_bpf& bpf = programs.skeleton();
  const bool lends = bpf.links.CaptureParked == nullptr;
  iterator_ = bpf_link__fd(lends ? bpf.links.CaptureFromLoans : bpf.links.CaptureParked);
  if (!lends) return;
  auto memory = MapShared<abi::Lender>(bpf_map__fd(bpf.maps.lenders),
                                       abi::kCaptureLanes * sizeof(abi::Lender));
  if (memory.ok()) lenders_ = *std::move(memory);
}

std::vector<uint64_t> ParkedStacks::CaptureSome(uint32_t lane, std::vector<uint64_t> left) const {
  std::optional<Loans> loans;
  if (lenders_) loans.emplace(loans_, lenders_.get()[lane]);
  const bool is_alone = left.size() == 1;
  for (const uint64_t& wait_id : left) bpf_map_update_elem(wanted_, &wait_id, &lane, BPF_ANY);
  // A pass stops when the ring fills, and skips waits that have ended.
  for (int fruitless = 0; fruitless < 2 && !left.empty();) {
    Fd(bpf_iter_create(iterator_)).Read(1).IgnoreError();
    const size_t taken = std::erase_if(left, [this](const uint64_t& wait_id) {
      uint32_t value = 0;
      return bpf_map_lookup_elem(wanted_, &wait_id, &value) != 0;
    });
    if (loans && loans->Lend(is_alone)) continue;
    if (loans && loans->is_full()) break;
    fruitless = taken == 0 ? fruitless + 1 : 0;
    if (!left.empty()) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  for (const uint64_t& wait_id : left) bpf_map_delete_elem(wanted_, &wait_id);
  if (!loans || !loans->is_full() || is_alone) left.clear();
  return left;
}

void ParkedStacks::Capture(uint32_t lane, const std::vector<uint64_t>& wait_ids) const {
  constexpr size_t kWaitsThatFitLoans = 32;
  const auto tid = static_cast<pid_t>(syscall(SYS_gettid));
  bpf_map_update_elem(lanes_, &tid, &lane, BPF_ANY);
  size_t at_once = lenders_ ? kWaitsThatFitLoans : size_t{abi::kMaxWantedWaits};
  for (std::vector<uint64_t> queue = wait_ids; !queue.empty();) {
    const auto first = queue.end() - static_cast<ptrdiff_t>(std::min(at_once, queue.size()));
    const std::vector<uint64_t> left = CaptureSome(lane, {first, queue.end()});
    queue.erase(first, queue.end());
    queue.insert(queue.end(), left.begin(), left.end());
    if (!left.empty()) at_once = std::max<size_t>(1, at_once / 2);
  }
  bpf_map_delete_elem(lanes_, &tid);
}

}  // namespace spind
