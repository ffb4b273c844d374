// These functions can wait for a directory service, so the event loop must not call them.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace spind {

// `user` is a name or a number.
std::optional<uid_t> FindUser(const std::string& user);

// Returns an empty string if the user has no name. Answers are cached.
std::string NameOfUser(uid_t uid);

}  // namespace spind
