#include "client/views/nodes.h"

#include <fmt/format.h>

#include "client/views/table.h"

namespace spinctl {
namespace {

double WorkOfEachCpu(const spind::v1::Node* node) {
  return node->time().work_s() / std::max(1U, node->cpus_allowed());
}

}  // namespace

std::string NodeTable(const Profile& profile, int max_rows, const Screen& screen) {
  constexpr double kBalanced = 0.9;
  std::vector<const spind::v1::Node*> nodes;
  for (const spind::v1::Node& node : profile.nodes()) {
    if (node.error().empty()) nodes.push_back(&node);
  }
  if (nodes.size() < 2) return "";
  std::stable_sort(nodes.begin(), nodes.end(), [](const auto* a, const auto* b) {
    return WorkOfEachCpu(a) > WorkOfEachCpu(b);
  });
  std::string verdict =
      fmt::format("Load balance over {} nodes is {:.2f}", nodes.size(), profile.node_balance());
  if (profile.node_balance() < kBalanced)
    verdict += fmt::format(": {} has the most work for its CPUs", nodes[0]->host());
  const double most = WorkOfEachCpu(nodes[0]);
  if (std::ssize(nodes) > max_rows)
    nodes.erase(nodes.begin() + (max_rows + 1) / 2, nodes.end() - max_rows / 2);
  Table table("flrrr", screen);
  for (const spind::v1::Node* node : nodes) {
    table.AddPrintable({Printable(node->host(), screen), Bar(WorkOfEachCpu(node), most, 12, screen),
                        Duration(node->time().work_s()) + " work",
                        Duration(node->time().spin_s()) + " spin",
                        Plural(node->cpus_allowed(), "CPU")});
  }
  return Wrap(Printable(verdict + ".", screen), screen.columns, 0, 0) + table.Render();
}

std::vector<std::string> NodeCaveats(
    const google::protobuf::RepeatedPtrField<spind::v1::Node>& nodes) {
  constexpr size_t kNamed = 12;
  std::map<std::string, std::vector<std::string>> by_error;
  for (const spind::v1::Node& node : nodes) {
    if (!node.error().empty()) by_error[node.absent() ? "" : node.error()].push_back(node.host());
  }
  std::vector<std::string> sentences;
  for (auto& [error, hosts] : by_error) {
    const size_t more = hosts.size() - std::min(kNamed, hosts.size());
    hosts.resize(hosts.size() - more);
    const std::string names =
        fmt::format("{}{}", fmt::join(hosts, ", "),
                    more > 0 ? fmt::format(" and {} more, which --json lists", more) : "");
    sentences.push_back(error.empty() ? fmt::format("Nothing of it is on {} in this time.", names)
                                      : fmt::format("Left out {}: {}.", names, error));
  }
  return sentences;
}

}  // namespace spinctl
