#pragma once

#include "client/views/sections.h"
#include "lib/profile/verdict.h"

namespace spinctl {

using spind::Verdict;

// With whose fault it is.
std::string EvidenceOf(const spind::v1::Finding& finding);

// `NAME=VALUE` words that a shell takes as they are.
std::vector<std::string> Assignments(const google::protobuf::Map<std::string, std::string>& env);

// What there is to say besides the findings. It is not yet safe to print.
std::string Lead(const Profile& profile);

// The verdict and the findings. A terminal gets the evidence of only the first `in_full` of them.
std::string Diagnosis(const Profile& profile, int in_full, const Screen& screen,
                      bool with_check = true);

// A line for each runtime. Processes with the same library and number of threads share a line.
std::string RuntimeTable(const Profile& profile, int max_rows, const Screen& screen);

// The words, quoted for a shell.
std::string CommandLine(const std::vector<std::string>& words);

}  // namespace spinctl
