#include <algorithm>
#include <deque>

#include "absl/container/flat_hash_set.h"
#include "daemon/reader/architecture.h"
#include "daemon/reader/effect_x86.h"

namespace spind {
namespace {

constexpr size_t kMaxExplored = 300;
constexpr int kNopsInARun = 4;
// A longer cycle that seems to do nothing is more likely a path that never runs.
constexpr size_t kMaxBareLoop = 24;
constexpr size_t kMaxClockLoop = 64;

using Cycle = std::vector<Effect>;

// Returns the shortest path from `start` back to itself that does no work. Taking the shortest
// keeps an inner loop that computes from borrowing the pause of the loop around it. Nops add no
// length, because otherwise a path round an outer loop could be shorter than the wait itself.
Cycle ShortestCycle(ElfFile& file, Address start, bool close_with_call,
                    std::vector<Address>& addresses) {
  struct Visit {
    Address from;
    Effect effect;
  };
  absl::flat_hash_map<Address, Visit> visits = {{start, {start}}};
  for (std::deque<Address> queue = {start}; !queue.empty() && visits.size() < kMaxExplored;) {
    const Address address = queue.front();
    queue.pop_front();
    const auto instruction = Instruction::At(file, address);
    if (!instruction) continue;
    const Effect effect = visits[address].effect = EffectOf(file, *instruction);
    if (effect.role == Role::kWork || (instruction->IsCall() && effect.role == Role::kPlain))
      continue;
    for (const Address successor : instruction->Successors()) {
      if (successor == start && (!close_with_call || instruction->IsCall())) {
        Cycle cycle = {effect};
        addresses = {address};
        for (Address at = address; at != start; addresses.push_back(at))
          cycle.push_back(visits[at = visits[at].from].effect);
        std::reverse(cycle.begin(), cycle.end());
        return cycle;
      }
      if (!visits.try_emplace(successor, Visit{address}).second) continue;
      queue.insert(effect.role == Role::kNop ? queue.begin() : queue.end(), successor);
    }
  }
  return {};
}

bool Has(const Cycle& cycle, Role role) {
  return std::any_of(cycle.begin(), cycle.end(), [&](const Effect& e) { return e.role == role; });
}

bool HasRunOfNops(const Cycle& cycle) {
  int run = 0;
  for (size_t i = 0; i < 2 * cycle.size() && run < kNopsInARun; ++i) {
    run = cycle[i % cycle.size()].role == Role::kNop ? run + 1 : 0;
  }
  return run >= kNopsInARun;
}

absl::flat_hash_set<Place> Written(const Cycle& cycle) {
  absl::flat_hash_set<Place> written;
  for (const Effect& effect : cycle) written.insert(effect.writes.begin(), effect.writes.end());
  return written;
}

// Runs the cycle `turns` times, and spreads a mark from each instruction's inputs to its outputs.
// `marked` holds the marked places, and `is_source` picks instructions that always mark their
// outputs. `visit` is told whether each instruction has the mark.
template <typename Source, typename Visit>
void Spread(const Cycle& cycle, absl::flat_hash_set<Place>& marked, size_t turns, Source is_source,
            Visit visit) {
  for (size_t i = 0; i < turns * cycle.size(); ++i) {
    const Effect& effect = cycle[i % cycle.size()];
    const bool has_mark =
        is_source(effect) || std::any_of(effect.reads.begin(), effect.reads.end(),
                                         [&](Place p) { return marked.contains(p); });
    for (const Place place : effect.writes) {
      if (has_mark) {
        marked.insert(place);
      } else {
        marked.erase(place);
      }
    }
    visit(effect, has_mark);
  }
}

// Whether some value depends on its own earlier value. If none does, the loop forgets the state
// that it started with within a few turns.
bool CarriesComputation(const Cycle& cycle) {
  absl::flat_hash_set<Place> marked = Written(cycle);
  Spread(
      cycle, marked, marked.size() + 1, [](const Effect&) { return false; },
      [](const Effect&, bool) {});
  return !marked.empty();
}

// The length of the cycle's shortest repeating part, since a compiler may have unrolled the loop.
size_t RolledLength(const Cycle& cycle) {
  std::vector<std::tuple<Role, bool, bool, size_t>> shapes;
  for (const Effect& e : cycle) {
    if (e.branches || !e.writes.empty())
      shapes.emplace_back(e.role, e.loads, e.branches, e.writes.size());
  }
  for (ptrdiff_t length = 1; 2 * length <= std::ssize(shapes); ++length) {
    if (std::ssize(shapes) % length == 0 &&
        std::equal(shapes.begin() + length, shapes.end(), shapes.begin()))
      return length;
  }
  return cycle.size();
}

bool ExitsOnLoad(const Cycle& cycle) {
  const absl::flat_hash_set<Place> written = Written(cycle);
  const auto loads = [&](const Effect& effect) {
    return effect.loads || std::any_of(effect.reads.begin(), effect.reads.end(), [&](Place place) {
             return IsStackSlot(place) && !written.contains(place);
           });
  };
  absl::flat_hash_set<Place> marked;
  bool exits = false;
  Spread(cycle, marked, 2, loads,
         [&](const Effect& e, bool has_mark) { exits |= e.branches && has_mark; });
  return exits;
}

}  // namespace

std::optional<PollLoop> FindPollLoop(ElfFile& file, Address address, bool is_return) {
  PollLoop loop{};
  Cycle cycle = ShortestCycle(file, address, is_return, loop.instructions);
  ResolveSyscalls(cycle);
  if (cycle.empty() || Has(cycle, Role::kWork)) return std::nullopt;
  loop.timed = Has(cycle, Role::kClock);
  if (Has(cycle, Role::kPause) || Has(cycle, Role::kYield) || HasRunOfNops(cycle)) return loop;

  // A bare retry around an atomic is not a wait. Lock-free code makes progress that way, and mostly
  // succeeds at the first try.
  if (Has(cycle, Role::kSwap) ||
      RolledLength(cycle) > (loop.timed ? kMaxClockLoop : kMaxBareLoop) ||
      CarriesComputation(cycle)) {
    return std::nullopt;
  }
  return loop.timed || ExitsOnLoad(cycle) ? std::optional(loop) : std::nullopt;
}

bool IsAtPause(ElfFile& file, Address address) {
  // An interrupt mostly arrives just after a slow instruction. These are the lengths of pauses.
  return std::ranges::any_of(std::array{0U, 2U, 3U, 4U, 5U}, [&](uint64_t back) {
    const auto one = Instruction::At(file, address - back);
    return one && !one->IsCall() && !one->Slot() && (back == 0 || one->next() == address) &&
           EffectOf(file, *one).role == Role::kPause;
  });
}

bool IsInWorkingLoop(ElfFile& file, Address address) {
  constexpr uint64_t kLongestLoop = 160;
  auto one = Instruction::At(file, address);
  if (one && (one->info.attributes & ZYDIS_ATTRIB_HAS_REP) != 0) return true;
  while (one && one->address - address < kLongestLoop &&
         !(one->IsBranch() && one->Target().value_or(UINT64_MAX) <= address)) {
    one = Instruction::At(file, one->next());
  }
  const Address start = one && one->IsBranch() ? one->Target().value_or(0) : 0;
  if (!one || one->address - start > kLongestLoop) return false;
  const Address end = one->address;
  bool works = false;
  // The body must have no branches, which rules out a loop that polls several queues.
  for (one = Instruction::At(file, start); one && one->address < end;
       one = Instruction::At(file, one->next())) {
    if (one->IsCall() || one->Successors() != std::vector{one->next()}) return false;
    works = works || EffectOf(file, *one).role == Role::kWork;
  }
  return works;
}

}  // namespace spind
