#include "daemon/ingest/parked_captures.h"

#include <algorithm>
#include <variant>

namespace spind {
namespace {

constexpr auto kLongestCapture = std::chrono::seconds(3);

}  // namespace

bool ParkedCaptures::HasHung(const std::optional<Lane>& lane) {
  return lane && Clock::now() - lane->since > kLongestCapture;
}

bool ParkedCaptures::Want(uid_t user, uint64_t wait_id) {
  const auto blocks_user = [user](const auto& lane) { return HasHung(lane) && lane->user == user; };
  if (std::ranges::any_of(lanes_, blocks_user) || std::ranges::all_of(lanes_, HasHung))
    return false;
  wanted_[user].push_back(wait_id);
  return true;
}

void ParkedCaptures::Start() {
  for (auto entry = wanted_.begin(); entry != wanted_.end();) {
    const auto here = entry++;
    const uid_t user = here->first;
    auto* const free = std::ranges::find_if(lanes_, [](const auto& lane) { return !lane; });
    if (free == lanes_.end()) return;
    if (std::ranges::any_of(lanes_,
                            [user](const auto& lane) { return lane && lane->user == user; }))
      continue;
    *free = Lane{user, Clock::now()};
    pool_.Run(
        [stacks = stacks_, lane = static_cast<uint32_t>(free - lanes_.begin()),
         wait_ids = std::move(wanted_.extract(here).mapped())] {
          stacks.Capture(lane, wait_ids);
          return std::monostate();
        },
        [this, free](std::monostate /*done*/) {
          free->reset();
          Start();
        });
  }
}

bool ParkedCaptures::busy() const {
  return std::ranges::any_of(lanes_, [](const auto& lane) { return lane && !HasHung(lane); });
}

}  // namespace spind
