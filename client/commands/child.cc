#include "client/commands/child.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>

namespace spinctl {
namespace {

[[noreturn]] void BecomeCommand(std::vector<std::string>& command, const spind::Fd& channel) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  if (channel.Read(1).value_or("").size() == 1) {
    execvp(arguments[0], arguments.data());
    const int error = errno;
    send(channel.get(), &error, sizeof(error), MSG_NOSIGNAL);
  }
  _exit(1);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Child>> Child::Fork(std::vector<std::string> command) {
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
    BecomeCommand(command, theirs);
  }
  child->pid_ = pid;
  signal(SIGCHLD, SIG_DFL);
  sigemptyset(&child->signals_);
  for (const int number :
       {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU}) {
    sigaddset(&child->signals_, number);
  }
  pthread_sigmask(SIG_BLOCK, &child->signals_, nullptr);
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
  while (waitpid(pid_, &status, WNOHANG) == 0) {
    siginfo_t info{};
    const int number = sigwaitinfo(&signals_, &info);
    // What the terminal sends goes to the whole process group, so the command has it already.
    const bool from_terminal = info.si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
    if (number > 0 && number != SIGCHLD && !from_terminal && info.si_pid != pid_)
      kill(pid_, number);
  }
  pid_ = 0;
  return status;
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
