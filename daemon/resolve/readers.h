#pragma once

#include <deque>

#include "absl/container/flat_hash_set.h"
#include "daemon/base/event_loop.h"
#include "daemon/model/module.h"

namespace spind {

// The reader processes, one for each user whose jobs need one. We replace a reader that crashes or
// hangs, and give up only on the module that it was reading. A file system that keeps a reader
// waiting gets a reader of its own, so that it holds up no other. Nothing here blocks.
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

  // Whether a reader is at work for `user`, and is not waiting for a file system.
  bool Working(uid_t user) const;

  // Ends readers that are idle or stuck. Call it about once a second.
  void Sweep(Instant now);

 private:
  struct Key {
    auto operator<=>(const Key&) const = default;

    uid_t user;
    std::optional<uint64_t> slow_device;  // none for the user's main reader
  };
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
    // Of the current question: how many sweeps found the reader asleep, and its CPU time at the
    // first sweep. A reader that only waits for a CPU is not stuck, so we do not go by the clock.
    int sweeps_asleep = 0;
    std::optional<Nanos> first_cpu;
  };

  static absl::StatusOr<Process> Spawn();
  absl::Status Start(Key key, Reader& reader, const Owner& owner);
  void End(Process& process);
  void KillAsItsUser(const Process& reader);
  Key KeyOf(const Module& module) const;
  void CheckProgress(Key key);
  void SetSlowDeviceAside(Key key);
  void AskNext(Key key);
  void OnReadable(Key key);
  void Finish(Key key, const absl::StatusOr<internal::Reply>& reply);

  EventLoop& loop_;
  Purpose purpose_;
  std::map<Key, Reader> readers_;
  // A reader that is started in advance. Starting one on demand would delay the probes on a user's
  // first library.
  Process spare_;
  std::vector<pid_t> unreaped_;
};

}  // namespace spind
