#include "daemon/collect/programs.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "daemon/collect/host.h"
#include "daemon/collect/skeleton.h"
#include "daemon/collect/syscalls.h"
#include "daemon/collect/uprobes.h"

namespace spind {
namespace {

void SizeMaps(const spind_bpf& bpf) {
  const int cpus = PossibleCpus();
  const int sums = std::clamp(128 * cpus, 8192, 32768);
  for (bpf_map* map : {bpf.maps.samples0, bpf.maps.samples1, bpf.maps.calls0, bpf.maps.calls1}) {
    bpf_map__set_max_entries(map, sums);
  }
  bpf_map__set_max_entries(bpf.maps.known_hashes, 2 * sums);
  bpf_map__set_max_entries(bpf.maps.mapping_tables, std::max(256, 2 * cpus));
  // Each CPU keeps up to 128 of an LRU map's entries to itself.
  for (bpf_map* map :
       {bpf.maps.excess, bpf.maps.latest_calls, bpf.maps.open_calls, bpf.maps.outermost_calls})
    bpf_map__set_max_entries(map, 4096 + 128 * cpus);
  bpf_map__set_max_entries(bpf.maps.events, cpus > 32 ? 16 << 20 : 8 << 20);
  bpf_map__set_max_entries(bpf.maps.thread_table, std::clamp(512 * cpus, 16384, 131072));
  bpf_map__set_max_entries(bpf.maps.watch_table, 256 + 16 * cpus);
}

void ChooseFallbacks(const spind_bpf& bpf, const Features& features) {
  abi::Settings& settings = bpf.rodata->settings;
  settings.task_pointers = features.task_pointers.on() ? 1 : 0;
  settings.task_storage = features.task_storage.on() ? 1 : 0;
  settings.cookies = features.cookies.on() ? 1 : 0;
  for (bpf_map* map : {bpf.maps.threads, bpf.maps.watches})
    bpf_map__set_autocreate(map, features.task_storage.on());
  for (bpf_map* map : {bpf.maps.thread_table, bpf.maps.watch_table})
    bpf_map__set_autocreate(map, !features.task_storage.on());
  const bool lends = features.parked_stacks.on() && !features.sleeping_reads.on();
  bpf_program__set_autoload(bpf.progs.CaptureParked, features.parked_stacks.on() && !lends);
  bpf_program__set_autoload(bpf.progs.CaptureFromLoans, lends);
  for (bpf_map* map : {bpf.maps.lenders, bpf.maps.loans}) bpf_map__set_autocreate(map, lends);
}

// A program that chose its map just before the swap may still add a key. We take that key the next
// time that we empty this map.
template <typename Key, typename Value>
void TakeAll(const bpf_map* map, std::vector<std::pair<Key, Value>>& entries) {
  constexpr uint32_t kBatch = 512;
  std::vector<Key> keys(kBatch);
  std::vector<Value> values(kBatch);
  uint64_t position = 0;
  for (void* from = nullptr;; from = &position) {
    uint32_t count = kBatch;
    const int error = bpf_map_lookup_and_delete_batch(bpf_map__fd(map), from, &position,
                                                      keys.data(), values.data(), &count, nullptr);
    if (error != 0 && error != -ENOENT) return;
    for (uint32_t i = 0; i < count; ++i) entries.emplace_back(keys[i], values[i]);
    if (error != 0) return;
  }
}

}  // namespace

int PossibleCpus() { return std::max(1, libbpf_num_possible_cpus()); }

int PresentCpus() { return std::min<int>(PossibleCpus(), sysconf(_SC_NPROCESSORS_CONF)); }
int CpusInMasks() { return std::min<int>(PresentCpus(), abi::kMaxCpus); }

void Programs::Destroy::operator()(spind_bpf* skeleton) const { spind_bpf::destroy(skeleton); }

absl::StatusOr<std::unique_ptr<Programs>> Programs::Load(pid_t scope_pid,
                                                         const Features& features) {
  auto programs = std::make_unique<Programs>();
  programs->skeleton_.reset(spind_bpf::open());
  spind_bpf* bpf = programs->skeleton_.get();
  if (bpf == nullptr) return SystemError("cannot open the BPF programs");

  SizeMaps(*bpf);
  abi::Settings& settings = bpf->rodata->settings;
  settings.base_period = kBasePeriod.count();
  settings.recording_period = kRecordingPeriod.count();
  settings.ring_bytes = bpf_map__max_entries(bpf->maps.events);
  settings.reading_bytes =
      offsetof(abi::ThreadReading, cpu_mask) + (CpusInMasks() + 63) / 64 * sizeof(uint64_t);
  settings.scope_pid = scope_pid;
  settings.unwind_in_kernel = features.kernel_unwind.on() ? 1 : 0;
  settings.read_user_stacks = features.user_stacks.on() ? 1 : 0;
  settings.wait_stacks = features.wait_stacks.on() ? 1 : 0;
  ClassifySyscalls(settings);
  bpf_program__set_autoload(bpf->progs.OnStackInterrupt, features.wait_stacks.on());
  bpf_program__set_autoload(bpf->progs.OnWaking, features.wait_stacks.on());
  ChooseFallbacks(*bpf, features);

  const bool multi = features.uprobe_multi.on();
  for (bpf_program* program : {bpf->progs.OnCall, bpf->progs.OnTimed})
    bpf_program__set_autoload(program, features.calls.on() && !multi);
  for (bpf_program* program : {bpf->progs.OnCallMulti, bpf->progs.OnTimedMulti}) {
    bpf_program__set_autoload(program, features.calls.on() && multi);
    bpf_program__set_expected_attach_type(program,
                                          static_cast<bpf_attach_type>(kUprobeMultiAttachType));
  }

  if (const int error = spind_bpf::load(bpf); error != 0) {
    return ExplainRefusal("the kernel refused the BPF programs", -error);
  }
  if (const int error = spind_bpf::attach(bpf); error != 0) {
    return ExplainRefusal("cannot attach to the scheduler's tracepoints", -error);
  }
  return programs;
}

absl::StatusOr<std::vector<abi::ThreadReading>> Programs::ReadThreads(bool adopt) {
  skeleton_->bss->control.adopt = adopt ? 1 : 0;
  const Fd iterator(bpf_iter_create(bpf_link__fd(skeleton_->links.ReadThreads)));
  if (!iterator.valid()) return SystemError("cannot start a reading of the threads");

  const size_t each = skeleton_->rodata->settings.reading_bytes;
  std::vector<abi::ThreadReading> readings;
  readings.reserve(last_thread_count_ + 16);
  std::array<char, 64 << 10> buffer;
  for (size_t filled = 0;;) {
    const ssize_t got = read(iterator.get(), buffer.data() + filled, buffer.size() - filled);
    if (got == 0) break;
    if (got < 0 && errno != EAGAIN && errno != EINTR) return SystemError("cannot read the threads");
    if (got > 0) filled += got;
    const char* next = buffer.data();
    for (; filled >= each; filled -= each, next += each)
      std::memcpy(&readings.emplace_back(), next, each);
    std::memmove(buffer.data(), next, filled);
  }
  last_thread_count_ = readings.size();
  return readings;
}

void Programs::SetRecorded(absl::flat_hash_set<ProcessKey> processes, Instant time) {
  const int map = bpf_map__fd(skeleton_->maps.recorded_processes);
  const uint8_t yes = 1;
  for (const ProcessKey& process : recorded_) {
    if (!processes.contains(process)) bpf_map_delete_elem(map, &process);
  }
  for (const ProcessKey& process : processes) {
    if (!recorded_.contains(process)) bpf_map_update_elem(map, &process, &yes, BPF_ANY);
  }
  recorded_ = std::move(processes);
  skeleton_->bss->control.recorded_at = time.time_since_epoch().count();
}

void Programs::SwapSums() { skeleton_->bss->control.sums_side ^= 1; }

Sums Programs::TakeSums() {
  const bool filling_first = skeleton_->bss->control.sums_side == 0;
  Sums sums;
  TakeAll(filling_first ? skeleton_->maps.samples1 : skeleton_->maps.samples0, sums.samples);
  TakeAll(filling_first ? skeleton_->maps.calls1 : skeleton_->maps.calls0, sums.calls);
  return sums;
}

void Programs::StayQuietUntil(Instant time) {
  skeleton_->bss->control.quiet_until = time.time_since_epoch().count();
}

void Programs::ForgetStacks() {
  // We add a large odd number, unlike any frame's bits, so that no new stack gets an old hash.
  skeleton_->bss->control.stack_salt += 0xd1342543de82ef95ULL;
}

std::vector<Nanos> Programs::BusyTimes(bool own) const {
  std::vector<Nanos> by_cpu(PossibleCpus());
  const uint32_t key = own ? 1 : 0;
  bpf_map_lookup_elem(bpf_map__fd(skeleton_->maps.busy_ns), &key, by_cpu.data());
  by_cpu.resize(CpusInMasks());
  return by_cpu;
}

KernelLosses Programs::Losses() const {
  KernelLosses losses{};
  std::vector<uint64_t> by_cpu(PossibleCpus());
  for (uint32_t kind = 0; kind < losses.size(); ++kind) {
    bpf_map_lookup_elem(bpf_map__fd(skeleton_->maps.losses), &kind, by_cpu.data());
    losses[kind] = std::accumulate(by_cpu.begin(), by_cpu.end(), uint64_t{0});
  }
  return losses;
}

}  // namespace spind
