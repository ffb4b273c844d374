// The frames of a stack that a person would point at. Each is null if the stack has none.
#pragma once

#include <map>

#include "proto/common/stacks.h"

namespace spind {

using Frames = std::vector<const v1::Frame*>;

const v1::Frame* InnermostPython(const Frames& frames);

// What the thread runs, leaving out the kernel, and the interpreter if Python frames are known.
const v1::Frame* RunningFunction(const Frames& frames);

// A native frame that is not the interpreter, nor the C or C++ library's plumbing.
bool IsOwnNative(const v1::Frame& frame);

// The same for all the lines of a function.
using FunctionKey = std::tuple<std::string_view, std::string_view, std::string_view>;
FunctionKey KeyOf(const v1::Frame& frame);

// Seconds by frame, for finding where most of them went.
class Tally {
 public:
  void Add(const v1::Frame* frame, double seconds);

  // The heaviest line of the heaviest function.
  const v1::Frame* Heaviest() const;
  double seconds() const { return seconds_; }

 private:
  std::map<const v1::Frame*, double> by_frame_;
  double seconds_ = 0;
};

template <typename Messages>
void KeepLargest(Messages& messages, int count) {
  std::stable_sort(messages.pointer_begin(), messages.pointer_end(),
                   [](const auto* a, const auto* b) { return a->seconds() > b->seconds(); });
  while (messages.size() > count) messages.RemoveLast();
}

}  // namespace spind
