#include "client/views/tree.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "client/views/caveats.h"

namespace spinctl {
namespace {

using Branch = std::pair<const std::string, CallTree>;

std::vector<const Branch*> LargestFirst(const CallTree& node, double least) {
  std::vector<const Branch*> branches;
  for (const Branch& branch : node.children) {
    if (branch.second.total() >= least) branches.push_back(&branch);
  }
  std::stable_sort(branches.begin(), branches.end(), [](const Branch* a, const Branch* b) {
    return std::pair(a->second.total(), a->second.self) >
           std::pair(b->second.total(), b->second.self);
  });
  return branches;
}

std::string MainState(const CallTree& node) {
  const auto* largest = std::max_element(node.by_state.begin(), node.by_state.end());
  return std::string(
      *largest < 0.9 * node.total() ? "mixed" : NameOf(kStates[largest - node.by_state.begin()]));
}

class TreePrinter {
 public:
  TreePrinter(const CallTree& root, const TreeOptions& options, const Screen& screen)
      : whole_(root.total()), least_(whole_ * options.min_percent / 100), screen_(screen) {
    Row("TOTAL", "", "SELF", "STATE",
        fmt::format("{}{}", options.libraries ? "LIBRARY" : "FUNCTION",
                    options.order == TreeOptions::Order::kBottomUp ? ", THEN ITS CALLERS" : ""));
    const bool flat = options.order == TreeOptions::Order::kFlat;
    std::vector<const Branch*> branches = LargestFirst(root, least_);
    // The C library is at the root of every stack, so its total says nothing.
    if (flat && options.libraries)
      std::ranges::stable_sort(branches, std::greater(),
                               [](auto* one) { return one->second.self; });
    for (const Branch* branch : branches) Print(*branch, flat ? "" : Corner(true), flat ? "" : " ");
  }

  const std::string& text() const { return text_; }

 private:
  // Stacks are hundreds of frames deep, so we indent only where the tree branches.
  static constexpr int kDeepestIndent = 24;

  std::string Corner(bool root, bool last = false) const {
    if (root) return screen_.unicode ? "▸" : ">";
    return screen_.unicode ? (last ? "└" : "├") : (last ? "`" : "+");
  }

  void Row(std::string_view total, std::string_view share, std::string_view self,
           std::string_view state, const std::string& name) {
    const std::string figures = fmt::format("{:>8} {:>4} {:>8}  {:8}  ", total, share, self, state);
    // A pipe or a file has room for whole names.
    text_ +=
        figures +
        (screen_.IsTerminal() ? Clip(name, screen_.columns - WidthOf(figures), screen_) : name) +
        "\n";
  }

  void Print(const Branch& branch, const std::string& lead, const std::string& indent) {
    const auto& [label, node] = branch;
    Row(Duration(node.total()), Percent(node.total(), whole_),
        node.self > 0 ? Duration(node.self) : "", MainState(node),
        lead + Printable(label, screen_));
    const std::vector<const Branch*> children = LargestFirst(node, least_);
    if (children.size() == 1) return Print(*children[0], indent, indent);
    for (const Branch* child : children) {
      const bool last = child == children.back();
      const bool room = WidthOf(indent) < kDeepestIndent;
      Print(*child, indent + Corner(false, last),
            room ? indent + (last              ? " "
                             : screen_.unicode ? "│"
                                               : "|")
                 : indent);
    }
  }

  double whole_;
  double least_;
  Screen screen_;
  std::string text_;
};

void AddNodes(const CallTree& node, int depth, nlohmann::ordered_json& list) {
  for (const Branch* branch : LargestFirst(node, 0)) {
    const CallTree& child = branch->second;
    nlohmann::ordered_json entry = {{"name", branch->first},
                                    {"depth", depth},
                                    {"total_s", child.total()},
                                    {"self_s", child.self}};
    for (size_t i = 0; i < kStates.size(); ++i)
      entry["time"][fmt::format("{}_s", NameOf(kStates[i]))] = child.by_state[i];
    list.push_back(std::move(entry));
    AddNodes(child, depth + 1, list);
  }
}

}  // namespace

std::string TreeView(const Profile& profile, const TreeOptions& options, const Screen& screen) {
  const CallTree root = BuildCallTree(profile, options);
  std::string body = "No stack matches. Loosen --state, --thread or --function.\n";
  if (root.total() > 0) {
    body = TreePrinter(root, options, screen).text();
    if (options.min_percent > 0) {
      body += fmt::format("Of {} in all. Entries under {}% are left out; --min 0 shows them.\n",
                          Duration(root.total()), options.min_percent);
    }
  }
  return Paragraphs(
      {Headline(profile, "{} wall", screen), body, Notes(StackCaveats(profile), screen)});
}

std::string TreeJson(const Profile& profile, TreeOptions options) {
  options.whole_names = true;
  const CallTree root = BuildCallTree(profile, options);
  nlohmann::ordered_json tree = {{"total_s", root.total()}, {"nodes", nlohmann::json::array()}};
  AddNodes(root, 0, tree["nodes"]);
  return tree.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace spinctl
