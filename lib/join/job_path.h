#pragma once

#include "lib/join/combiner.h"

namespace spind {

// The path of a job on several nodes. It is that of the chief, the node that the others wait for.
// Where even the chief waits for late ranks, it moves to the others. docs/mpi.md has the method.
class JobPath {
 public:
  using Times = google::protobuf::RepeatedPtrField<v1::StackTime>;

  // `sum` has the joined stacks and `mpi`, and gets new links. `numbers` are the members' in it.
  JobPath(const std::vector<v1::Profile>& members, const std::vector<Combiner::Numbers>& numbers,
          size_t chief, v1::Profile& sum);

  // Turns the chief's path, or that of one of its phases, into the job's.
  Times From(const Times& own) const;

 private:
  void AddDonors(const v1::Profile& member, const Combiner::Numbers& numbers);

  const Combiner::Numbers& numbers_;
  std::vector<bool> polls_;  // by the chief's nodes
  std::vector<bool> useful_;
  // The share of the chief's polling that waits for other nodes, and what ran there.
  double late_share_ = 0;
  Times donors_;
  double donated_s_ = 0;
  uint32_t own_wait_ = 0;
  // The share of the chief's useful time for which another node waited, and the link to that wait.
  double awaited_share_ = 0;
  uint32_t other_wait_ = 0;
};

// Gives the sum the chief's phases, stretched to its own ends, with the threads of all members.
void JoinPhases(const std::vector<v1::Profile>& members,
                const std::vector<Combiner::Numbers>& numbers, size_t chief, const JobPath& path,
                v1::Profile& sum);

}  // namespace spind
