#include "lib/base/whole_file.h"

#include <fmt/format.h>

#include <filesystem>
#include <random>

#include "lib/base/fd.h"

namespace spind {
namespace {

namespace fs = std::filesystem;

// A new file beside the real one that `path` leads to. It is removed unless it is renamed.
struct Draft {
  explicit Draft(const std::string& path) {
    std::error_code ignored;
    target = fs::is_symlink(path, ignored) ? fs::weakly_canonical(path, ignored) : fs::path(path);
    name = target.parent_path() / fmt::format("{}{:08x}", kDraftPrefix, std::random_device()());
    file = Fd(open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    const int error = errno;
    if (file.valid()) unlink(name.c_str());
    errno = error;
  }

  fs::path target;
  fs::path name;
  Fd file;
};

}  // namespace

bool WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

bool CanReplace(const std::string& path) { return Draft(path).file.valid(); }

bool Replace(const std::string& path, std::string_view bytes) {
  const Draft draft(path);
  return draft.file.valid() && WriteAll(draft.file.get(), bytes) && fsync(draft.file.get()) == 0 &&
         rename(draft.name.c_str(), draft.target.c_str()) == 0;
}

}  // namespace spind
