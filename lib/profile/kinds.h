// The closed sets of values in a profile. Saved files and JSON hold them as strings, and this is
// the only place that converts them. A string from a later release becomes kUnknown or kOther.
#pragma once

#include <array>

#include "spind/v1/profile.pb.h"

namespace spind {

// kImport is only for the parts of a main thread, where all time inside `import` is one part.
enum class State { kWork, kSpin, kRunqueue, kBlocked, kImport, kUnknown };

// The states that a thread can be in. Each one's value is its index here.
inline constexpr std::array kStates = {State::kWork, State::kSpin, State::kRunqueue,
                                       State::kBlocked};

// kNone is for time that is not blocked.
enum class WaitReason { kNone, kLock, kSleep, kIo, kPipe, kChild, kPageFault, kStopped, kOther };

// Idle spin waits for a dispatch. Sync spin waits for other threads during a dispatch.
enum class SpinKind { kIdle, kSync, kUnknown };

// A marker is not a function. It stands where frames are missing.
enum class FrameKind { kNative, kKernel, kPython, kMarker, kUnknown };

enum class ObjectKind {
  kFile,
  kPipe,
  kSocket,
  kTerminal,
  kChild,
  kLock,
  kMutex,
  kThread,
  kSet,
  kUnknown
};

const char* NameOf(State state);
const char* NameOf(WaitReason reason);
const char* NameOf(SpinKind kind);
const char* NameOf(FrameKind kind);
const char* NameOf(ObjectKind kind);

State StateNamed(std::string_view name);
WaitReason ReasonNamed(std::string_view name);
SpinKind KindOf(const v1::Spin& spin);
FrameKind KindOf(const v1::Frame& frame);
ObjectKind KindOf(const v1::Object& object);

template <typename Message>
State StateOf(const Message& message) {
  return StateNamed(message.state());
}

template <typename Message>
WaitReason ReasonOf(const Message& message) {
  return ReasonNamed(message.reason());
}

}  // namespace spind
