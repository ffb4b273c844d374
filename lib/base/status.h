#pragma once

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define RETURN_IF_ERROR(expression)                                         \
  do {                                                                      \
    if (absl::Status failure = (expression); !failure.ok()) return failure; \
  } while (false)

namespace spind {

inline absl::Status SystemError(std::string_view what, int error = errno) {
  return {absl::ErrnoToStatusCode(error),
          std::string(what) + ": " + std::generic_category().message(error)};
}

inline std::string MessageOf(const absl::Status& status) { return std::string(status.message()); }

}  // namespace spind
