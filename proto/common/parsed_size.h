#pragma once

#include <google/protobuf/descriptor.h>

#include <string_view>

namespace spind {

// Whether `bytes` would parse as a `type` in about `limit` bytes of memory. Two bytes can stand for
// a message of hundreds. It says yes to malformed input, which the parser refuses where this stops.
bool ParsesWithin(std::string_view bytes, const google::protobuf::Descriptor& type, size_t limit);

}  // namespace spind
