#include "daemon/ingest/channel_reader.h"

#include "daemon/resolve/proc_files.h"

namespace spind {

bool ChannelReader::Read(const Slice& slice, const Selection& selection) {
  constexpr auto kLongWait = std::chrono::milliseconds(500);
  constexpr auto kFresh = std::chrono::seconds(2);
  absl::flat_hash_set<std::shared_ptr<Process>> processes;
  Instant long_from = Instant::min();
  for (const auto& [key, sums] : slice.threads) {
    const auto& process = key.first->process;
    if (process->end || !selection.viewer.MaySee(process->uid) ||
        !selection.target.Covers(*process))
      continue;
    processes.insert(process);
    if (sums.steps.empty()) continue;
    const Step& last = sums.steps.back();
    if (last.period == Nanos(0) && last.bucket == abi::kBlockedPipe &&
        last.until - last.from >= kLongWait)
      long_from = std::max(long_from, last.from + kLongWait);
  }
  const Instant now = Clock::now();
  bool done = true;
  for (const auto& process : processes) {
    if (process->channels_read < std::min(long_from, now - kFresh) &&
        reading_.insert(process.get()).second) {
      pools_.Of(process->uid)
          .Run([pid = process->pid] { return ReadChannels(pid); },
               [this, process](std::vector<Channel> channels) {
                 reading_.erase(process.get());
                 process->channels_read = Clock::now();
                 if (!process->end) process->channels = std::move(channels);
               });
    }
    done = done && !reading_.contains(process.get());
  }
  return done;
}

}  // namespace spind
