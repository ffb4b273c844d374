#include "daemon/catalog/runtimes.h"

#include <array>

namespace spind {
namespace {

constexpr std::array kRuntimes = {
    Runtime{"other", "", "unknown", "unknown"},
    // Only the idle loop has a timeout. Inside a call, OpenBLAS waits for as long as it takes.
    Runtime{"openblas", "openblas_get_num_threads", "idle", "sync", "blas_thread_init",
            "blas_thread_server"},
    // BLIS has no pool between calls.
    Runtime{"blis", "bli_thread_get_num_threads", "sync", "sync"},
    Runtime{"mkl", "mkl_serv_get_max_threads", "unknown", "unknown"},
    // LLVM's and Intel's runtimes export libgomp's interface too.
    Runtime{"libomp", "__kmpc_fork_call", "unknown", "unknown"},
    Runtime{"libgomp", "GOMP_parallel", "unknown", "unknown"},
};

}  // namespace

const Runtime& RuntimeOf(RuntimeId id) { return kRuntimes[id < kRuntimes.size() ? id : 0]; }

RuntimeId RuntimeMarkedBy(std::string_view symbol) {
  if (symbol.starts_with("scipy_")) symbol.remove_prefix(std::string_view("scipy_").size());
  for (RuntimeId id = 1; id < kRuntimes.size(); ++id) {
    if (!symbol.starts_with(kRuntimes[id].marker)) continue;
    const std::string_view suffix = symbol.substr(kRuntimes[id].marker.size());
    if (suffix.empty() || suffix == "64_" || suffix == "_64") return id;
  }
  return 0;
}

}  // namespace spind
