#include <fmt/format.h>

#include "lib/analyze/analyze.h"
#include "lib/profile/landmarks.h"
#include "lib/profile/sums.h"
#include "lib/profile/words.h"

namespace spind {
namespace {

template <typename Message>
void ClearLedger(Message& message) {
  message.clear_time();
  message.clear_blocked();
  message.clear_unsampled_s();
  message.clear_stolen_s();
  message.clear_folded();
}

// Builds the profile of some phases from the whole one's descriptions and the phases' sums.
class Cutter {
 public:
  Cutter(const v1::Profile& whole, int first, int last)
      : whole_(whole),
        threads_(NumberThreads(whole)),
        begin_s_(whole.phases(first).start_s()),
        end_s_(whole.phases(last).end_s()) {
    for (int i = first; i <= last; ++i) {
      for (const uint32_t number : whole.stacks().phases(i).threads()) new_numbers_[number] = 0;
    }
    CopyDescriptions();
    for (int i = first; i <= last; ++i) AddPhase(whole.phases(i), whole.stacks().phases(i));
    // The whole has counts only if nearly all its phases do.
    if (whole.mpi().detail().counts().empty()) cut_.clear_mpi();
    CopyWaits(last + 1 == whole.phases_size());
    for (v1::Process& process : *cut_.mutable_processes()) {
      for (v1::Thread& thread : *process.mutable_threads()) {
        for (v1::Spin& spin : *thread.mutable_spin()) spin.set_threads(1);
        Add(*cut_.mutable_spin(), thread.spin());
      }
    }
  }

  v1::Profile Take() { return std::move(cut_); }

 private:
  template <typename Message>
  void CutLife(Message& message) const {
    message.set_exited(message.exited() && message.end_s() <= end_s_);
    message.set_start_s(std::max(message.start_s(), begin_s_) - begin_s_);
    message.set_end_s(std::min(message.end_s(), end_s_) - begin_s_);
    ClearLedger(message);
  }

  v1::Process* CopyProcess(const v1::Process& original) {
    v1::Process& process = *cut_.add_processes() = original;
    CutLife(process);
    process.clear_threads();
    process.clear_counters();
    process.clear_grown_bytes();
    process.set_mpi_from_s(std::max(0.0, process.mpi_from_s() - begin_s_));
    if (!process.exited()) process.clear_exit_status(), process.clear_exit_signal();
    for (v1::ProbedLibrary& library : *process.mutable_probed())
      library.set_counted_from_s(library.counted_from_s() - begin_s_);
    return &process;
  }

  void CopyDescriptions() {
    cut_.set_command(whole_.command());
    cut_.set_started_as(whole_.started_as());
    cut_.set_pid(whole_.pid());
    cut_.set_host(whole_.host());
    if (whole_.has_job()) *cut_.mutable_job() = whole_.job();
    cut_.set_start_unix_s(whole_.start_unix_s() + begin_s_);
    cut_.set_wall_s(end_s_ - begin_s_);
    cut_.set_cpus_allowed(whole_.cpus_allowed());
    *cut_.mutable_machine() = whole_.machine();
    *cut_.mutable_libraries() = whole_.libraries();  // for their packages
    *cut_.mutable_lost() = whole_.lost();
    *cut_.mutable_notes() = whole_.notes();
    const v1::Hardware& hardware = whole_.hardware();
    cut_.mutable_hardware()->set_unavailable(hardware.events().empty()
                                                 ? hardware.unavailable()
                                                 : "they are kept for the whole run only");
    v1::Stacks& stacks = *cut_.mutable_stacks();
    *stacks.mutable_frames() = whole_.stacks().frames();
    *stacks.mutable_node_callers() = whole_.stacks().node_callers();
    *stacks.mutable_node_frames() = whole_.stacks().node_frames();
    *stacks.mutable_objects() = whole_.stacks().objects();

    const v1::Process* last = nullptr;
    v1::Process* process = nullptr;
    for (auto& [number, new_number] : new_numbers_) {
      if (std::exchange(last, threads_[number].process) != threads_[number].process)
        process = CopyProcess(*last);
      v1::Thread& thread = *process->add_threads() = *threads_[number].thread;
      CutLife(thread);
      thread.clear_lifetime_s();
      thread.clear_samples();
      thread.clear_spin();
      thread.clear_throttled_periods();
      thread.clear_folded_idle();
      copies_.emplace_back(process, &thread);
      new_number = copies_.size();
      const auto& creators = whole_.stacks().creators();
      stacks.add_creators(std::cmp_less_equal(number, creators.size())
                              ? creators[static_cast<int>(number) - 1]
                              : 0);
    }
  }

