#pragma once

#include "daemon/collect/uprobes.h"
#include "daemon/ledger/thread_table.h"
#include "daemon/model/timed.h"
#include "daemon/resolve/address_spaces.h"

namespace spind {

// What all timings share.
struct TimingContext {
  EventLoop& loop;
  BlockingPool& attaching;
  BlockingPool& closing;  // apart, so that probes that are over budget never queue behind new ones
  Readers& readers;
  Uprobes uprobes;
  uint32_t last_timer = 0;

  struct Quota {
    size_t timers = 0;
    Instant spent_until;  // of a token bucket, for new timers
  };
  std::map<uid_t, Quota> quotas;
};

struct TimingRequest {
  Selection selection;
  std::vector<std::string> patterns;
  // Set if the target's root is about to exec. As in RecordRequest.
  std::optional<std::set<uint64_t>> files_to_come;
};

// The probes on the functions that one recording times. Each function of each process has a timer
// and links of its own, so that one that goes over budget comes off alone.
class Timing : public std::enable_shared_from_this<Timing> {
 public:
  Timing(TimingContext& context, TimingRequest request);
  ~Timing();
  Timing(const Timing&) = delete;
  Timing& operator=(const Timing&) = delete;

  const Selection& selection() const { return request_.selection; }

  void OnMapped(const std::shared_ptr<Process>& process, const Mapping& mapping, Instant time);
  void OnExec(ProcessKey process);
  // `layout` is null if the process has exited.
  void KeepOnlyMapped(ProcessKey process, const Layout* layout);
  bool HasLateFiles(ProcessKey process) const;
  void OnOverBudget(uint32_t timer);
  void OnDebugged(const Process& process);

  // Whether files are still being searched, or probes attached.
  bool busy() const { return tasks_ > 0; }
  // Ends the start, after which files count as loaded late. Returns notes for the user.
  absl::StatusOr<std::vector<std::string>> Begin();
  TimedResults Finish();

 private:
  using Functions = std::vector<internal::TimedFunction>;
  using Mapper = std::pair<ProcessKey, ModuleId>;

  struct Search {
    std::string library;
    bool missed = false;  // a process has come and gone with no probes
    std::optional<Functions> functions;
    std::vector<Mapper> waiting;
  };
  struct File {
    std::shared_ptr<const Process> process;
    ModuleRef module;
    std::optional<Instant> late_since;
    bool inherited;
    std::vector<uint32_t> timers;
  };
  struct Timer {
    Mapper mapper;
    const internal::TimedFunction* function;
    TimedSums* sums;
    uint16_t window = 0;
    bool paused = false;
    ProbeLinks links;
  };
  struct Asked {
    size_t matches = 0;
    std::vector<std::string> names;
  };

  size_t MostFunctions() const;
  void OnFound(ModuleId module, const internal::Reply& reply);
  void Refuse(size_t pattern);
  absl::Status Admit(size_t timers);
  void Note(std::string note);
  void AddTimers(const Mapper& mapper);
  void Attach(uint32_t id);
  void Pause(uint32_t timer);
  void OnAttached(uint32_t id, uint16_t window, absl::StatusOr<ProbeLinks> links);
  void Drop(const File& file);
  void Stop(const std::string& why);
  void Close(ProbeLinks links);
  std::string DescribeNoMatch(size_t pattern) const;

  TimingContext& context_;
  TimingRequest request_;
  bool begun_ = false;
  bool stopped_ = false;
  int tasks_ = 0;
  int paused_ = 0;
  Nanos longest_delay_{};
  absl::Status refusal_;
  std::vector<Asked> asked_;  // for each pattern
  std::map<ModuleId, Search> searches_;
  std::map<Mapper, File> files_;
  std::map<uint32_t, Timer> timers_;
  TimedResults results_;
};

}  // namespace spind
