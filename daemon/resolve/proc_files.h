// Reads a job's files under /proc. Any of these reads can block for ever, so run them on a
// BlockingPool.
#pragma once

#include <map>
#include <optional>
#include <tuple>

#include "daemon/collect/events.h"
#include "daemon/model/process.h"
#include "lib/catalog/schedulers.h"

namespace spind {

// Device, inode, size and change time.
using FileVersion = std::tuple<uint64_t, uint64_t, uint64_t, int64_t>;

struct MappedFile {
  Fd file;
  FileVersion version;
  uid_t file_owner;
  std::optional<Owner> process_owner;  // if the process is still there
};

// The very file that was mapped at `time`, even if it has been deleted since.
absl::StatusOr<MappedFile> OpenMappedFile(const MappedCode& code, Instant time);

struct Maps {
  std::vector<MappedCode> code;  // in order of address; empty if the thread has gone
  size_t bytes = 0;              // of the text, which is a measure of what reading it cost
  bool whole = false;
};

// The executable mappings of a process, as seen through one of its threads.
Maps ReadMappedCode(pid_t pid, pid_t tid);
std::vector<MappedCode> ParseMappedCode(std::string_view maps, pid_t pid, pid_t tid);

// Opens a process's /tmp/perf-PID.map, if `owner` owns it and it was written since about `since`.
Fd OpenPerfMap(pid_t pid, uid_t owner, Instant since);

// Opens a process's memory to read, but only if `owner` could do so: a process that has changed its
// user, or has forbidden it, has an entry that belongs to root.
Fd OpenMemory(pid_t tid, uid_t owner);

std::string ReadArguments(pid_t tid);

// The pipes and sockets among a process's first few thousand descriptors, sorted.
std::vector<Channel> ReadChannels(pid_t pid);

// Nothing if the process has gone.
std::optional<JobPlace> ReadJobPlace(pid_t pid, const CgroupLayouts& layouts);

// What the scheduler told a process of job `id`, which belongs to `owner`. Nothing if it has gone,
// or is not the job's program yet.
std::optional<JobFacts> ReadJobFacts(pid_t pid, uid_t owner, const std::string& scheduler,
                                     const std::string& id, bool is_batch);

// The variables on the allow-list that a program was started with. Nothing if the process has gone,
// or no longer belongs to `owner`.
std::optional<Settings> ReadSettings(pid_t tid, uid_t owner);
Settings ParseSettings(std::string_view environment);

// A path as the kernel prints it, without the mark of a deleted file.
std::string_view WithoutDeletedMark(std::string_view path);

}  // namespace spind
