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
  trimmed += other.trimmed;
  stolen += other.stolen;
  AddEach(counters, other.counters);
  merged = {merged.processes + other.merged.processes, merged.threads + other.merged.threads,
            merged.idle_threads + other.merged.idle_threads,
            merged.unsampled + other.merged.unsampled};
  for (const auto& [key, weight] : other.stacks) AddStack(key, weight);
  for (const auto& [key, count] : other.calls) calls[key].Add(count);
  for (const Step& step : other.steps) AddStep(steps, step);
}

void CallCount::Add(const CallCount& other) {
  counted += other.counted;
  estimated += other.estimated;
  paused_s += other.paused_s;
  blind_s += other.blind_s;
  fast_calls += other.fast_calls;
  fast_s += other.fast_s;
}

StackWeight ThreadSums::CpuSamples() const {
  StackWeight sum;
  for (const auto& [key, weight] : stacks) {
    if (key.bucket == abi::kOnCpu) sum = {sum.time + weight.time, sum.samples + weight.samples};
  }
  return sum;
}

bool ThreadSums::IsFinal() const {
  return std::all_of(stacks.begin(), stacks.end(), [](const auto& entry) {
    const StackKey& key = entry.first;
    return key.pending ? key.pending->IsFinal() : spind::IsFinal(key.context.stack);
  });
}

double SystemShare(const ThreadSums& sums) {
  const auto system_ticks = static_cast<double>(sums.counters[abi::kSystemTicks]);
  const auto user_ticks = static_cast<double>(sums.counters[abi::kUserTicks]);
  return system_ticks > 0 ? system_ticks / (system_ticks + user_ticks) : 0;
}

void Losses::Add(const Losses& other) {
  AddEach(kernel, other.kernel);
  mappings += other.mappings;
  shortened_stacks += other.shortened_stacks;
}

void Load::Add(const Load& other) {
  span += other.span;
  busy.resize(std::max(busy.size(), other.busy.size()));
  own.resize(std::max(own.size(), other.own.size()));
  for (size_t cpu = 0; cpu < other.busy.size(); ++cpu) busy[cpu] += other.busy[cpu];
  for (size_t cpu = 0; cpu < other.own.size(); ++cpu) own[cpu] += other.own[cpu];
}

void Slice::Append(const Slice& next) { Append(next, {Target(), Viewer::Everyone()}); }

void Slice::Append(const Slice& next, const Selection& selection) {
  end = next.end;
  losses.Add(next.losses);
  withheld = withheld || next.withheld;
  bool selected = false;
  for (const auto& [key, sums] : next.threads) {
    const Process& process = *key.first->process;
    if (!selection.target.Covers(process)) continue;
    if (selection.viewer.MaySee(key.second)) {
      threads[key].Add(sums);
      selected = true;
    } else if (selection.target.root && !selection.viewer.MaySee(process.uid)) {
      withheld = true;
    }
  }
  if (selected) load.Add(next.load);
}

void Slice::Withhold(const Viewer& viewer) {
  absl::erase_if(
      threads, [&](const auto& entry) { return !viewer.MaySee(entry.first.first->process->uid); });
}

std::shared_ptr<const Process> Slice::Find(pid_t pid) const {
  std::shared_ptr<const Process> latest;
  for (const auto& [key, sums] : threads) {
    const auto& process = key.first->process;
    if (process->pid == pid && (!latest || process->start > latest->start)) latest = process;
  }
  return latest;
}

bool Slice::IsFinal() const {
  return std::all_of(threads.begin(), threads.end(), [](const auto& entry) {
    const Thread& thread = *entry.first.first;
    return entry.second.IsFinal() && (!thread.creator || thread.creator->IsFinal());
  });
}

size_t Slice::Bytes() const {
  size_t bytes = sizeof(*this) + TableBytes(threads) + 2 * load.busy.capacity() * sizeof(Nanos);
  for (const auto& [key, sums] : threads) {
    bytes +=
        TableBytes(sums.stacks) + TableBytes(sums.calls) + sums.steps.capacity() * sizeof(Step);
    // The history alone keeps an exited thread's records alive.
    const Thread& thread = *key.first;
    if (thread.end && *thread.end <= end) {
      bytes += sizeof(Thread) + sizeof(Process) + thread.process->command.capacity();
    }
  }
  return bytes;
}

void Slice::LimitSteps(size_t count) {
  constexpr size_t kStepsOfThread = 8;
  for (Nanos period{}; period < end - begin;) {
    size_t steps = 0;
    size_t busy = 0;
    Nanos shortest = Nanos::max();
    for (const auto& [key, sums] : threads) {
      if (sums.steps.size() < 2) continue;
      steps += sums.steps.size();
      ++busy;
      for (const Step& step : sums.steps) {
        if (step.period != Nanos(0)) shortest = std::min(shortest, step.period);
      }
    }
    if (steps <= std::max(count, kStepsOfThread * busy) || shortest == Nanos::max()) return;
    period = 2 * shortest;
    for (auto& [key, sums] : threads) Thin(sums.steps, period);
  }
}

Slice Concatenate(const std::vector<Slice>& slices) {
  Slice whole{.begin = slices.empty() ? Instant() : slices.front().begin};
  for (const Slice& slice : slices) whole.Append(slice);
  return whole;
}

bool AreFinal(const std::vector<Slice>& slices) {
  return std::all_of(slices.begin(), slices.end(), std::mem_fn(&Slice::IsFinal));
}

}  // namespace spind
