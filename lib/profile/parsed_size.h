#pragma once

#include <google/protobuf/descriptor.h>

#include <optional>
#include <string_view>

namespace spind {

// Estimates the memory that `bytes` would take once parsed as a `type`. Two bytes can stand for a
// message that takes hundreds. It stops counting past `limit`, and returns nothing for bad input.
std::optional<size_t> ParsedSize(std::string_view bytes, const google::protobuf::Descriptor& type,
                                 size_t limit);

}  // namespace spind
