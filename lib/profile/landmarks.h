// Finds the frames of a stack that a person would point at. The result is null if there is none.
#pragma once

#include <map>

#include "lib/profile/stacks.h"

namespace spind {

using Frames = std::vector<const v1::Frame*>;

inline bool IsNamed(const v1::Frame& frame) {
  return frame.name().find("+0x") == std::string::npos;
}

// The `library` of JIT code.
inline constexpr std::string_view kJitLibrary = "[anonymous]";

// As in Library.path.
inline std::string_view LibraryOf(const v1::Frame& frame) {
  return IsPython(frame) ? std::string_view("Python") : frame.library();
}

// Whether the report should say how to get a library's missing names.
inline bool LacksManyNames(const v1::Library& library, const v1::Profile& profile) {
  constexpr double kShareOfWork = 0.2;
  constexpr double kLeastSeconds = 0.1;
  return library.unnamed_s() > std::max(kLeastSeconds, kShareOfWork * profile.time().work_s());
}

// Whether it is inlined from the application's source, and not from a header of the system's.
bool IsOwnInlined(const v1::Frame& frame);
Frames FramesWithOwnInlined(const v1::Stacks& stacks, uint32_t node);

const v1::Frame* InnermostPython(const Frames& frames);

// What the thread runs, leaving out the kernel, and the interpreter if Python frames are known.
// Inside MPI, it is the routine.
const v1::Frame* RunningFunction(const Frames& frames);

// Whether a frame is native code outside the interpreter, the loader and the C and C++ libraries.
bool IsOwnNative(const v1::Frame& frame);

// Whether it is outside Python's packages, and the libraries that serve many programs.
bool IsUsersCode(const v1::Frame& frame);
// Whether it came with a package: Python's, or the system's.
bool IsInstalled(const v1::Frame& frame);
// Whether we may advise a change to it. Unlike IsUsersCode, this leaves out installed applications.
bool IsEditable(const v1::Frame& frame);

// Returns the innermost line of the user's own code. We prefer Python outside packages and the
// standard library, then any Python, then named native code of the program or its own libraries.
const v1::Frame* OwnLine(const Frames& frames);
// The frames of the user's own code, from the root down to OwnLine.
Frames OwnCallers(const Frames& frames);

bool IsMpiCall(const v1::Frame& frame);
// The MPI routine that the program called.
const v1::Frame* MpiCall(const Frames& frames);

// Returns what `line` ran: an MPI call, or else the innermost named function below it, outside the
// interpreter and the C and C++ libraries. If there is none, it returns the next best frame.
const v1::Frame* CalleeOf(const Frames& frames, const v1::Frame* line);

// For a wait, the Python function that `line` called says more, as `Pool.map` does.
const v1::Frame* WaitingCallOf(const Frames& frames, const v1::Frame* line);

// The packages that are being imported, outermost first.
struct ImportInProgress {
  std::string package;
  bool installed;  // as opposed to standard, or the user's own
};
std::vector<ImportInProgress> ImportsIn(const Frames& frames);
bool IsImportMachinery(const v1::Frame& frame);
// Returns the package whose import gets this stack's time. Empty outside an import.
std::string PackageBeingImported(const Frames& frames);

// Whether the kernel is bringing in fresh memory, or taking it back.
enum class MemoryWork { kNone, kFault, kUnmap };
MemoryWork MemoryWorkOf(const Frames& frames);

// Identifies a function. All its lines have the same key.
using FunctionKey = std::tuple<std::string_view, std::string_view, std::string_view>;
FunctionKey KeyOf(const v1::Frame& frame);

// Seconds by frame, for finding where most of them went.
class Tally {
 public:
  void Add(const v1::Frame* frame, double seconds);

  // The heaviest line of the heaviest function.
  const v1::Frame* Heaviest() const;
  // Like Heaviest, but null unless that function has at least this share of all the time.
  const v1::Frame* Main(double share = 1.0 / 3) const;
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
