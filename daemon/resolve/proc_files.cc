#include "daemon/resolve/proc_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "daemon/base/text.h"
#include "lib/catalog/runtimes.h"

namespace spind {
namespace {

constexpr size_t kMaxMapsBytes = 16 << 20;
constexpr size_t kMaxStatusBytes = 64 << 10;

std::vector<uint32_t> NumbersAfter(const std::string& status, const std::string& label) {
  std::vector<uint32_t> numbers;
  const size_t start = status.find("\n" + label);
  if (start == std::string::npos) return numbers;
  const std::string line = status.substr(start + 1, status.find('\n', start + 1) - start - 1);
  for (const absl::string_view word : absl::StrSplit(line, absl::ByAnyChar(" \t"))) {
    if (uint32_t number = 0; absl::SimpleAtoi(word, &number)) numbers.push_back(number);
  }
  return numbers;
}

std::string ReadStatus(pid_t tid) {
  return ReadFile(fmt::format("/proc/{}/status", tid), kMaxStatusBytes).value_or("");
}

// Follows the same rule as OwnerOf in bpf/state.h: a process with borrowed privileges is root's.
std::optional<Owner> ReadOwner(pid_t tid) {
  const std::string status = ReadStatus(tid);
  const std::vector<uint32_t> uids = NumbersAfter(status, "Uid:");
  const std::vector<uint32_t> gids = NumbersAfter(status, "Gid:");
  if (uids.size() < 3 || gids.empty()) return std::nullopt;
  if (uids[0] != uids[1] || uids[0] != uids[2]) return Owner{};
  return Owner{uids[0], gids[0], NumbersAfter(status, "Groups:")};
}

Fd OpenPath(const std::string& path) { return Fd(open(path.c_str(), O_PATH | O_CLOEXEC)); }

Fd OpenMapping(const MappedCode& code) {
  return OpenPath(fmt::format("/proc/{}/map_files/{:x}-{:x}", code.tid, code.start, code.end));
}

// Finds a mapping by its start alone. The loader maps a whole file and then maps later segments
// over the tail, so the mapping may have shrunk.
Fd OpenShrunkMapping(const MappedCode& code) {
  const std::string prefix = fmt::format("{:x}-", code.start);
  std::error_code error;
  std::filesystem::directory_iterator entry(fmt::format("/proc/{}/map_files", code.tid), error);
  for (; entry != std::filesystem::directory_iterator(); entry.increment(error)) {
    if (entry->path().filename().string().starts_with(prefix)) return OpenPath(entry->path());
  }
  return {};
}

// Opens `path` in the thread's root. If the process has gone, so has its mount namespace, and we
// try the daemon's own root instead.
Fd OpenAsSeenBy(pid_t tid, const std::string& path) {
  Fd root = OpenPath(fmt::format("/proc/{}/root", tid));
  if (!root.valid()) root = OpenPath("/");
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};
  return Fd(static_cast<int>(syscall(__NR_openat2, root.get(), path.c_str(), &how, sizeof(how))));
}

// For code that is already unmapped.
Fd OpenByName(const MappedCode& code) { return OpenAsSeenBy(code.tid, code.path); }

Nanos SinceEpoch(Instant time) {
  return std::chrono::system_clock::now().time_since_epoch() - (Clock::now() - time);
}

int64_t ToNanos(const statx_timestamp& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

// Whether `file` is the file that was mapped. Another file may since have been mapped at the
// address, or have taken the name and even the inode number. On overlayfs, the mapping's inode
// number can differ from the one that stat gives.
bool IsMappedFile(const Fd& file, const struct statx& status, const MappedCode& code, Instant time,
                  bool by_name) {
  if (!S_ISREG(status.stx_mode)) return false;
  const Nanos mapped_at = SinceEpoch(time);
  const bool has_birth = (status.stx_mask & STATX_BTIME) != 0;
  if (by_name) {
    return status.stx_ino == code.inode &&
           ToNanos(has_birth ? status.stx_btime : status.stx_ctime) <= mapped_at.count();
  }
  std::error_code error;
  const std::string path = std::filesystem::read_symlink(file.ProcPath(), error);
  return WithoutDeletedMark(path) == WithoutDeletedMark(code.path) ||
         (status.stx_ino == code.inode &&
          (!has_birth || ToNanos(status.stx_btime) <= mapped_at.count()));
}

Settings ParseVariables(std::string_view environment, bool (*is_allowed)(std::string_view),
                        size_t max_value_bytes) {
  Settings settings;
  for (const absl::string_view piece :
       absl::StrSplit(absl::string_view(environment.data(), environment.size()), '\0')) {
    const std::string_view entry(piece.data(), piece.size());
    const size_t equals = entry.find('=');
    if (equals == std::string_view::npos || !is_allowed(entry.substr(0, equals))) continue;
    settings.emplace(entry.substr(0, equals), ValidUtf8(entry.substr(equals + 1, max_value_bytes)));
  }
  return settings;
}

// With the owner as it was just after. Nothing unless that is `owner`.
std::optional<std::pair<std::string, Owner>> ReadEnvironment(pid_t tid, uid_t owner) {
  constexpr size_t kMaxEnvironmentBytes = 2 << 20;
  auto environment = ReadFile(fmt::format("/proc/{}/environ", tid), kMaxEnvironmentBytes);
  const std::optional<Owner> now = ReadOwner(tid);
  if (!environment.ok() || !now || now->uid != owner) return std::nullopt;
  return std::pair(*std::move(environment), *now);
}

}  // namespace

std::string_view WithoutDeletedMark(std::string_view path) {
  constexpr std::string_view kMark = " (deleted)";
  return path.ends_with(kMark) ? path.substr(0, path.size() - kMark.size()) : path;
}

absl::StatusOr<MappedFile> OpenMappedFile(const MappedCode& code, Instant time) {
  for (const auto try_open : {OpenMapping, OpenShrunkMapping, OpenByName}) {
    Fd file = try_open(code);
    struct statx status {};
    if (!file.valid() ||
        statx(file.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS | STATX_BTIME,
              &status) != 0 ||
        !IsMappedFile(file, status, code, time, try_open == OpenByName)) {
      continue;
    }
    const FileVersion version{makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino,
                              status.stx_size, ToNanos(status.stx_ctime)};
    return MappedFile{std::move(file), version, status.stx_uid, ReadOwner(code.tid)};
  }
  return absl::NotFoundError("it was gone before it could be opened");
}

std::vector<MappedCode> ParseMappedCode(std::string_view maps, pid_t pid, pid_t tid) {
  std::vector<MappedCode> mappings;
  for (const absl::string_view line :
       absl::StrSplit(absl::string_view(maps.data(), maps.size()), '\n')) {
    const std::vector<absl::string_view> fields = absl::StrSplit(line, absl::MaxSplits(' ', 5));
    if (fields.size() < 5 || fields[1].size() < 3 || fields[1][2] != 'x') continue;
    const std::pair<absl::string_view, absl::string_view> range = absl::StrSplit(fields[0], '-');
    MappedCode code{.pid = pid, .tid = tid};
    if (!absl::SimpleHexAtoi(range.first, &code.start) ||
        !absl::SimpleHexAtoi(range.second, &code.end) ||
        !absl::SimpleHexAtoi(fields[2], &code.offset) ||
        !absl::SimpleAtoi(fields[4], &code.inode) || code.start >= code.end) {
      continue;
    }
    if (fields.size() > 5) code.path = std::string(absl::StripLeadingAsciiWhitespace(fields[5]));
    mappings.push_back(std::move(code));
  }
  return mappings;
}

Maps ReadMappedCode(pid_t pid, pid_t tid) {
  const std::string text = ReadFile(fmt::format("/proc/{}/maps", tid), kMaxMapsBytes).value_or("");
  return {ParseMappedCode(text, pid, tid), text.size(),
          !text.empty() && text.size() < kMaxMapsBytes};
}

Fd OpenPerfMap(pid_t pid, uid_t owner, Instant since) {
  const std::vector<uint32_t> ids = NumbersAfter(ReadStatus(pid), "NSpid:");
  Fd map = OpenAsSeenBy(pid, fmt::format("/tmp/perf-{}.map", ids.empty() ? pid : ids.back()));
  struct statx status {};
  if (statx(map.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status) != 0 ||
      !S_ISREG(status.stx_mode) || status.stx_uid != owner) {
    return {};
  }
  // An earlier process with the same id may have left its map behind.
  const bool fresh =
      ToNanos(status.stx_mtime) >= (SinceEpoch(since) - std::chrono::seconds(1)).count();
  return fresh ? std::move(map) : Fd();
}

Fd OpenMemory(pid_t tid, uid_t owner) {
  const std::string path = fmt::format("/proc/{}/mem", tid);
  const auto is_owners = [&] {
    struct stat status {};
    const std::optional<Owner> now = ReadOwner(tid);
    return stat(path.c_str(), &status) == 0 && status.st_uid == owner && now && now->uid == owner;
  };
  // The descriptor stays with the program that ran as it was opened, so we look before and after.
  Fd memory(is_owners() ? open(path.c_str(), O_RDONLY | O_CLOEXEC) : -1);
  return is_owners() ? std::move(memory) : Fd();
}

std::string ReadArguments(pid_t tid) {
  return ReadFile(fmt::format("/proc/{}/cmdline", tid), abi::kCommandBytes).value_or("");
}

std::vector<Channel> ReadChannels(pid_t pid) {
  namespace fs = std::filesystem;
  constexpr int kMaxDescriptors = 4096;
  std::vector<Channel> channels;
  std::error_code error;
  fs::directory_iterator entry(fmt::format("/proc/{}/fd", pid), error);
  for (int i = 0; i < kMaxDescriptors && entry != fs::directory_iterator();
       ++i, entry.increment(error)) {
    // We never follow a link: that would touch the job's file systems.
    const std::string target = fs::read_symlink(entry->path(), error);
    const bool is_pipe = target.starts_with("pipe:[");
    if (!is_pipe && !target.starts_with("socket:[")) continue;
    const fs::perms mode = fs::symlink_status(entry->path(), error).permissions();
    channels.push_back({std::strtoull(&target[target.find('[') + 1], nullptr, 10),
                        is_pipe && (mode & fs::perms::owner_write) != fs::perms::none});
  }
  std::ranges::sort(channels);
  return channels;
}

std::optional<JobPlace> ReadJobPlace(pid_t pid, const CgroupLayouts& layouts) {
  constexpr int kMaxAncestors = 64;
  const auto cgroups = ReadFile(fmt::format("/proc/{}/cgroup", pid), kMaxStatusBytes);
  if (!cgroups.ok()) return std::nullopt;
  JobPlace place = layouts.FindJob(*cgroups);
  // Under cgroup v1, a process that is exiting seems to be in the root.
  if (place.scheduler.empty())
    return NumbersAfter(ReadStatus(pid), "VmSize:").empty() ? std::nullopt : std::optional(place);
  for (int i = 0; i < kMaxAncestors && place.id.empty(); ++i) {
    const std::vector<uint32_t> parent = NumbersAfter(ReadStatus(pid), "PPid:");
    if (parent.empty() || (pid = static_cast<pid_t>(parent[0])) == 0) break;
    // Any process can take a step daemon's title, so we believe only one that runs as root.
    if (NumbersAfter(ReadStatus(pid), "Uid:") == std::vector<uint32_t>(4, 0))
      place.id = JobOfStepDaemon(ReadArguments(pid));
  }
  return place;
}

std::optional<JobFacts> ReadJobFacts(pid_t pid, uid_t owner, const std::string& scheduler,
                                     const std::string& id, bool is_batch) {
  constexpr size_t kMaxListBytes = 8 << 10;
  constexpr size_t kMaxGroups = 1024;
  // We look at this first, since a script may soon send its output elsewhere.
  std::error_code error;
  const std::string output =
      std::filesystem::read_symlink(fmt::format("/proc/{}/fd/1", pid), error);
  const auto environment = ReadEnvironment(pid, owner);
  if (!environment) return std::nullopt;
  Settings variables = ParseVariables(environment->first, IsJobVariable, kMaxListBytes);
  std::optional<JobFacts> facts =
      FactsFrom(scheduler, id, [&](std::string_view name) { return variables[std::string(name)]; });
  if (!facts || !is_batch) return facts;
  facts->batch_user = owner;
  if (output.starts_with('/') && ValidUtf8(output) == output) facts->output = output;
  const auto& [uid, gid, groups] = environment->second;
  facts->groups = {gid};
  std::copy_n(groups.begin(), std::min(groups.size(), kMaxGroups),
              std::back_inserter(facts->groups));
  return facts;
}

Settings ParseSettings(std::string_view environment) {
  constexpr size_t kMaxValueBytes = 128;
  return ParseVariables(environment, IsSetting, kMaxValueBytes);
}

std::optional<Settings> ReadSettings(pid_t tid, uid_t owner) {
  const auto environment = ReadEnvironment(tid, owner);
  return environment ? std::optional(ParseSettings(environment->first)) : std::nullopt;
}

}  // namespace spind
