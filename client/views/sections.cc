#include "client/views/sections.h"

#include <fmt/format.h>
#include <pwd.h>

#include <algorithm>
#include <cmath>

#include "client/views/table.h"
#include "lib/catalog/runtimes.h"
#include "lib/profile/jobs.h"
#include "lib/profile/sums.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;

constexpr int kBarWidth = 20;
constexpr int kSpinRows = 3;
constexpr double kSpinWorthALine = 0.005;
constexpr uint64_t kSamplesForAVerdict = 10;

std::string Describe(const v1::Spin& spin) {
  if (spin.runtime() == spind::RuntimeOf(0).name) return "a busy-wait loop";
  if (KindOf(spin) == SpinKind::kIdle)
    return fmt::format("{}'s idle pool", RuntimeTitle(spin.runtime()));
  if (KindOf(spin) == SpinKind::kSync)
    return fmt::format("{}'s waits inside calls", RuntimeTitle(spin.runtime()));
  return fmt::format("{}'s waits", RuntimeTitle(spin.runtime()));
}

// Spin first, since that is what people come for.
template <typename Row, typename TimeOf>
void SortByWaste(std::vector<Row>& rows, TimeOf time_of) {
  const auto rank = [&](const Row& row) {
    return time_of(row).spin_s() * 4 + CpuSeconds(time_of(row));
  };
  std::stable_sort(rows.begin(), rows.end(),
                   [&](const Row& a, const Row& b) { return rank(a) > rank(b); });
}

std::string MainReason(const v1::Blocked& blocked) {
  const auto reasons = Reasons(blocked);
  return reasons.empty() ? "" : std::string(reasons.front().first);
}

std::string Rest(size_t total, size_t shown, std::string_view one, std::string_view many) {
  if (shown == total) return "";
  return fmt::format("  and {}; --json lists all\n", Plural(total - shown, one, many));
}

size_t RowsToShow(size_t total, int max_rows) {
  return std::cmp_less_equal(total, max_rows) ? total : std::max(1, max_rows - 1);
}

}  // namespace

