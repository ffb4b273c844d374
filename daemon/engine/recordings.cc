// Sampling one target closely.
#include <fmt/format.h>

#include "daemon/engine/engine.h"

namespace spind {
namespace {

constexpr size_t kRecordedBytesOfUser = 128 << 20;
constexpr size_t kRecordedBytes = 384 << 20;

}  // namespace

// The older ones come first, so it is the latest that stop.
void Engine::ExtendRecordings(const Slice& slice) {
  std::map<uid_t, size_t> of_user;
  size_t of_all = 0;
  for (auto& [id, recording] : recordings_) {
    if (recording.started && !recording.full) recording.timeline.Append(slice);
    const size_t own = of_user[recording.timeline.selection().caller] += recording.timeline.bytes();
    of_all += recording.timeline.bytes();
    recording.full = recording.full || own > kRecordedBytesOfUser || of_all > kRecordedBytes;
  }
}

void Engine::StartRecording(const Selection& selection, Reply<RecordingId> reply) {
  if (!Running(selection)) {
    return reply(absl::FailedPreconditionError(
        selection.job ? fmt::format("job {0} has ended. `spinctl report --job {0}` shows all of it",
                                    selection.job->id)
                      : fmt::format("process {0} has exited. `spinctl report --pid {0}` shows what "
                                    "the history has of it",
                                    selection.root->pid)));
  }
  const RecordingId id{++last_recording_};
  recordings_.emplace(id, Recording{Timeline(selection)});
  counter_pool_.Run(
      [tids = LiveThreads(selection), plan = options_.counters == "never" ? nullptr : plan_] {
        return plan ? std::make_shared<JobCounters>(plan, tids) : nullptr;
      },
      [this, id, reply = std::move(reply)](CountersRef counters) mutable {
        Cut();
        Recording& recording = recordings_.at(id);
        recording.counters = std::move(counters);
        recording.started = true;
        if (!cutting_for_phases_) CutForPhases();
        reply(id);
      });
}

bool Engine::RecordingOver(RecordingId id) const {
  const Recording& recording = recordings_.at(id);
  return recording.full || !Running(recording.timeline.selection());
}

void Engine::FinishRecording(RecordingId id, Reply<v1::Profile> reply) {
  Recording& recording = recordings_.at(id);
  const bool cut_short = recording.full;
  Cut();
  recording.timeline.Close();
  Question question{recording.timeline.selection(), recording.timeline.Whole()};
  question.timeline = std::move(recording.timeline);
  question.reply = [cut_short,
                    reply = std::move(reply)](absl::StatusOr<v1::Profile> profile) mutable {
    if (profile.ok() && cut_short) {
      profile->add_notes(fmt::format(
          "The recording stopped early: one user's may take {} MB, and everyone's {} MB.",
          kRecordedBytesOfUser >> 20, kRecordedBytes >> 20));
    }
    reply(std::move(profile));
  };
  CountersRef counters = recording.counters;
  DropRecording(id);
  Ask(std::move(question), std::move(counters));
}

void Engine::DropRecording(RecordingId id) {
  if (auto dropped = recordings_.extract(id))
    counter_pool_.Run([closing = std::move(dropped.mapped().counters)] {});
}

}  // namespace spind
