// The parts that the report and the live view are made of. Each ends with a newline, or is empty.
#pragma once

#include <array>

#include "client/views/text.h"
#include "lib/profile/roles.h"

namespace spinctl {

using Profile = spind::v1::Profile;

using spind::CpuSeconds;
inline double TotalSeconds(const spind::v1::Ledger& time) {
  return CpuSeconds(time) + time.runqueue_s() + time.blocked_s();
}

inline double TotalSeconds(const spind::v1::Cpus& cpus) {
  return cpus.work_s() + cpus.spin_s() + cpus.idle_s() + cpus.others_s();
}

inline std::array<double, 4> ByState(const spind::v1::Ledger& time) {
  return {time.work_s(), time.spin_s(), time.runqueue_s(), time.blocked_s()};
}

// A name, with the process's node if there are several.
inline std::string OnHost(const spind::v1::Process& process, const std::string& name) {
  return process.host().empty() ? name : process.host() + ": " + name;
}

// The user's name on this machine, or else the number. Only one thread may call it.
std::string UserOf(const spind::v1::Process& process);

// As in "work 1.20 s, blocked 30 ms". It leaves out a state with under 1% of the time.
std::string StatesText(const spind::v1::Ledger& time);

// The reasons that have any time, largest first.
std::vector<std::pair<std::string_view, double>> Reasons(const spind::v1::Blocked& blocked);

// Names the profile's target, or the program that it launched. The result is not yet safe to print.
std::string TitleOf(const Profile& profile);
// How many ranks, processes and threads matter. Nor are these safe to print.
std::vector<std::string> SizeOf(const Profile& profile);
std::string Headline(const Profile& profile, std::string_view window, const Screen& screen);
// What the CPUs did, and then what the threads that matter did.
std::string LedgerBars(const Profile& profile, const Screen& screen);
std::string SpinVerdict(const Profile& profile, const Screen& screen);

// The busiest threads or processes, with a line for the rest.
std::string ThreadTable(const Profile& profile, int max_rows, const Screen& screen);
std::string ProcessTable(const Profile& profile, int max_rows, const Screen& screen);

// Joins the sections that are not empty, with a blank line between them.
std::string Paragraphs(std::initializer_list<std::string> sections);

}  // namespace spinctl
