// Stacks as the history keeps them. Equal stacks are one object, and share their outer frames.
#pragma once

#include <array>
#include <optional>

#include "daemon/model/module.h"
#include "lib/catalog/probes.h"

namespace spind {

// One place in code.
struct Location {
  enum class Kind { kNative, kKernel, kPython, kTruncated };

  Kind kind;
  std::shared_ptr<const Module> module;
  uint64_t offset = 0;  // an address, in the kernel
  bool is_return = false;

  // Empty until a reader has looked, and for good if it cannot.
  std::optional<internal::CodeFacts> facts;
  internal::Name name;
};

using LocationRef = std::shared_ptr<Location>;

struct StackNode {
  std::shared_ptr<const StackNode> caller;
  LocationRef location;
};

// The leaf. Null is no stack.
using Stack = std::shared_ptr<const StackNode>;

using Shape = std::array<uint32_t, 3>;

struct CallKey {
  auto operator<=>(const CallKey&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const CallKey& key) {
    return Hash::combine(std::move(hash), key.probe_id, key.shape.value_or(Shape()));
  }

  ProbeId probe_id = 0;
  std::optional<Shape> shape;
};

// A stack, with what else was true when it was taken.
struct SampleContext {
  bool operator==(const SampleContext&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const SampleContext& context) {
    return Hash::combine(std::move(hash), context.stack, context.waker, context.call,
                         context.own_call);
  }

  Stack stack;
  ThreadKey waker{};
  // The BLAS call that the thread is in; or else the latest in its process, which it may serve.
  CallKey call;
  bool own_call = false;
};

// Stands in for a trace that is still to come. Until `done`, it may hold a provisional one.
struct PendingContext {
  bool done = false;
  SampleContext context;
};

using PendingContextRef = std::shared_ptr<PendingContext>;

}  // namespace spind
