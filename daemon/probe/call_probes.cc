#include "daemon/probe/call_probes.h"

namespace spind {
namespace {

constexpr int kMaxThreads = 256;

// Most forked children exec at once, and need no probes.
constexpr auto kForkGrace = std::chrono::milliseconds(5);

}  // namespace

CallProbes::CallProbes(EventLoop& loop, ThreadTable& thread_table, Uprobes uprobes)
    : pool_(loop, kMaxThreads), context_{loop, pool_, thread_table, uprobes} {}

void CallProbes::OnMapped(ProcessKey process, const Mapping& mapping, Instant time) {
  const ModuleRef& module = mapping.backing->module();
  if (module->info.entry_points().empty()) return;
  const std::shared_ptr<Process> record = context_.thread_table.Find(process);
  if (!record) return;
  std::shared_ptr<ProbedProcess>& probed = processes_[process];
  if (!probed)
    probed = std::make_shared<ProbedProcess>(context_, record, record->start + kForkGrace);
  if (debugged_.contains(process)) probed->Suspend();
  probed->AddLibrary(module, {mapping.start, mapping.end}, time);
}

void CallProbes::KeepOnlyMapped(ProcessKey process, const Layout& layout) {
  const auto found = processes_.find(process);
  if (found == processes_.end()) return;
  found->second->DropLibraries([&](const ModuleRef& module) {
    return std::ranges::none_of(layout.mappings(), [&](const Mapping& mapping) {
      // A file that is still being opened may be this one, loaded again.
      return !mapping.backing->module() || mapping.backing->module() == module;
    });
  });
}

void CallProbes::OnOverBudget(const abi::OverBudgetEvent& event) {
  const auto found = processes_.find(ProcessKey{event.process_key});
  if (found == processes_.end()) return;
  found->second->OnOverBudget(event);
  if (!std::exchange(cost_measured_, true)) MeasureCost();
}

void CallProbes::OnDebugged(ProcessKey process) {
  if (debugged_.insert(process).second) YieldToDebuggers();
}

void CallProbes::OnReadings(const std::vector<abi::ThreadReading>& readings) {
  debugged_.clear();
  for (const abi::ThreadReading& reading : readings) {
    if (reading.debugged != 0) debugged_.insert(ProcessKey{reading.process_key});
  }
  YieldToDebuggers();
}

// Once a process has had a probe, the kernel matches its breakpoints to probes by file alone. So we
// also suspend every other process that has probes in the same file as a debugged process.
void CallProbes::YieldToDebuggers() {
  std::vector<const ProbedProcess*> debugged;
  for (const auto& [key, process] : processes_) {
    if (debugged_.contains(key)) debugged.push_back(process.get());
  }
  for (const auto& [key, process] : processes_) {
    const auto minds = [other = process.get()](const ProbedProcess* one) {
      return one == other || one->HasHadProbesLike(*other);
    };
    std::any_of(debugged.begin(), debugged.end(), minds) ? process->Suspend() : process->Resume();
  }
}

void CallProbes::MeasureCost() {
  pool_.Run([this, uprobes = context_.uprobes, mailbox = context_.loop.mailbox()] {
    ProbeLinks links;
    const absl::StatusOr<ProbeCost> cost = uprobes.MeasureCost(links);
    if (cost.ok()) mailbox->Post([this, cost] { context_.cost = *cost; });
  });
}

void CallProbes::Forget(ProcessKey process, Instant time) {
  if (const auto forgotten = processes_.extract(process)) forgotten.mapped()->Settle(time);
}

void CallProbes::Settle(Instant now) {
  for (const auto& [key, process] : processes_) process->Settle(now);
}

}  // namespace spind
