#pragma once

#include <condition_variable>
#include <deque>
#include <shared_mutex>
#include <thread>

#include "daemon/jobs/tracker.h"

namespace spind {

struct StoreOptions {
  std::string folder;  // empty to keep jobs in memory only
  double keep_days;
  double keep_mb;
};

// The saved parts of jobs. docs/jobs.md describes the files. Any thread may call the store. It
// writes on a thread of its own, and keeps a part in memory while it cannot be written.
class JobStore {
 public:
  struct Listed {
    PartNumber number;
    v1::JobSummary summary;
  };

  static absl::StatusOr<std::unique_ptr<JobStore>> Open(const StoreOptions& options);

  // Replaces any earlier save of the same part. It never waits for the disk.
  void Put(PartNumber number, v1::Profile profile);

  // The parts that `wanted` accepts, oldest first.
  std::vector<Listed> List(const std::function<bool(const v1::JobSummary&)>& wanted) const;
  // Loads the parts of one job, other than `except`, oldest first. If it has to leave any out, it
  // says so in `notes`.
  std::vector<v1::Profile> Load(const v1::Job& job, PartNumber except,
                                std::vector<std::string>& notes) const;
  // As in JobList.
  double KnownSince() const;
  size_t CountJobs(const Viewer& viewer) const;
  void Describe(v1::Status& status) const;

 private:
  struct Arrival {
    PartNumber number = 0;
    std::shared_ptr<const v1::Profile> profile;
    size_t bytes = 0;
  };
  struct Entry {
    PartNumber last;  // the last of the parts that were joined into this entry
    v1::JobSummary summary;
    size_t bytes = 0;
    std::shared_ptr<const std::string> unwritten;
  };

  std::string PathOf(PartNumber first, const Entry& entry, std::string_view extension) const;
  absl::StatusOr<v1::Profile> Read(PartNumber first, const Entry& entry) const;
  std::map<PartNumber, Entry> PartsOf(const v1::Job& job) const;
  void RemoveFiles(PartNumber first, const Entry& entry) const;
  void ReadIndex();
  void Serve(const std::stop_token& stop);
  void Admit(PartNumber first, PartNumber last, const v1::Profile& profile);
  void WritePending();
  void Compact(const v1::Job& job);
  void Remove(PartNumber first);
  void Expire();

  StoreOptions options_;
  Fd lock_;

  mutable std::mutex mutex_;
  mutable std::condition_variable_any changed_;
  std::deque<Arrival> arrivals_;
  std::map<PartNumber, Entry> entries_;  // only the store's thread changes them
  std::string error_;
  uint64_t lost_ = 0;
  double known_since_ = UnixSeconds(Clock::now());
  // Held while files are joined, so that no caller sees a join half done.
  mutable std::shared_mutex joining_;

  std::jthread thread_;  // it ends only after it has tried to write every part
};

}  // namespace spind
