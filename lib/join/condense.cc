#include <numeric>
#include <set>

#include "lib/join/join.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/roles.h"
#include "lib/profile/stack_sums.h"
#include "lib/profile/sums.h"

namespace spind {
namespace {

// The target, and then in turn the processes that are longest on the path and that spin most.
std::vector<bool> ChooseProcesses(const v1::Profile& profile, size_t most) {
  const std::vector<ThreadOf> threads = NumberThreads(profile);
  std::map<const v1::Process*, double> on_path;
  for (const v1::StackTime& time : profile.stacks().path())
    on_path[threads[time.thread()].process] += time.seconds();
  const auto& processes = profile.processes();
  std::vector<int> by_path(processes.size());
  std::iota(by_path.begin(), by_path.end(), 0);
  std::vector<int> by_spin = by_path;
  std::ranges::stable_sort(by_path, std::greater(), [&](int i) {
    return std::pair(IsTarget(profile, processes[i]), on_path[&processes[i]]);
  });
  std::ranges::stable_sort(by_spin, std::greater(),
                           [&](int i) { return processes[i].time().spin_s(); });
  std::vector<bool> kept(processes.size());
  size_t count = 0;
  for (size_t turn = 0; turn < 2 * kept.size() && count < most; ++turn) {
    const int index = (turn % 2 == 0 ? by_path : by_spin)[turn / 2];
    count += kept[index] ? 0 : 1;
    kept[index] = true;
  }
  return kept;
}

void Fold(const v1::Process& process, v1::Process& stand_in) {
  if (stand_in.threads().empty()) {
    stand_in.set_comm(process.comm());
    stand_in.set_uid(process.uid());
    stand_in.set_job(process.job());
    stand_in.set_step(process.step());
    stand_in.set_launcher(process.launcher());
    stand_in.set_start_s(process.start_s());
    stand_in.set_exited(true);
    // One thread for those that matter, and one for the dormant ones.
    stand_in.add_threads()->set_comm(process.comm());
    stand_in.add_threads()->set_comm(process.comm());
    stand_in.mutable_threads(1)->set_dormant(true);
  }
  Add(stand_in, process);
  if (process.pid() != 0) stand_in.set_folded(stand_in.folded() + 1);
  stand_in.set_end_s(std::max(stand_in.end_s(), process.end_s()));
  stand_in.set_exited(stand_in.exited() && process.exited());
  for (const v1::Thread& thread : process.threads()) {
    v1::Thread& sum = *stand_in.mutable_threads(thread.dormant() ? 1 : 0);
    Add(sum, thread);
    if (thread.tid() != 0) sum.set_folded(sum.folded() + 1);
    sum.set_start_s(stand_in.start_s());
    sum.set_end_s(stand_in.end_s());
  }
}

// Returns each thread's new number.
std::vector<uint32_t> FoldProcesses(v1::Profile& profile, size_t most) {
  const std::vector<bool> kept = ChooseProcesses(profile, most);
  google::protobuf::RepeatedPtrField<v1::Process> all;
  all.Swap(profile.mutable_processes());
  uint32_t kept_threads = 0;
  for (int i = 0; i < all.size(); ++i) kept_threads += kept[i] ? all[i].threads_size() : 0;
  std::vector<uint32_t> numbers = {0};
  std::vector<v1::Process> stand_ins;
  std::map<std::tuple<std::string, std::string, bool>, uint32_t> by_name;
  std::set<uint32_t> pids;
  uint32_t last = 0;
  for (int i = 0; i < all.size(); ++i) {
    if (kept[i]) {
      for (int j = 0; j < all[i].threads_size(); ++j) numbers.push_back(++last);
      pids.insert(all[i].pid());
      *profile.add_processes() = std::move(all[i]);
      continue;
    }
    const auto [entry, is_new] =
        by_name.try_emplace({all[i].comm(), all[i].step(), all[i].launcher()}, stand_ins.size());
    Fold(all[i], is_new ? stand_ins.emplace_back() : stand_ins[entry->second]);
    for (const v1::Thread& thread : all[i].threads())
      numbers.push_back(kept_threads + 2 * entry->second + (thread.dormant() ? 2 : 1));
  }
  for (v1::Process& stand_in : stand_ins) *profile.add_processes() = std::move(stand_in);
  const auto drop_folded = [&](auto& list) {
    list.erase(std::remove_if(list.begin(), list.end(),
                              [&](const auto& one) { return !pids.contains(one.pid()); }),
               list.end());
  };
  drop_folded(*profile.mutable_runtimes());
  drop_folded(*profile.mutable_pools());
  return numbers;
}

// Copies the path's stacks. The smaller of them end at the user's line or its MPI routine, where
// many become one.
class PathCopier {
 public:
  PathCopier(const v1::Stacks& old, std::vector<uint32_t> threads)
      : old_(old), threads_(std::move(threads)) {}

  v1::Stacks Copy() {
    constexpr int kMostWhole = 100;
    auto path = old_.path();
    KeepLargest(path, path.size());
    for (int i = 0; i < path.size(); ++i)
      sums_.AddTime(KeyOf(path[i], i < kMostWhole), path[i].seconds());
    *sums_.stacks().mutable_path() = sums_.TakeTimes();
    return std::move(sums_.stacks());
  }

 private:
  StackSums::Key KeyOf(const v1::StackTime& time, bool whole) {
    StackSums::Key key = StackSums::KeyOf(time);
    key.thread = threads_[time.thread()];
    key.woken_by = 0;
    const Frames frames = FramesOf(old_, time.node());
    const v1::Frame* last = whole                        ? nullptr
                            : MpiCall(frames) != nullptr ? MpiCall(frames)
                                                         : OwnLine(frames);
    const auto end = last == nullptr || !PackageBeingImported(frames).empty()
                         ? frames.end()
                         : std::find(frames.rbegin(), frames.rend(), last).base();
    key.node = 0;
    for (auto frame = frames.begin(); frame != end; ++frame) {
      const auto [entry, is_new] = frames_.try_emplace(*frame);
      if (is_new) entry->second = sums_.AddFrame(**frame);
      key.node = sums_.AddNode(key.node, entry->second);
    }
    if (const v1::Object* object = ObjectOf(old_, time)) key.object = sums_.AddObject(*object);
    if (key.link != 0)
      key.link = sums_.AddLink(KeyOf(old_.links(static_cast<int>(key.link) - 1), false));
    return key;
  }

  const v1::Stacks& old_;
  const std::vector<uint32_t> threads_;
  StackSums sums_;
  absl::flat_hash_map<const v1::Frame*, uint32_t> frames_;
};

}  // namespace

void Condense(v1::Profile& profile, uint32_t most_processes) {
  const bool folds = std::cmp_greater(profile.processes_size(), most_processes);
  std::vector<uint32_t> threads = FoldProcesses(profile, most_processes);
  if (folds)
    profile.add_notes(
        "Each node lists only a few of its processes, and sums the rest. --full lists all.");
  profile.clear_phases();
  if (profile.has_stacks())
    *profile.mutable_stacks() = PathCopier(profile.stacks(), std::move(threads)).Copy();
  if (profile.stacks().path().empty()) return;
  profile.mutable_path()->clear_parts();
  if (!profile.has_mpi()) return;
  v1::Mpi& mpi = *profile.mutable_mpi();
  mpi.clear_by_rank();
  mpi.clear_sites();
  mpi.clear_routines();
  for (v1::RankDetail& rank : *mpi.mutable_detail()->mutable_ranks()) rank.clear_timeline();
}

}  // namespace spind
