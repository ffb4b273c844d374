#include "daemon/serve/tls_watcher.h"

#include <spdlog/spdlog.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include <condition_variable>

#include "lib/base/whole_file.h"

namespace spind {
namespace {

// Replaces an in-memory file. The descriptor keeps its number, so its /proc path stays valid.
void Refill(const Fd& file, const std::string& text) {
  const Fd fresh(memfd_create("tls", MFD_CLOEXEC));
  if (WriteAll(fresh.get(), text)) dup3(fresh.get(), file.get(), O_CLOEXEC);
}

// gRPC waits for a file that it cannot open, but aborts on one that is empty.
Fd FileThatCannotBeOpened() { return Fd(eventfd(0, EFD_CLOEXEC)); }

}  // namespace

TlsWatcher::TlsWatcher(std::string path)
    : path_(std::move(path)),
      identity_(FileThatCannotBeOpened()),
      authority_(FileThatCannotBeOpened()) {
  Look();
  thread_ = std::jthread(std::bind_front(&TlsWatcher::Watch, this));
}

TlsFolder TlsWatcher::current() const {
  const std::lock_guard lock(mutex_);
  return current_;
}

void TlsWatcher::Describe(v1::Status& status) const {
  const std::lock_guard lock(mutex_);
  status.set_tls_error(MessageOf(problem_));
  status.set_certificate_expires_unix_s(static_cast<double>(expires_));
}

void TlsWatcher::OnChange(std::function<void(const TlsFolder&)> listener) {
  const std::lock_guard lock(listener_mutex_);
  listener_ = std::move(listener);
}

bool TlsWatcher::Look() {
  const auto folder = TlsFolder::Read(path_);
  if (folder.ok() && *folder == checked_ && problem_.ok() && std::time(nullptr) <= expires_)
    return false;
  const auto expires = folder.ok() ? folder->Check(path_) : folder.status();
  // A withdrawal holds even while the rest is wrong or missing.
  const std::string withdrawn = folder.ok() ? folder->withdrawn : TlsFolder::ReadWithdrawn(path_);
  const std::lock_guard lock(mutex_);
  if (folder.ok() || !withdrawn.empty()) current_.withdrawn = withdrawn;
  if (std::exchange(problem_, expires.status()) != expires.status() && !expires.ok())
    spdlog::warn(
        "{}: {}",
        current_.cert.empty() ? "no other machine can call yet" : "keeping the old certificates",
        MessageOf(problem_));
  if (!expires.ok()) return false;
  checked_ = *folder;
  expires_ = *expires;
  if (std::exchange(current_, *folder) == *folder) return false;
  Refill(identity_, folder->key + "\n" + folder->cert);
  Refill(authority_, folder->ca);
  return true;
}

void TlsWatcher::Watch(const std::stop_token& stop) {
  constexpr auto kInterval = std::chrono::seconds(1);
  std::mutex mutex;
  std::condition_variable_any never;
  for (std::unique_lock lock(mutex);
       !never.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); });) {
    if (!Look()) continue;
    spdlog::info("using the new certificates in {}", path_);
    const std::lock_guard calling(listener_mutex_);
    if (listener_) listener_(checked_);
  }
}

}  // namespace spind
