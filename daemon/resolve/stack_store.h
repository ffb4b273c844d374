#pragma once

#include "daemon/resolve/modules.h"
#include "daemon/resolve/python_code.h"
#include "daemon/resolve/symbolizer.h"

namespace spind {

// Makes stacks from raw frames, and remembers what the kernel has announced under its hashes.
class StackStore {
 public:
  StackStore(Modules& modules, Symbolizer& symbolizer, size_t max_bytes);

  // Past the memory limit, a new stack keeps only its innermost frames, which are enough to tell
  // spin from work. Past twice the limit, this returns null.
  Stack Intern(const RawStack& raw);

  void Announce(const AnnouncedStack& stack);
  void Announce(const AnnouncedCode& code);
  SampleContext ContextOf(const abi::SampleKey& key) const;

  // We cannot free announced stacks and code until the kernel has been told to forget them.
  // HoldsTooMuch says when to tell it. Age then drops what was announced before the previous Age.
  bool HoldsTooMuch() const;
  void Age();

  // Frees what nothing else refers to.
  void Sweep();
  size_t bytes() const;
  // How many stacks the memory limit has cut short.
  uint64_t shortened() const { return shortened_; }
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
  LocationRef Locate(std::shared_ptr<const abi::WaitObject> object);
  bool IsEvalLoop(const abi::NativeFrame& frame) const;
  Stack Push(const Stack& caller, const LocationRef& location);

  Modules& modules_;
  Symbolizer& symbolizer_;
  size_t max_bytes_;
  uint64_t shortened_ = 0;
  size_t objects_ = 0;  // these two are of the locations
  size_t extra_bytes_ = 0;
  absl::flat_hash_map<LocationKey, LocationRef> locations_;
  absl::flat_hash_map<NodeKey, Stack> nodes_;
  std::array<Announced, 2> announced_;  // under the kernel's current salt, and its previous one
};

CallKey ToCallKey(const abi::Call& call);

}  // namespace spind
