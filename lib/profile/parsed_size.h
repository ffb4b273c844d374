#pragma once

#include <google/protobuf/descriptor.h>

#include <optional>
#include <string_view>

namespace spind {

// About how much memory `bytes` would take as a `type`: two bytes can stand for a message of
// hundreds. It stops counting past `limit`. Nothing if they are malformed.
std::optional<size_t> ParsedSize(std::string_view bytes, const google::protobuf::Descriptor& type,
                                 size_t limit);

}  // namespace spind
