#pragma once

#include "client/views/sections.h"

namespace spinctl {

// "OpenBLAS's idle pool wastes 2.9 CPU-seconds and costs no wall time."
std::string Verdict(const spind::v1::Finding& finding, double wall_s);
std::string_view Whose(const spind::v1::Finding& finding);

// `NAME=VALUE` words that a shell takes as they are.
std::vector<std::string> Assignments(const google::protobuf::Map<std::string, std::string>& env);

// Lists the findings, with evidence for the first `in_full` of them, or says that there are none.
std::string Diagnosis(const Profile& profile, int in_full, const Screen& screen,
                      bool with_check = true);

// A line for each runtime. Processes with the same library and number of threads share a line.
std::string RuntimeTable(const Profile& profile, int max_rows, const Screen& screen);

}  // namespace spinctl
