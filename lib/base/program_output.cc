#include "lib/base/program_output.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>

#include "absl/strings/ascii.h"
#include "lib/base/fd.h"

namespace spind {

absl::StatusOr<std::string> OutputOf(std::vector<std::string> command, double timeout_s,
                                     size_t limit) {
  constexpr int kTimedOut = 124;  // timeout's own exit statuses
  constexpr int kNotInstalled = 127;
  constexpr size_t kLongestError = 300;
  const std::string program = command[0];
  command.insert(command.begin(), {"timeout", "--foreground", "-k1", fmt::format("{}", timeout_s)});
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("cannot run " + program);
  Fd reading(ends[0]);
  Fd writing(ends[1]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, writing.get(), stream);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return SystemError("cannot run timeout", error);
  writing = Fd();
  std::string output = reading.Read(limit).value_or("");
  reading = Fd();
  int status = 0;
  waitpid(child, &status, 0);
  if (output.size() == limit)
    return absl::ResourceExhaustedError(
        fmt::format("{} printed more than the limit of {} MB", program, limit >> 20));
  if (status == 0) return output;
  if (WEXITSTATUS(status) == kNotInstalled)
    return absl::NotFoundError(program + " is not on the PATH");
  if (WEXITSTATUS(status) == kTimedOut)
    return absl::DeadlineExceededError(fmt::format("no answer came in {:g} s", timeout_s));
  return absl::UnknownError(absl::StripAsciiWhitespace(output.substr(0, kLongestError)));
}

}  // namespace spind
