// Asks Slurm's own commands. Where there are none, or they do not know, the answers are empty.
#pragma once

#include <string>

namespace spinctl {

struct SlurmJob {
  std::string id;  // the raw one, for a task of an array too
  std::string node_list;
};
SlurmJob AskSlurmAbout(const std::string& job, double timeout_s);

// A host list.
std::string AskSlurmForAllNodes(double timeout_s);

}  // namespace spinctl
