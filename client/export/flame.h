#pragma once

#include <nlohmann/json.hpp>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "spind/v1/profile.pb.h"

namespace spinctl {

// The tree that flame.js draws. Node 0 is the root, and a node comes after its parent.
class Flame {
 public:
  // Adds each time to a view, in the column of its state. If `run` is given, that is the column,
  // and processes have no ids, so that those of two runs match.
  void Add(const std::string& view, const spind::v1::Profile& profile, int run = -1);
  nlohmann::json ToJson() const;

 private:
  uint32_t LabelOf(const std::string& text);
  uint32_t Child(uint32_t parent, uint32_t label);

  std::vector<std::string> labels_ = {"all"};
  absl::flat_hash_map<std::string, uint32_t> label_numbers_;
  std::vector<uint32_t> parents_ = {0};
  std::vector<uint32_t> node_labels_ = {0};
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> children_;
  std::set<uint32_t> stand_by_;  // the numbers of launchers' threads and dormant ones
  // Each time is a node, a column, a thread's number and microseconds.
  std::map<std::string, std::vector<uint64_t>> views_;
};

}  // namespace spinctl
