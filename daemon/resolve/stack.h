// Stacks as the history keeps them. Equal stacks are one object, and share their outer frames.
#pragma once

#include <optional>

#include "daemon/resolve/module.h"

namespace spind {

// One place in code.
struct Location {
  enum class Kind { kNative, kKernel, kTruncated };

  Kind kind;
  std::shared_ptr<const Module> module;
  uint64_t offset = 0;  // an address, in the kernel
  bool is_return = false;

  // Empty until a reader has looked, and for good if it cannot.
  std::optional<internal::CodeFacts> facts;
};

using LocationRef = std::shared_ptr<Location>;

struct StackNode {
  std::shared_ptr<const StackNode> caller;
  LocationRef location;
};

// The leaf. Null is no stack.
using Stack = std::shared_ptr<const StackNode>;

// Stands in for a stack that is not complete yet.
struct LateStack {
  bool done = false;
  Stack stack;
};

}  // namespace spind
