#include "client/commands/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <filesystem>
#include <random>

#include "proto/common/fd.h"

namespace spinctl {
namespace {

namespace fs = std::filesystem;

absl::Status CannotWrite(const std::string& path, int error = errno) {
  return absl::InvalidArgumentError(
      fmt::format("{}. Choose another file with -o",
                  spind::MessageOf(spind::SystemError("cannot write " + path, error))));
}

bool WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

bool IsSpecial(const std::string& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored);
}

// A new file beside the real one that `path` leads to. It is removed unless it is renamed.
struct Draft {
  explicit Draft(const std::string& path) {
    std::error_code ignored;
    target = fs::is_symlink(path, ignored) ? fs::weakly_canonical(path, ignored) : fs::path(path);
    name = target.parent_path() / fmt::format(".spinctl-{:08x}", std::random_device()());
    file = spind::Fd(open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (file.valid()) unlink(name.c_str());
  }

  fs::path target;
  fs::path name;
  spind::Fd file;
};

}  // namespace

absl::Status CheckWritable(const std::string& path) {
  std::error_code ignored;
  if (path.empty() || fs::is_directory(path, ignored))
    return CannotWrite(path, path.empty() ? ENOENT : EISDIR);
  if (access(path.c_str(), W_OK) != 0 && errno != ENOENT) return CannotWrite(path);
  if (IsSpecial(path)) return absl::OkStatus();
  const Draft draft(path);
  return draft.file.valid() ? absl::OkStatus() : CannotWrite(path);
}

absl::Status WriteWhole(const std::string& path, std::string_view bytes) {
  if (IsSpecial(path)) {
    const spind::Fd file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return file.valid() && WriteAll(file.get(), bytes) ? absl::OkStatus() : CannotWrite(path);
  }
  const Draft draft(path);
  const bool saved = draft.file.valid() && WriteAll(draft.file.get(), bytes) &&
                     fsync(draft.file.get()) == 0 &&
                     rename(draft.name.c_str(), draft.target.c_str()) == 0;
  return saved ? absl::OkStatus() : CannotWrite(path);
}

absl::Status Print(std::string_view text) {
  return WriteAll(STDOUT_FILENO, text) ? absl::OkStatus()
                                       : spind::SystemError("cannot write the output");
}

}  // namespace spinctl
