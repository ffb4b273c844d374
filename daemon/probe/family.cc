#include "daemon/probe/family.h"

namespace spind {
namespace {

// Most forked children exec at once, and need no probes.
constexpr auto kForkGrace = std::chrono::milliseconds(5);
// Long enough to see whether a second member is the start of a crowd.
constexpr auto kCrowdGrace = std::chrono::milliseconds(20);

// The most visits that a family's probes may take to attach or remove. With OpenBLAS, that allows
// the essential probes in about 140 processes, and the others in about 18. The others get fewer
// because they must all come off before one of them does.
// MPI routines are probed in about 30 ranks, or in 8 out of 128, which then stand for the rest.
size_t MaxVisits(Tier tier) {
  return tier == Tier::kEssential ? 400'000 : tier == Tier::kOthers ? 250'000 : 34'000;
}
// To pause one of the others, we attach all the rest again first, and the flood goes on meanwhile.
// Past this many visits that takes too long, so they all come off.
constexpr size_t kMaxVisitsToSplit = 16'000;

}  // namespace

void Family::Join(const std::shared_ptr<ProbedProcess>& process,
                  const std::shared_ptr<ProbedProcess>& parent) {
  std::erase_if(members_, [](const Member& member) { return member.process.expired(); });
  const Instant now = loop_.Now();
  std::vector<std::weak_ptr<ProbedProcess>> ancestors;
  for (const Member& member : members_) {
    if (!parent || member.process.lock() != parent) continue;
    ancestors = member.ancestors;
    std::erase_if(ancestors, [](const auto& ancestor) { return ancestor.expired(); });
    ancestors.push_back(parent);
  }
  members_.push_back({process,
                      std::move(ancestors),
                      {{Tier::kEssential, parent ? now + kForkGrace : now},
                       {Tier::kMessages, parent ? now + kForkGrace : now},
                       {Tier::kOthers, members_.empty() ? now : now + kCrowdGrace}}});
}

void Family::Admit() {
  if (const auto busy = attaching_.lock(); busy && busy->attaching()) return;
  for (const Tier tier : kTiers) {
    for (const Member& member : members_) {
      const auto process = member.process.lock();
      while (const auto request = process ? process->NextRequest(tier) : std::nullopt) {
        if (loop_.Now() < member.not_before.at(tier)) {
          AdmitAt(member.not_before.at(tier));
          break;
        }
        Answer(member, *request);
        attaching_ = process;
        if (process->attaching()) return;
      }
    }
  }
}

// A forked child inherits its parent's breakpoints. It pays for them even if it has no probes of
// its own, and we cannot see that. The kernel removes them when the parent's probes go. So whatever
// a child may not have, its ancestors lose too.
void Family::Answer(const Member& asker, const ProbedProcess::Request& request) {
  std::vector<std::shared_ptr<ProbedProcess>> line = {asker.process.lock()};
  for (const auto& ancestor : asker.ancestors) {
    if (auto living = ancestor.lock()) line.push_back(std::move(living));
  }
  for (const auto& process : line) {
    for (const ProbeId probe_id : hot_) process->PauseFunction(probe_id);
  }
  const size_t allowed =
      request.tier == Tier::kOthers && only_essential_ ? 0 : MaxVisits(request.tier);
  if (request.visits == 0 || request.visits + Visits(request.tier) <= allowed)
    return line.front()->Grant(request);
  for (const auto& process : line) process->Refuse(request);
}

size_t Family::Visits(Tier tier) const {
  size_t visits = 0;
  for (const Member& member : members_) {
    if (const auto process = member.process.lock()) visits += process->Visits(tier);
  }
  return visits;
}

void Family::AdmitAt(Instant time) {
  if (time >= next_timer_) return;
  next_timer_ = time;
  loop_.After(time - loop_.Now(), [this, weak = weak_from_this(), time] {
    if (weak.expired() || next_timer_ != time) return;
    next_timer_ = Instant::max();
    Admit();
  });
}

// Each process needs its own intervals between dispatches, so only calls are paused together.
void Family::OnOverBudget(ProbeId probe_id) {
  if (ProbedFunctions()[probe_id].purpose == ProbedFunction::Purpose::kIntervals ||
      !hot_.insert(probe_id).second) {
    return;
  }
  only_essential_ |= TierOf(probe_id) == Tier::kOthers && Visits(Tier::kOthers) > kMaxVisitsToSplit;
  for (const Member& member : members_) {
    const auto process = member.process.lock();
    if (!process) continue;
    if (only_essential_) process->RefuseAll(Tier::kOthers);
    process->PauseFunction(probe_id);
  }
}

}  // namespace spind
