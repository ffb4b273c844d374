#include "daemon/probe/probed_process.h"

#include <algorithm>

#include "daemon/base/process_state.h"

namespace spind {
namespace {

// Windows may cost a process one part in this many of its CPU time.
constexpr int kCpuPerWindowCost = 125;
constexpr Nanos kVisitCost = std::chrono::microseconds(1);

}  // namespace

ProbedProcess::ProbedProcess(ProbeContext& context, std::shared_ptr<Process> process,
                             std::function<void()> on_attached)
    : context_(context),
      process_(std::move(process)),
      on_attached_(std::move(on_attached)),
      living_thread_(ThreadKey{Raw(process_->key)}) {  // a process has its first thread's key
  AddFirstGroups();
}

void ProbedProcess::AddFirstGroups() {
  for (const Tier tier : {Tier::kEssential, Tier::kMessages}) {
    for (const ProbeId probe_id : FunctionsOf(tier)) AddGroup({probe_id});
  }
  if (context_.uprobes.in_sets()) AddGroup(FunctionsOf(Tier::kOthers));
  StartAll();
}

ProbedProcess::~ProbedProcess() {
  context_.uprobes.DropActiveProbes(process_->key);
  for (auto& [serial, group] : groups_) Close(group);
  for (Library& library : libraries_) SetMapped(library, false);
}

void ProbedProcess::Close(ProbeLinks links) {
  // Closing a link removes its breakpoints at once, but then waits. So each link gets its own task.
  for (Fd& link : links) context_.pool.Run([closing = std::move(link)] {});
}

void ProbedProcess::Close(Group& group) {
  for (auto& [library, links] : group.links) Close(std::move(links));
}

size_t ProbedProcess::IndexOf(const ModuleRef& module) const {
  return std::ranges::find(libraries_, module, &Library::module) - libraries_.begin();
}

void ProbedProcess::SetMapped(Library& library, bool mapped) {
  if (std::exchange(library.mapped, mapped) == mapped) return;
  const Module* module = library.module.get();
  if (mapped) {
    ++context_.mappers[module];
    for (const Tier tier : kTiers)
      library.tiers[tier] = {ProbesFor(*module, FunctionsOf(tier), 0, 0, false).size()};
  } else if (--context_.mappers[module] == 0) {
    context_.mappers.erase(module);
  }
}

void ProbedProcess::AddLibrary(const ModuleRef& module, abi::AddressRange range, Instant mapped) {
  const size_t index = IndexOf(module);
  if (index == libraries_.size()) {
    constexpr size_t kMaxRecords = 4 * size_t{abi::kMaxProbedLibraries};
    if (process_->probed.size() == kMaxRecords) return;
    process_->probed.push_back({module->path, mapped, module->info.counts_calls()});
    if (index == abi::kMaxProbedLibraries) {
      process_->probed.back().error = "the process has too many libraries to probe";
      return;
    }
    libraries_.push_back({module, process_->probed.size() - 1});
  } else if (!libraries_[index].mapped) {
    process_->probed[libraries_[index].record].error =
        "it was loaded again, and probes follow each load late";
  }
  Library& library = libraries_[index];
  SetMapped(library, true);
  if (suspended_) SetDebuggedUntil(Instant::max());
  active_.libraries[index] = range;
  if (const absl::Status status = context_.uprobes.SetActiveProbes(process_->key, active_);
      !status.ok()) {
    process_->probed[library.record].error = MessageOf(status);
    for (auto& [tier, part] : library.tiers) part.permit = Permit::kRefused;
  }
}

void ProbedProcess::DropLibraries(const std::function<bool(const ModuleRef&)>& is_unmapped) {
  for (size_t index = 0; index < libraries_.size(); ++index) {
    if (!libraries_[index].mapped || !is_unmapped(libraries_[index].module)) continue;
    SetMapped(libraries_[index], false);
    for (const Tier tier : kTiers) Detach(index, tier);
  }
}

void ProbedProcess::Detach(size_t library, Tier tier) {
  for (auto& [serial, group] : groups_) {
    if (group.tier() != tier) continue;
    if (auto links = group.links.extract(library)) Close(std::move(links.mapped()));
  }
}

std::optional<ProbedProcess::Request> ProbedProcess::NextRequest(Tier tier) const {
  if (tier == Tier::kOthers && !context_.uprobes.in_sets()) return std::nullopt;
  for (const Library& library : libraries_) {
    const TierOfLibrary& part = library.tiers.at(tier);
    if (tier == Tier::kMessages && (!recorded_ || part.probes == 0)) continue;
    if (library.mapped && part.permit == Permit::kRequested)
      return Request{library.module, tier, part.probes * context_.mappers.at(library.module.get())};
  }
  return std::nullopt;
}

bool ProbedProcess::SetRecorded(bool recorded) {
  if (std::exchange(recorded_, recorded) == recorded) return false;
  for (size_t index = 0; index < libraries_.size() && !recorded; ++index) {
    Permit& permit = libraries_[index].tiers[Tier::kMessages].permit;
    if (permit != Permit::kGranted) continue;
    permit = Permit::kRequested;
    Detach(index, Tier::kMessages);
    process_->probed[libraries_[index].record].messages_until = Clock::now();
  }
  return true;
}

void ProbedProcess::Grant(const Request& request) {
  libraries_[IndexOf(request.module)].tiers[request.tier].permit = Permit::kGranted;
  Advance();
}

void ProbedProcess::Refuse(const Request& request) {
  const size_t index = IndexOf(request.module);
  if (index == libraries_.size()) return;
  for (auto& [tier, part] : libraries_[index].tiers) {
    if (tier < request.tier) continue;
    part.permit = Permit::kRefused;
    Detach(index, tier);
  }
  ProbedLibrary& record = process_->probed[libraries_[index].record];
  record.all_counted_from.reset();
  if (request.tier <= Tier::kMessages)
    record.messages_until = std::min(record.messages_until, Clock::now());
  if (request.tier == Tier::kEssential)
    record.error = "probes in so many processes would slow the job";
}

void ProbedProcess::RefuseAll(Tier tier) {
  for (const Library& library : libraries_) Refuse({library.module, tier, 0});
}

size_t ProbedProcess::Visits(Tier tier) const {
  size_t visits = 0;
  for (const Library& library : libraries_) {
    const TierOfLibrary& part = library.tiers.at(tier);
    if (library.mapped && part.permit == Permit::kGranted)
      visits += part.probes * context_.mappers.at(library.module.get());
  }
  return visits;
}

void ProbedProcess::Suspend() {
  if (std::exchange(suspended_, true)) return;
  ++suspensions_;
  Settle(Clock::now());
  for (auto& [serial, group] : std::exchange(groups_, {})) Close(group);
  hot_.clear();
  pauses_.clear();
  std::fill(std::begin(active_.serial), std::end(active_.serial), 0);
  context_.uprobes.SetActiveProbes(process_->key, active_).IgnoreError();
  SetDebuggedUntil(Instant::max());
}

void ProbedProcess::Resume() {
  if (!std::exchange(suspended_, false)) return;
  SetDebuggedUntil(Clock::now());
  AddFirstGroups();
  Advance();
}

void ProbedProcess::SetDebuggedUntil(Instant time) {
  for (const Library& library : libraries_) process_->probed[library.record].debugged_until = time;
}

bool ProbedProcess::HasHadProbesLike(const ProbedProcess& other) const {
  return std::any_of(libraries_.begin(), libraries_.end(), [&](const Library& own) {
    return process_->probed[own.record].counted_from &&
           std::any_of(other.libraries_.begin(), other.libraries_.end(),
                       [&](const Library& theirs) { return theirs.module == own.module; });
  });
}

ProbedProcess::Serial ProbedProcess::AddGroup(std::vector<ProbeId> probe_ids, Serial replaces) {
  do {
    ++last_serial_;
  } while (last_serial_ == 0 || groups_.contains(last_serial_));
  groups_[last_serial_] = {.probe_ids = std::move(probe_ids), .replaces = replaces};
  return last_serial_;
}

// Detaches a group, and pauses each of its functions that no other group has taken over.
void ProbedProcess::DropGroup(Serial serial) {
  auto dropped = groups_.extract(serial);
  if (!dropped) return;
  Close(dropped.mapped());
  for (const ProbeId probe_id : dropped.mapped().probe_ids) {
    if (active_.serial[probe_id] != serial) continue;
    active_.serial[probe_id] = 0;
    hot_.erase(probe_id);
    const Instant now = Clock::now();
    OpenWindowAfter(PauseOf(probe_id).Begin(now) - now, probe_id);
  }
  context_.uprobes.SetActiveProbes(process_->key, active_).IgnoreError();
}

Pause& ProbedProcess::PauseOf(ProbeId probe_id) {
  return pauses_.try_emplace(probe_id, ProbedFunctions()[probe_id].purpose).first->second;
}

// The CPU time that the process must use from one of a function's windows to the next. All the
// functions that are paused share one budget.
Nanos ProbedProcess::PriceOfWindow(ProbeId probe_id) {
  int64_t visits = 0;
  for (const Library& library : libraries_) {
    if (!library.mapped) continue;
    const size_t probes = ProbesFor(*library.module, {&probe_id, 1}, 0, 0, true).size();
    visits += static_cast<int64_t>(2 * probes * context_.mappers.at(library.module.get()));
  }
  const int64_t paused = std::ranges::count_if(
      pauses_, [this](const auto& entry) { return active_.serial[entry.first] == 0; });
  return (PauseOf(probe_id).WindowCost() + visits * kVisitCost) * kCpuPerWindowCost * paused *
         (TierOf(probe_id) == Tier::kMessages ? RanksHeldUp() : 1);
}

// A probe in one rank delays all that wait for it, on every node.
int64_t ProbedProcess::RanksHeldUp() const {
  constexpr size_t kIfUnknown = 64;
  constexpr size_t kMost = 4096;  // no recording lasts until a window at this price
  const auto& settings = process_->settings;
  const auto launch = settings && settings->values ? LaunchIn(*settings->values) : std::nullopt;
  return static_cast<int64_t>(launch && launch->ranks > 0 ? std::min<size_t>(launch->ranks, kMost)
                                                          : kIfUnknown);
}

void ProbedProcess::OpenWindowAfter(Nanos delay, ProbeId probe_id) {
  context_.loop.After(delay, [this, weak = weak_from_this(), probe_id, then = suspensions_] {
    if (weak.expired() || suspensions_ != then) return;
    const Nanos used = CpuTimeOf(process_->pid);
    const Nanos lacking = cpu_at_last_window_[probe_id] + PriceOfWindow(probe_id) - used;
    if (lacking > Nanos(0)) {
      const Nanos soonest = lacking / std::max(1, process_->live_threads);
      return OpenWindowAfter(std::max<Nanos>(soonest, std::chrono::milliseconds(100)), probe_id);
    }
    cpu_at_last_window_[probe_id] = used;
    groups_[AddGroup({probe_id})].window = true;
    Advance();
  });
}

void ProbedProcess::Measure(const abi::OverBudgetEvent& event) {
  const auto probe_id = static_cast<ProbeId>(event.probe_id);
  if (active_.serial[probe_id] != 0) PauseOf(probe_id).Measure(event, context_.cost);
}

void ProbedProcess::OnOverBudget(ProbeId probe_id) {
  if (active_.serial[probe_id] != 0) PauseFunction(probe_id);
}

void ProbedProcess::PauseFunction(ProbeId probe_id) {
  const auto group = std::ranges::find_if(groups_, [&](const auto& entry) {
    return std::ranges::binary_search(entry.second.probe_ids, probe_id);
  });
  if (group == groups_.end()) return;
  if (group->second.counting && group->second.probe_ids.size() == 1) return DropGroup(group->first);
  hot_.insert(probe_id);
  Advance();
}

std::set<ProbedProcess::Serial> ProbedProcess::SplitOffHot() {
  std::set<Serial> serials;
  for (const ProbeId probe_id : hot_) serials.insert(active_.serial[probe_id]);
  serials.erase(0);  // a window that has not opened yet
  for (const Serial serial : serials) {
    std::vector<ProbeId> rest = groups_[serial].probe_ids;
    std::erase_if(rest, [this](ProbeId probe_id) { return hot_.contains(probe_id); });
    if (rest.empty()) {
      DropGroup(serial);
    } else {
      AddGroup(std::move(rest), serial);
    }
  }
  return serials;
}

void ProbedProcess::Advance() {
  if (attaching_) return;
  const std::set<Serial> replaced = SplitOffHot();
  std::vector<Attachment> attachments;
  for (auto& [serial, group] : groups_) {
    for (size_t index = 0; index < libraries_.size(); ++index) {
      const Library& library = libraries_[index];
      const Module& module = *library.module;
      if (!library.mapped || library.tiers.at(group.tier()).permit != Permit::kGranted ||
          !module.file || replaced.contains(serial) || !group.links.try_emplace(index).second) {
        continue;
      }
      attachments.push_back({serial, index, module.file,
                             ProbesFor(module, group.probe_ids, serial, index, group.window)});
    }
  }
  if (attachments.empty()) return StartAll();
  attaching_ = true;
  context_.pool.Run(
      [uprobes = context_.uprobes, pid = process_->pid, trusted = process_->uid == 0,
       attachments = std::move(attachments)]() mutable {
        for (Attachment& one : attachments) {
          const absl::Status safe = trusted ? absl::OkStatus() : CheckSafeToProbe(*one.file);
          one.links = safe.ok() ? uprobes.Attach(pid, *one.file, one.probes) : safe;
        }
        return std::move(attachments);
      },
      [weak = weak_from_this(), &pool = context_.pool](std::vector<Attachment> done) {
        if (const auto self = weak.lock()) return self->OnAttached(std::move(done));
        pool.Run([closing = std::move(done)] {});
      });
}

void ProbedProcess::OnAttached(std::vector<Attachment> attachments) {
  attaching_ = false;
  for (Attachment& one : attachments) {
    ProbedLibrary& record = process_->probed[libraries_[one.library].record];
    const auto group = groups_.find(one.group);
    if (!one.links.ok()) {
      // It is no error if a process that we were counting has gone, because it makes no more calls.
      if (!record.counted_from || !absl::IsNotFound(one.links.status()))
        record.error = MessageOf(one.links.status());
    } else if (group == groups_.end() || !group->second.links.contains(one.library)) {
      Close(*std::move(one.links));
    } else {
      group->second.links[one.library] = *std::move(one.links);
      const Tier tier = group->second.tier();
      if (tier == Tier::kMessages && record.messages_until != Instant::max()) {
        record.messages_from.reset();
        record.messages_until = Instant::max();
      }
      auto& from = tier == Tier::kEssential ? record.counted_from
                   : tier == Tier::kOthers  ? record.all_counted_from
                                            : record.messages_from;
      if (!from) from = Clock::now();
    }
  }
  for (const Attachment& one : attachments) StartCounting(one.group);
  // A replacement must start even if it had nothing to attach, or we would make a second one.
  StartWhere([](const Group& group) { return group.replaces != 0; });
  Advance();
  if (!attaching_) on_attached_();
}

// A group must start even if all its libraries have gone, or its pause would never end.
void ProbedProcess::StartAll() {
  StartWhere([](const Group& /*group*/) { return true; });
}

void ProbedProcess::StartWhere(const std::function<bool(const Group&)>& should_start) {
  std::vector<Serial> serials;
  for (const auto& [serial, group] : groups_) {
    if (should_start(group)) serials.push_back(serial);
  }
  for (const Serial serial : serials) StartCounting(serial);
}

void ProbedProcess::StartCounting(Serial serial) {
  const auto group = groups_.find(serial);
  if (group == groups_.end() || std::exchange(group->second.counting, true)) return;
  for (const ProbeId probe_id : group->second.probe_ids) {
    active_.serial[probe_id] = serial;
    if (const auto pause = pauses_.find(probe_id); pause != pauses_.end())
      pause->second.End(Clock::now());
  }
  context_.uprobes.SetActiveProbes(process_->key, active_).IgnoreError();
  DropGroup(group->second.replaces);
}

void ProbedProcess::Settle(Instant now) {
  for (auto& [probe_id, pause] : pauses_) {
    const CallCount missed = pause.TakeMissed(now);
    if (missed.paused_s == 0 && missed.blind_s == 0) continue;
    ThreadSums* sums = context_.thread_table.SumsOf(pause.thread());
    if (sums == nullptr) sums = context_.thread_table.SumsOf(living_thread_);
    if (sums != nullptr) sums->calls[{probe_id}].Add(missed);
  }
}

}  // namespace spind
