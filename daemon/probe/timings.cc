#include "daemon/probe/timings.h"

namespace spind {
namespace {

// The kernel attaches one probe at a time, but many closes can share its wait.
constexpr int kMaxAttaching = 8;
constexpr int kMaxClosing = 256;
constexpr auto kLongestStart = std::chrono::seconds(8);

}  // namespace

Timings::Timings(EventLoop& loop, ThreadTable& threads, const AddressSpaces& spaces,
                 Readers& readers, Uprobes uprobes)
    : threads_(threads),
      spaces_(spaces),
      attaching_(loop, kMaxAttaching),
      closing_(loop, kMaxClosing, Priority::kUrgent),
      context_{loop, attaching_, closing_, readers, uprobes} {}

void Timings::Start(TimingRequest request, OnStarted reply) {
  const TimingId id{++last_id_};
  Timing& timing = *(timings_[id] = std::make_shared<Timing>(context_, std::move(request)));
  std::set<std::shared_ptr<Process>> processes;
  for (const Thread* thread : threads_.Live(timing.selection())) processes.insert(thread->process);
  for (const std::shared_ptr<Process>& process : processes) {
    if (debugged_.contains(process->key)) timing.OnDebugged(*process);
    const AddressSpaceRef space = spaces_.Find(process->key);
    if (!space) continue;
    for (const Mapping& mapping : space->layout->mappings()) {
      if (mapping.backing->module()) timing.OnMapped(process, mapping, Clock::now());
    }
  }
  AwaitProbes(id, Clock::now() + kLongestStart, std::move(reply));
}

void Timings::AwaitProbes(TimingId id, Instant deadline, OnStarted reply) {
  Timing& timing = *timings_.at(id);
  const auto& [target, viewer] = timing.selection();
  const bool busy = timing.busy() || spaces_.Opening(target.root ? target.root->uid : viewer.uid());
  if (busy && Clock::now() < deadline) {
    return context_.loop.After(std::chrono::milliseconds(2),
                               [=, this, reply = std::move(reply)]() mutable {
                                 AwaitProbes(id, deadline, std::move(reply));
                               });
  }
  auto notes = timing.Begin();
  if (notes.ok()) return reply(Started{id, *std::move(notes)});
  timings_.erase(id);
  reply(notes.status());
}

TimedResults Timings::Finish(TimingId id) {
  const auto timing = timings_.extract(id);
  return timing ? timing.mapped()->Finish() : TimedResults();
}

void Timings::OnMapped(ProcessKey process, const Mapping& mapping, Instant time) {
  const auto record = timings_.empty() ? nullptr : threads_.Find(process);
  if (!record) return;
  for (const auto& [id, timing] : timings_) timing->OnMapped(record, mapping, time);
}

void Timings::OnExec(ProcessKey process) {
  for (const auto& [id, timing] : timings_) timing->OnExec(process);
}

void Timings::KeepOnlyMapped(ProcessKey process, const Layout* layout) {
  for (const auto& [id, timing] : timings_) timing->KeepOnlyMapped(process, layout);
}

bool Timings::HasLateFiles(ProcessKey process) const {
  return std::ranges::any_of(
      timings_, [&](const auto& entry) { return entry.second->HasLateFiles(process); });
}

void Timings::OnOverBudget(const abi::TimerEvent& event) {
  for (const auto& [id, timing] : timings_) timing->OnOverBudget(event.timer);
}

void Timings::OnDebugged(ProcessKey process) {
  const auto record = debugged_.insert(process).second ? threads_.Find(process) : nullptr;
  if (!record) return;
  for (const auto& [id, timing] : timings_) timing->OnDebugged(*record);
}

void Timings::OnReadings(const std::vector<abi::ThreadReading>& readings) {
  debugged_.clear();
  for (const abi::ThreadReading& reading : readings) {
    if (reading.debugged != 0) OnDebugged(ProcessKey{reading.process_key});
  }
}

}  // namespace spind
