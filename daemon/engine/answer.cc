#include "daemon/engine/answer.h"

#include <fmt/format.h>

#include "daemon/assemble/profile_builder.h"
#include "daemon/assemble/timed_calls.h"
#include "daemon/engine/packages.h"
#include "lib/analyze/analyze.h"
#include "lib/diagnose/diagnose.h"
#include "lib/profile/words.h"

namespace spind {
namespace {

// Whether the job was already running when the daemon started.
bool StartedUnseen(const Slice& slice) {
  return std::any_of(slice.threads.begin(), slice.threads.end(), [&](const auto& entry) {
    const Process& process = *entry.first.first->process;
    return process.adopted && process.start >= slice.begin - std::chrono::seconds(2);
  });
}

void NoteMissingFeatures(Features& features, v1::Profile& profile) {
  const bool has_blas = std::any_of(profile.processes().begin(), profile.processes().end(),
                                    [](const v1::Process& p) { return !p.probed().empty(); });
  for (const Feature* feature : features.All()) {
    const bool matters = feature == &features.uprobe_multi ? has_blas : !feature->has_fallback;
    if (feature->on() || !matters) continue;
    profile.add_notes(fmt::format("On this node {} ({}).", feature->without, feature->why_off));
  }
}

}  // namespace

std::string CpuLimitNote(int cpus) {
  if (cpus <= abi::kMaxCpus) return "";
  return fmt::format(
      "This node has {} CPUs. Time on all of them is counted, but only the first {} are in lists "
      "of allowed CPUs, or sampled faster in a recording.",
      Count(cpus), Count(abi::kMaxCpus));
}

absl::StatusOr<v1::Profile> BuildAnswer(AnswerParts parts) {
  std::vector<Slice>& slices = parts.snapshot.slices;
  const Slice whole = parts.has_phases ? Concatenate(slices) : std::move(slices.front());
  if (!parts.has_phases) slices.clear();
  const Process* main = parts.job ? BusiestProcess(whole) : parts.snapshot.root.get();
  if (parts.job && main == nullptr) {
    return absl::NotFoundError(
        fmt::format("the owner of job {} has run nothing on this node in that "
                    "time. Ask again in a moment, or without --since",
                    parts.job->id()));
  }
  v1::Profile profile = BuildProfile(whole, main, slices, parts.crowding);
  if (parts.job) (*profile.mutable_job() = *parts.job).set_start_unseen(StartedUnseen(whole));
  if (parts.root_is_hidden) profile.set_command("(another user's program)");
  if (parts.more_roots > 0)
    profile.set_command(fmt::format("{} (and {} more)", profile.command(), parts.more_roots));
  *profile.mutable_hardware() = std::move(parts.hardware);
  *profile.mutable_machine() = parts.node.machine;
  Analyze(profile);
  NamePackages(profile);
  AddTimed(parts.timed, whole, profile);
  if (main != nullptr) Diagnose(profile);
  if (parts.code_is_unread)
    profile.add_notes("The daemon was still reading some of the code, so that has no names yet.");
  NoteMissingFeatures(parts.node.features, profile);
  if (const std::string note = CpuLimitNote(parts.node.cpus); !note.empty())
    profile.add_notes(note);
  return profile;
}

}  // namespace spind
