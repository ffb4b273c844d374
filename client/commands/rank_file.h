#pragma once

#include <string>

namespace spinctl {

// Where `spinctl run` saves its profile, when a launcher may have started it once for each rank.
struct RankFile {
  std::string name;
  bool one_of_many = false;
  bool is_first = false;
  std::string all;  // a shell's pattern for the files of all ranks
  std::string warning;
};

// In the pattern, %r is the rank, %h is the host, and %% is a percent sign.
RankFile FileOfRank(const std::string& pattern);

}  // namespace spinctl
