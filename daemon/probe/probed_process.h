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
};

// The probes of one process, and its governor.
//
// We attach and detach functions in groups. If the kernel can attach many probes at once, all
// functions start in one group. A function that goes over budget is split off into its own group,
// so that the counts of the others stay exact. We detach that group for a pause, attach it until it
// goes over budget again, and so on.
class ProbedProcess : public std::enable_shared_from_this<ProbedProcess> {
 public:
  ProbedProcess(ProbeContext& context, std::shared_ptr<Process> process, Instant not_before);
  ~ProbedProcess();
  ProbedProcess(const ProbedProcess&) = delete;
  ProbedProcess& operator=(const ProbedProcess&) = delete;

  void AddLibrary(const ModuleRef& module, abi::AddressRange range, Instant mapped);
  void DropLibraries(const std::function<bool(const ModuleRef&)>& is_unmapped);
  void OnOverBudget(const abi::OverBudgetEvent& event);

  // Suspend takes all the probes off for a debugger, and Resume puts them back.
  void Suspend();
  void Resume();
  bool HasHadProbesLike(const ProbedProcess& other) const;

  // Adds the calls that paused probes have missed to the open slice.
  void Settle(Instant now);

 private:
  using Serial = uint16_t;

  struct Library {
    ModuleRef module;
    size_t record;  // in Process.probed
    bool mapped = true;
  };
  struct Group {
    std::vector<ProbeId> probe_ids;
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

  void SetDebuggedUntil(Instant time);
  void AddFirstGroups();
  Serial AddGroup(std::vector<ProbeId> probe_ids, Serial replaces = 0);
  void DropGroup(Serial serial);
  void SplitOffHot();
  void Advance();
  void AdvanceAt(Instant time);
  void OnAttached(std::vector<Attachment> attachments);
  void StartAll();
  void StartCounting(Serial serial);
  void Close(ProbeLinks links);
  void Close(Group& group);

  ProbeContext& context_;
  std::shared_ptr<Process> process_;
  Instant not_before_;
  std::vector<Library> libraries_;
  abi::ActiveProbes active_{};
  Serial last_serial_ = 0;
  std::map<Serial, Group> groups_;
  std::set<ProbeId> hot_;  // over budget, and not yet detached
  std::map<ProbeId, Pause> pauses_;
  bool attaching_ = false;
  bool suspended_ = false;
  int suspensions_ = 0;
};

}  // namespace spind
