// An answer from several nodes.
#pragma once

#include "client/views/sections.h"

namespace spinctl {

// The balance of work, and the nodes that did most and least. Empty for one node.
std::string NodeTable(const Profile& profile, int max_rows, const Screen& screen);

// Names the nodes that are left out, and why.
std::vector<std::string> NodeCaveats(
    const google::protobuf::RepeatedPtrField<spind::v1::Node>& nodes);

}  // namespace spinctl
