// Stacks as the history keeps them. Equal stacks are one object, and share their outer frames.
#pragma once

#include <array>
#include <optional>

#include "bpf/abi/object.h"
#include "daemon/model/module.h"
#include "lib/catalog/probes.h"

namespace spind {

// One place in code. A location changes only while it is pending; after that, any thread may read
// it. What a thread waited for is kept as a location too, at the leaf of the wait's stack.
struct Location {
  enum class Kind { kNative, kKernel, kPython, kTruncated, kObject };
  enum class Lookup {
    kPending,   // the readers have not answered yet
    kResolved,  // the readers have answered, though the code may have no name
    kFailed,    // the facts, the name or both could not be looked up
  };

  Kind kind;
  std::shared_ptr<const Module> module;
  uint64_t offset = 0;  // in the module's file, or an address for kernel code
  bool is_return = false;

  Lookup lookup = Lookup::kPending;
  std::optional<internal::CodeFacts> facts;  // only for native code that could be read
  internal::Name name;
  std::shared_ptr<const internal::Piece> code;
  size_t extra_bytes = 0;  // for its inlined functions, and for code that it was the first to hold
  std::shared_ptr<const abi::WaitObject> object;
};

using LocationRef = std::shared_ptr<Location>;

struct StackNode {
  std::shared_ptr<const StackNode> caller;
  LocationRef location;
  mutable bool known_final = false;  // saves IsFinal from walking the stack again
};

// A stack is a pointer to its leaf. Null means that there is no stack.
using Stack = std::shared_ptr<const StackNode>;

// Whether none of the stack's locations is pending. Only the event loop may call this.
inline bool IsFinal(const Stack& stack) {
  const StackNode* node = stack.get();
  for (; node != nullptr && !node->known_final; node = node->caller.get()) {
    if (node->location->lookup == Location::Lookup::kPending) return false;
  }
  for (const StackNode* inner = stack.get(); inner != node; inner = inner->caller.get())
    inner->known_final = true;
  return true;
}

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
  // The probed call that the thread is in. Otherwise the latest call in its process, which the
  // thread may be helping with.
  CallKey call;
  bool own_call = false;
};

// Stands for a context that is still to come, because its stack is being walked or its wait is
// still open. An open wait can have a provisional context, which is replaced when the wait ends.
struct PendingContext {
  // An open wait may never end, so a provisional context can count as final.
  bool IsFinal() const { return walks == 0 && spind::IsFinal(context.stack); }

  void Offer(SampleContext offered, bool provisional) {
    if (done) return;
    context = std::move(offered);
    done = !provisional;
  }

  SampleContext context;
  bool done = false;
  int walks = 0;  // how many stack walks are under way for this context
};

using PendingContextRef = std::shared_ptr<PendingContext>;

}  // namespace spind
