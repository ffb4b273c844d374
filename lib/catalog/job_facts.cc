#include "lib/catalog/job_facts.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "absl/strings/str_split.h"
#include "lib/base/host_list.h"
#include "lib/catalog/schedulers.h"

namespace spind {
namespace {

constexpr std::string_view kEpilogVariable = "SPIND_EPILOG";

struct JobVariables {
  std::string_view scheduler, id, name, account, partition, array_id, array_task, node_list,
      cpus_per_node, node;
};

// PBS and LSF have an array's task in the job's id.
constexpr std::array kJobVariables = {
    JobVariables{"slurm", "SLURM_JOB_ID", "SLURM_JOB_NAME", "SLURM_JOB_ACCOUNT",
                 "SLURM_JOB_PARTITION", "SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID",
                 "SLURM_JOB_NODELIST", "SLURM_JOB_CPUS_PER_NODE", "SLURMD_NODENAME"},
    JobVariables{"pbs", "PBS_JOBID", "PBS_JOBNAME", "PBS_ACCOUNT", "PBS_QUEUE"},
    JobVariables{"lsf", "LSB_JOBID", "LSB_JOBNAME", "LSB_PROJECT_NAME", "LSB_QUEUE"},
};

std::string_view NumberIn(std::string_view id) { return id.substr(0, id.find_first_of(".[")); }

constexpr size_t kMostNodes = 16384;

// Expands a list such as "8(x2),4". Empty if it is wrong.
std::vector<uint32_t> CpusOfEachNode(std::string_view list) {
  static const RE2 kRun(R"(([1-9]\d{0,3})(?:\(x([1-9]\d{0,4})\))?)");
  std::vector<uint32_t> nodes;
  for (const absl::string_view run :
       absl::StrSplit(absl::string_view(list.data(), list.size()), ',')) {
    uint32_t cpus = 0;
    std::string times;
    if (!RE2::FullMatch(std::string(run), kRun, &cpus, &times)) return {};
    nodes.insert(nodes.end(), times.empty() ? 1 : std::stoul(times), cpus);
    if (nodes.size() > kMostNodes) return {};
  }
  return nodes;
}

}  // namespace

bool IsJobVariable(std::string_view variable) {
  const auto lists = [&](const JobVariables& row) {
    return std::ranges::count(
               std::array{row.id, row.name, row.account, row.partition, row.array_id,
                          row.array_task, row.node_list, row.cpus_per_node, row.node},
               variable) > 0;
  };
  return variable == kEpilogVariable ||
         (!variable.empty() && std::ranges::any_of(kJobVariables, lists));
}

std::optional<JobFacts> FactsFrom(std::string_view scheduler, std::string_view id,
                                  const std::function<std::string(std::string_view)>& value_of) {
  constexpr size_t kLongestWord = 128;
  const auto* const row = std::ranges::find(kJobVariables, scheduler, &JobVariables::scheduler);
  if (row == kJobVariables.end() || id.empty() || NumberIn(value_of(row->id)) != NumberIn(id))
    return std::nullopt;
  const auto word = [&](std::string_view variable) {
    std::string text = value_of(variable);
    size_t end = std::min(text.size(), kLongestWord);
    while ((text[end] & 0xc0) == 0x80) --end;  // not in the middle of a character
    return text.erase(end);
  };
  JobFacts facts{word(row->name), word(row->account), word(row->partition)};
  facts.epilog = word(kEpilogVariable);
  if (const auto [array, task] = ArrayAndTask(word(row->array_id) + "_" + word(row->array_task));
      task != "*")
    facts.array_id = array, facts.array_task = task;
  const auto nodes = NodesOfJob(value_of(row->node_list), value_of(row->cpus_per_node));
  const auto own = std::ranges::find(nodes, word(row->node), [](auto& node) { return node.first; });
  if (own == nodes.end()) return facts;
  facts.node_list = value_of(row->node_list);
  facts.cpus_per_node = value_of(row->cpus_per_node);
  std::tie(facts.node, facts.node_cpus) = *own;
  return facts;
}

std::vector<std::pair<std::string, uint32_t>> NodesOfJob(std::string_view node_list,
                                                         std::string_view cpus_per_node) {
  const auto hosts = ParseHostList(node_list, kMostNodes);
  const std::vector<uint32_t> cpus = CpusOfEachNode(cpus_per_node);
  if (!hosts.ok() || hosts->size() != cpus.size()) return {};
  std::vector<std::pair<std::string, uint32_t>> nodes;
  for (const HostPort& host : *hosts) {
    if (host.port != kDefaultPort) return {};
    nodes.emplace_back(host.host, cpus[nodes.size()]);
  }
  return nodes;
}

uint32_t CpusOfJob(std::string_view cpus_per_node) {
  const std::vector<uint32_t> cpus = CpusOfEachNode(cpus_per_node);
  return std::accumulate(cpus.begin(), cpus.end(), 0U);
}

}  // namespace spind
