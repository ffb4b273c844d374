// What the live view lists at each depth.
#pragma once

#include <optional>

#include "client/live/line.h"
#include "spind/v1/queries.pb.h"

namespace spinctl {

struct Place {
  enum class Kind { kNode, kJob, kProcess, kThread, kStack, kListing };
  Kind kind = Kind::kNode;
  spind::v1::Target target;
  uint32_t pid = 0;
  uint32_t tid = 0;
  std::string host;  // if it is on one of several nodes
  // Of a stack, from its leaf. A listing has only its function.
  std::vector<spind::v1::Frame> frames;
};

struct Row {
  std::string key;  // the same from one profile to the next
  std::string name;
  uint32_t id = 0;
  spind::v1::Ledger time;
  double whole_s = 0;  // what a full bar stands for
  std::optional<Place> leads_to;
  std::vector<Row> members;
  std::string user;  // only on a node
};

std::vector<Row> RowsOf(const Place& place, const Profile& profile);

inline constexpr std::array<std::string_view, 6> kOrders = {"waste",   "work", "runqueue",
                                                            "blocked", "id",   "name"};

// Sorts the rows and their members. `order` is an index into kOrders.
void Sort(std::vector<Row>& rows, size_t order);
// Keeps the rows whose name or id contains `text`, ignoring case, with their groups and members.
void Filter(std::vector<Row>& rows, const std::string& text);

}  // namespace spinctl
