#include "client/views/workload.h"

#include <fmt/format.h>

#include "client/views/caveats.h"
#include "client/views/table.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;

constexpr int kProgramRows = 8;

std::string ProgramTable(const Profile& profile, bool all, const Screen& screen) {
  Table table("frrrrrrrr", screen);
  table.Add({"PROGRAM", "PROCS", "THREADS", "AT ONCE", "IDLE", "WORK", "SPIN", "RUNQ", "BLOCKED"});
  const int shown = all ? profile.programs_size() : std::min(kProgramRows, profile.programs_size());
  for (int i = 0; i < shown; ++i) {
    const v1::Program& program = profile.programs(i);
    const v1::Ledger& time = program.time();
    table.Add({program.name(), Count(program.processes()), Count(program.threads()),
               Count(program.most_threads()), Count(program.idle_threads()),
               Duration(time.work_s()), Duration(time.spin_s()), Duration(time.runqueue_s()),
               Duration(time.blocked_s())});
  }
  const v1::Program& total = profile.usage().all();
  const int more = profile.programs_size() - shown;
  return Wrap(fmt::format("At most {} and {} were alive at once.{}",
                          Plural(total.most_processes(), "process", "processes"),
                          Plural(total.most_threads(), "thread"),
                          total.idle_threads() == 0
                              ? ""
                              : fmt::format(" {} never did any work.",
                                            Plural(total.idle_threads(), "thread"))),
              screen.columns, 0, 0) +
         table.Render() +
         (more > 0 ? fmt::format("  and {}; --all lists them\n", Plural(more, "more program"))
                   : "");
}

}  // namespace

std::string Roughly(double amount) {
  for (const char* unit : {"", " k", " M", " G"}) {
    if (amount < 999.5)
      return fmt::format("{:.{}f}{}", amount, amount < 9.95 && amount > 0 ? 1 : 0, unit);
    amount /= 1000;
  }
  return fmt::format("{:.1f} T", amount);
}

std::string TotalsTable(const Profile& profile, const Screen& screen) {
  const v1::Counters& counters = profile.counters();
  const double wall_s = std::max(profile.wall_s(), 1e-9);
  const auto time = [&](const char* name, double seconds) {
    return Cells{name, Duration(seconds), fmt::format("{:.2f} cores", seconds / wall_s)};
  };
  const auto count = [&](const char* name, uint64_t amount) {
    return Cells{name, Count(amount), Roughly(static_cast<double>(amount) / wall_s) + "/s"};
  };
  const std::vector<std::pair<Cells, Cells>> rows = {
      {time("user", counters.user_s()), count("voluntary switches", counters.voluntary_switches())},
      {time("system", counters.system_s()), count("involuntary", counters.involuntary_switches())},
      {count("minor faults", counters.minor_faults()), count("migrations", counters.migrations())},
      {count("major faults", counters.major_faults()),
       count("blocks read", counters.blocks_read())},
      {Cells{"peak memory", Bytes(static_cast<double>(counters.peak_memory_bytes())), ""},
       count("blocks written", counters.blocks_written())}};
  Table table("lrrlrr", screen);
  for (auto [left, right] : rows) {
    right[0].insert(0, 1, ' ');
    left.insert(left.end(), right.begin(), right.end());
    table.Add(left);
  }
  return fmt::format("It used {:.2f} of {}, and {:.2f} of them usefully.\n{}",
                     profile.usage().cores_used(), Plural(profile.cpus_allowed(), "core"),
                     profile.usage().cores_useful(), table.Render());
}

std::string WorkloadView(const Profile& profile, bool all, const Screen& screen) {
  return Paragraphs({Headline(profile, "{} wall", screen), TotalsTable(profile, screen),
                     HardwareSection(profile, all, screen), ProgramTable(profile, all, screen),
                     PhaseTable(profile, all, screen), ProcessTree(profile, all, screen),
                     Notes(WorkloadCaveats(profile), screen)});
}

}  // namespace spinctl
