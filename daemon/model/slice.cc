#include "daemon/model/slice.h"

namespace spind {
namespace {

template <typename Array>
void AddEach(Array& sums, const Array& more) {
  for (size_t i = 0; i < sums.size(); ++i) sums[i] += more[i];
}

template <typename Map>
size_t TableBytes(const Map& map) {
  return map.capacity() * (sizeof(typename Map::value_type) + 1);
}

}  // namespace

void ThreadSums::AddStack(StackKey key, const StackWeight& weight) {
  if (key.pending && key.pending->done) key.context = std::exchange(key.pending, nullptr)->context;
  StackWeight& sum = stacks[std::move(key)];
  sum.time += weight.time;
  sum.samples += weight.samples;
}

void ThreadSums::Add(const ThreadSums& other) {
  AddEach(time, other.time);
  AddEach(counters, other.counters);
  merged = {merged.processes + other.merged.processes, merged.threads + other.merged.threads,
            merged.idle_threads + other.merged.idle_threads};
  for (const auto& [key, weight] : other.stacks) AddStack(key, weight);
  for (const auto& [key, count] : other.calls) {
    CallCount& sum = calls[key];
    sum.counted += count.counted;
    sum.estimated += count.estimated;
  }
}

double SystemShare(const ThreadSums& sums) {
  const auto system_ticks = static_cast<double>(sums.counters[abi::kSystemTicks]);
  const auto user_ticks = static_cast<double>(sums.counters[abi::kUserTicks]);
  return system_ticks > 0 ? system_ticks / (system_ticks + user_ticks) : 0;
}

void Losses::Add(const Losses& other) {
  AddEach(kernel, other.kernel);
  mappings += other.mappings;
}

bool Selection::Covers(const Process& process) const {
  if (job) return process.job() == job.get();
  const Process* ancestor = &process;
  while (ancestor != nullptr && ancestor != root.get() && !more_roots.contains(ancestor))
    ancestor = ancestor->parent.get();
  return !root || ancestor != nullptr;
}

void Slice::Append(const Slice& next, const Selection& selection) {
  end = next.end;
  losses.Add(next.losses);
  withheld = withheld || next.withheld;
  for (const auto& [key, sums] : next.threads) {
    const Process& process = *key.first->process;
    if (!selection.Covers(process)) continue;
    if (selection.Allows(key.second)) {
      threads[key].Add(sums);
    } else if (selection.root && !selection.Allows(process.uid)) {
      withheld = true;
    }
  }
}

void Slice::Withhold(const Selection& selection) {
  absl::erase_if(threads, [&](const auto& entry) {
    return !selection.Allows(entry.first.first->process->uid);
  });
}

std::shared_ptr<const Process> Slice::Find(pid_t pid) const {
  std::shared_ptr<const Process> latest;
  for (const auto& [key, sums] : threads) {
    const auto& process = key.first->process;
    if (process->pid == pid && (!latest || process->start > latest->start)) latest = process;
  }
  return latest;
}

size_t Slice::Bytes() const {
  size_t bytes = sizeof(*this) + TableBytes(threads);
  for (const auto& [key, sums] : threads) {
    bytes += TableBytes(sums.stacks) + TableBytes(sums.calls);
    // The history alone keeps an exited thread's records alive.
    const Thread& thread = *key.first;
    if (thread.end && *thread.end <= end) {
      bytes += sizeof(Thread) + sizeof(Process) + thread.process->command.capacity();
    }
  }
  return bytes;
}

}  // namespace spind
