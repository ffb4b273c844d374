#include "lib/join/job_path.h"

#include "lib/catalog/mpi.h"
#include "lib/mpi/mpi.h"
#include "lib/profile/mpi_spots.h"

namespace spind {
namespace {

bool IsPoll(const v1::StackTime& time, MpiSpots& spots) {
  const MpiSpot& spot = spots.At(time.node());
  return spot.inside && !IsMpiInit(spot.routine) && !IsWorkInMpi(StateOf(time), ReasonOf(time));
}

// Adds a link for the largest poll on a member's path. Returns its number, or 0 if there is none.
uint32_t AddWait(const v1::Profile& member, const Combiner::Numbers& numbers, v1::Stacks& stacks) {
  MpiSpots spots(member.stacks());
  std::map<std::pair<std::string_view, const v1::Frame*>, double> sites;
  std::pair<double, const v1::StackTime*> largest;
  for (const v1::StackTime& time : member.stacks().path()) {
    if (!IsPoll(time, spots)) continue;
    const MpiSpot& spot = spots.At(time.node());
    largest = std::max(largest, {sites[{spot.routine, spot.line}] += time.seconds(), &time});
  }
  if (largest.second == nullptr) return 0;
  v1::StackTime& link = *stacks.add_links() = numbers.Of(*largest.second);
  link.clear_seconds();
  link.clear_link();
  link.set_inferred(true);
  return stacks.links_size();
}

}  // namespace

JobPath::JobPath(const std::vector<v1::Profile>& members,
                 const std::vector<Combiner::Numbers>& numbers, size_t chief, v1::Profile& sum)
    : numbers_(numbers[chief]) {
  constexpr size_t kMostDonors = 8;
  // A node waits for others only while all its ranks do.
  std::map<std::pair<std::string_view, uint32_t>, double> late_s;
  for (const v1::Rank& rank : sum.mpi().by_rank())
    late_s[{rank.host(), rank.pid()}] = rank.late_s();
  std::vector<std::pair<double, size_t>> others;
  double own_late_s = 0;
  for (size_t i = 0; i < members.size(); ++i) {
    std::optional<double> least_s;
    for (const v1::Process& process : members[i].processes()) {
      const auto found = late_s.find({process.host(), process.pid()});
      if (found != late_s.end()) least_s = std::min(found->second, least_s.value_or(found->second));
    }
    if (least_s && i != chief) others.emplace_back(*least_s, i);
    if (i == chief) own_late_s = least_s.value_or(0);
  }
  std::ranges::sort(others);

  MpiSpots spots(members[chief].stacks());
  polls_.resize(numbers_.nodes.size());
  useful_.resize(numbers_.nodes.size());
  double polls_s = 0;
  double useful_s = 0;
  for (const v1::StackTime& time : members[chief].stacks().path()) {
    if (IsPoll(time, spots)) polls_[time.node()] = true, polls_s += time.seconds();
    if (time.node() != 0 && !spots.At(time.node()).inside)
      useful_[time.node()] = true, useful_s += time.seconds();
  }
  if (others.empty()) return;
  const auto& [most_late_s, waiter] = others.back();
  other_wait_ = AddWait(members[waiter], numbers[waiter], *sum.mutable_stacks());
  if (other_wait_ != 0 && useful_s > 0) awaited_share_ = std::min(1.0, most_late_s / useful_s);
  // The rank that is awaited may be one that we do not have.
  if (!HasAllRanks(sum) || sum.mpi().mixed()) return;
  own_wait_ = AddWait(members[chief], numbers_, *sum.mutable_stacks());
  for (size_t i = 0; i < std::min(kMostDonors, others.size()); ++i)
    AddDonors(members[others[i].second], numbers[others[i].second]);
  if (polls_s > 0 && donated_s_ > 0) late_share_ = std::min(1.0, own_late_s / polls_s);
}

void JobPath::AddDonors(const v1::Profile& member, const Combiner::Numbers& numbers) {
  MpiSpots spots(member.stacks());
  const std::vector<ThreadOf> threads = NumberThreads(member);
  for (const v1::StackTime& time : member.stacks().path()) {
    if (time.unknown() || spots.At(time.node()).inside ||
        threads[time.thread()].process->launcher() ||
        !PackageBeingImported(FramesOf(member.stacks(), time.node())).empty())
      continue;
    v1::StackTime& donor = *donors_.Add() = numbers.Of(time);
    donor.set_link(own_wait_);
    donor.set_inferred(true);
    donated_s_ += time.seconds();
  }
}

JobPath::Times JobPath::From(const Times& own) const {
  StackSums sums;
  double late_s = 0;
  for (const v1::StackTime& time : own) {
    StackSums::Key key = StackSums::KeyOf(numbers_.Of(time));
    const bool polls = polls_[time.node()] && !IsWorkInMpi(key.state, key.reason);
    const double moved_s = time.seconds() * (polls                  ? late_share_
                                             : useful_[time.node()] ? awaited_share_
                                                                    : 0);
    if (moved_s < time.seconds()) sums.AddTime(key, time.seconds() - moved_s);
    if (polls) late_s += moved_s;
    if (polls || moved_s <= 0) continue;
    key.link = other_wait_;
    key.inferred = true;
    sums.AddTime(key, moved_s);
  }
  for (const v1::StackTime& donor : donors_) {
    if (late_s > 0) sums.AddTime(StackSums::KeyOf(donor), donor.seconds() * late_s / donated_s_);
  }
  return sums.TakeTimes();
}

}  // namespace spind
