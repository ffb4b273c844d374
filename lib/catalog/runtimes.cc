#include "lib/catalog/runtimes.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <deque>

#include "absl/container/flat_hash_map.h"
#include "lib/catalog/mpi.h"

namespace spind {
namespace {

constexpr std::string_view kLlvmSettings =
    "OMP_NUM_THREADS OMP_WAIT_POLICY OMP_PROC_BIND OMP_PLACES OMP_DYNAMIC OMP_THREAD_LIMIT "
    "OMP_SCHEDULE KMP_BLOCKTIME KMP_AFFINITY KMP_LIBRARY KMP_USE_YIELD GOMP_CPU_AFFINITY";

// The choices are milliseconds with no suffix, because only those mean the same in every version.
constexpr IdleTimeout kLlvmTimeout = {"KMP_BLOCKTIME", IdleTimeout::Unit::kMilliseconds, 200,
                                      "5 2 1 0"};

constexpr std::string_view kOpenMpCure = "Use fewer barriers, as with nowait, or fewer threads.";
constexpr std::string_view kOpenMpEvenly = "Share the work evenly, as with schedule(dynamic).";

constexpr std::array kRuntimes = {
    Runtime{
        .name = "other",
        .to_limit_threads = "Start at most {} in that pool, counting the thread that leads it."},
    Runtime{.name = "flexiblas",
            .title = "FlexiBLAS",
            .family = RuntimeFamily::kBlas,
            .markers = "flexiblas_current_backend",
            .version_after = "FlexiBLAS, version ",
            .settings = "FLEXIBLAS FLEXIBLAS_NUM_THREADS"},
    Runtime{.name = "openblas",
            .title = "OpenBLAS",
            .family = RuntimeFamily::kBlas,
            .waiting = Waiting::kIdleIfTimed,
            .markers = "openblas_get_num_threads",
            .version_after = "OpenBLAS ",
            .giveaways = "blas_thread_init",
            .given_away = "blas_thread_server",
            .dispatchers = "exec_blas_async",
            .settings = "OPENBLAS_NUM_THREADS OPENBLAS_DEFAULT_NUM_THREADS GOTO_NUM_THREADS "
                        "OMP_NUM_THREADS OPENBLAS_THREAD_TIMEOUT OPENBLAS_CORETYPE",
            .thread_variable = "OPENBLAS_NUM_THREADS",
            .openmp_overrides_threads = true,
            .idle_timeout = {"OPENBLAS_THREAD_TIMEOUT", IdleTimeout::Unit::kLog2Ticks, 28,
                             "24 22 20 18 16"},
            .kernel_variable = "OPENBLAS_CORETYPE",
            .kernel_names = R"(i?[sdcz][a-z0-9]+_(?:\w+_)?([A-Z][A-Z0-9]{2,}))"},
    Runtime{.name = "blis",
            .title = "BLIS",
            .family = RuntimeFamily::kBlas,
            .waiting = Waiting::kInCalls,
            .markers = "bli_thread_get_num_threads",
            .signature = "libblis:",
            .version_symbol = "bli_info_get_version_str",
            .settings = "BLIS_NUM_THREADS BLIS_NT BLIS_JC_NT BLIS_PC_NT BLIS_IC_NT BLIS_JR_NT "
                        "BLIS_IR_NT OMP_NUM_THREADS BLIS_THREAD_IMPL BLIS_ARCH_TYPE",
            .thread_variable = "BLIS_NUM_THREADS",
            .loop_variables = "BLIS_IC_NT BLIS_JC_NT BLIS_PC_NT BLIS_JR_NT BLIS_IR_NT",
            .kernel_names = R"(bli_\w+_([a-z0-9]+)_(?:asm|int)\w*)"},
    Runtime{.name = "mkl",
            .title = "MKL",
            .family = RuntimeFamily::kBlas,
            .waiting = Waiting::kInCalls,
            .markers = "mkl_serv_get_max_threads MKL_Get_Max_Threads mkl_serv_get_version "
                       "dll_cpu_version",
            .in_parts = true,
            .version_symbol = "mkl_serv_get_version",
            .settings = "MKL_NUM_THREADS MKL_DOMAIN_NUM_THREADS MKL_THREADING_LAYER MKL_DYNAMIC "
                        "OMP_NUM_THREADS",
            .thread_variable = "MKL_NUM_THREADS",
            .kernel_names = R"(mkl_blas_(def|mc3?|avx(?:2|512)?)_\w+)"},
    // LLVM's and Intel's runtimes export libgomp's interface too, so they come before it.
    Runtime{.name = "libomp",
            .family = RuntimeFamily::kOpenMp,
            .waiting = Waiting::kTasks,
            .markers = "__kmpc_fork_call",
            .version_after = "OMP version: ",
            .dispatchers = "__kmpc_fork_call",
            .layer = "openmp",
            .settings = kLlvmSettings,
            .thread_variable = "OMP_NUM_THREADS",
            .idle_timeout = kLlvmTimeout,
            .to_cure_sync_spin = kOpenMpCure,
            .to_even_out = kOpenMpEvenly},
    Runtime{.name = "libiomp5",
            .family = RuntimeFamily::kOpenMp,
            .waiting = Waiting::kTasks,
            .signature = "Intel(R) OMP version: ",
            .version_after = "OMP version: ",
            .layer = "openmp",
            .settings = kLlvmSettings,
            .thread_variable = "OMP_NUM_THREADS",
            .idle_timeout = kLlvmTimeout,
            .to_cure_sync_spin = kOpenMpCure,
            .to_even_out = kOpenMpEvenly},
    Runtime{
        .name = "libgomp",
        .family = RuntimeFamily::kOpenMp,
        .waiting = Waiting::kTeam,
        .markers = "GOMP_parallel",
        .giveaways = "GOMP_barrier GOMP_critical_start",
        .given_away = "gomp_team_barrier_wait_end gomp_mutex_lock_slow",
        .dispatchers =
            "GOMP_parallel GOMP_parallel_start GOMP_parallel_reductions GOMP_parallel_sections "
            "GOMP_parallel_loop_nonmonotonic_dynamic "
            "GOMP_parallel_loop_nonmonotonic_guided GOMP_parallel_loop_maybe_nonmonotonic_runtime",
        .layer = "openmp",
        .settings = "OMP_NUM_THREADS OMP_WAIT_POLICY OMP_PROC_BIND OMP_PLACES OMP_DYNAMIC "
                    "OMP_THREAD_LIMIT OMP_SCHEDULE GOMP_SPINCOUNT GOMP_CPU_AFFINITY",
        .thread_variable = "OMP_NUM_THREADS",
        .idle_timeout = {"GOMP_SPINCOUNT", IdleTimeout::Unit::kPauses, 300'000,
                         "100000 30000 10000 3000 1000"},
        .to_cure_sync_spin = kOpenMpCure,
        .to_even_out = kOpenMpEvenly},
    Runtime{
        .name = "tbb",
        .title = "oneTBB",
        .family = RuntimeFamily::kTasks,
        .waiting = Waiting::kTasks,
        .markers = "TBB_runtime_interface_version",
        .version_symbol = "TBB_runtime_version",
        .layer = "tbb",
        .to_limit_threads =
            "tbb::global_control limit(tbb::global_control::max_allowed_parallelism, {});",
        .to_cure_idle_spin =
            "Give it fewer and larger parallel loops, or fewer threads with tbb::global_control.",
        .to_cure_sync_spin = "Split the work into more and smaller tasks."},
    Runtime{.name = "openmpi",
            .title = "Open MPI",
            .family = RuntimeFamily::kMpi,
            .waiting = Waiting::kProgress,
            .markers = "ompi_mpi_init",
            .version_after = "Open MPI v",
            .version_symbol = "ompi_version_string",
            .settings = "OMPI_MCA_mpi_yield_when_idle",
            .yield_variable = "OMPI_MCA_mpi_yield_when_idle",
            .type_size = TypeSize::kInObject},
    Runtime{.name = "mpich",
            .title = "MPICH",
            .family = RuntimeFamily::kMpi,
            .waiting = Waiting::kProgress,
            .markers = "MPIR_Err_create_code",
            .version_symbol = "MPII_Version_string",
            .settings = "MPIR_CVAR_CH4_PROGRESS_THROTTLE MPIR_CVAR_POLLS_BEFORE_YIELD "
                        "MV2_ENABLE_AFFINITY",
            .type_size = TypeSize::kInHandle},
    Runtime{.name = "numba",
            .title = "Numba",
            .family = RuntimeFamily::kTasks,
            .waiting = Waiting::kInCalls,
            .markers = "PyInit_workqueue PyInit_omppool PyInit_tbbpool",
            .settings = "NUMBA_NUM_THREADS NUMBA_THREADING_LAYER",
            .thread_variable = "NUMBA_NUM_THREADS",
            .to_even_out = "Give each part of the prange equal work, or use smaller chunks with "
                           "numba.set_parallel_chunksize."},
    Runtime{.name = "onnxruntime",
            .title = "ONNX Runtime",
            .family = RuntimeFamily::kTasks,
            .waiting = Waiting::kTeam,
            .markers = "OrtGetApiBase PyInit_onnxruntime_pybind11_state",
            .worker_loop = R"(onnxruntime::concurrency::ThreadPoolTempl<.*>::WorkerLoop\()",
            .waits = "onnxruntime::concurrency::(SpinPause|ThreadPoolTempl<.*>::Steal)",
            .to_limit_threads = "Set intra_op_num_threads = {} in the session's options.",
            .to_cure_idle_spin =
                "Set session.intra_op.allow_spinning=0, with add_session_config_entry.",
            .to_even_out = ""},
    Runtime{.name = "ggml",
            .family = RuntimeFamily::kTasks,
            .waiting = Waiting::kTeam,
            .markers = "ggml_graph_compute",
            .to_limit_threads = "Pass --threads {}, or set n_threads.",
            .to_cure_idle_spin = "Pass --poll 0, or set `poll` to 0 in the pool's parameters.",
            .to_cure_sync_spin = "Pass fewer --threads.",
            .to_even_out = ""},
    Runtime{.name = "eigen",
            .title = "Eigen's pool",
            .family = RuntimeFamily::kTasks,
            .worker_loop = R"(Eigen::(NonBlocking)?ThreadPoolTempl<.*>::WorkerLoop\()",
            .waits = R"(Eigen::(NonBlocking)?ThreadPoolTempl<.*>::(Local|Global)?Steal\()",
            .caller_sleeps = true,
            .to_limit_threads =
                "Make the pool with {} threads. XLA starts one for each allowed CPU, "
                "and TensorFlow obeys TF_NUM_INTRAOP_THREADS.",
            .to_cure_idle_spin = "Give it fewer and larger operations, as with one jit around a "
                                 "loop, or make the pool with allow_spinning = false.",
            .to_even_out = "",
            .to_cure_tiny_tasks = "Give it larger operations, as with one jit around a loop."},
    Runtime{
        .name = "rayon",
        .title = "Rayon",
        .family = RuntimeFamily::kTasks,
        .worker_loop = "rayon_core::registry::(WorkerThread::wait_until_cold|ThreadBuilder::run)",
        .waits = "rayon_core::(registry::WorkerThread::(find_work|steal)|"
                 "sleep::Sleep::(sleep|no_work_found))",
        .caller_sleeps = true,
        .settings = "RAYON_NUM_THREADS",
        .thread_variable = "RAYON_NUM_THREADS",
        .to_cure_idle_spin = "Give it fewer and larger parallel loops.",
        .to_even_out = "Split the work into smaller tasks, as with with_max_len.",
        .to_cure_tiny_tasks = "The loops are too small to share: use iter, not par_iter."},
    Runtime{.name = "julia",
            .title = "Julia",
            .family = RuntimeFamily::kScheduler,
            .waits = "i?jl_task_get_next",
            .to_limit_threads = "Start julia with --threads {}.",
            .to_cure_idle_spin = "Use fewer and larger tasks, or fewer --threads.",
            .to_cure_tiny_tasks = "The loops are too small to share: leave out @threads."},
    Runtime{.name = "go",
            .title = "Go",
            .family = RuntimeFamily::kScheduler,
            .markers = "runtime.gcBgMarkWorker",
            .waits = R"(runtime\.find[Rr]unnable)",
            .settings = "GOMAXPROCS GOGC",
            .thread_variable = "GOMAXPROCS",
            .to_cure_idle_spin = "Give each goroutine more work between its waits, as with "
                                 "buffered channels, or lower GOMAXPROCS.",
            .to_cure_tiny_tasks = "Send work between goroutines in batches."},
    Runtime{.name = "cuda",
            .title = "CUDA",
            .waits = "cu(da)?(Device|Ctx|Stream|Event)Synchronize",
            .to_cure_sync_spin = "Call cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync) first. "
                                 "That frees the CPU, and each wait ends a little later."},
    Runtime{.name = "mpi",
            .title = "MPI",
            .family = RuntimeFamily::kMpi,
            .waiting = Waiting::kProgress,
            .markers = "PMPI_Init"},
    Runtime{.name = "reference",
            .title = "Reference BLAS",
            .family = RuntimeFamily::kBlas,
            .untuned = true},
};

// The variables on the allow-list that belong to no single runtime.
constexpr std::string_view kOtherSettings =
    "SLURM_CPUS_ON_NODE LD_PRELOAD MALLOC_MMAP_MAX_ "
    "MALLOC_MMAP_THRESHOLD_ MALLOC_TRIM_THRESHOLD_";

constexpr std::array kLayers = {
    Layer{"GOMP_parallel", "openmp"},    Layer{"GOMP_parallel_start", "openmp"},
    Layer{"__kmpc_fork_call", "openmp"}, Layer{"_ZN3tbb6detail2r116execute_and_wait", "tbb"},
    Layer{"pthread_create", "pthreads"},
};

// Each word matches the start of a function's name, ignoring leading underscores.
constexpr std::array<std::pair<WaitFrame, std::string_view>, 6> kWaitFrames = {{
    {WaitFrame::kYield, "sched_yield GI___sched_yield std::thread::yield_now runtime.osyield"},
    {WaitFrame::kClock,
     "clock_gettime gettimeofday tls_get_addr "
     "std::chrono::_V2::steady_clock::now"},
    {WaitFrame::kTeamBarrier, "gomp_team_barrier_wait ggml_barrier"},
    {WaitFrame::kBlocking,
     "opal_progress ompi_request_default_wait ucp_worker_progress MPIR_Wait MPIDI_progress_test"},
    {WaitFrame::kMovesData,
     "memcpy memmove mempcpy memset opal_convertor_pack opal_convertor_unpack opal_datatype_copy "
     "ompi_op_ MPIR_Typerep_ MPIR_Localcopy MPIR_Reduce_local MPI_Reduce_local process_vm_ "
     "rep_movs copy_user copy_page handle_mm_fault"},
    {WaitFrame::kTransfers,
     "writev sendmsg tcp_sendmsg vfs_write vfs_read vfs_fsync do_iter_write do_sys_open"},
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

WaitFrame WaitFrameOf(std::string_view function) {
  function.remove_prefix(std::min(function.size(), function.find_first_not_of('_')));
  const std::string routine = MpiRoutineNamed(function);
  if (!routine.empty() && MpiRoutineBlocks(routine)) return WaitFrame::kBlocking;
  if (!routine.empty()) function = routine;
  for (const auto& [meaning, starts] : kWaitFrames) {
    if (AnyWord(starts, [&](std::string_view start) { return function.starts_with(start); }))
      return meaning;
  }
  return WaitFrame::kNone;
}

}  // namespace

std::vector<std::string_view> WordsOf(std::string_view list) {
  std::vector<std::string_view> words;
  AnyWord(list, [&](std::string_view word) { return words.emplace_back(word).empty(); });
  return words;
}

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

FunctionMeaning MeaningOfFunction(const std::string& function) {
  static const auto kPatterns = [] {
    std::deque<std::pair<FunctionMeaning, RE2>> patterns;
    for (RuntimeId id = 1; id < kRuntimes.size(); ++id) {
      for (const auto& [meaning, text] : {std::pair(WaitFrame::kPoolWait, kRuntimes[id].waits),
                                          {WaitFrame::kWorkerLoop, kRuntimes[id].worker_loop}}) {
        if (!text.empty()) patterns.emplace_back(FunctionMeaning{meaning, id}, std::string(text));
      }
    }
    return patterns;
  }();
  for (const auto& [found, pattern] : kPatterns) {
    if (re2::StringPiece name(function); RE2::Consume(&name, pattern)) return found;
  }
  return {WaitFrameOf(function)};
}

bool Obeys(const Runtime& runtime, std::string_view variable) {
  return Lists(runtime.settings, variable);
}

bool IsSetting(std::string_view variable) {
  const auto sets = [&](const MpiLauncher& launcher) {
    return variable == launcher.rank || variable == launcher.size ||
           variable == launcher.local_rank;
  };
  return Lists(kOtherSettings, variable) ||
         (!variable.empty() && std::ranges::any_of(MpiLaunchers(), sets)) ||
         std::any_of(kRuntimes.begin(), kRuntimes.end(),
                     [&](const Runtime& runtime) { return Obeys(runtime, variable); });
}

}  // namespace spind
