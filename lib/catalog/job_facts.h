// What schedulers tell a job about itself, in its environment.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace spind {

// The fields are those of v1::Job and v1::Batch.
struct JobFacts {
  std::string name;
  std::string account;
  std::string partition;
  std::string array_id;
  std::string array_task;
  std::string node_list;
  std::string cpus_per_node;
  std::string node;
  uint32_t node_cpus = 0;

  std::optional<uint32_t> batch_user;  // set if these are from a batch script
  std::string output;
  std::vector<uint32_t> groups;
  std::string epilog;
};

// Whether the variable is on the allow-list for facts.
bool IsJobVariable(std::string_view variable);

// Nothing unless the variables are those of job `id`. `value_of` returns "" for one that is not
// set.
std::optional<JobFacts> FactsFrom(std::string_view scheduler, std::string_view id,
                                  const std::function<std::string(std::string_view)>& value_of);

// Each node of a job, with its CPUs. Empty if the two lists are unknown, or do not fit each other.
std::vector<std::pair<std::string, uint32_t>> NodesOfJob(std::string_view node_list,
                                                         std::string_view cpus_per_node);
// The sum of those CPUs, which needs no list of names.
uint32_t CpusOfJob(std::string_view cpus_per_node);

}  // namespace spind
