#include "daemon/engine/recordings.h"

#include <fmt/format.h>

namespace spind {

Recordings::Recordings(CutScheduler& cuts, ThreadTable& threads, TargetCounters& counters,
                       Queries& queries, Quotas quotas)
    : cuts_(cuts), threads_(threads), counters_(counters), queries_(queries), quotas_(quotas) {
  cuts.OnSlice(std::bind_front(&Recordings::Extend, this));
}

// We visit older recordings first, so the newest are the ones that stop when a quota runs out.
void Recordings::Extend(const Slice& slice) {
  std::map<uid_t, size_t> of_user;
  size_t of_all = 0;
  for (auto& [id, recording] : recordings_) {
    Timeline& timeline = recording.timeline;
    if (recording.started && !recording.full) timeline.Append(slice);
    const size_t own = of_user[timeline.selection().viewer.uid()] += timeline.bytes();
    of_all += timeline.bytes();
    recording.full = recording.full || own > quotas_.bytes_of_user || of_all > quotas_.bytes_of_all;
  }
  UpdateDemand();
}

void Recordings::UpdateDemand() {
  CutScheduler::Demand demand;
  for (const auto& [id, recording] : recordings_) {
    if (recording.full) continue;
    demand.recorded.push_back(&recording.timeline.selection());
    // A young recording has phases that are shorter than a tick.
    if (recording.started)
      demand.interval = std::min(demand.interval, recording.timeline.phase_length());
  }
  cuts_.SetDemand(std::move(demand));
}

void Recordings::Start(const Selection& selection, bool from_exec, Reply<RecordingId> reply) {
  const Target& target = selection.target;
  if (!threads_.IsRunning(selection)) {
    return reply(absl::FailedPreconditionError(
        target.job ? fmt::format("job {0} has ended. `spinctl report --job {0}` shows all of it",
                                 target.job->id)
                   : fmt::format("process {0} has exited. `spinctl report --pid {0}` shows what "
                                 "the history has of it",
                                 target.root->pid)));
  }
  if (from_exec && target.root) threads_.ExpectExec(*target.root);
  const RecordingId id{++last_id_};
  recordings_.emplace(id, Recording{Timeline(selection)});
  UpdateDemand();
  counters_.Open(selection,
                 [this, id, reply = std::move(reply)](TargetCounters::Ref counters) mutable {
                   cuts_.Cut();
                   Recording& recording = recordings_.at(id);
                   recording.counters = std::move(counters);
                   recording.started = true;
                   UpdateDemand();
                   reply(id);
                 });
}

bool Recordings::IsOver(RecordingId id) const {
  const Recording& recording = recordings_.at(id);
  return recording.full || !threads_.IsRunning(recording.timeline.selection());
}

void Recordings::Finish(RecordingId id, Reply<v1::Profile> reply, TimedResults timed) {
  const bool cut_short = recordings_.at(id).full;
  cuts_.Cut();
  Recording recording = std::move(recordings_.extract(id).mapped());
  UpdateDemand();
  queries_.Finish(
      std::move(recording.timeline), std::move(recording.counters), std::move(timed),
      [this, cut_short, reply = std::move(reply)](absl::StatusOr<v1::Profile> profile) mutable {
        if (profile.ok() && cut_short) {
          profile->add_notes(fmt::format(
              "The recording stopped early: one user's may take {} MB, and everyone's {} MB.",
              quotas_.bytes_of_user >> 20, quotas_.bytes_of_all >> 20));
        }
        reply(std::move(profile));
      });
}

void Recordings::Drop(RecordingId id) {
  auto dropped = recordings_.extract(id);
  if (!dropped) return;
  UpdateDemand();
  counters_.Close(std::move(dropped.mapped().counters));
}

size_t Recordings::CountFor(const Viewer& viewer) const {
  return std::count_if(recordings_.begin(), recordings_.end(), [&](const auto& entry) {
    return viewer.MaySee(entry.second.timeline.selection().viewer.uid());
  });
}

}  // namespace spind
