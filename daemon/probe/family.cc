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
size_t MaxVisits(Tier tier) { return tier == Tier::kEssential ? 400'000 : 250'000; }

}  // namespace

void Family::Join(const std::shared_ptr<ProbedProcess>& process,
                  const std::shared_ptr<ProbedProcess>& parent) {
  std::erase_if(members_, [](const Member& member) { return member.process.expired(); });
  const Instant now = loop_.Now();
  members_.push_back({process,
                      parent,
                      {{Tier::kEssential, parent ? now + kForkGrace : now},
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
        Answer(*process, member.parent.lock().get(), *request);
        attaching_ = process;
        if (process->attaching()) return;
      }
    }
  }
}

// A forked child inherits its parent's breakpoints. It pays for them even if it has no probes of
// its own, and we cannot see that. The kernel removes them when the parent's probes go. So whatever
// a child may not have, its parent loses too.
void Family::Answer(ProbedProcess& process, ProbedProcess* parent,
                    const ProbedProcess::Request& request) {
  for (const ProbeId probe_id : hot_) {
    process.PauseFunction(probe_id);
    if (parent != nullptr) parent->PauseFunction(probe_id);
  }
  size_t visits = request.visits;
  for (const Member& member : members_) {
    if (const auto other = member.process.lock()) visits += other->Visits(request.tier);
  }
  if (request.visits == 0 || visits <= MaxVisits(request.tier)) return process.Grant(request);
  process.Refuse(request);
  if (parent != nullptr) parent->Refuse(request);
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
  if (ProbedFunctions()[probe_id].purpose != ProbedFunction::Purpose::kCalls ||
      !hot_.insert(probe_id).second) {
    return;
  }
  for (const Member& member : members_) {
    if (const auto process = member.process.lock()) process->PauseFunction(probe_id);
  }
}

}  // namespace spind
