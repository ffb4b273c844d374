#pragma once

#include <google/protobuf/message.h>

#include <string>

namespace spinctl {

// Returns a message as one line of JSON, in ASCII. Unlike protobuf's standard mapping, it writes
// every field under its own name, and 64-bit integers as numbers. An absent frame, job or rank is
// null. A profile's stacks are left out.
std::string JsonView(const google::protobuf::Message& message);

}  // namespace spinctl
