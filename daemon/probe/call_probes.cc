#include "daemon/probe/call_probes.h"

namespace spind {
namespace {

constexpr int kMaxThreads = 256;

}  // namespace

CallProbes::CallProbes(EventLoop& loop, ThreadTable& thread_table, Uprobes uprobes)
    : pool_(loop, kMaxThreads, Priority::kUrgent), context_{loop, pool_, thread_table, uprobes} {}

void CallProbes::OnMapped(ProcessKey process, const Mapping& mapping, Instant time) {
  const ModuleRef& module = mapping.backing->module();
  const auto is_mapped = [&](const internal::EntryPoint& entry) {
    return entry.offset() - mapping.offset < mapping.end - mapping.start;
  };
  if (std::ranges::none_of(module->info.entry_points(), is_mapped)) return;
  const std::shared_ptr<Process> record = context_.thread_table.Find(process);
  if (!record) return;
  if (!processes_.contains(process))
    processes_.emplace(process, Enter(record, !record->adopted && time <= record->start));
  const Entry& entry = processes_.at(process);
  if (debugged_.contains(process)) entry.process->Suspend();
  // A process that is younger than the last cut is recorded if one of its ancestors is.
  for (const Process* up = record.get(); up != nullptr; up = up->parent.get()) {
    if (recorded_.contains(up->key)) entry.process->SetRecorded(true);
  }
  entry.process->AddLibrary(module, {mapping.start, mapping.end}, time);
  entry.family->Admit();
  MeasureCost();
}

// `inherited` says that the process has its libraries from its parent.
CallProbes::Entry CallProbes::Enter(const std::shared_ptr<Process>& record, bool inherited) {
  const ProcessKey parent_key = record->parent ? record->parent->key : record->key;
  const auto parent = processes_.find(parent_key);
  const bool forked = inherited && parent != processes_.end();
  Entry entry;
  if (forked) {
    entry.family = parent->second.family;
  } else {
    const BatchJob* job = record->job();
    std::weak_ptr<Family>& known =
        families_[{job, job == nullptr ? parent_key : ProcessKey{}, record->uid, record->comm}];
    entry.family = known.expired() ? std::make_shared<Family>(context_.loop) : known.lock();
    known = entry.family;
  }
  entry.process = std::make_shared<ProbedProcess>(context_, record,
                                                  [family = entry.family] { family->Admit(); });
  entry.family->Join(entry.process, forked ? parent->second.process : nullptr);
  return entry;
}

void CallProbes::KeepOnlyMapped(ProcessKey process, const Layout& layout) {
  const auto found = processes_.find(process);
  if (found == processes_.end()) return;
  found->second.process->DropLibraries(
      [&](const ModuleRef& module) { return !layout.MayHave(module); });
}

void CallProbes::SetRecorded(absl::flat_hash_set<ProcessKey> processes) {
  recorded_ = std::move(processes);
  for (const auto& [key, entry] : processes_) {
    if (entry.process->SetRecorded(recorded_.contains(key))) entry.family->Admit();
  }
}

void CallProbes::OnOverBudget(const abi::OverBudgetEvent& event) {
  const auto found = processes_.find(ProcessKey{event.process_key});
  if (found == processes_.end()) return;
  // The family goes first, as it may take off a whole tier that the process would attach again.
  const auto probe_id = static_cast<ProbeId>(event.probe_id);
  found->second.process->Measure(event);
  found->second.family->OnOverBudget(probe_id);
  found->second.process->OnOverBudget(probe_id);
}

void CallProbes::OnDebugged(ProcessKey process) {
  if (debugged_.insert(process).second) YieldToDebuggers();
}

void CallProbes::OnReadings(const std::vector<abi::ThreadReading>& readings) {
  debugged_.clear();
  uint64_t previous = 0;
  for (const abi::ThreadReading& reading : readings) {
    if (reading.debugged != 0) debugged_.insert(ProcessKey{reading.process_key});
    if (std::exchange(previous, reading.process_key) == reading.process_key) continue;
    if (const auto found = processes_.find(ProcessKey{previous}); found != processes_.end())
      found->second.process->set_living_thread(ThreadKey{reading.thread_key});
  }
  YieldToDebuggers();
}

// Once a process has had a probe, the kernel matches its breakpoints to probes by file alone. So we
// also suspend every other process that has probes in the same file as a debugged process.
void CallProbes::YieldToDebuggers() {
  std::vector<const ProbedProcess*> debugged;
  for (const auto& [key, entry] : processes_) {
    if (debugged_.contains(key)) debugged.push_back(entry.process.get());
  }
  for (const auto& [key, entry] : processes_) {
    ProbedProcess* process = entry.process.get();
    const auto minds = [process](const ProbedProcess* one) {
      return one == process || one->HasHadProbesLike(*process);
    };
    std::any_of(debugged.begin(), debugged.end(), minds) ? process->Suspend() : process->Resume();
  }
}

void CallProbes::MeasureCost() {
  if (std::exchange(cost_measured_, true)) return;
  pool_.Run([this, uprobes = context_.uprobes, mailbox = context_.loop.mailbox()] {
    ProbeLinks links;
    const absl::StatusOr<ProbeCost> cost = uprobes.MeasureCost(links);
    if (cost.ok()) mailbox->Post([this, cost] { context_.cost = *cost; });
  });
}

void CallProbes::Forget(ProcessKey process, Instant time) {
  const auto found = processes_.find(process);
  if (found == processes_.end()) return;
  const std::shared_ptr<Family> family = found->second.family;
  found->second.process->Settle(time);
  processes_.erase(found);
  family->Admit();  // it may have been waiting for this process
}

void CallProbes::Settle(Instant now) {
  for (const auto& [key, entry] : processes_) entry.process->Settle(now);
  std::erase_if(families_, [](const auto& entry) { return entry.second.expired(); });
}

void CallProbes::AddCostOfTraps(Slice& slice) const {
  for (auto& [key, sums] : slice.threads) {
    sums.counters[abi::kTracingNs] +=
        sums.counters[abi::kEmulatedTraps] * context_.cost.emulated.count() +
        sums.counters[abi::kSingleSteppedTraps] * context_.cost.single_stepped.count();
  }
}

}  // namespace spind
