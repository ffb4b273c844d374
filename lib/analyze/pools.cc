
#include "lib/analyze/analyze.h"
#include "lib/profile/landmarks.h"

namespace spind {
namespace {

constexpr int kMaxPools = 256;

void WriteCreation(const Frames& frames, v1::Pool& pool) {
  for (const v1::Frame* frame : frames) {
    if (!IsImportMachinery(*frame) && !frame->interpreter()) *pool.add_created_by() = *frame;
  }
  for (const ImportInProgress& one : ImportsIn(frames)) {
    if (std::count(pool.imports().begin(), pool.imports().end(), one.package) == 0)
      pool.add_imports(one.package);
  }
}

}  // namespace

void AddPools(v1::Profile& profile) {
  const v1::Stacks& stacks = profile.stacks();
  const std::vector<ThreadOf> threads = NumberThreads(profile);
  std::vector<Tally> entries(threads.size());
  for (const v1::StackTime& time : stacks.times()) {
    const Frames frames = FramesOf(stacks, time.node());
    if (frames.empty() || KindOf(*frames.front()) == FrameKind::kMarker) continue;
    const auto entry = std::find_if(frames.begin(), frames.end(), [](const v1::Frame* f) {
      return IsPython(*f) || IsOwnNative(*f);
    });
    if (entry != frames.end()) entries[time.thread()].Add(*entry, time.seconds());
  }

  // Threads are one pool if they run the same function, and were started at the same place.
  std::map<std::tuple<const v1::Process*, FunctionKey, uint32_t>, v1::Pool*> pools;
  for (int number = 1; number < std::ssize(threads); ++number) {
    const auto& [process, thread] = threads[number];
    const v1::Frame* entry = entries[number].Heaviest();
    const uint32_t creator = number <= stacks.creators_size() ? stacks.creators(number - 1) : 0;
    if (thread->tid() == process->pid() || (entry == nullptr && creator == 0)) continue;
    v1::Pool*& pool = pools[{process, entry != nullptr ? KeyOf(*entry) : FunctionKey(), creator}];
    if (pool == nullptr) {
      if (profile.pools_size() == kMaxPools) continue;
      pool = profile.add_pools();
      pool->set_pid(process->pid());
      if (entry != nullptr) *pool->mutable_frame() = *entry;
      WriteCreation(FramesOf(stacks, creator), *pool);
    }
    pool->add_tids(thread->tid());
  }
}

}  // namespace spind
