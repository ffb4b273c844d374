#pragma once

#include <map>
#include <set>

#include "daemon/base/blocking_pool.h"
#include "daemon/ledger/thread_table.h"
#include "daemon/probe/pause.h"
#include "daemon/probe/probes.h"

namespace spind {

// What all probed processes share.
struct ProbeContext {
  EventLoop& loop;
  BlockingPool& pool;
  ThreadTable& thread_table;
  Uprobes uprobes;
  ProbeCost cost{};
  absl::flat_hash_map<const Module*, size_t> mappers;  // how many processes map each library
};

// The probes of one process, and its governor.
//
// We attach and detach functions in groups. Each essential function or MPI routine is a group by
// itself, so it comes off at once. The others start as one group, because closing a link is slow.
// One that goes over budget is split off, so that the counts of the rest stay exact. We detach a
// function for a pause, attach it until it goes over budget again, and so on.
class ProbedProcess : public std::enable_shared_from_this<ProbedProcess> {
 public:
  // `on_attached` runs each time that `attaching` has become false.
  ProbedProcess(ProbeContext& context, std::shared_ptr<Process> process,
                std::function<void()> on_attached);
  ~ProbedProcess();
  ProbedProcess(const ProbedProcess&) = delete;
  ProbedProcess& operator=(const ProbedProcess&) = delete;

  void AddLibrary(const ModuleRef& module, abi::AddressRange range, Instant mapped);
  void DropLibraries(const std::function<bool(const ModuleRef&)>& is_unmapped);

  // Returns whether that is a change.
  bool SetRecorded(bool recorded);

  // A library gets no probes of a tier until that is granted.
  struct Request {
    ModuleRef module;
    Tier tier;
    size_t visits;
  };
  std::optional<Request> NextRequest(Tier tier) const;
  void Grant(const Request& request);
  // This also takes back a grant.
  void Refuse(const Request& request);
  void RefuseAll(Tier tier);
  // To attach or remove a probe, the kernel visits every process that maps its library. This is how
  // many visits it would take to remove the granted probes of a tier.
  size_t Visits(Tier tier) const;
  bool attaching() const { return attaching_; }

  void Measure(const abi::OverBudgetEvent& event);
  void OnOverBudget(ProbeId probe_id);
  // Takes a function's probes off, unless they are off already.
  void PauseFunction(ProbeId probe_id);

  // Suspend takes all the probes off for a debugger, and Resume puts them back.
  void Suspend();
  void Resume();
  bool HasHadProbesLike(const ProbedProcess& other) const;

  // Adds the calls that paused probes have missed to the open slice.
  void Settle(Instant now);
  // They are booked to this thread, if no living thread has gone over budget.
  void set_living_thread(ThreadKey thread) { living_thread_ = thread; }

 private:
  using Serial = uint16_t;

  enum class Permit { kRequested, kGranted, kRefused };
  struct TierOfLibrary {
    size_t probes = 0;
    Permit permit = Permit::kRequested;
  };
  struct Library {
    ModuleRef module;
    size_t record;  // in Process.probed
    bool mapped = false;
    std::map<Tier, TierOfLibrary> tiers;
  };
  struct Group {
    Tier tier() const { return TierOf(probe_ids.front()); }

    std::vector<ProbeId> probe_ids;  // sorted, not empty, and all of one tier
    // By index in `libraries_`. A library has an entry from the moment that we start to attach.
    std::map<size_t, ProbeLinks> links;
    bool window = false;  // the group was attached after a pause
    bool counting = false;
    Serial replaces = 0;
  };
  struct Attachment {
    Serial group;
    size_t library;
    std::shared_ptr<const Fd> file;
    std::vector<Probe> probes;
    absl::StatusOr<ProbeLinks> links = ProbeLinks();
  };

  void SetMapped(Library& library, bool mapped);
  size_t IndexOf(const ModuleRef& module) const;
  void Detach(size_t library, Tier tier);
  void SetDebuggedUntil(Instant time);
  void AddFirstGroups();
  Serial AddGroup(std::vector<ProbeId> probe_ids, Serial replaces = 0);
  void DropGroup(Serial serial);
  Pause& PauseOf(ProbeId probe_id);
  void OpenWindowAfter(Nanos delay, ProbeId probe_id);
  Nanos PriceOfWindow(ProbeId probe_id);
  int64_t RanksHeldUp() const;
  // Returns the groups that are being replaced.
  std::set<Serial> SplitOffHot();
  void Advance();
  void OnAttached(std::vector<Attachment> attachments);
  void StartAll();
  void StartWhere(const std::function<bool(const Group&)>& should_start);
  void StartCounting(Serial serial);
  void Close(ProbeLinks links);
  void Close(Group& group);

  ProbeContext& context_;
  std::shared_ptr<Process> process_;
  std::function<void()> on_attached_;
  ThreadKey living_thread_;
  std::vector<Library> libraries_;
  abi::ActiveProbes active_{};
  Serial last_serial_ = 0;
  std::map<Serial, Group> groups_;
  std::set<ProbeId> hot_;  // over budget, and not yet detached
  std::map<ProbeId, Pause> pauses_;
  std::map<ProbeId, Nanos> cpu_at_last_window_;
  bool attaching_ = false;
  bool recorded_ = false;
  bool suspended_ = false;
  int suspensions_ = 0;
};

}  // namespace spind
