#include "lib/catalog/mpi.h"

#include <re2/re2.h>

#include <array>

#include "absl/strings/numbers.h"

namespace spind {
namespace {

// Where a routine can be called in place, these are the arguments that still count.
constexpr auto kCounted = std::to_array<CountedMpiRoutine>({
    {"MPI_Send", 1, 2},
    {"MPI_Ssend", 1, 2},
    {"MPI_Isend", 1, 2},
    {"MPI_Issend", 1, 2},
    {"MPI_Sendrecv", 1, 2},
    {"MPI_Recv", 1, 2},
    {"MPI_Mrecv", 1, 2},
    {"MPI_Irecv", 1, 2},
    {"MPI_Probe"},
    {"MPI_Mprobe"},
    {"MPI_Wait"},
    {"MPI_Waitall"},
    {"MPI_Waitany"},
    {"MPI_Waitsome"},
    {"MPI_Barrier"},
    {"MPI_Bcast", 1, 2},
    {"MPI_Reduce", 2, 3},
    {"MPI_Allreduce", 2, 3},
    {"MPI_Iallreduce", 2, 3},
    {"MPI_Scan", 2, 3},
    {"MPI_Gather", 1, 2},
    {"MPI_Gatherv", 1, 2},
    {"MPI_Scatter", 4, 5},
    {"MPI_Scatterv", 5, 6},
    {"MPI_Allgather", 4, 5},
    {"MPI_Allgatherv"},
    {"MPI_Alltoall", 4, 5},
    {"MPI_Alltoallv"},
    {"MPI_Put", 1, 2},
    {"MPI_Get", 1, 2},
    {"MPI_Win_fence"},
    {"MPI_File_write_at_all", 3, 4},
    {"MPI_File_read_at_all", 3, 4},
});

// A launcher passes on the variables of the scheduler that started it, so the schedulers come last.
constexpr auto kLaunchers = std::to_array<MpiLauncher>({
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_RANK"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"},
    {"PMI_ID", "", "MPI_LOCALRANKID"},
    {"PMIX_RANK", "", ""},
    {"PALS_RANKID", "", "PALS_LOCAL_RANKID"},
    {"FLUX_TASK_RANK", "FLUX_JOB_SIZE", "FLUX_TASK_LOCAL_ID"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"},
});

bool Matches(std::string_view text, const RE2& pattern) {
  return RE2::FullMatch({text.data(), text.size()}, pattern);
}

}  // namespace

// A routine that ends by jumping to a function of the library's own leaves no frame. That function
// then stands for it.
std::string MpiRoutineNamed(std::string_view function) {
  static const RE2 kRoutine(
      R"((?:P?MPI|internal)_([A-Z][a-z][a-z0-9_]*?)(?:_c|_f|_f08)?(?:\..*)?)");
  if (function == "ompi_mpi_finalize") return "MPI_Finalize";
  std::string name;
  const bool possible = function.find("MPI_") <= 1 || function.starts_with("internal_");
  return possible && RE2::FullMatch({function.data(), function.size()}, kRoutine, &name)
             ? "MPI_" + name
             : "";
}

bool MpiRoutineTests(std::string_view routine) {
  static const RE2 kTests(
      "MPI_(Test(all|any|some)?|Im?probe|Request_get_status|Win_test|Parrived)");
  return Matches(routine, kTests);
}

bool MpiRoutineBlocks(std::string_view routine) {
  static const RE2 kBlocks(
      "MPI_(Wait(all|any|some)?|(P|Mp)robe|(R|Mr)ecv|(S|[BRS]s)end|Sendrecv(_replace)?|"
      "Barrier|Bcast|(R|Allr)educe|Reduce_scatter(_block)?|(G|Allg)atherv?|Scatterv?|Alltoall[vw]?|"
      "(S|Exs)can|Neighbor_.*|Buffer_detach|Fetch_and_op|Compare_and_swap|Get_accumulate|Finalize|"
      "Win_(fence|wait|start|complete|(un)?lock.*|flush.*|create.*|allocate.*|free)|"
      "Comm_(dup.*|split.*|create(_group|_from_group)?|free|spawn.*|accept|(dis)?connect)|"
      "Intercomm_.*|Cart_(create|sub)|(G|Dist_g)raph_create.*|"
      "File_(open|close|sync|set_(view|size)|preallocate|seek_shared|(read|write).*))");
  return Matches(routine, kBlocks) || MpiRoutineTests(routine);
}

bool IsMpiLibrary(std::string_view path) {
  static const RE2 kLibrary(
      R"(.*/(lib(p?mpi(ch)?(fort|cxx)?(_(mpifh|usempi|cxx|abi|cray|gnu|intel|nvidia|ibm|mt)\w*)?|)"
      R"(open-pal)[.-]|mpi4py/MPI\.)[^/]*)");
  return path.find(".so") != std::string_view::npos && Matches(path, kLibrary);
}

std::span<const CountedMpiRoutine> CountedMpiRoutines() { return kCounted; }
std::span<const MpiLauncher> MpiLaunchers() { return kLaunchers; }

// The innermost launcher gives the rank. Those that agree with it may give the rest.
std::optional<Launch> FindLaunch(const std::function<std::string(const std::string&)>& setting) {
  const auto number = [&](std::string_view name) -> std::optional<uint32_t> {
    uint32_t value = 0;
    if (name.empty() || !absl::SimpleAtoi(setting(std::string(name)), &value)) return std::nullopt;
    return value;
  };
  std::optional<Launch> launch;
  bool through_hydra = false;
  for (const MpiLauncher& launcher : kLaunchers) {
    const std::optional<uint32_t> rank = number(launcher.rank);
    if (!rank || (launch && (launch->rank != *rank || through_hydra))) continue;
    if (!launch) launch = {*rank};
    // Hydra starts one task of the scheduler's on each node, so their number is not the ranks'.
    through_hydra = number("MPI_LOCALRANKID").has_value();
    if (launch->ranks == 0) launch->ranks = number(launcher.size).value_or(0);
    if (launch->local_rank == 0) launch->local_rank = number(launcher.local_rank).value_or(0);
  }
  return launch;
}

}  // namespace spind
