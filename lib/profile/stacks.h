// Reading the stacks in a profile.
#pragma once

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "lib/profile/kinds.h"

namespace spind {

struct ThreadOf {
  const v1::Process* process;
  const v1::Thread* thread;
};

// Returns the threads, indexed by their numbers in the stacks. Entry 0 is empty.
inline std::vector<ThreadOf> NumberThreads(const v1::Profile& profile) {
  std::vector<ThreadOf> threads(1);
  for (const v1::Process& process : profile.processes()) {
    for (const v1::Thread& thread : process.threads()) threads.push_back({&process, &thread});
  }
  return threads;
}

// Returns the most lives that overlap at one moment. Each life is a start and an end.
template <typename Time>
uint32_t MostAtOnce(const std::vector<std::pair<Time, Time>>& lives) {
  std::vector<std::pair<Time, int>> changes;
  for (const auto& [start, end] : lives) {
    changes.emplace_back(start, 1);
    changes.emplace_back(end, -1);
  }
  std::sort(changes.begin(), changes.end());
  int alive = 0;
  int most = lives.empty() ? 0 : 1;
  for (const auto& [time, change] : changes) most = std::max(most, alive += change);
  return most;
}

inline uint32_t MostAtOnce(const std::vector<const v1::Thread*>& threads) {
  std::vector<std::pair<double, double>> lives;
  for (const v1::Thread* thread : threads) {
    if (thread->folded() == 0)
      lives.emplace_back(thread->start_s(), thread->start_s() + thread->lifetime_s());
  }
  return MostAtOnce(lives);
}

inline bool NeverWorked(double work_s, double lifetime_s) {
  return work_s < 0.001 && lifetime_s >= 0.01;
}

inline double CpuSeconds(const v1::Ledger& time) { return time.work_s() + time.spin_s(); }

// The time that a thread spent behind other threads or a quota. No change to a job wins back the
// rest of its runqueue time, which a hypervisor stole.
inline double QueuedSeconds(const v1::Thread& thread) {
  return thread.time().runqueue_s() - thread.stolen_s();
}

// Returns a stack's frames, from the root to the leaf.
inline std::vector<const v1::Frame*> FramesWithInlined(const v1::Stacks& stacks, uint32_t node) {
  std::vector<const v1::Frame*> frames;
  for (; node != 0; node = stacks.node_callers(static_cast<int>(node) - 1)) {
    frames.push_back(
        &stacks.frames(static_cast<int>(stacks.node_frames(static_cast<int>(node) - 1))));
  }
  std::reverse(frames.begin(), frames.end());
  return frames;
}

// Leaves out inlined functions. Rules about stacks use this, so that they hold with and without
// debug symbols.
inline std::vector<const v1::Frame*> FramesOf(const v1::Stacks& stacks, uint32_t node) {
  std::vector<const v1::Frame*> frames = FramesWithInlined(stacks, node);
  std::erase_if(frames, std::mem_fn(&v1::Frame::inlined));
  return frames;
}

// Null if the wait's object is not known.
inline const v1::Object* ObjectOf(const v1::Stacks& stacks, const v1::StackTime& time) {
  return time.object() == 0 ? nullptr : &stacks.objects(static_cast<int>(time.object()) - 1);
}

// Returns the waits that lead to an entry of the path, from the first to the last.
inline std::vector<const v1::StackTime*> ChainOf(const v1::Stacks& stacks, uint32_t link) {
  std::vector<const v1::StackTime*> chain;
  for (; link != 0; link = chain.back()->link())
    chain.push_back(&stacks.links(static_cast<int>(link) - 1));
  std::reverse(chain.begin(), chain.end());
  return chain;
}

inline bool IsMain(const ThreadOf& one) {
  return one.thread->tid() != 0 && one.thread->tid() == one.process->pid();
}

inline bool IsPython(const v1::Frame& frame) { return KindOf(frame) == FrameKind::kPython; }

inline constexpr int kLongestChain = 1024;

// Whether every number in the stacks refers to something, and no stack is circular or absurdly
// deep. The functions above rely on it.
inline bool StacksAreSound(const v1::Profile& profile) {
  constexpr int kDeepestStack = 4096;
  constexpr int kMostPhases = 256;
  const v1::Stacks& stacks = profile.stacks();
  const auto nodes = static_cast<uint32_t>(stacks.node_frames_size());
  if (stacks.node_callers_size() != stacks.node_frames_size()) return false;
  std::vector<int> depths(1);
  for (int i = 0; i < stacks.node_frames_size(); ++i) {
    if (stacks.node_callers(i) >= depths.size() ||
        stacks.node_frames(i) >= static_cast<uint32_t>(stacks.frames_size()))
      return false;
    if (depths.emplace_back(depths[stacks.node_callers(i)] + 1) > kDeepestStack) return false;
  }
  const size_t threads = NumberThreads(profile).size();
  const auto is_thread = [&](uint32_t number) { return number != 0 && number < threads; };
  std::vector<int> lengths(1);
  const auto sound = [&](const v1::StackTime& time) {
    return time.node() <= nodes && is_thread(time.thread()) && time.woken_by() < threads &&
           time.seconds() >= 0 && std::cmp_less_equal(time.object(), stacks.objects_size()) &&
           time.link() < lengths.size();
  };
  for (const v1::StackTime& link : stacks.links()) {
    if (!sound(link) || lengths.emplace_back(lengths[link.link()] + 1) > kLongestChain)
      return false;
  }
  const auto all_sound = [&](const v1::Stacks& some) {
    return std::ranges::all_of(some.times(), sound) && std::ranges::all_of(some.path(), sound) &&
           std::ranges::all_of(some.standstill(), sound);
  };
  const auto sound_phase = [&](const v1::PhaseDetail& phase) {
    return std::cmp_equal(NumberThreads(phase.sums()).size(), phase.threads_size() + 1) &&
           std::all_of(phase.threads().begin(), phase.threads().end(), is_thread) &&
           all_sound(phase.sums().stacks());
  };
  const auto sound_meeting = [&](const v1::Meeting& meeting) {
    return is_thread(meeting.thread()) && meeting.node() <= nodes &&
           v1::Meeting::Pace_IsValid(meeting.pace());
  };
  return all_sound(stacks) && std::ranges::all_of(stacks.meetings(), sound_meeting) &&
         stacks.phases_size() == profile.phases_size() && profile.phases_size() <= kMostPhases &&
         std::all_of(stacks.phases().begin(), stacks.phases().end(), sound_phase) &&
         std::all_of(stacks.creators().begin(), stacks.creators().end(),
                     [&](uint32_t node) { return node <= nodes; });
}

}  // namespace spind
