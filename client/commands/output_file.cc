#include "client/commands/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <filesystem>

#include "lib/base/fd.h"
#include "lib/base/whole_file.h"

namespace spinctl {
namespace {

namespace fs = std::filesystem;

absl::Status CannotWrite(const std::string& path, int error = errno) {
  return absl::InvalidArgumentError(
      fmt::format("{}. Choose another file with -o",
                  spind::MessageOf(spind::SystemError("cannot write " + path, error))));
}

bool IsSpecial(const std::string& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored);
}

}  // namespace

absl::Status CheckWritable(const std::string& path) {
  std::error_code ignored;
  if (path.empty() || fs::is_directory(path, ignored))
    return CannotWrite(path, path.empty() ? ENOENT : EISDIR);
  if (access(path.c_str(), W_OK) != 0 && errno != ENOENT) return CannotWrite(path);
  return IsSpecial(path) || spind::CanReplace(path) ? absl::OkStatus() : CannotWrite(path);
}

absl::Status WriteWhole(const std::string& path, std::string_view bytes) {
  if (IsSpecial(path)) {
    const spind::Fd file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    return file.valid() && spind::WriteAll(file.get(), bytes) ? absl::OkStatus()
                                                              : CannotWrite(path);
  }
  return spind::Replace(path, bytes) ? absl::OkStatus() : CannotWrite(path);
}

absl::Status Print(std::string_view text) {
  return spind::WriteAll(STDOUT_FILENO, text) ? absl::OkStatus()
                                              : spind::SystemError("cannot write the output");
}

}  // namespace spinctl
