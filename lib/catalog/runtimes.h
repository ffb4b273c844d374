// The numerical and threading runtimes. A library is known by its exports and its contents, never
// by its file name.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace spind {

// 0 is code that belongs to no known runtime. Where a library has the markers of two, the lower
// id is the right one.
using RuntimeId = uint32_t;

// How a runtime waits, and so how its spin is found and told apart. docs/spin.md has the rules.
enum class Waiting {
  kNever,
  kIdleIfTimed,  // only the pool's wait for a job has a timeout
  kInCalls,      // it has no pool between calls
  kTeam,         // a team of threads, with tight loops
  kTasks,        // the same, but its loops look for tasks too, and workers do not wait at a join
  kProgress,     // it polls a progress engine inside blocking calls
};

struct Runtime {
  std::string_view name;
  // Lists, with spaces between. Any one of these exports marks a library.
  std::string_view markers;
  Waiting waiting = Waiting::kNever;
  // The environment variables that it obeys.
  std::string_view settings;
  // The text that comes before its version in its constants.
  std::string_view version_after;
  // Or an export that is the version, or whose first reference is to it.
  std::string_view version_symbol;
  // Text that marks it, in a BLAS that hides its exports or a library that has the same ones.
  std::string_view signature;
  // Several libraries make up one copy. The first marker is that of its threading layer.
  bool in_parts = false;
  // An export that gives away a stripped function, by taking its address or by jumping to it.
  std::string_view giveaway;
  std::string_view given_away;
};

std::span<const Runtime> Runtimes();

// Any id is safe: an unknown one gives runtime 0.
const Runtime& RuntimeOf(RuntimeId id);
RuntimeId RuntimeNamed(std::string_view name);
RuntimeId RuntimeMarkedBy(std::string_view symbol);

// The threading layer that a BLAS gives away by an import that starts with `symbol`. The first
// holds.
struct Layer {
  std::string_view symbol;
  std::string_view name;
};
std::span<const Layer> Layers();

// What a function means when it is on a stack.
enum class WaitFrame {
  kNone,
  kPause,        // a yield or a clock, which any wait may call
  kTeamBarrier,  // a worker waits for its team here, not for a job
  kBlocking,     // it polls until a peer acts
  kMovesData,    // inside such a wait, this is work
};
WaitFrame WaitFrameOf(std::string_view function);

// The only environment variables of a job that are ever kept.
bool IsSetting(std::string_view variable);
bool Obeys(const Runtime& runtime, std::string_view variable);

}  // namespace spind
