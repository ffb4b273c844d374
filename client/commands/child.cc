#include "client/commands/child.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>

#include "client/commands/signals.h"

namespace spinctl {
namespace {

double CpuSecondsOf(const rusage& usage) {
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> EnvironmentWith(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!changes.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : changes) entries.emplace_back(name).append("=").append(value);
  return entries;
}

[[noreturn]] void BecomeCommand(char* const* arguments, char* const* environment,
                                const std::array<int, 3>& streams, const spind::Fd& channel) {
  for (int stream = 0; stream < std::ssize(streams); ++stream) {
    if (streams[stream] >= 0) dup2(streams[stream], stream);
  }
  if (char go = 0; read(channel.get(), &go, 1) == 1) {
    execvpe(arguments[0], arguments, environment);
    const int error = errno;
    send(channel.get(), &error, sizeof(error), MSG_NOSIGNAL);
  }
  _exit(1);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Child>> Child::Fork(std::vector<std::string> command,
                                                   const Surroundings& surroundings) {
  const sigset_t& original_mask = HoldSignals();
  std::vector<std::string> entries = EnvironmentWith(surroundings.env);
  const std::vector<char*> environment = Pointers(entries);
  const std::vector<char*> arguments = Pointers(command);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return spind::SystemError("cannot start the command");
  }
  auto child = std::make_unique<Child>();
  child->channel_ = spind::Fd(ends[0]);
  const spind::Fd theirs(ends[1]);
  const pid_t pid = fork();
  if (pid < 0) return spind::SystemError("cannot start the command");
  if (pid == 0) {
    child->channel_ = {};
    pthread_sigmask(SIG_SETMASK, &original_mask, nullptr);
    BecomeCommand(arguments.data(), environment.data(), surroundings.streams, theirs);
  }
  child->pid_ = pid;
  signal(SIGCHLD, SIG_DFL);
  child->witness_ = std::make_unique<Witness>();
  return child;
}

Child::~Child() {
  channel_ = {};
  if (pid_ != 0) waitpid(pid_, nullptr, 0);
}

int Child::Release() {
  send(channel_.get(), "g", 1, MSG_NOSIGNAL);
  int error = 0;
  return recv(channel_.get(), &error, sizeof(error), MSG_WAITALL) == sizeof(error) ? error : 0;
}

int Child::Wait() {
  int status = 0;
  rusage usage{};
  sigset_t signals = EndingSignals();
  sigaddset(&signals, SIGCHLD);
  while (wait4(pid_, &status, WNOHANG, &usage) == 0) {
    siginfo_t info{};
    const int number = sigwaitinfo(&signals, &info);
    if (number < 0 || number == SIGCHLD) continue;
    // The witness does not speak for a command that has left our process group, as timeout(1) does.
    const bool has_it = getpgid(pid_) == getpgrp() && witness_->AlsoGot(info);
    if (!has_it && info.si_pid != pid_) kill(pid_, number);
    if (AsksToStop(number)) stop_signal_ = number;
  }
  cpu_s_ = CpuSecondsOf(usage);
  pid_ = 0;
  witness_ = nullptr;
  return status;
}

double ReapOrphans() {
  double cpu_s = 0;
  for (int waits = 0; waits < 100;) {
    rusage usage{};
    const pid_t ended = wait4(-1, nullptr, WNOHANG, &usage);
    if (ended < 0) break;
    if (ended == 0) ++waits, usleep(10'000);
    cpu_s += CpuSecondsOf(usage);
  }
  return cpu_s;
}

int PassOn(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return WEXITSTATUS(wait_status);
  const int number = WTERMSIG(wait_status);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  signal(number, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  raise(number);
  return 128 + number;
}

}  // namespace spinctl
