#pragma once

#include "daemon/probe/probed_process.h"

namespace spind {

// Processes that run the same program together, such as MPI ranks or a pool of forked workers. They
// are likely to go over budget at the same moment, and probes come off slowly when many processes
// map a library. So a family limits how many probes its members have, and when one member goes over
// budget, it pauses that function in all of them.
class Family : public std::enable_shared_from_this<Family> {
 public:
  explicit Family(Loop& loop) : loop_(loop) {}

  // `parent` is null unless the process was forked from that member, and has not called exec.
  void Join(const std::shared_ptr<ProbedProcess>& process,
            const std::shared_ptr<ProbedProcess>& parent);

  // Answers the members' requests for probes. It grants one at a time, because the kernel attaches
  // only one probe at a time, and a pause must not have to wait behind a queue of them.
  void Admit();

  void OnOverBudget(ProbeId probe_id);

 private:
  struct Member {
    std::weak_ptr<ProbedProcess> process;
    std::vector<std::weak_ptr<ProbedProcess>> ancestors;  // whose breakpoints it may have inherited
    std::map<Tier, Instant> not_before;
  };

  void Answer(const Member& asker, const ProbedProcess::Request& request);
  size_t Visits(Tier tier) const;
  void AdmitAt(Instant time);

  Loop& loop_;
  std::vector<Member> members_;
  std::set<ProbeId> hot_;
  bool only_essential_ = false;
  std::weak_ptr<ProbedProcess> attaching_;
  Instant next_timer_ = Instant::max();
};

}  // namespace spind
