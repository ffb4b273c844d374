// What we know about MPI: its routines, its libraries and its launchers.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace spind {

// The name in the C standard, as MPI_Send for PMPI_Send. Empty if the function is no routine.
// Every other binding calls the C routine, so its own functions need no names.
std::string MpiRoutineNamed(std::string_view function);

// These take names from MpiRoutineNamed. A routine that blocks can wait for a peer. One that tests
// returns at once, and a program waits by calling it in a loop. Those count as blocking too.
bool MpiRoutineBlocks(std::string_view routine);
bool MpiRoutineTests(std::string_view routine);
inline bool IsMpiInit(std::string_view routine) {
  return routine == "MPI_Init" || routine == "MPI_Init_thread";
}
inline bool IsMpiFinalize(std::string_view routine) { return routine == "MPI_Finalize"; }
inline bool IsMpiFile(std::string_view routine) { return routine.starts_with("MPI_File_"); }

// Whether a file is part of an MPI, or is its binding for a language.
bool IsMpiLibrary(std::string_view path);

// A routine whose calls are counted in a recording.
struct CountedMpiRoutine {
  std::string_view name;
  // The positions of its count and its datatype, or -1.
  int count = -1;
  int type = -1;
};
std::span<const CountedMpiRoutine> CountedMpiRoutines();

// The variables in which a launcher gives a process its rank, the number of ranks, and its rank
// among those of its node. The last two may be empty.
struct MpiLauncher {
  std::string_view rank;
  std::string_view size;
  std::string_view local_rank;
};
std::span<const MpiLauncher> MpiLaunchers();

struct Launch {
  uint32_t rank = 0;
  uint32_t ranks = 0;  // 0 if the launcher did not say
  uint32_t local_rank = 0;
};
// `setting` gives the value of a variable, or nothing if it is not set.
std::optional<Launch> FindLaunch(const std::function<std::string(const std::string&)>& setting);

template <typename Settings>
std::optional<Launch> LaunchIn(const Settings& settings) {
  return FindLaunch([&](const std::string& name) {
    const auto found = settings.find(name);
    return found == settings.end() ? std::string() : found->second;
  });
}

}  // namespace spind
