// Narrows a job's profile to one of its steps.
#include <set>

#include "lib/analyze/analyze.h"
#include "lib/diagnose/diagnose.h"
#include "lib/join/combiner.h"
#include "lib/join/join.h"
#include "lib/profile/sums.h"

namespace spind {
namespace {

class StepCopier {
 public:
  StepCopier(const v1::Profile& whole, const v1::JobStep& step) : whole_(whole), step_(step) {}

  v1::Profile Copy() {
    NameAfter(whole_, kept_);
    kept_.mutable_job()->set_step(step_.step());
    kept_.set_command(step_.command());
    kept_.set_start_unix_s(whole_.start_unix_s() + step_.start_s());
    kept_.set_wall_s(step_.end_s() - step_.start_s());
    *kept_.mutable_libraries() = whole_.libraries();  // for their packages
    *kept_.mutable_lost() = whole_.lost();
    *kept_.mutable_notes() = whole_.notes();
    CopyProcesses();
    CopyStacks();
    CopyCalls();
    return std::move(kept_);
  }

 private:
  template <typename Message>
  void Shift(Message& message) const {
    message.set_start_s(message.start_s() - step_.start_s());
    message.set_end_s(message.end_s() - step_.start_s());
  }

  void CopyProcesses() {
    std::map<std::string_view, uint32_t> masks;
    std::set<uint32_t> pids;
    uint32_t last = 0;
    double most_s = -1;
    for (const v1::Process& original : whole_.processes()) {
      const bool inside = original.step() == step_.step();
      for (const v1::Thread& thread : original.threads()) {
        threads_.push_back(inside ? ++last : 0);
        if (inside) masks[thread.cpus()] = thread.cpus_allowed();
      }
      if (!inside) continue;
      pids.insert(original.pid());
      AddProcess(*kept_.add_processes() = original);
      if (original.pid() == 0 || CpuSeconds(original.time()) <= most_s) continue;
      most_s = CpuSeconds(original.time());
      kept_.set_pid(original.pid());
    }
    for (const auto& [list, cpus] : masks)
      kept_.set_cpus_allowed(std::min(whole_.cpus_allowed(), kept_.cpus_allowed() + cpus));
    for (const v1::Runtime& runtime : whole_.runtimes()) {
      if (pids.contains(runtime.pid())) (*kept_.add_runtimes() = runtime).clear_tids();
    }
    // Only the whole job's is known, so this is an upper bound.
    kept_.mutable_sampling()->set_unclassified_s(
        std::min(whole_.sampling().unclassified_s(), kept_.time().work_s()));
  }

  void AddProcess(v1::Process& process) {
    Shift(process);
    process.set_mpi_from_s(std::max(0.0, process.mpi_from_s() - step_.start_s()));
    for (v1::ProbedLibrary& library : *process.mutable_probed())
      library.set_counted_from_s(library.counted_from_s() - step_.start_s());
    Add(*kept_.mutable_time(), process.time());
    Add(*kept_.mutable_blocked(), process.blocked());
    Add(*kept_.mutable_counters(), process.counters());
    kept_.set_unsampled_s(kept_.unsampled_s() + process.unsampled_s());
    kept_.set_stolen_s(kept_.stolen_s() + process.stolen_s());
    for (v1::Thread& thread : *process.mutable_threads()) {
      Shift(thread);
      Add(*kept_.mutable_spin(), thread.spin());
      kept_.mutable_sampling()->set_samples(kept_.sampling().samples() + thread.samples());
    }
  }

  void CopyStacks() {
    const v1::Stacks& old = whole_.stacks();
    v1::Stacks& stacks = *kept_.mutable_stacks();
    *stacks.mutable_frames() = old.frames();
    *stacks.mutable_node_callers() = old.node_callers();
    *stacks.mutable_node_frames() = old.node_frames();
    *stacks.mutable_objects() = old.objects();
    std::vector<uint32_t> links = {0};
    // Returns whether the time is of the step.
    const auto copy = [&](v1::StackTime time, auto& list) {
      time.set_thread(threads_[time.thread()]);
      time.set_woken_by(threads_[time.woken_by()]);
      time.set_link(links[time.link()]);
      if (time.thread() != 0) *list.Add() = time;
      return time.thread() != 0;
    };
    for (const v1::StackTime& link : old.links())
      links.push_back(copy(link, *stacks.mutable_links()) ? stacks.links_size() : 0);
    for (const v1::StackTime& time : old.times()) copy(time, *stacks.mutable_times());
    for (const v1::StackTime& time : old.path()) copy(time, *stacks.mutable_path());
    for (const v1::StackTime& time : old.standstill()) copy(time, *stacks.mutable_standstill());
    stacks.set_standstill_s(old.standstill_s() - step_.start_s());
    for (int i = 0; i < old.creators_size() && i + 1 < std::ssize(threads_); ++i) {
      if (threads_[i + 1] != 0) stacks.add_creators(old.creators(i));
    }
    for (const v1::Meeting& meeting : old.meetings()) {
      if (const uint32_t thread = threads_[meeting.thread()]; thread != 0)
        (*stacks.add_meetings() = meeting).set_thread(thread);
    }
    // Each tick of the path stands for a whole period, also at the two ends of the step.
    double path_s = 0;
    for (const v1::StackTime& time : stacks.path()) path_s += time.seconds();
    for (v1::StackTime& time : *stacks.mutable_path()) {
      if (path_s > kept_.wall_s()) time.set_seconds(time.seconds() * kept_.wall_s() / path_s);
    }
    FillPath(*stacks.mutable_path(), kept_.wall_s());
  }

  // Calls are summed by phase and not by process. So we take the phases in which no other step
  // could have made any.
  void CopyCalls() {
    bool missed = false;
    const auto consider = [&](double start_s, double end_s, const v1::Profile& sums) {
      bool own = false;
      bool others = false;
      for (const v1::Process& process : whole_.processes()) {
        if (!process.probed().empty() && process.start_s() < end_s && process.end_s() > start_s)
          (process.step() == step_.step() ? own : others) = true;
      }
      if (own && !others) Add(*kept_.mutable_calls(), sums.calls());
      missed = missed || (own && others && !sums.calls().empty());
    };
    if (whole_.phases().empty()) consider(0, whole_.wall_s(), whole_);
    for (int i = 0; i < whole_.phases_size(); ++i)
      consider(whole_.phases(i).start_s(), whole_.phases(i).end_s(),
               whole_.stacks().phases(i).sums());
    if (!missed) return;
    for (v1::Call& call : *kept_.mutable_calls()) call.set_lower_bound(true);
    kept_.add_notes("BLAS calls are left out where they cannot be told from another step's.");
  }

  const v1::Profile& whole_;
  const v1::JobStep& step_;
  v1::Profile kept_;
  std::vector<uint32_t> threads_ = {0};  // each thread's new number, or 0
};

}  // namespace

std::optional<v1::Profile> KeepStep(const v1::Profile& whole, std::string_view step) {
  const auto found = std::ranges::find(whole.steps(), step, &v1::JobStep::step);
  if (found == whole.steps().end()) return std::nullopt;
  v1::Profile kept = StepCopier(whole, *found).Copy();
  Analyze(kept);
  Diagnose(kept);
  return kept;
}

}  // namespace spind
