#pragma once

#include "daemon/resolve/modules.h"
#include "daemon/resolve/python_code.h"
#include "daemon/resolve/symbolizer.h"

namespace spind {

// Makes stacks from raw frames, and remembers what the kernel has announced under its hashes.
class StackStore {
 public:
  StackStore(Modules& modules, Symbolizer& symbolizer, size_t max_bytes);

  // Past the limit on memory, a new stack keeps only its innermost frames, which decide on spin.
  Stack Intern(const RawStack& raw);

  void Announce(const AnnouncedStack& stack);
  void Announce(const AnnouncedCode& code);
  SampleContext ContextOf(const abi::SampleKey& key) const;

  // What has been announced cannot be freed until the kernel has been told to forget it. Age drops
  // what was announced before the last time that it was called.
  bool HoldsTooMuch() const;
  void Age();

  // Frees what nothing else refers to.
  void Sweep();
  size_t bytes() const;
  void set_max_bytes(size_t bytes) { max_bytes_ = bytes; }

 private:
  using LocationKey = std::tuple<Location::Kind, ModuleId, uint64_t, bool>;
  using NodeKey = std::pair<const StackNode*, const Location*>;

  struct Announced {
    absl::flat_hash_map<uint64_t, Stack> stacks;
    absl::flat_hash_map<uint64_t, std::unique_ptr<PythonCode>> codes;
    size_t code_bytes = 0;
  };

  LocationRef Locate(Location::Kind kind, const ModuleRef& module, uint64_t offset, bool is_return);
  LocationRef Locate(const abi::PythonFrame& frame);
  bool IsEvalLoop(const abi::NativeFrame& frame) const;
  Stack Push(const Stack& caller, const LocationRef& location);

  Modules& modules_;
  Symbolizer& symbolizer_;
  size_t max_bytes_;
  absl::flat_hash_map<LocationKey, LocationRef> locations_;
  absl::flat_hash_map<NodeKey, Stack> nodes_;
  std::array<Announced, 2> announced_;  // under the kernel's present salt, and its last
};

CallKey ToCallKey(const abi::Call& call);

}  // namespace spind
