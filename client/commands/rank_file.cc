#include "client/commands/rank_file.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <filesystem>

#include "absl/strings/str_replace.h"
#include "lib/catalog/mpi.h"

namespace spinctl {

RankFile FileOfRank(const std::string& pattern) {
  const spind::Launch launch = spind::FindLaunch([](const std::string& name) {
                                 const char* value = secure_getenv(name.c_str());
                                 return std::string(value == nullptr ? "" : value);
                               }).value_or(spind::Launch{.ranks = 1});
  const auto fill = [&](const std::string& rank, const std::string& host) {
    return absl::StrReplaceAll(pattern, {{"%%", "%"}, {"%r", rank}, {"%h", host}});
  };
  const bool by_rank = fill("0", "") != fill("1", "");
  const bool by_host = fill("", "a") != fill("", "b");
  if (!by_rank && !by_host) {
    const bool clashes = !pattern.empty() && launch.rank == 1;
    return {.name = pattern,
            .warning = clashes ? "ranks that save to the same file replace each other's profiles. "
                                 "Put %r in its name, as in -o job.%r.spind"
                               : ""};
  }
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), host.size() - 1);
  std::filesystem::path name = fill(std::to_string(launch.rank), host.data());
  std::filesystem::path all = fill("*", "*");
  // A host's later ranks must not replace its first.
  if (!by_rank && launch.local_rank > 0)
    name.replace_extension(std::to_string(launch.rank) + name.extension().string());
  if (!by_rank && all.has_extension() && !all.stem().string().ends_with('*'))
    all = all.parent_path() / (all.stem().string() + "*" + all.extension().string());
  // Slurm gives a batch script the rank 0 too, but no number of ranks.
  return {name, launch.ranks > 1 || launch.rank > 0, launch.rank == 0, all};
}

}  // namespace spinctl
