#include "daemon/probe/probed_process.h"

#include <algorithm>

namespace spind {
ProbedProcess::ProbedProcess(ProbeContext& context, std::shared_ptr<Process> process,
                             Instant not_before)
    : context_(context), process_(std::move(process)), not_before_(not_before) {
  AddFirstGroups();
}

void ProbedProcess::AddFirstGroups() {
  std::vector<ProbeId> all;
  const auto count = static_cast<ProbeId>(ProbedFunctions().size());
  for (ProbeId probe_id = 1; probe_id < count; ++probe_id) {
    all.push_back(probe_id);
    if (!context_.uprobes.in_sets() && ProbedFunctions()[probe_id].essential) AddGroup({probe_id});
  }
  if (context_.uprobes.in_sets()) AddGroup(std::move(all));
}

ProbedProcess::~ProbedProcess() {
  context_.uprobes.DropActiveProbes(process_->key);
  for (auto& [serial, group] : groups_) Close(group);
}

void ProbedProcess::Close(ProbeLinks links) {
  // Closing a link removes its breakpoints at once, but then waits. So each link gets its own task.
  for (Fd& link : links) context_.pool.Run([closing = std::move(link)] {});
}

void ProbedProcess::Close(Group& group) {
  for (auto& [library, links] : group.links) Close(std::move(links));
}

void ProbedProcess::AddLibrary(const ModuleRef& module, abi::AddressRange range, Instant mapped) {
  const auto known = std::find_if(libraries_.begin(), libraries_.end(),
                                  [&](const Library& library) { return library.module == module; });
  const size_t index = known - libraries_.begin();
  if (known == libraries_.end()) {
    constexpr size_t kMaxRecords = 4 * size_t{abi::kMaxProbedLibraries};
    if (process_->probed.size() == kMaxRecords) return;
    process_->probed.push_back({module->path, mapped, module->info.counts_calls()});
    if (index == abi::kMaxProbedLibraries) {
      process_->probed.back().error = "the process has too many libraries to probe";
      return;
    }
    libraries_.push_back({module, process_->probed.size() - 1});
  } else if (!std::exchange(known->mapped, true)) {
    process_->probed[known->record].error = "it was loaded again, and probes follow each load late";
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

void ProbedProcess::DropLibraries(const std::function<bool(const ModuleRef&)>& is_unmapped) {
  for (size_t index = 0; index < libraries_.size(); ++index) {
    if (!libraries_[index].mapped || !is_unmapped(libraries_[index].module)) continue;
    libraries_[index].mapped = false;
    for (auto& [serial, group] : groups_) {
      if (auto links = group.links.extract(index)) Close(std::move(links.mapped()));
    }
  }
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
    context_.loop.After(pauses_[probe_id].Begin(now) - now,
                        [weak = weak_from_this(), probe_id, then = suspensions_] {
                          if (const auto self = weak.lock(); self && self->suspensions_ == then) {
                            self->groups_[self->AddGroup({probe_id})].window = true;
                            self->Advance();
                          }
                        });
  }
  context_.uprobes.SetActiveProbes(process_->key, active_).IgnoreError();
}

void ProbedProcess::OnOverBudget(const abi::OverBudgetEvent& event) {
  const auto probe_id = static_cast<ProbeId>(event.probe_id);
  const auto group = groups_.find(active_.serial[probe_id]);
  if (group == groups_.end()) return;
  pauses_[probe_id].Measure(event, context_.cost);
  hot_.insert(probe_id);
  if (group->second.probe_ids.size() == 1) return DropGroup(group->first);
  Advance();
}

void ProbedProcess::SplitOffHot() {
  std::set<Serial> serials;
  for (const ProbeId probe_id : hot_) serials.insert(active_.serial[probe_id]);
  for (const Serial serial : serials) {
    std::vector<ProbeId> rest = groups_[serial].probe_ids;
    std::erase_if(rest, [this](ProbeId probe_id) { return hot_.contains(probe_id); });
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
    for (size_t index = 0; index < libraries_.size(); ++index) {
      const Module& module = *libraries_[index].module;
      if (!libraries_[index].mapped || !module.file || !group.links.try_emplace(index).second)
        continue;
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
      if (!record.counted_from) record.counted_from = Clock::now();
    }
  }
  for (const Attachment& one : attachments) StartCounting(one.group);
  Advance();
}

// A group must start even if all its libraries have gone, or its pause would never end.
void ProbedProcess::StartAll() {
  std::vector<Serial> serials;
  serials.reserve(groups_.size());
  for (const auto& [serial, group] : groups_) serials.push_back(serial);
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
    const double missed = pause.TakeMissed(now);
    if (missed <= 0) continue;
    if (ThreadSums* sums = context_.thread_table.SumsOf(pause.thread()))
      sums->calls[{probe_id}].estimated += missed;
  }
}

}  // namespace spind
