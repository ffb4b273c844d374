#include "lib/profile/kinds.h"

#include <algorithm>

namespace spind {
namespace {

using std::string_view_literals::operator""sv;

// Each list is in the order of its enum.
constexpr std::array kStateNames = {"work"sv,    "spin"sv,   "runqueue"sv,
                                    "blocked"sv, "import"sv, "unknown"sv};
constexpr std::array kReasonNames = {""sv,      "lock"sv,       "sleep"sv,   "io"sv,   "pipe"sv,
                                     "child"sv, "page_fault"sv, "stopped"sv, "other"sv};
constexpr std::array kSpinNames = {"idle"sv, "sync"sv, "unknown"sv};
constexpr std::array kFrameNames = {"native"sv, "kernel"sv, "python"sv, "marker"sv, "unknown"sv};
constexpr std::array kObjectNames = {"file"sv, "pipe"sv,  "socket"sv, "terminal"sv, "child"sv,
                                     "lock"sv, "mutex"sv, "thread"sv, "set"sv,      "unknown"sv};

// A name that is not listed gives the enum's last value.
template <typename Enum, typename Names>
Enum Named(const Names& names, std::string_view name) {
  return static_cast<Enum>(std::find(names.begin(), names.end() - 1, name) - names.begin());
}

}  // namespace

const char* NameOf(State state) { return kStateNames[static_cast<size_t>(state)].data(); }
const char* NameOf(WaitReason reason) { return kReasonNames[static_cast<size_t>(reason)].data(); }
const char* NameOf(SpinKind kind) { return kSpinNames[static_cast<size_t>(kind)].data(); }
const char* NameOf(FrameKind kind) { return kFrameNames[static_cast<size_t>(kind)].data(); }
const char* NameOf(ObjectKind kind) { return kObjectNames[static_cast<size_t>(kind)].data(); }

State StateNamed(std::string_view name) { return Named<State>(kStateNames, name); }
WaitReason ReasonNamed(std::string_view name) { return Named<WaitReason>(kReasonNames, name); }
SpinKind KindOf(const v1::Spin& spin) { return Named<SpinKind>(kSpinNames, spin.kind()); }
FrameKind KindOf(const v1::Frame& frame) { return Named<FrameKind>(kFrameNames, frame.kind()); }
ObjectKind KindOf(const v1::Object& object) {
  return Named<ObjectKind>(kObjectNames, object.kind());
}

}  // namespace spind
