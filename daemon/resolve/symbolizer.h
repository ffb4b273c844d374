#pragma once

#include "daemon/base/blocking_pool.h"
#include "daemon/model/stack.h"
#include "daemon/resolve/kernel_symbols.h"
#include "daemon/resolve/readers.h"

namespace spind {

// Has each new location looked at once: whether it polls, and what it is called. That happens soon
// after it is first sampled, so that its name outlives the file and the process.
class Symbolizer {
 public:
  // Names have their own readers. They can be slow, and must not hold up probes and walks.
  Symbolizer(BlockingPool& pool, Readers& quick, Readers& slow)
      : pool_(pool), quick_(quick), slow_(slow) {}

  void Add(const ModuleRef& module, const LocationRef& location);
  void AskAll();

  // Whether a question about code that `user` runs is still open. Root means anyone.
  bool Busy(uid_t user) const;

 private:
  using Locations = std::vector<LocationRef>;

  void Classify(const ModuleRef& module, const Locations& locations);
  void Name(const ModuleRef& module, const Locations& locations,
            std::shared_ptr<const Fd> perf_map);
  void NameJitCode(const ModuleRef& module, const Locations& locations);
  void NameKernelCode();
  void Close(uid_t user);

  BlockingPool& pool_;
  Readers& quick_;
  Readers& slow_;
  absl::flat_hash_map<ModuleRef, Locations> new_;
  Locations new_in_kernel_;
  std::optional<KernelSymbols> kernel_symbols_;
  bool reading_kernel_symbols_ = false;
  absl::flat_hash_map<uid_t, int> open_questions_;
};

}  // namespace spind
