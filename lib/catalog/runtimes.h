// The numerical and threading runtimes. One is known by its exports, its contents or the names of
// its functions, never by its file name.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace spind {

// 0 is code that belongs to no known runtime. If a library has the markers of two runtimes, it
// belongs to the one with the lower id.
using RuntimeId = uint32_t;

// How a runtime waits, which decides how we find and classify its spin. docs/spin.md has the rules.
enum class Waiting {
  kNever,
  kIdleIfTimed,  // only the pool's wait for a dispatch has a timeout
  kInCalls,      // it has no pool between calls
  kTeam,         // a team of threads, with tight loops
  kTasks,        // like kTeam, but the loops also look for tasks, and workers do not wait at a join
  kProgress,     // it polls a progress engine inside blocking calls
};

// kScheduler runs all of a program's code on its threads, whether that code is parallel or not.
enum class RuntimeFamily { kOther, kBlas, kOpenMp, kTasks, kMpi, kScheduler };

// The setting that says how long an idle pool spins before it sleeps.
struct IdleTimeout {
  enum class Unit {
    kLog2Ticks,     // the value is a power of two of the time stamp counter's ticks
    kPauses,        // a number of pause instructions, perhaps with a suffix such as k
    kMilliseconds,  // perhaps with the suffix us
  };

  std::string_view variable;  // empty if the runtime has no such setting
  Unit unit = Unit::kMilliseconds;
  double default_value = 0;
  std::string_view choices;  // the values that we may advise, longest first
};

// Where an MPI keeps the size of a datatype: in bits of its handle, or in the object that the
// handle points to.
enum class TypeSize { kUnknown, kInHandle, kInObject };

// Everything that the product knows about one runtime. Lists have spaces between their words.
struct Runtime {
  // The name is what profiles store. The title is what people read, where it differs.
  std::string_view name;
  std::string_view title;
  RuntimeFamily family = RuntimeFamily::kOther;
  Waiting waiting = Waiting::kNever;

  // How to recognise it. A library that exports any one of the markers belongs to it.
  std::string_view markers;
  // Text in its constants that identifies it, when its exports are hidden or match another
  // runtime's.
  std::string_view signature;
  // It is a BLAS with no marker, whose dgemm does its own arithmetic in plain loops.
  bool untuned = false;
  // Several libraries make up one copy. The first marker is that of its threading layer.
  bool in_parts = false;
  // Its version follows this text in its constants, or else is at this export.
  std::string_view version_after;
  std::string_view version_symbol;
  // In a stripped build, each export in `giveaways` refers to the function at the same place in
  // `given_away`. That lets us find and name the function.
  std::string_view giveaways;
  std::string_view given_away;

  // A runtime that is linked into other code is known by its functions. These are patterns for the
  // start of their names. The loop's own code is spin, and so is everything under a wait. A
  // scheduler has only waits.
  std::string_view worker_loop;
  std::string_view waits;
  // The thread that hands out work does none of it.
  bool caller_sleeps = false;

  // The functions that hand work to its pool. Probes on them measure the gaps between dispatches.
  std::string_view dispatchers;
  // The `threading` value of a BLAS that runs on this runtime's threads.
  std::string_view layer;

  // The environment variables that it obeys. The daemon reads no others.
  std::string_view settings;
  // The variable that sets its number of threads. Some builds on OpenMP ignore it.
  std::string_view thread_variable;
  bool openmp_overrides_threads = false;
  // Variables that divide threads among its loops. If set, they override `thread_variable`. Our
  // advice gives all threads to the first variable.
  std::string_view loop_variables;
  IdleTimeout idle_timeout;
  // Set to 1, this makes it yield the CPU while it polls.
  std::string_view yield_variable;
  TypeSize type_size = TypeSize::kUnknown;
  // The variable that chooses its kernels for a CPU.
  std::string_view kernel_variable;
  // A pattern for the names of its kernels, whose one group is the CPU that they are written for.
  std::string_view kernel_names;

  // Advice texts. `to_limit_threads` is for a runtime with no thread variable, and its {} stands
  // for the number of threads. `to_cure_idle_spin` is for a runtime with no idle timeout.
  std::string_view to_limit_threads;
  std::string_view to_cure_idle_spin;
  std::string_view to_cure_sync_spin = "Use fewer threads, or give each call a larger problem.";
  std::string_view to_even_out = "Split the work into more and smaller tasks.";
  std::string_view to_cure_tiny_tasks = "Run small loops on one thread, or join them into one.";
};

// The words of one of a row's lists.
std::vector<std::string_view> WordsOf(std::string_view list);

std::span<const Runtime> Runtimes();

// Any id is safe: an unknown one gives runtime 0.
const Runtime& RuntimeOf(RuntimeId id);
RuntimeId RuntimeNamed(std::string_view name);
RuntimeId RuntimeMarkedBy(std::string_view symbol);

// A BLAS that imports a name starting with `symbol` uses the threading layer `name`. The first
// matching row wins.
struct Layer {
  std::string_view symbol;
  std::string_view name;
};
std::span<const Layer> Layers();

// What a function means when it is on a stack.
enum class WaitFrame {
  kNone,
  kYield,
  kClock,       // or anything else that any wait may call
  kWorkerLoop,  // as in Runtime
  kPoolWait,
  kTeamBarrier,  // a worker waits here for its team, not for a dispatch
  kBlocking,     // it polls until a peer acts
  kMovesData,    // it copies or reduces, which is work even inside a blocking call
  kTransfers,    // it hands data to the kernel, which is work there too
};
struct FunctionMeaning {
  WaitFrame meaning = WaitFrame::kNone;
  RuntimeId runtime = 0;  // set for a worker loop or a pool's wait
};
FunctionMeaning MeaningOfFunction(const std::string& function);

// Whether the variable is on the allow-list. The daemon keeps no other variable of a job.
bool IsSetting(std::string_view variable);
bool Obeys(const Runtime& runtime, std::string_view variable);

}  // namespace spind
