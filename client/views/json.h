#pragma once

#include <google/protobuf/message.h>

#include <string>

namespace spinctl {

// A message as one line of JSON, in ASCII. Unlike the standard mapping, it has every field under
// its own name, and 64-bit integers as numbers. A frame, job or rank that is absent is null, and a
// profile's stacks are left out.
std::string JsonView(const google::protobuf::Message& message);

}  // namespace spinctl