std::vector<std::pair<std::string_view, double>> Reasons(const v1::Blocked& blocked) {
  std::vector<std::pair<std::string_view, double>> reasons = {
      {"lock", blocked.lock_s()},       {"sleep", blocked.sleep_s()},
      {"I/O", blocked.io_s()},          {"pipe/socket", blocked.pipe_s()},
      {"child", blocked.child_s()},     {"page fault", blocked.page_fault_s()},
      {"stopped", blocked.stopped_s()}, {"other", blocked.other_s()}};
  std::erase_if(reasons, [](const auto& reason) { return reason.second <= 0; });
  std::stable_sort(reasons.begin(), reasons.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  return reasons;
}

std::string StatesText(const spind::v1::Ledger& time) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < kStates.size(); ++i) {
    if (const double seconds = ByState(time)[i]; seconds > TotalSeconds(time) / 100)
      parts.push_back(fmt::format("{} {}", NameOf(kStates[i]), Duration(seconds)));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string UserOf(const v1::Process& process) {
  static std::map<uid_t, std::string> names;
  const auto [entry, is_new] = names.try_emplace(process.uid(), std::to_string(process.uid()));
  if (const passwd* user = is_new ? getpwuid(process.uid()) : nullptr)
    entry->second = user->pw_name;
  return entry->second;
}

std::string TitleOf(const Profile& profile) {
  if (profile.pid() == 0)
    return profile.nodes().empty() ? profile.host() : Plural(profile.nodes_size(), "node");
  const v1::Process* main = spind::MainProcess(profile);
  const bool launched =
      main != nullptr && !spind::IsTarget(profile, *main) && !main->command().empty();
  const std::string& command = launched ? main->command() : profile.command();
  return profile.has_job() ? fmt::format("Job {}: {}", spind::JobTitle(profile.job()), command)
                           : command;
}

std::vector<std::string> SizeOf(const Profile& profile) {
  uint64_t processes = 0;
  uint64_t threads = 0;
  std::string launcher;
  for (const v1::Process& process : profile.processes()) {
    const bool hidden = process.launcher() && profile.pid() != 0;
    if (hidden && spind::IsTarget(profile, process)) launcher = " under " + process.comm();
    if (hidden) continue;
    processes += process.pid() == 0 ? process.folded() : 1;
    for (const v1::Thread& thread : process.threads())
      threads += thread.dormant() && profile.pid() != 0 ? 0
                 : thread.tid() == 0                    ? thread.folded()
                                                        : 1;
  }
  std::vector<std::string> facts;
  const v1::Mpi& mpi = profile.mpi();
  if (mpi.launched_ranks() > mpi.ranks()) {
    facts.push_back(
        fmt::format("{} of {}", Count(mpi.ranks()), Plural(mpi.launched_ranks(), "rank")));
  } else if (processes > 1) {
    facts.push_back((mpi.ranks() > 1 ? Plural(mpi.ranks(), "rank")
                                     : Plural(processes, "process", "processes")) +
                    launcher);
  }
  if (threads != processes || facts.empty()) facts.push_back(Plural(threads, "thread"));
  return facts;
}

std::string Headline(const Profile& profile, std::string_view window, const Screen& screen) {
  std::vector<std::string> facts = {fmt::format(fmt::runtime(window), Duration(profile.wall_s()))};
  for (const std::string& fact : SizeOf(profile)) facts.push_back(Printable(fact, screen));
  facts.push_back(Plural(profile.cpus_allowed(), "CPU") + " allowed");
  const std::string right = fmt::format("{}", fmt::join(facts, screen.Dot()));

  const std::string title = Printable(TitleOf(profile), screen);
  const int room = std::min(screen.columns, 80) - WidthOf(right) - WidthOf(title);
  if (room < 2) return fmt::format("{}\n{}\n", Clip(title, screen.columns, screen), right);
  return fmt::format("{}{:{}}{}\n", title, "", room, right);
}

std::string LedgerBars(const Profile& profile, const Screen& screen) {
  constexpr double kWorthAWord = 0.01;
  const v1::Cpus& cpus = profile.cpus();
  const double all_s = TotalSeconds(cpus);
  struct Use {
    const char *name, *glyph, *plain;
    double seconds;
  };
  std::string bar;
  std::vector<std::string> uses;
  double drawn_s = 0;
  for (const Use& use :
       {Use{"work", "█", "#", cpus.work_s()}, Use{"spin", "▒", "~", cpus.spin_s()},
        Use{"idle", "·", ".", cpus.idle_s()}, Use{"others", "░", "o", cpus.others_s()}}) {
    drawn_s += use.seconds;
    while (all_s > 0 && WidthOf(bar) < std::lround(kBarWidth * std::min(1.0, drawn_s / all_s)))
      bar += screen.unicode ? use.glyph : use.plain;
    if (uses.size() < 3 || use.seconds >= kWorthAWord * all_s)
      uses.push_back(fmt::format("{} {}", use.name, Percent(use.seconds, all_s)));
  }
  const v1::Ledger sum = spind::SumOfActive(profile);
  std::vector<std::string> states;
  states.reserve(kStates.size());
  for (size_t i = 0; i < kStates.size(); ++i)
    states.push_back(fmt::format("{} {}", NameOf(kStates[i]), Duration(ByState(sum)[i])));
  if (profile.stolen_s() > kWorthAWord * std::max(profile.wall_s(), CpuSeconds(profile.time())))
    states[2] += fmt::format(" ({} stolen by the hypervisor)", Duration(profile.stolen_s()));
  constexpr int kIndent = 11;
  return "  CPUs     " +
         Wrap(fmt::format("{}  {}", bar, fmt::join(uses, screen.Dot())), screen.columns, kIndent,
              kIndent)
             .substr(kIndent) +
         "  Threads  " +
         Wrap(fmt::format("{}", fmt::join(states, screen.Dot())), screen.columns, kIndent, kIndent)
             .substr(kIndent);
}

std::string SpinVerdict(const Profile& profile, const Screen& screen) {
  const double cpu_s = CpuSeconds(profile.time());
  const double spin_s = profile.time().spin_s();
  if (profile.sampling().samples() < kSamplesForAVerdict) {
    return fmt::format("Work cannot be told from spin with {}.\n",
                       Plural(profile.sampling().samples(), "sample"));
  }
  if (profile.spin().empty() || spin_s < kSpinWorthALine * cpu_s) {
    return profile.spin().empty() ? "No spin was found.\n" : "Next to no spin was found.\n";
  }
  const v1::Spin& largest = profile.spin(0);
  std::string verdict =
      fmt::format("{} of CPU time is spin, {} of it in {}.", Percent(spin_s, cpu_s),
                  largest.seconds() > 0.995 * spin_s ? "all" : Percent(largest.seconds(), spin_s),
                  Describe(largest));
  Table table("rlllf", screen);
  for (int i = 0; i < std::min(kSpinRows, profile.spin_size()); ++i) {
    const v1::Spin& spin = profile.spin(i);
    if (i > 0 && spin.seconds() < kSpinWorthALine * cpu_s) break;
    table.Add({Duration(spin.seconds()),
               KindOf(spin) == SpinKind::kUnknown ? "spin" : spin.kind() + " spin",
               Plural(spin.threads(), "thread"),
               spin.runtime() == spind::RuntimeOf(0).name ? "own loop" : spin.runtime(),
               std::string(FileName(spin.library()))});
  }
  return Wrap(Printable(verdict, screen), screen.columns, 0, 0) + table.Render();
}

std::string ThreadTable(const Profile& profile, int max_rows, const Screen& screen) {
  std::vector<std::pair<const v1::Process*, const v1::Thread*>> rows;
  for (const v1::Process& process : profile.processes()) {
    for (const v1::Thread& thread : process.threads()) {
      if (!spind::StandsBy({&process, &thread})) rows.emplace_back(&process, &thread);
    }
  }
  SortByWaste(rows, [](const auto& row) -> const v1::Ledger& { return row.second->time(); });
  Table table("rrfrrrrrl", screen);
  table.Add({"PID", "TID", "THREAD", "LIFE", "WORK", "SPIN", "RUNQ", "BLOCKED", "ON"});
  const size_t shown = RowsToShow(rows.size(), max_rows);
  for (size_t i = 0; i < shown; ++i) {
    const auto& [process, thread] = rows[i];
    const v1::Ledger& time = thread->time();
    const double life = thread->lifetime_s();
    const bool unsampled = thread->samples() == 0 && CpuSeconds(time) > 0.01 * life;
    table.Add({std::to_string(process->pid()), std::to_string(thread->tid()),
               OnHost(*process, process->has_rank() ? spind::NameOf({process, thread}, nullptr)
                                                    : thread->comm()),
               Duration(life), Percent(time.work_s(), life),
               unsampled ? "?" : Percent(time.spin_s(), life), Percent(time.runqueue_s(), life),
               Percent(time.blocked_s(), life),
               time.blocked_s() >= 0.005 * life ? MainReason(thread->blocked()) : ""});
  }
  return table.Render() + Rest(rows.size(), shown, "more thread", "");
}

std::string ProcessTable(const Profile& profile, int max_rows, const Screen& screen) {
  std::vector<const v1::Process*> rows(profile.processes().pointer_begin(),
                                       profile.processes().pointer_end());
  SortByWaste(rows, [](const v1::Process* row) -> const v1::Ledger& { return row->time(); });
  const auto cores = [&](double seconds) {
    return fmt::format("{:.2f}", profile.wall_s() > 0 ? seconds / profile.wall_s() : 0);
  };
  Table table("rlrrrrrf", screen);
  table.Add({"PID", "USER", "THREADS", "WORK", "SPIN", "RUNQ", "BLOCKED", "COMMAND"});
  const size_t shown = RowsToShow(rows.size(), max_rows);
  for (size_t i = 0; i < shown; ++i) {
    const v1::Process& process = *rows[i];
    const v1::Ledger& time = process.time();
    table.Add({std::to_string(process.pid()), UserOf(process), Count(process.threads_size()),
               cores(time.work_s()), cores(time.spin_s()), cores(time.runqueue_s()),
               cores(time.blocked_s()),
               OnHost(process, process.command().empty() ? process.comm() : process.command())});
  }
  return "Average number of threads in each state\n" + table.Render() +
         Rest(rows.size(), shown, "more process", "more processes");
}

std::string Paragraphs(std::initializer_list<std::string> sections) {
  std::string text;
  for (const std::string& section : sections) {
    if (!text.empty() && !section.empty()) text += "\n";
    text += section;
  }
  return text;
}

}  // namespace spinctl
