#pragma once

#include "daemon/base/user_pools.h"
#include "daemon/model/stack.h"
#include "daemon/resolve/kernel_symbols.h"
#include "daemon/resolve/readers.h"

namespace spind {

// Looks up each new location once, to learn whether it polls and what it is called. We do so soon
// after the location is first sampled, so that its name outlives the file and the process.
class Symbolizer {
 public:
  // Names have their own readers, because looking up a name can be slow and must not hold up probes
  // and walks.
  Symbolizer(UserPools& pools, Readers& quick, Readers& slow)
      : pools_(pools), quick_(quick), slow_(slow) {}

  void Add(const ModuleRef& module, const LocationRef& location);
  void AskAll();
  // Forgets the code that no location holds any more.
  void Sweep();

 private:
  using Locations = std::vector<LocationRef>;

  // Locations of one module that we ask about together. They stay pending until both the facts and
  // the names have been answered.
  struct Batch {
    void Answered(bool well);

    ModuleRef module;
    Locations locations;
    int open_questions = 2;
    bool failed = false;
  };
  using BatchRef = std::shared_ptr<Batch>;

  void Classify(const BatchRef& batch);
  void Name(const BatchRef& batch);
  bool TakeNames(const Batch& batch, const internal::Reply& reply);
  void NameJitCode(const BatchRef& batch);
  void NameFromPerfMap(const BatchRef& batch);
  void NameFromJitFile(const BatchRef& batch, std::shared_ptr<const Fd> file);
  void NameKernelCode();

  UserPools& pools_;
  Readers& quick_;
  Readers& slow_;
  absl::flat_hash_map<ModuleRef, Locations> new_;
  Locations new_in_kernel_;
  absl::flat_hash_map<std::pair<ModuleId, uint64_t>, std::weak_ptr<const internal::Piece>> pieces_;
  std::optional<KernelSymbols> kernel_symbols_;
  bool reading_kernel_symbols_ = false;
};

}  // namespace spind
