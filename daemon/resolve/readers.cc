#include "daemon/resolve/readers.h"

#include <fcntl.h>
#include <spawn.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "daemon/base/packet.h"
#include "daemon/base/process_state.h"
#include "daemon/base/text.h"

namespace spind {
namespace {

constexpr auto kMaxCpuOfAnswer = std::chrono::seconds(20);
constexpr int kSweepsUntilSlow = 2;
constexpr int kSweepsUntilHung = 20;
constexpr int kMaxReadersOfUser = 5;
constexpr auto kIdleTimeout = std::chrono::seconds(60);
constexpr size_t kMaxErrorBytes = 200;

}  // namespace

Readers::~Readers() {
  End(spare_);
  for (auto& [key, reader] : readers_) End(reader.process);
  // We wait only briefly. A reader that is stuck in a file system is left for init to reap.
  for (int tries = 0; tries < 200 && !unreaped_.empty(); ++tries) {
    usleep(1000);
    std::erase_if(unreaped_, [](pid_t pid) { return waitpid(pid, nullptr, WNOHANG) != 0; });
  }
}

absl::StatusOr<Readers::Process> Readers::Spawn() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return SystemError("cannot start a reader");
  }
  Process process{.socket = Fd(ends[0])};
  const Fd theirs(ends[1]);
  fcntl(process.socket.get(), F_SETFL, O_NONBLOCK);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  std::string name = "spind";
  std::string flag = "--reader";
  const std::array<char*, 3> arguments = {name.data(), flag.data(), nullptr};
  const std::array<char*, 1> environment = {nullptr};
  const int error = posix_spawn(&process.pid, "/proc/self/exe", &actions, nullptr, arguments.data(),
                                environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return SystemError("cannot start a reader", error);
  return process;
}

absl::Status Readers::Start(Key key, Reader& reader, const Owner& owner) {
  if (spare_.pid == 0) {
    auto spawned = Spawn();
    RETURN_IF_ERROR(spawned.status());
    spare_ = *std::move(spawned);
  }
  reader.process = std::exchange(spare_, Process());
  loop_.Watch(reader.process.socket.get(), [this, key] { OnReadable(key); });
  reader.process.uid = owner.uid;
  reader.groups = owner.groups;
  internal::Identity identity;
  identity.set_uid(owner.uid);
  identity.set_gid(owner.gid);
  identity.mutable_groups()->Add(owner.groups.begin(), owner.groups.end());
  return SendPacket(reader.process.socket.get(), identity.SerializeAsString(), -1);
}

// A daemon that is not root can take another user's identity, but cannot signal that user's
// processes. So we start another reader as that user, and it sends the signal.
void Readers::KillAsItsUser(const Process& reader) {
  const Fd target(static_cast<int>(syscall(__NR_pidfd_open, reader.pid, 0)));
  const auto killer = Spawn();
  if (!killer.ok()) return;
  internal::Identity identity;
  identity.set_uid(reader.uid);
  identity.set_kill(true);
  SendPacket(killer->socket.get(), identity.SerializeAsString(), target.get()).IgnoreError();
  unreaped_.push_back(killer->pid);
}

void Readers::End(Process& process) {
  if (process.pid == 0) return;
  loop_.Unwatch(process.socket.get());
  if (kill(process.pid, SIGKILL) != 0) KillAsItsUser(process);
  unreaped_.push_back(process.pid);
  process = Process();
}

Readers::Key Readers::KeyOf(const Module& module) const {
  const Key slow{module.owner.uid, module.device};
  return readers_.contains(slow) ? slow : Key{module.owner.uid};
}

void Readers::Ask(const ModuleRef& module, internal::Request request, Done done,
                  std::shared_ptr<const Fd> other_file) {
  request.set_module(Raw(module->id));
  if (module->jit && !other_file) {
    internal::JitRegion& region = *request.mutable_jit();
    region.set_space(module->jit->id);
    region.set_start(module->anonymous_start);
    region.set_end(module->anonymous_end);
    region.mutable_descriptors()->Add(module->jit->descriptors.begin(),
                                      module->jit->descriptors.end());
    other_file = module->jit->memory;
  }
  Reader& reader = readers_[KeyOf(*module)];
  if (module->file) reader.unclosed.insert(module->id);
  std::deque<Question>& questions = reader.questions;
  // Inspections go first, because a library's calls go uncounted until it has been inspected.
  const auto can_wait = [](const Question& question) { return !question.request.has_inspect(); };
  const auto place = request.has_inspect() && !questions.empty()
                         ? std::find_if(questions.begin() + 1, questions.end(), can_wait)
                         : questions.end();
  questions.insert(place, {module, std::move(request), std::move(done),
                           other_file ? std::move(other_file) : module->file});
  AskNext(KeyOf(*module));
}

void Readers::Close(const ModuleRef& module) {
  const auto found = readers_.find(KeyOf(*module));
  if (found == readers_.end() || found->second.unclosed.erase(module->id) == 0) return;
  internal::Request request;
  request.set_module(Raw(module->id));
  request.set_close(true);
  found->second.questions.push_back({module, std::move(request), [](const internal::Reply&) {}});
  AskNext(KeyOf(*module));
}

