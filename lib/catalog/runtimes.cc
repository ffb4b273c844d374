#include "lib/catalog/runtimes.h"

#include <algorithm>
#include <array>

#include "absl/container/flat_hash_map.h"

namespace spind {
namespace {

constexpr std::string_view kLlvmSettings =
    "OMP_NUM_THREADS OMP_WAIT_POLICY OMP_PROC_BIND OMP_PLACES OMP_DYNAMIC OMP_THREAD_LIMIT "
    "OMP_SCHEDULE KMP_BLOCKTIME KMP_AFFINITY KMP_LIBRARY KMP_USE_YIELD GOMP_CPU_AFFINITY";

constexpr std::array kRuntimes = {
    Runtime{.name = "other"},
    Runtime{.name = "flexiblas",
            .markers = "flexiblas_current_backend",
            .settings = "FLEXIBLAS FLEXIBLAS_NUM_THREADS",
            .version_after = "FlexiBLAS, version "},
    Runtime{.name = "openblas",
            .markers = "openblas_get_num_threads",
            .waiting = Waiting::kIdleIfTimed,
            .settings = "OPENBLAS_NUM_THREADS OPENBLAS_DEFAULT_NUM_THREADS GOTO_NUM_THREADS "
                        "OMP_NUM_THREADS OPENBLAS_THREAD_TIMEOUT OPENBLAS_CORETYPE",
            .version_after = "OpenBLAS ",
            .giveaway = "blas_thread_init",
            .given_away = "blas_thread_server"},
    Runtime{.name = "blis",
            .markers = "bli_thread_get_num_threads",
            .waiting = Waiting::kInCalls,
            .settings = "BLIS_NUM_THREADS BLIS_NT BLIS_JC_NT BLIS_PC_NT BLIS_IC_NT BLIS_JR_NT "
                        "BLIS_IR_NT OMP_NUM_THREADS BLIS_THREAD_IMPL BLIS_ARCH_TYPE",
            .version_symbol = "bli_info_get_version_str",
            .signature = "libblis:"},
    Runtime{.name = "mkl",
            .markers = "mkl_serv_get_max_threads MKL_Get_Max_Threads mkl_serv_get_version "
                       "dll_cpu_version",
            .waiting = Waiting::kInCalls,
            .settings = "MKL_NUM_THREADS MKL_DOMAIN_NUM_THREADS MKL_THREADING_LAYER MKL_DYNAMIC "
                        "OMP_NUM_THREADS",
            .version_symbol = "mkl_serv_get_version",
            .in_parts = true},
    // LLVM's and Intel's runtimes export libgomp's interface too.
    Runtime{.name = "libomp",
            .markers = "__kmpc_fork_call",
            .waiting = Waiting::kTasks,
            .settings = kLlvmSettings,
            .version_after = "OMP version: "},
    Runtime{.name = "libiomp5",
            .waiting = Waiting::kTasks,
            .settings = kLlvmSettings,
            .version_after = "OMP version: ",
            .signature = "Intel(R) OMP version: "},
    Runtime{.name = "libgomp",
            .markers = "GOMP_parallel",
            .waiting = Waiting::kTeam,
            .settings = "OMP_NUM_THREADS OMP_WAIT_POLICY OMP_PROC_BIND OMP_PLACES OMP_DYNAMIC "
                        "OMP_THREAD_LIMIT OMP_SCHEDULE GOMP_SPINCOUNT GOMP_CPU_AFFINITY",
            .giveaway = "GOMP_barrier",
            .given_away = "gomp_team_barrier_wait_end"},
    Runtime{.name = "tbb",
            .markers = "TBB_runtime_interface_version",
            .waiting = Waiting::kTasks,
            .version_symbol = "TBB_runtime_version"},
    Runtime{.name = "openmpi",
            .markers = "ompi_mpi_init",
            .waiting = Waiting::kProgress,
            .settings = "OMPI_MCA_mpi_yield_when_idle",
            .version_after = "Open MPI v",
            .version_symbol = "ompi_version_string"},
    Runtime{.name = "mpich",
            .markers = "MPIR_Err_create_code",
            .waiting = Waiting::kProgress,
            .settings = "MPIR_CVAR_CH4_PROGRESS_THROTTLE MPIR_CVAR_POLLS_BEFORE_YIELD",
            .version_symbol = "MPII_Version_string"},
    // It has no marker: its dgemm does its own arithmetic.
    Runtime{.name = "reference"},
};

// Those that belong to no one runtime.
constexpr std::string_view kOtherSettings =
    "OMPI_COMM_WORLD_RANK PMIX_RANK PMI_RANK SLURM_PROCID LD_PRELOAD MALLOC_MMAP_MAX_ "
    "MALLOC_MMAP_THRESHOLD_ MALLOC_TRIM_THRESHOLD_";

constexpr std::array kLayers = {
    Layer{"GOMP_parallel", "openmp"},    Layer{"GOMP_parallel_start", "openmp"},
    Layer{"__kmpc_fork_call", "openmp"}, Layer{"_ZN3tbb6detail2r116execute_and_wait", "tbb"},
    Layer{"pthread_create", "pthreads"},
};

// By the start of a function's name, less leading underscores.
constexpr std::array<std::pair<WaitFrame, std::string_view>, 4> kWaitFrames = {{
    {WaitFrame::kPause,
     "sched_yield GI___sched_yield clock_gettime gettimeofday tls_get_addr "
     "std::chrono::_V2::steady_clock::now"},
    {WaitFrame::kTeamBarrier, "gomp_team_barrier_wait"},
    {WaitFrame::kBlocking,
     "MPI_Wait MPI_Test MPI_Probe MPI_Iprobe MPI_Mprobe MPI_Recv MPI_Mrecv MPI_Send MPI_Ssend "
     "MPI_Barrier MPI_Bcast MPI_Reduce MPI_Allreduce MPI_Gather MPI_Allgather MPI_Scatter "
     "MPI_Alltoall MPI_Scan MPI_Exscan MPI_Neighbor_ MPI_Win_fence MPI_Win_wait MPI_Win_flush "
     "opal_progress ompi_request_default_wait ucp_worker_progress MPIR_Wait MPIDI_progress_test"},
    {WaitFrame::kMovesData,
     "memcpy memmove mempcpy memset opal_convertor_pack opal_convertor_unpack opal_datatype_copy "
     "ompi_op_ MPIR_Typerep_ MPIR_Localcopy MPIR_Reduce_local MPI_Reduce_local process_vm_ "
     "writev sendmsg rep_movs copy_user handle_mm_fault"},
}};

template <typename Test>
bool AnyWord(std::string_view list, Test test) {
  while (!list.empty()) {
    const std::string_view word = list.substr(0, list.find(' '));
    if (test(word)) return true;
    list.remove_prefix(std::min(list.size(), word.size() + 1));
  }
  return false;
}

bool Lists(std::string_view list, std::string_view wanted) {
  return AnyWord(list, [&](std::string_view word) { return word == wanted; });
}

}  // namespace

std::span<const Runtime> Runtimes() { return kRuntimes; }
std::span<const Layer> Layers() { return kLayers; }

const Runtime& RuntimeOf(RuntimeId id) { return kRuntimes[id < kRuntimes.size() ? id : 0]; }

RuntimeId RuntimeNamed(std::string_view name) {
  for (RuntimeId id = 1; id < kRuntimes.size(); ++id) {
    if (kRuntimes[id].name == name) return id;
  }
  return 0;
}

RuntimeId RuntimeMarkedBy(std::string_view symbol) {
  static const auto kByMarker = [] {
    absl::flat_hash_map<std::string_view, RuntimeId> by_marker;
    for (RuntimeId id = 1; id < kRuntimes.size(); ++id) {
      AnyWord(kRuntimes[id].markers,
              [&](std::string_view marker) { return !by_marker.emplace(marker, id).second; });
    }
    return by_marker;
  }();
  if (symbol.starts_with("scipy_")) symbol.remove_prefix(std::string_view("scipy_").size());
  if (symbol.ends_with("64_") || symbol.ends_with("_64")) symbol.remove_suffix(3);
  const auto found = kByMarker.find(symbol);
  return found == kByMarker.end() ? 0 : found->second;
}

WaitFrame WaitFrameOf(std::string_view function) {
  function.remove_prefix(std::min(function.size(), function.find_first_not_of('_')));
  if (function.starts_with("PMPI_")) function.remove_prefix(1);
  // The longest match, since MPI_Reduce_local is no MPI_Reduce.
  std::pair<size_t, WaitFrame> best;
  for (const auto& row : kWaitFrames) {
    AnyWord(row.second, [&](std::string_view start) {
      if (function.starts_with(start)) best = std::max(best, {start.size(), row.first});
      return false;
    });
  }
  return best.second;
}

bool Obeys(const Runtime& runtime, std::string_view variable) {
  return Lists(runtime.settings, variable);
}

bool IsSetting(std::string_view variable) {
  return Lists(kOtherSettings, variable) ||
         std::any_of(kRuntimes.begin(), kRuntimes.end(),
                     [&](const Runtime& runtime) { return Obeys(runtime, variable); });
}

}  // namespace spind
