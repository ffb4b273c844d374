// The frames of a stack that a person would point at. Each is null if the stack has none.
#pragma once

#include <map>

#include "lib/profile/stacks.h"

namespace spind {

using Frames = std::vector<const v1::Frame*>;

const v1::Frame* InnermostPython(const Frames& frames);

// What the thread runs, leaving out the kernel, and the interpreter if Python frames are known.
const v1::Frame* RunningFunction(const Frames& frames);

// A native frame that is not the interpreter, nor the C or C++ library's plumbing.
bool IsOwnNative(const v1::Frame& frame);

// The innermost line of the user's own: Python outside packages and the standard library, or else
// any Python, or else native code outside the system's and the environment's libraries.
const v1::Frame* OwnLine(const Frames& frames);

// What `line` ran: the innermost function below it that has a name and is no plumbing, or else
// the best that there is.
const v1::Frame* CalleeOf(const Frames& frames, const v1::Frame* line);

// The packages that are being imported, outermost first.
struct ImportInProgress {
  std::string package;
  bool installed;  // as opposed to standard, or the user's own
};
std::vector<ImportInProgress> ImportsIn(const Frames& frames);
bool IsImportMachinery(const v1::Frame& frame);
// The one that time is charged to. Empty outside an import.
std::string PackageBeingImported(const Frames& frames);

// Whether the kernel is bringing in fresh memory, or taking it back.
enum class MemoryWork { kNone, kFault, kUnmap };
MemoryWork MemoryWorkOf(const Frames& frames);

// The same for all the lines of a function.
using FunctionKey = std::tuple<std::string_view, std::string_view, std::string_view>;
FunctionKey KeyOf(const v1::Frame& frame);

// Seconds by frame, for finding where most of them went.
class Tally {
 public:
  void Add(const v1::Frame* frame, double seconds);

  // The heaviest line of the heaviest function.
  const v1::Frame* Heaviest() const;
  // The same, but only if that function has a third of all the time.
  const v1::Frame* Main() const;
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