void Readers::AskNext(Key key) {
  Reader& reader = readers_[key];
  if (reader.asked) return;
  // A reader that has ended has no files to close.
  while (reader.process.pid == 0 && !reader.questions.empty() &&
         reader.questions.front().request.has_close()) {
    reader.questions.pop_front();
  }
  if (reader.questions.empty()) return;
  reader.asked = true;
  reader.since = Clock::now();
  reader.sweeps_asleep = 0;
  reader.first_cpu.reset();
  const Question& question = reader.questions.front();
  const Module& module = *question.module;
  absl::Status status;
  const bool unreadable = !module.error.empty() ||
                          (purpose_ == Purpose::kNames && module.names_failed) ||
                          (module.kind == Module::Kind::kFile && !question.file);
  if (unreadable && !question.request.has_close()) {
    status = absl::FailedPreconditionError("it cannot be read any more");
  }
  // Restart a reader that lacks any of the owner's groups. It may have been started for a process
  // that had already gone, whose groups we could not read.
  const std::vector<gid_t>& groups = module.owner.groups;
  if (status.ok() && !question.request.has_close() &&
      !std::includes(reader.groups.begin(), reader.groups.end(), groups.begin(), groups.end())) {
    End(reader.process);
  }
  if (status.ok() && reader.process.pid == 0) status = Start(key, reader, module.owner);
  if (status.ok()) {
    status = SendPacket(reader.process.socket.get(), question.request.SerializeAsString(),
                        question.file ? question.file->get() : -1);
    if (!status.ok()) End(reader.process);
  }
  reader.sent = status.ok();
  if (!status.ok()) loop_.After(Nanos(0), [this, key, status] { Finish(key, status); });
}

void Readers::OnReadable(Key key) {
  Reader& reader = readers_[key];
  const auto packet = ReceivePacket(reader.process.socket.get(), false);
  if (absl::IsUnavailable(packet.status())) return;
  const bool expected = reader.asked && reader.sent;
  internal::Reply reply;
  if (expected && packet.ok() && reply.ParseFromString(packet->bytes)) return Finish(key, reply);
  End(reader.process);
  if (expected) Finish(key, absl::DataLossError("reading it crashed the reader"));
}

void Readers::Finish(Key key, const absl::StatusOr<internal::Reply>& reply) {
  Reader& reader = readers_[key];
  if (!std::exchange(reader.asked, false)) return;
  // Retry once: the reader may have been killed along with the rest of its user's processes.
  const bool lost_reader =
      absl::IsDataLoss(reply.status()) || (!reader.sent && reader.process.pid == 0);
  if (lost_reader && !std::exchange(reader.questions.front().retried, true)) return AskNext(key);
  Question question = std::move(reader.questions.front());
  reader.questions.pop_front();
  reader.since = Clock::now();

  const std::string error = reply.ok() ? reply->error() : MessageOf(reply.status());
  Module& module = *question.module;
  // A search for functions is one recording's, and its failure says nothing of other questions.
  if (!error.empty() && !question.request.has_find()) {
    spdlog::debug("cannot read {:?}: {:?}", module.path, error);
    module.names_failed = true;
    if (purpose_ == Purpose::kCode && module.error.empty()) {
      module.error = ValidUtf8(error.substr(0, kMaxErrorBytes));
      module.may_recover =
          question.request.has_inspect() && absl::IsDeadlineExceeded(reply.status());
    }
  }
  AskNext(key);
  question.done(error.empty() ? *reply : internal::Reply::default_instance());
}

bool Readers::Working(uid_t user) const {
  return std::ranges::any_of(readers_, [user](const auto& entry) {
    const auto& [key, reader] = entry;
    return (user == 0 || key.user == user) && reader.asked &&
           reader.sweeps_asleep < kSweepsUntilSlow;
  });
}

void Readers::CheckProgress(Key key) {
  Reader& reader = readers_[key];
  if (!reader.asked || !reader.sent) return;
  const Nanos cpu = CpuTimeOf(reader.process.pid);
  if (!reader.first_cpu) reader.first_cpu = cpu;
  if (!IsRunnable(reader.process.pid)) ++reader.sweeps_asleep;
  const bool hung = reader.sweeps_asleep > kSweepsUntilHung;
  if (hung || cpu - *reader.first_cpu > kMaxCpuOfAnswer) {
    End(reader.process);
    return Finish(key, hung ? absl::DeadlineExceededError("its file system does not answer")
                            : absl::AbortedError("reading it took too long"));
  }
  const auto of_user = [&](const auto& entry) { return entry.first.user == key.user; };
  if (reader.sweeps_asleep >= kSweepsUntilSlow && !key.slow_device &&
      std::ranges::count_if(readers_, of_user) < kMaxReadersOfUser) {
    SetSlowDeviceAside(key);
  }
}

// The main reader has other files open too, so we end it, and share out its questions again.
void Readers::SetSlowDeviceAside(Key key) {
  Reader old = std::exchange(readers_[key], Reader());
  End(old.process);
  const Key slow{key.user, old.questions.front().module->device};
  readers_.try_emplace(slow);
  for (Question& question : old.questions) {
    Reader& reader = readers_[KeyOf(*question.module)];
    if (question.module->file) reader.unclosed.insert(question.module->id);
    reader.questions.push_back(std::move(question));
  }
  AskNext(slow);
  AskNext(key);
}

void Readers::Sweep(Instant now) {
  std::erase_if(unreaped_, [](pid_t pid) { return waitpid(pid, nullptr, WNOHANG) != 0; });
  for (auto entry = readers_.begin(); entry != readers_.end();) {
    auto& [key, reader] = *entry;
    CheckProgress(key);
    const bool idle = reader.questions.empty() && now - reader.since > kIdleTimeout;
    if (idle) End(reader.process);
    entry = idle ? readers_.erase(entry) : std::next(entry);
  }
  if (spare_.pid == 0 && purpose_ == Purpose::kCode) spare_ = Spawn().value_or(Process());
}

}  // namespace spind
