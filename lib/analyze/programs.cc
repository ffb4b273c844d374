#include "lib/analyze/analyze.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/sums.h"

namespace spind {
namespace {

// If processes were merged into stand-ins, `program` already says how many were alive at once.
void Summarise(const std::vector<const v1::Process*>& processes, v1::Program& program) {
  std::vector<std::pair<double, double>> lives;
  std::vector<const v1::Thread*> threads;
  for (const v1::Process* process : processes) {
    const bool stands_in = process->pid() == 0;
    program.set_processes(program.processes() + (stands_in ? process->folded() : 1));
    if (!stands_in) lives.emplace_back(process->start_s(), process->end_s());
    Add(*program.mutable_time(), process->time());
    Add(*program.mutable_counters(), process->counters());
    for (const v1::Thread& thread : process->threads()) {
      const bool single = thread.tid() != 0;
      const bool idle = single && thread.tid() != process->pid() &&
                        NeverWorked(thread.time().work_s(), thread.lifetime_s());
      program.set_threads(program.threads() + (single ? 1 : thread.folded()));
      program.set_idle_threads(program.idle_threads() + (idle ? 1 : thread.folded_idle()));
      if (single) threads.push_back(&thread);
    }
  }
  program.set_most_processes(std::max<uint64_t>(program.most_processes(), MostAtOnce(lives)));
  program.set_most_threads(std::max<uint64_t>(program.most_threads(), MostAtOnce(threads)));
}

void AddRates(const v1::Counters& counters, double wall_s, v1::Usage& usage) {
  const auto& fields = *v1::Counters::GetReflection();
  for (int i = 0; i < v1::Counters::descriptor()->field_count(); ++i) {
    const auto* field = v1::Counters::descriptor()->field(i);
    if (field->number() == v1::Counters::kPeakMemoryBytesFieldNumber) continue;
    const bool is_time = field->cpp_type() == google::protobuf::FieldDescriptor::CPPTYPE_DOUBLE;
    (*usage.mutable_rates())[field->name()] =
        (is_time ? fields.GetDouble(counters, field)
                 : static_cast<double>(fields.GetUInt64(counters, field))) /
        wall_s;
  }
}

}  // namespace

void AddCpus(v1::Profile& profile) {
  v1::Cpus& cpus = *profile.mutable_cpus();
  cpus.set_work_s(profile.time().work_s());
  cpus.set_spin_s(profile.time().spin_s());
  const double rest_s =
      std::max(0.0, profile.wall_s() * profile.cpus_allowed() - CpuSeconds(profile.time()));
  cpus.set_others_s(std::min(cpus.others_s(), rest_s));
  profile.set_daemon_cpu_s(std::min(profile.daemon_cpu_s(), cpus.others_s()));
  cpus.set_idle_s(rest_s - cpus.others_s());
}

void AddPrograms(v1::Profile& profile) {
  std::map<std::string, std::pair<v1::Program, std::vector<const v1::Process*>>> programs;
  for (const v1::Program& program : profile.programs()) programs[program.name()].first = program;
  for (const v1::Process& process : profile.processes())
    programs[process.comm()].second.push_back(&process);
  profile.clear_programs();
  for (auto& [name, entry] : programs) {
    if (entry.second.empty()) continue;
    entry.first.set_name(name);
    Summarise(entry.second, *profile.add_programs() = entry.first);
  }
  std::stable_sort(
      profile.mutable_programs()->pointer_begin(), profile.mutable_programs()->pointer_end(),
      [](const auto* a, const auto* b) { return CpuSeconds(a->time()) > CpuSeconds(b->time()); });

  v1::Usage& usage = *profile.mutable_usage();
  Summarise({profile.processes().pointer_begin(), profile.processes().pointer_end()},
            *usage.mutable_all());
  if (profile.wall_s() <= 0) return;
  usage.set_cores_used(CpuSeconds(profile.time()) / profile.wall_s());
  usage.set_cores_useful(profile.time().work_s() / profile.wall_s());
  AddRates(profile.counters(), profile.wall_s(), usage);
}

}  // namespace spind
