#include "daemon/probe/probed_process.h"

#include <algorithm>

namespace spind {
ProbedProcess::ProbedProcess(ProbeContext& context, std::shared_ptr<Process> process,
                             Instant not_before)
    : context_(context), process_(std::move(process)), not_before_(not_before) {
  AddFirstGroups();
}

void ProbedProcess::AddFirstGroups() {
  std::vector<RoutineId> all;
  const auto count = static_cast<RoutineId>(Routines().size());
  for (RoutineId routine = 1; routine < count; ++routine) {
    all.push_back(routine);
    if (!context_.uprobes.in_sets() && Routines()[routine].essential) AddGroup({routine});
  }
  if (context_.uprobes.in_sets()) AddGroup(std::move(all));
}

ProbedProcess::~ProbedProcess() {
  context_.uprobes.DropActiveProbes(process_->key);
  for (auto& [serial, group] : groups_) Close(std::move(group.links));
}

void ProbedProcess::Close(ProbeLinks links) {
  // Each on its own thread: the breakpoints go at once, but the close then waits.
  for (Fd& link : links) context_.pool.Run([closing = std::move(link)] {});
}

void ProbedProcess::AddLibrary(const ModuleRef& module, abi::AddressRange range, Instant mapped) {
  const auto known = std::find_if(libraries_.begin(), libraries_.end(),
                                  [&](const Library& library) { return library.module == module; });
  const size_t index = known - libraries_.begin();
  if (known == libraries_.end()) {
    constexpr size_t kMaxRecords = 4 * size_t{abi::kMaxProbedLibraries};
    if (process_->probed.size() == kMaxRecords) return;
    process_->probed.push_back({module->path, mapped, module->info.has_blas()});
    if (index == abi::kMaxProbedLibraries) {
      process_->probed.back().error = "the process has too many BLAS libraries";
      return;
    }
    libraries_.push_back({module, process_->probed.size() - 1});
  }
  if (suspended_) SetDebuggedUntil(Instant::max());
  active_.libraries[index] = range;
  if (const absl::Status status = context_.uprobes.SetActiveProbes(process_->key, active_);
      !status.ok()) {
    process_->probed[libraries_[index].record].error = MessageOf(status);
    return;
  }
  if (Clock::now() < not_before_) return AdvanceAt(not_before_);
  Advance();
}

void ProbedProcess::Suspend() {
  if (std::exchange(suspended_, true)) return;
  ++suspensions_;
  Settle(Clock::now());
  for (auto& [serial, group] : std::exchange(groups_, {})) Close(std::move(group.links));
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

ProbedProcess::Serial ProbedProcess::AddGroup(std::vector<RoutineId> routines, Serial replaces) {
  do {
    ++last_serial_;
  } while (last_serial_ == 0 || groups_.contains(last_serial_));
  groups_[last_serial_] = {.routines = std::move(routines), .replaces = replaces};
  return last_serial_;
}

// Its routines that no other group has taken over are paused.
void ProbedProcess::DropGroup(Serial serial) {
  auto dropped = groups_.extract(serial);
  if (!dropped) return;
  Close(std::move(dropped.mapped().links));
  for (const RoutineId routine : dropped.mapped().routines) {
    if (active_.serial[routine] != serial) continue;
    active_.serial[routine] = 0;
    hot_.erase(routine);
    const Instant now = Clock::now();
    context_.loop.After(pauses_[routine].Begin(now) - now,
                        [weak = weak_from_this(), routine, then = suspensions_] {
                          if (const auto self = weak.lock(); self && self->suspensions_ == then) {
                            self->groups_[self->AddGroup({routine})].window = true;
                            self->Advance();
                          }
                        });
  }
  context_.uprobes.SetActiveProbes(process_->key, active_).IgnoreError();
}

void ProbedProcess::OnOverBudget(const abi::OverBudgetEvent& event) {
  const auto routine = static_cast<RoutineId>(event.routine);
  const auto group = groups_.find(active_.serial[routine]);
  if (group == groups_.end()) return;
  pauses_[routine].Measure(event, context_.cost);
  hot_.insert(routine);
  if (group->second.routines.size() == 1) return DropGroup(group->first);
  Advance();
}

void ProbedProcess::SplitOffHot() {
  std::set<Serial> serials;
  for (const RoutineId routine : hot_) serials.insert(active_.serial[routine]);
  for (const Serial serial : serials) {
    std::vector<RoutineId> rest = groups_[serial].routines;
    std::erase_if(rest, [this](RoutineId routine) { return hot_.contains(routine); });
    AddGroup(std::move(rest), serial);
  }
}

void ProbedProcess::AdvanceAt(Instant time) {
  context_.loop.After(time - Clock::now(), [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->Advance();
  });
}

void ProbedProcess::Advance() {
  if (attaching_) return;
  SplitOffHot();
  std::vector<Attachment> attachments;
  for (auto& [serial, group] : groups_) {
    for (; group.libraries < libraries_.size(); ++group.libraries) {
      const Module& module = *libraries_[group.libraries].module;
      attachments.push_back(
          {serial, group.libraries, module.file,
           ProbesFor(module, group.routines, serial, group.libraries, group.window)});
    }
  }
  if (attachments.empty()) return;
  attaching_ = true;
  context_.pool.Run(
      [uprobes = context_.uprobes, pid = process_->pid, trusted = process_->uid == 0,
       attachments = std::move(attachments)]() mutable {
        for (Attachment& one : attachments) {
          if (!one.file) continue;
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
      // A process that has gone makes no more calls.
      if (!record.counted_from || !absl::IsNotFound(one.links.status()))
        record.error = MessageOf(one.links.status());
    } else if (group == groups_.end()) {
      Close(*std::move(one.links));
    } else {
      std::move(one.links->begin(), one.links->end(), std::back_inserter(group->second.links));
      if (!record.counted_from) record.counted_from = Clock::now();
    }
  }
  for (const Attachment& one : attachments) StartCounting(one.group);
  Advance();
}

void ProbedProcess::StartCounting(Serial serial) {
  const auto group = groups_.find(serial);
  if (group == groups_.end() || std::exchange(group->second.counting, true)) return;
  for (const RoutineId routine : group->second.routines) {
    active_.serial[routine] = serial;
    if (const auto pause = pauses_.find(routine); pause != pauses_.end())
      pause->second.End(Clock::now());
  }
  context_.uprobes.SetActiveProbes(process_->key, active_).IgnoreError();
  DropGroup(group->second.replaces);
}

void ProbedProcess::Settle(Instant now) {
  for (auto& [routine, pause] : pauses_) {
    const double missed = pause.TakeMissed(now);
    if (missed <= 0) continue;
    if (ThreadSums* sums = context_.thread_table.SumsOf(pause.thread()))
      sums->calls[{routine}].estimated += missed;
  }
}

}  // namespace spind
