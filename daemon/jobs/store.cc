#include "daemon/jobs/store.h"

#include <fmt/format.h>
#include <re2/re2.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "lib/base/whole_file.h"
#include "lib/join/summaries.h"
#include "lib/profile/profile_file.h"

namespace spind {
namespace {

constexpr size_t kMaxEntries = 20'000;
constexpr size_t kMaxUnwrittenBytes = 32 << 20;
constexpr size_t kMaxArrivingBytes = 64 << 20;
constexpr size_t kMaxSummaryBytes = 64 << 10;
constexpr size_t kMaxJoinedBytes = 2 << 20;   // compressed
constexpr size_t kMaxLoadedBytes = 32 << 20;  // inflated
constexpr size_t kPartsToJoin = 4;
constexpr auto kRetryInterval = std::chrono::seconds(2);
constexpr auto kExpiryInterval = std::chrono::seconds(60);

}  // namespace

absl::StatusOr<std::unique_ptr<JobStore>> JobStore::Open(const StoreOptions& options) {
  auto store = std::make_unique<JobStore>();
  store->options_ = options;
  if (!options.folder.empty()) {
    const std::string folder = options.folder + "/jobs";
    mkdir(options.folder.c_str(), 0755);
    if (mkdir(folder.c_str(), 0700) == 0 || errno == EEXIST)
      store->lock_ = Fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!store->lock_.valid() || fchmod(store->lock_.get(), 0700) != 0) {
      return absl::InvalidArgumentError(MessageOf(SystemError("cannot keep jobs in " + folder)) +
                                        ". Choose another folder with --state-dir");
    }
    if (flock(store->lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      return absl::AlreadyExistsError(fmt::format(
          "another daemon keeps its jobs in {}. Give each its own folder with --state-dir",
          folder));
    }
    store->ReadIndex();
  }
  store->Expire();
  store->thread_ = std::jthread(std::bind_front(&JobStore::Serve, store.get()));
  return store;
}

std::string JobStore::PathOf(PartNumber first, const Entry& entry,
                             std::string_view extension) const {
  return fmt::format("{}/jobs/{}.{}-{}.{}", options_.folder, entry.summary.job().cgroup_id(), first,
                     entry.last, extension);
}

void JobStore::RemoveFiles(PartNumber first, const Entry& entry) const {
  if (options_.folder.empty()) return;
  for (const char* extension : {"summary", "spind"})
    unlink(PathOf(first, entry, extension).c_str());
}

void JobStore::ReadIndex() {
  const RE2 pattern(R"((.+)\.(\d+)-(\d+)\.spind)");
  std::error_code error;
  std::map<PartNumber, std::vector<Entry>> found;
  for (const auto& file : std::filesystem::directory_iterator(options_.folder + "/jobs", error)) {
    const std::string name = file.path().filename();
    if (name.starts_with(kDraftPrefix)) unlink(file.path().c_str());
    std::string cgroup_id;
    PartNumber first = 0;
    Entry entry{};
    if (!RE2::FullMatch(name, pattern, &cgroup_id, &first, &entry.last)) continue;
    entry.bytes = file.file_size(error);
    const std::string beside = std::filesystem::path(file).replace_extension("summary");
    if (!entry.summary.ParseFromString(ReadFile(beside, kMaxSummaryBytes).value_or("")) ||
        entry.summary.job().cgroup_id() != cgroup_id || entry.summary.hosts().empty()) {
      const auto profile = LoadProfile(file.path());
      if (!profile.ok() || profile->job().cgroup_id() != cgroup_id) {
        spdlog::warn("passing over {}",
                     profile.ok() ? name + ": it is not that job's" : MessageOf(profile.status()));
        continue;
      }
      entry.summary = Summarise(*profile);
      Replace(beside, entry.summary.SerializeAsString());
    }
    found[first].push_back(std::move(entry));
  }
  // A daemon may have died between writing a joined file and removing its parts.
  std::map<JobKey, PartNumber> covered;
  for (auto& [first, entries] : found) {
    std::sort(entries.begin(), entries.end(),
              [](const Entry& a, const Entry& b) { return a.last > b.last; });
    for (Entry& entry : entries) {
      PartNumber& through = covered[KeyOf(entry.summary.job())];
      if (entry.last <= through) {
        RemoveFiles(first, entry);
        continue;
      }
      through = entry.last;
      entries_[first] = std::move(entry);
    }
  }
}

void JobStore::Put(PartNumber number, v1::Profile profile) {
  const size_t bytes = profile.ByteSizeLong();
  const std::lock_guard lock(mutex_);
  // Skip the first arrival, which the store's thread is writing.
  size_t waiting = 0;
  for (size_t i = arrivals_.size(); i-- > 1;) {
    if (arrivals_[i].number == number) {
      arrivals_.erase(arrivals_.begin() + static_cast<ptrdiff_t>(i));
    } else {
      waiting += arrivals_[i].bytes;
    }
  }
  if (waiting > kMaxArrivingBytes) {
    ++lost_;
    return;
  }
  arrivals_.push_back({number, std::make_shared<v1::Profile>(std::move(profile)), bytes});
  changed_.notify_all();
}

void JobStore::Serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait_for(lock, stop, error_.empty() ? kExpiryInterval : kRetryInterval,
                      [this] { return !arrivals_.empty(); });
    const auto [number, profile, bytes] = arrivals_.empty() ? Arrival() : arrivals_.front();
    lock.unlock();
    if (profile) Admit(number, number, *profile);
    Expire();
    WritePending();
    if (profile && !stop.stop_requested()) Compact(profile->job());
    lock.lock();
    if (profile) arrivals_.pop_front();
    changed_.notify_all();
    if (arrivals_.empty() && stop.stop_requested()) return;
  }
}

