#pragma once

#include <deque>

#include "absl/container/flat_hash_set.h"
#include "daemon/base/event_loop.h"
#include "daemon/model/module.h"

namespace spind {

// The reader processes, one for each user whose jobs need one. We replace a reader that crashes or
// hangs, and give up only on the module that it was reading. Nothing here blocks.
class Readers {
 public:
  using Done = absl::AnyInvocable<void(const internal::Reply&)>;

  // If a kNames reader fails on a module, the module loses only its names.
  enum class Purpose { kCode, kNames };

  Readers(EventLoop& loop, Purpose purpose) : loop_(loop), purpose_(purpose) {}
  ~Readers();
  Readers(const Readers&) = delete;
  Readers& operator=(const Readers&) = delete;

  // `done` always runs, but never before Ask returns. On failure, the reply is empty and the module
  // records the failure.
  void Ask(const ModuleRef& module, internal::Request request, Done done,
           std::shared_ptr<const Fd> other_file = nullptr);

  // Has the module's reader let go of its file, after the questions that have been asked so far.
  void Close(const ModuleRef& module);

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
    std::deque<Question> questions;  // if `asked`, the reader is working on the first
    std::vector<gid_t> groups;
    absl::flat_hash_set<ModuleId> unclosed;  // the modules whose files the reader may have open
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
  // A reader that is started in advance. Starting one on demand would delay the probes on a user's
  // first library.
  Process spare_;
  std::vector<pid_t> unreaped_;
};

}  // namespace spind
