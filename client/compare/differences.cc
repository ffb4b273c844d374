#include "client/compare/differences.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <set>

#include "lib/catalog/mpi.h"
#include "lib/catalog/runtimes.h"
#include "lib/profile/words.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;

// The values of each thing, of which a run's processes may have several.
using Facts = std::map<std::string, std::set<std::string>>;

Facts KernelsOf(const v1::Profile& profile) {
  Facts facts;
  for (const spind::Runtime& runtime : spind::Runtimes()) {
    if (runtime.kernel_names.empty()) continue;
    const RE2 pattern{std::string(runtime.kernel_names)};
    // The functions come with the most work first.
    for (const v1::Function& function : profile.functions()) {
      std::string cpu;
      if (!RE2::FullMatch(function.frame().name(), pattern, &cpu)) continue;
      facts[fmt::format("{}'s kernel", spind::RuntimeTitle(runtime.name))] = {cpu};
      break;
    }
  }
  return facts;
}

Facts RuntimesOf(const v1::Profile& profile) {
  Facts facts;
  for (const v1::Runtime& runtime : profile.runtimes()) {
    const std::string title(spind::RuntimeTitle(runtime.name()));
    if (spind::RuntimeOf(spind::RuntimeNamed(runtime.name())).family == spind::RuntimeFamily::kBlas)
      facts["the BLAS"].insert(title);
    if (!runtime.version().empty()) facts[title].insert(runtime.version());
    if (!runtime.threading().empty()) facts[title + "'s threading"].insert(runtime.threading());
  }
  for (const v1::Process& process : profile.processes()) {
    if (!process.python().empty()) facts["Python"].insert(process.python());
  }
  return facts;
}

// A library's path shows its version, or the module that it came from.
Facts FilesOf(const v1::Profile& profile) {
  constexpr double kShareOfWork = 0.02;
  Facts facts;
  for (const v1::Library& library : profile.libraries()) {
    std::string stem;
    if (library.path().starts_with('/') &&
        library.seconds() > kShareOfWork * profile.time().work_s() &&
        RE2::PartialMatch(std::string(spind::FileName(library.path())), R"(^(.+?)(?:[-.]|$))",
                          &stem))
      facts[stem].insert(library.path());
  }
  return facts;
}

bool IsAChoice(const std::string& variable) {
  return !variable.starts_with("SLURM_") &&
         std::ranges::none_of(spind::MpiLaunchers(), [&](const spind::MpiLauncher& launcher) {
           return variable == launcher.rank || variable == launcher.size ||
                  variable == launcher.local_rank;
         });
}

Facts SettingsOf(const v1::Profile& profile, const v1::Profile& other) {
  Facts facts;
  for (const v1::Process& process : profile.processes()) {
    for (const auto& [name, value] : process.settings()) facts[name].insert(value);
  }
  if (std::ranges::none_of(profile.processes(), &v1::Process::settings_known)) return {};
  for (const v1::Process& process : other.processes()) {
    for (const auto& [name, value] : process.settings())
      facts.try_emplace(name, std::set<std::string>{"unset"});
  }
  std::erase_if(facts, [](const auto& fact) { return !IsAChoice(fact.first); });
  return facts;
}

Facts CpusOf(const v1::Profile& profile) {
  Facts facts = {{"CPUs allowed", {std::to_string(profile.cpus_allowed())}}};
  if (profile.allocation().cpus() > 0)
    facts["CPUs given"] = {std::to_string(profile.allocation().cpus())};
  if (profile.has_mpi()) facts["ranks"] = {std::to_string(profile.mpi().ranks())};
  if (!profile.machine().model().empty()) facts["the CPU"] = {profile.machine().model()};
  if (!profile.machine().vectors().empty()) facts["vectors"] = {profile.machine().vectors()};
  return facts;
}

Facts NodesOf(const v1::Profile& profile) {
  std::set<std::string> hosts;
  for (const v1::Node& node : profile.nodes()) {
    if (node.error().empty()) hosts.insert(node.host());
  }
  if (hosts.empty()) hosts = {profile.host()};
  if (!profile.job().node_list().empty()) hosts = {profile.job().node_list()};
  return {{"the node", hosts}};
}

}  // namespace

void AddDifferences(const v1::Profile& a, const v1::Profile& b, v1::Diff& diff) {
  const auto compare = [&](const char* kind, const Facts& before, const Facts& after) {
    for (const auto& [name, values] : before) {
      const auto other = after.find(name);
      if (other == after.end() || other->second == values) continue;
      v1::Difference& difference = *diff.add_differences();
      difference.set_kind(kind);
      difference.set_name(name);
      difference.set_a(fmt::format("{}", fmt::join(values, ", ")));
      difference.set_b(fmt::format("{}", fmt::join(other->second, ", ")));
    }
  };
  compare("library", RuntimesOf(a), RuntimesOf(b));
  compare("kernel", KernelsOf(a), KernelsOf(b));
  compare("setting", SettingsOf(a, b), SettingsOf(b, a));
  compare("cpus", CpusOf(a), CpusOf(b));
  compare("library", FilesOf(a), FilesOf(b));
  compare("node", NodesOf(a), NodesOf(b));
}

}  // namespace spinctl