void JobStore::Admit(PartNumber first, PartNumber last, const v1::Profile& profile) {
  const auto bytes = std::make_shared<const std::string>(EncodeProfile(profile));
  const std::lock_guard lock(mutex_);
  entries_[first] = {last, Summarise(profile), bytes->size(), bytes};
}

void JobStore::WritePending() {
  if (options_.folder.empty()) return;
  std::string error;
  for (auto& [first, entry] : entries_) {
    if (!entry.unwritten) continue;
    // Remove the summary first, so that a crash cannot leave an old summary beside a new profile.
    // ReadIndex rebuilds a missing summary.
    const std::string summary = PathOf(first, entry, "summary");
    unlink(summary.c_str());
    if (!Replace(PathOf(first, entry, "spind"), *entry.unwritten)) {
      error = MessageOf(SystemError("cannot save a job in " + options_.folder));
      break;
    }
    Replace(summary, entry.summary.SerializeAsString());
    fsync(lock_.get());
    const std::lock_guard lock(mutex_);
    entry.unwritten = nullptr;
  }
  const std::lock_guard lock(mutex_);
  if (std::exchange(error_, error) == error) return;
  error.empty() ? spdlog::info("jobs are being saved again")
                : spdlog::error("{}. Make room there; until then, jobs wait in memory", error);
}

void JobStore::Compact(const v1::Job& job) {
  std::map<PartNumber, Entry> parts = PartsOf(job);
  if (parts.size() <= kPartsToJoin) return;
  // Skip the last part, which may still be open. Take as many of those before it as make a file of
  // moderate size.
  std::vector<std::pair<PartNumber, Entry>> chosen;
  size_t bytes = 0;
  for (auto part = std::next(parts.rbegin());
       part != parts.rend() && (bytes += part->second.bytes) <= kMaxJoinedBytes; ++part)
    chosen.insert(chosen.begin(), *part);
  if (chosen.size() < kPartsToJoin || !error_.empty()) return;
  std::vector<v1::Profile> profiles;
  for (const auto& [first, entry] : chosen) {
    auto profile = Read(first, entry);
    if (!profile.ok()) return;
    profiles.push_back(*std::move(profile));
  }
  const v1::Profile joined = JoinParts(std::move(profiles));
  const auto& [first, oldest] = chosen.front();
  const std::lock_guard joining(joining_);
  Admit(first, chosen.back().second.last, joined);
  WritePending();
  if (!error_.empty()) {
    const std::lock_guard lock(mutex_);
    entries_[first] = oldest;
    return;
  }
  RemoveFiles(first, oldest);
  for (size_t i = 1; i < chosen.size(); ++i) Remove(chosen[i].first);
}

void JobStore::Remove(PartNumber first) {
  RemoveFiles(first, entries_.at(first));
  const std::lock_guard lock(mutex_);
  entries_.erase(first);
}

