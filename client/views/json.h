#pragma once

#include <google/protobuf/message.h>

#include <string>

namespace spinctl {

// A message as one line of JSON, in ASCII. Unlike the standard mapping, it has every field under
// its own name, and 64-bit integers as numbers.
std::string JsonView(const google::protobuf::Message& message);

}  // namespace spinctl
