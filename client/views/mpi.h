// Where an MPI job's time went.
#pragma once

#include "client/views/sections.h"

namespace spinctl {

// The efficiencies on one line, and up to `rank_rows` groups of ranks and call sites. For a job
// without MPI, it compares the nodes instead.
std::string NodesOrRanks(const Profile& profile, int node_rows, int rank_rows,
                         const Screen& screen);
std::string MpiView(const Profile& profile, bool full, const Screen& screen);

// These are not yet safe to print.
struct Efficiency {
  int depth;  // it is the product of those one deeper that follow it
  std::string name;
  double value;
  std::string meaning;
};
std::vector<Efficiency> EfficienciesOf(const spind::v1::Mpi& mpi);
// "ranks 0-126", and "21% useful, most in Solve; 75% in MPI, most in MPI_Send".
std::string NameOfGroup(const spind::v1::RankGroup& group);
std::string DescribeGroup(const spind::v1::Mpi& mpi, const spind::v1::RankGroup& group);
// The mean, the least and the greatest time, and the shares that were late and moving.
std::vector<std::string> FiguresOf(const spind::v1::MpiSite& site);
// The calls, the bytes and the typical size.
std::vector<std::string> FiguresOf(const spind::v1::MpiCalls& calls);
std::string NameOfSite(const spind::v1::MpiSite& site);

}  // namespace spinctl
