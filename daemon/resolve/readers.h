#pragma once

#include <deque>

#include "daemon/base/event_loop.h"
#include "daemon/model/module.h"

namespace spind {

// The reader processes, one for each user whose jobs need one. A reader that crashes or hangs is
// replaced, and only the module that it was working on is given up. Nothing here blocks.
class Readers {
 public:
  using Done = absl::AnyInvocable<void(const internal::Reply&)>;

  // A module that fails a reader of names keeps all but its names.
  enum class Purpose { kCode, kNames };

  Readers(EventLoop& loop, Purpose purpose) : loop_(loop), purpose_(purpose) {}
  ~Readers();
  Readers(const Readers&) = delete;
  Readers& operator=(const Readers&) = delete;

  // `done` always runs, later. On failure the reply is empty and the module has its error.
  void Ask(const ModuleRef& module, internal::Request request, Done done,
           std::shared_ptr<const Fd> other_file = nullptr);

  // Ends readers that are idle or stuck.
  void Sweep(Instant now);

 private:
  struct Process {
    pid_t pid = 0;
    uid_t uid = 0;
    Fd socket;
  };
  struct Question {
    ModuleRef module;
    internal::Request request;
    Done done;
    std::shared_ptr<const Fd> file;
    bool retried = false;
  };
  struct Reader {
    Process process;
    std::deque<Question> questions;  // the first is with the reader, if `asked`
    std::vector<gid_t> groups;
    bool asked = false;
    bool sent = false;
    Instant since;
  };

  static absl::StatusOr<Process> Spawn();
  absl::Status Start(uid_t user, Reader& reader, const Owner& owner);
  void End(Process& process);
  void KillAsItsUser(const Process& reader);
  void AskNext(uid_t user);
  void OnReadable(uid_t user);
  void Finish(uid_t user, const absl::StatusOr<internal::Reply>& reply);

  EventLoop& loop_;
  Purpose purpose_;
  std::map<uid_t, Reader> readers_;
  // Started ahead of need, because a first library must be probed sooner than a reader can start.
  Process spare_;
  std::vector<pid_t> unreaped_;
};

}  // namespace spind
