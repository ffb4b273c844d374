#include "daemon/serve/tls_watcher.h"

#include <spdlog/spdlog.h>
#include <sys/mman.h>

#include <condition_variable>

#include "lib/base/whole_file.h"

namespace spind {
namespace {

// Replaces an in-memory file. The descriptor keeps its number, so its /proc path stays valid.
void Refill(Fd& file, const std::string& text) {
  Fd fresh(memfd_create("tls", MFD_CLOEXEC));
  if (!WriteAll(fresh.get(), text)) return;
  if (file.valid()) {
    dup3(fresh.get(), file.get(), O_CLOEXEC);
  } else {
    file = std::move(fresh);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<TlsWatcher>> TlsWatcher::Start(const std::string& path) {
  const auto folder = TlsFolder::Load(path);
  RETURN_IF_ERROR(folder.status());
  auto watcher = std::make_unique<TlsWatcher>();
  watcher->Take(*folder);
  watcher->thread_ = std::jthread(std::bind_front(&TlsWatcher::Watch, watcher.get()), path);
  return watcher;
}

TlsFolder TlsWatcher::current() const {
  const std::lock_guard lock(mutex_);
  return current_;
}

void TlsWatcher::OnChange(std::function<void(const TlsFolder&)> listener) {
  const std::lock_guard lock(listener_mutex_);
  listener_ = std::move(listener);
}

void TlsWatcher::Take(const TlsFolder& folder) {
  const std::lock_guard lock(mutex_);
  current_ = folder;
  Refill(identity_, folder.key + "\n" + folder.cert);
  Refill(authority_, folder.ca);
}

void TlsWatcher::Watch(const std::stop_token& stop, const std::string& path) {
  constexpr auto kInterval = std::chrono::seconds(1);
  std::mutex mutex;
  std::condition_variable_any never;
  absl::Status last;
  for (std::unique_lock lock(mutex);
       !never.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); });) {
    const auto folder = TlsFolder::Load(path);
    if (std::exchange(last, folder.status()) != folder.status() && !folder.ok())
      spdlog::warn("keeping the old certificates: {}", MessageOf(last));
    if (!folder.ok() || *folder == current()) continue;
    Take(*folder);
    spdlog::info("using the new certificates in {}", path);
    const std::lock_guard calling(listener_mutex_);
    if (listener_) listener_(*folder);
  }
}

}  // namespace spind
