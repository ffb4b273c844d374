#include "lib/catalog/overheads.h"

#include <re2/re2.h>

#include <array>
#include <deque>

namespace spind {
namespace {

constexpr std::string_view kCollecting = "garbage-collection";
constexpr std::string_view kCompiling = "compiling";

constexpr std::array kOverheads = {
    Overhead{.finding = kCollecting,
             .subject = "Python's garbage collector",
             .native = "_Py_RunGC|_PyGC_Collect|gc_collect_(main|with_callback|generations)|"
                       "collect_with_callback|Python's garbage collector",
             .cure = "Call gc.disable() while the objects are made, and gc.freeze() after that. "
                     "Or keep the data in arrays."},
    Overhead{
        .finding = kCollecting,
        .subject = "Go's garbage collector",
        .native = R"(runtime\.(gcBgMarkWorker|gcAssistAlloc|gcStart|gcDrain|bgsweep|wbBufFlush))",
        .cure = "Allocate less, or give it more memory with a larger GOGC.",
        .variable = "GOGC",
        .default_value = 100},
    Overhead{.finding = kCollecting,
             .subject = "Java's garbage collector",
             .native =
                 R"(VM_\w*Collect\w*::doit|VM_Parallel\w*::doit|GangWorker::|WorkerThread::run\(|)"
                 R"(ConcurrentGCThread::run|MemAllocator::mem_allocate_inside_tlab_slow)",
             .library = "libjvm.so",
             .only_work = true,
             .cure = "Give it a larger heap and young generation, with -Xms and -Xmn. Or allocate "
                     "less."},
    Overhead{.finding = kCollecting,
             .subject = "Julia's garbage collector",
             .native = "i?jl_gc_collect|jl_(parallel|concurrent)_gc_threadfun",
             .only_work = true,
             .cure = "Allocate less, as with one large array or work in place. GC.enable(false) "
                     "pauses it."},
    Overhead{.finding = kCollecting,
             .subject = "R's garbage collector",
             .native = "R_gc_internal|R's garbage collector",
             .cure = "Start R with a larger heap, as with R_NSIZE=40M R_VSIZE=2G. Or use vectors "
                     "rather than many small objects."},
    Overhead{.finding = kCompiling,
             .subject = "Compiling in Numba",
             .python = "/numba/core/dispatcher.py:.*_compile_for_args",
             .cure = "Pass cache=True to the decorator, and keep the arguments' types the same."},
    Overhead{.finding = kCompiling,
             .subject = "Compiling in JAX",
             .python = "/jax/_src/(pjit.py:.*cache_miss|compiler.py:.*)",
             .cure = "Keep shapes and static arguments the same, as by padding, and call jit only "
                     "once. Or set JAX_COMPILATION_CACHE_DIR."},
    Overhead{.finding = kCompiling,
             .subject = "Compiling in PyTorch",
             .python = "/torch/_dynamo/convert_frame.py:_compile",
             .cure = "Keep shapes the same, or pass dynamic=True. TORCH_LOGS=recompiles says why."},
    Overhead{.finding = kCompiling,
             .subject = "Compiling in Julia",
             .native = "i?jl_compile_method_internal|jl_type_infer",
             .cure = "Use fewer distinct types, or precompile the code in a package."},
    Overhead{.finding = kCompiling,
             .subject = "Compiling in Java",
             .native = "CompileBroker::invoke_compiler_on_method",
             .only_work = true,
             .cure = "Do more work in each run. For brief runs, try -XX:TieredStopAtLevel=1."},
    Overhead{.finding = "pickling",
             .subject = "Pickling between processes",
             .native = "__pyx_f_6mpi4py_3MPI_(pickle_(dump|load)|cdumps|cloads)",
             .python =
                 R"(/(multiprocessing|loky/backend)/(reduction.py:.*dumps|)"
                 R"(queues.py:.*get|connection.py:.*recv)|/distributed/protocol/pickle.py:.*)",
             .only_work = true,
             .cure = "Send less with each task. A bound method takes its whole object along: give "
                     "large data to the workers once, in a global or an initializer."},
};

// Each row has two patterns, the native one first.
const Overhead* FindOverhead(const std::string& text, bool python) {
  static const auto kPatterns = [] {
    std::deque<RE2> patterns;
    for (const Overhead& row : kOverheads) {
      patterns.emplace_back("^(" + std::string(row.native) + ")");
      patterns.emplace_back("(" + std::string(row.python) + ")$");
    }
    return patterns;
  }();
  for (size_t i = 0; i < kOverheads.size(); ++i) {
    const Overhead& row = kOverheads.at(i);
    if (!(python ? row.python : row.native).empty() &&
        RE2::PartialMatch(text, kPatterns[2 * i + (python ? 1 : 0)]))
      return &row;
  }
  return nullptr;
}

}  // namespace

const Overhead* OverheadOfNative(std::string_view library, const std::string& function) {
  const Overhead* found = FindOverhead(function, false);
  return found != nullptr && (found->library.empty() || found->library == library) ? found
                                                                                   : nullptr;
}

const Overhead* OverheadOfPython(const std::string& file, const std::string& function) {
  return FindOverhead(file + ":" + function, true);
}

std::string_view CollectorStartedBy(std::string_view symbol) {
  if (symbol == "PyGC_Collect") return "Python's garbage collector";
  return symbol == "R_gc" ? "R's garbage collector" : "";
}

}  // namespace spind
