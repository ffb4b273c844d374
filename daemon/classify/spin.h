#pragma once

#include <string_view>

#include "daemon/model/stack.h"
#include "lib/profile/kinds.h"

namespace spind {

// What a thread was doing when it was sampled on a CPU.
struct Activity {
  enum class Kind { kWork, kSpin, kUnclassified };

  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 that orderings are compared with
  auto operator<=>(const Activity&) const = default;

  Kind kind = Kind::kWork;
  // These are set only for spin.
  std::string_view runtime;
  std::string_view library;
  SpinKind spin_kind = SpinKind::kUnknown;
};

// The string views in the result stay valid as long as the stack does.
Activity ActivityOf(const Stack& stack);

// Whether the stack is spin only because it is in a yield. A thread that works may also yield now
// and then, without waiting for anything.
bool OnlyYields(const Stack& stack);

// Returns the kind of a wait at `node`, in a runtime with a team of threads. A worker is idle if
// none of the program's frames called the runtime, unless it is at its team's barrier.
SpinKind KindInTeam(const StackNode* node);

}  // namespace spind
