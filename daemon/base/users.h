// These can wait for a directory service, so they are not for the event loop.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace spind {

// By name or number.
std::optional<uid_t> FindUser(const std::string& user);

// Empty if it has none. Answers are remembered.
std::string NameOfUser(uid_t uid);

}  // namespace spind
