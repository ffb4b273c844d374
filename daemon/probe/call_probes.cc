#include "daemon/probe/call_probes.h"

namespace spind {
namespace {

constexpr int kMaxThreads = 256;

// Most forked children exec at once, and need no probes.
constexpr auto kForkGrace = std::chrono::milliseconds(5);

}  // namespace

CallProbes::CallProbes(EventLoop& loop, Census& census, Uprobes uprobes)
    : pool_(loop, kMaxThreads), context_{loop, pool_, census, uprobes} {}

void CallProbes::OnMapped(ProcessKey process, const Mapping& mapping, Instant time) {
  const ModuleRef& module = mapping.backing->module();
  if (module->info.entry_points().empty()) return;
  const std::shared_ptr<Process> record = context_.census.Find(process);
  if (!record) return;
  std::shared_ptr<ProbedProcess>& probed = processes_[process];
  if (!probed)
    probed = std::make_shared<ProbedProcess>(context_, record, record->start + kForkGrace);
  if (debugged_.contains(process)) probed->Suspend();
  probed->AddLibrary(module, {mapping.start, mapping.end}, time);
}

void CallProbes::OnOverBudget(const abi::OverBudgetEvent& event) {
  const auto found = processes_.find(ProcessKey{event.process_key});
  if (found == processes_.end()) return;
  found->second->OnOverBudget(event);
  if (!std::exchange(cost_measured_, true)) MeasureCost();
}

void CallProbes::OnDebugged(ProcessKey process) {
  debugged_.insert(process);
  if (const auto found = processes_.find(process); found != processes_.end())
    found->second->Suspend();
}

void CallProbes::OnReadings(const std::vector<abi::ThreadReading>& readings) {
  const auto before = std::exchange(debugged_, {});
  for (const abi::ThreadReading& reading : readings) {
    if (reading.debugged != 0) OnDebugged(ProcessKey{reading.process_key});
  }
  for (const ProcessKey process : before) {
    const auto found = processes_.find(process);
    if (found != processes_.end() && !debugged_.contains(process)) found->second->Resume();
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