void JobStore::Expire() {
  // All parts of a job expire by the time that its last part ended.
  std::map<JobKey, double> ends;
  for (const auto& [first, entry] : entries_) {
    double& end = ends[KeyOf(entry.summary.job())];
    end = std::max(end, entry.summary.end_unix_s());
  }
  std::vector<std::pair<double, PartNumber>> latest_first;
  latest_first.reserve(entries_.size());
  for (const auto& [first, entry] : entries_)
    latest_first.emplace_back(ends[KeyOf(entry.summary.job())], first);
  std::sort(latest_first.rbegin(), latest_first.rend());
  const double oldest = UnixSeconds(Clock::now()) - options_.keep_days * 24 * 3600;
  size_t count = 0;
  size_t bytes = 0;
  size_t unwritten = 0;
  for (const auto& [end, first] : latest_first) {
    const Entry& entry = entries_.at(first);
    const bool overflows = entry.unwritten && (unwritten += entry.bytes) > kMaxUnwrittenBytes;
    if (overflows && !options_.folder.empty()) {
      const std::lock_guard lock(mutex_);
      ++lost_;
    }
    if (overflows || end < oldest || ++count > kMaxEntries ||
        static_cast<double>(bytes += entry.bytes) > options_.keep_mb * (1 << 20)) {
      Remove(first);
      const std::lock_guard lock(mutex_);
      known_since_ = std::max(known_since_, end);
    }
  }
}

std::vector<JobStore::Listed> JobStore::List(
    const std::function<bool(const v1::JobSummary&)>& wanted) const {
  const std::shared_lock joining(joining_);
  const std::lock_guard lock(mutex_);
  std::vector<Listed> listed;
  for (const auto& [first, entry] : entries_) {
    if (wanted(entry.summary)) listed.push_back({first, entry.summary});
  }
  return listed;
}

std::map<PartNumber, JobStore::Entry> JobStore::PartsOf(const v1::Job& job) const {
  const std::lock_guard lock(mutex_);
  std::map<PartNumber, Entry> parts;
  for (const auto& entry : entries_) {
    if (KeyOf(entry.second.summary.job()) == KeyOf(job)) parts.insert(entry);
  }
  return parts;
}

absl::StatusOr<v1::Profile> JobStore::Read(PartNumber first, const Entry& entry) const {
  return entry.unwritten ? DecodeProfile(*entry.unwritten)
                         : LoadProfile(PathOf(first, entry, "spind"));
}

std::vector<v1::Profile> JobStore::Load(const v1::Job& job, PartNumber except,
                                        std::vector<std::string>& notes) const {
  {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kRetryInterval, [&] {
      return std::none_of(arrivals_.begin(), arrivals_.end(), [&](const Arrival& one) {
        return one.number != except && KeyOf(one.profile->job()) == KeyOf(job);
      });
    });
  }
  const std::shared_lock joining(joining_);
  std::map<PartNumber, Entry> parts = PartsOf(job);
  parts.erase(except);
  std::vector<v1::Profile> profiles;
  size_t bytes = 0;
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    if (bytes > kMaxLoadedBytes) {
      notes.emplace_back(
          "The job's earlier parts are left out, since it is too large for one answer.");
      break;
    }
    auto profile = Read(part->first, part->second);
    if (profile.ok()) {
      bytes += profile->ByteSizeLong();
      profiles.insert(profiles.begin(), *std::move(profile));
    } else {
      spdlog::warn("{}", MessageOf(profile.status()));
      notes.emplace_back("A saved part of the job is damaged or gone, and is left out.");
    }
  }
  return profiles;
}

double JobStore::KnownSince() const {
  const std::lock_guard lock(mutex_);
  return known_since_;
}

size_t JobStore::CountJobs(const Viewer& viewer) const {
  const std::lock_guard lock(mutex_);
  std::set<JobKey> jobs;
  for (const auto& [first, entry] : entries_) {
    if (viewer.MaySee(entry.summary.job().uid())) jobs.insert(KeyOf(entry.summary.job()));
  }
  return jobs.size();
}

void JobStore::Describe(v1::Status& status) const {
  const std::lock_guard lock(mutex_);
  status.set_state_dir(options_.folder);
  for (const auto& [first, entry] : entries_)
    status.set_saved_bytes(status.saved_bytes() + entry.bytes);
  status.set_save_error(error_);
  status.set_lost_jobs(status.lost_jobs() + lost_);
}

}  // namespace spind
