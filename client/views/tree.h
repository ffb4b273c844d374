#pragma once

#include "client/views/call_tree.h"
#include "client/views/sections.h"

namespace spinctl {

std::string TreeView(const Profile& profile, const TreeOptions& options, const Screen& screen);

// The whole tree, however small its branches, as a list in the order that it would be printed.
std::string TreeJson(const Profile& profile, TreeOptions options);

}  // namespace spinctl