  void AddRuntime(const v1::Runtime& more) {
    v1::Runtime*& sum = runtimes_[{more.pid(), more.library()}];
    if (sum != nullptr) return Add(*sum, more);
    *(sum = cut_.add_runtimes()) = more;
    for (const v1::Runtime& described : whole_.runtimes()) {
      if (described.pid() == more.pid() && described.library() == more.library())
        *sum->mutable_settings() = described.settings();
    }
  }

  void AddPhase(const v1::Phase& phase, const v1::PhaseDetail& detail) {
    const v1::Profile& sums = detail.sums();
    v1::Phase& copy = *cut_.add_phases() = phase;
    copy.set_start_s(phase.start_s() - begin_s_);
    copy.set_end_s(phase.end_s() - begin_s_);
    v1::PhaseDetail& kept = *cut_.mutable_stacks()->add_phases();
    *kept.mutable_sums()->mutable_processes() = sums.processes();
    for (const uint32_t number : detail.threads()) kept.add_threads(new_numbers_.at(number));
    AddSums(cut_, sums);
    for (const v1::Runtime& runtime : sums.runtimes()) AddRuntime(runtime);

    int index = 0;
    for (const v1::Process& more : sums.processes()) {
      v1::Process* process = nullptr;
      for (const v1::Thread& thread : more.threads()) {
        const auto& [owner, sum] = copies_[new_numbers_.at(detail.threads(index++)) - 1];
        Add(*sum, thread);
        process = owner;
      }
      if (process != nullptr) Add(*process, more);
    }
    for (const v1::StackTime& time : sums.stacks().times()) {
      if (new_numbers_.contains(time.thread()))
        *kept.mutable_sums()->mutable_stacks()->add_times() = *cut_.mutable_stacks()->add_times() =
            Renumbered(time);
    }
    for (const v1::StackTime& time : sums.stacks().path()) {
      if (copies_.empty()) break;
      *kept.mutable_sums()->mutable_stacks()->add_path() = *cut_.mutable_stacks()->add_path() =
          Renumbered(time);
    }
  }

  void CopyWaits(bool to_the_end) {
    if (copies_.empty()) return;
    v1::Stacks& stacks = *cut_.mutable_stacks();
    for (const v1::StackTime& link : whole_.stacks().links())
      *stacks.add_links() = Renumbered(link);
    for (const v1::StackTime& stop : whole_.stacks().standstill()) {
      if (to_the_end && new_numbers_.contains(stop.thread()))
        *stacks.add_standstill() = Renumbered(stop);
    }
    for (const v1::Meeting& meeting : whole_.stacks().meetings()) {
      if (new_numbers_.contains(meeting.thread()))
        (*stacks.add_meetings() = meeting).set_thread(new_numbers_.at(meeting.thread()));
    }
    stacks.set_standstill_s(whole_.stacks().standstill_s() - begin_s_);
  }

  // Links that no entry of these phases uses can name a thread that is left out.
  v1::StackTime Renumbered(v1::StackTime time) const {
    const auto number = [this](uint32_t old) {
      return new_numbers_.contains(old) ? new_numbers_.at(old) : 0;
    };
    time.set_thread(std::max(1U, number(time.thread())));
    time.set_woken_by(number(time.woken_by()));
    return time;
  }

  const v1::Profile& whole_;
  const std::vector<ThreadOf> threads_;
  const double begin_s_;
  const double end_s_;
  v1::Profile cut_;
  std::map<uint32_t, uint32_t> new_numbers_;
  std::vector<std::pair<v1::Process*, v1::Thread*>> copies_;
  std::map<std::pair<uint32_t, std::string>, v1::Runtime*> runtimes_;
};

}  // namespace

absl::StatusOr<v1::Profile> CutToInterval(const v1::Profile& whole, double from_s, double to_s) {
  if (whole.phases().empty())
    return absl::FailedPreconditionError(
        "this profile has no phases, as with a very long job, so it cannot be cut. Leave out "
        "--from and --to");
  if (from_s >= whole.wall_s()) {
    return absl::OutOfRangeError(
        fmt::format("--from is past the end: the profile is {} long. Times count from its start",
                    Duration(whole.wall_s())));
  }
  int first = -1;
  int last = -1;
  int nearest = 0;
  for (int i = 0; i < whole.phases_size(); ++i) {
    const v1::Phase& phase = whole.phases(i);
    const double middle_s = (phase.start_s() + phase.end_s()) / 2;
    if (phase.start_s() <= (from_s + std::min(to_s, whole.wall_s())) / 2) nearest = i;
    if (middle_s < from_s || middle_s > to_s) continue;
    if (first < 0) first = i;
    last = i;
  }
  return Cutter(whole, first < 0 ? nearest : first, first < 0 ? nearest : last).Take();
}

}  // namespace spind
