#pragma once

#include "daemon/collect/kernel_side.h"
#include "daemon/ingest/channel_reader.h"
#include "daemon/ingest/job_locator.h"
#include "daemon/ingest/sample_accumulator.h"
#include "daemon/ingest/slice_source.h"
#include "daemon/probe/call_probes.h"
#include "daemon/probe/timings.h"

namespace spind {

// Turns what the kernel reports into slices of history. It belongs to the event loop's thread.
class Collector final : public SliceSource {
 public:
  Collector(EventLoop& loop, KernelSide kernel, const Features& features, size_t max_stack_bytes,
            CgroupLayouts layouts);

  // Starts to track the threads that are already running. With `follow`, the mapping feed follows
  // each of them.
  absl::Status Adopt(bool follow);

  void CatchUp() override { Drain(Clock::now()); }
  Slice Cut(const std::vector<const Selection*>& recorded) override;
  void Sweep() override;
  bool IsLocatingJobs() const override { return job_locator_.IsReading(); }
  void LookUpStacks() override;
  bool IsReadingCode(uid_t user) const override;
  bool CaptureOpenWaits(const std::vector<Slice>& slices, uid_t user) override;
  ThreadTable& threads() override { return threads_; }
  size_t stack_bytes() const override { return stacks_.bytes(); }
  void set_max_stack_bytes(size_t bytes) override { stacks_.set_max_bytes(bytes); }

  void StartTiming(TimingRequest request, Timings::OnStarted reply);
  TimedResults FinishTiming(TimingId id) { return timings_.Finish(id); }

  const Losses& losses() const { return losses_; }
  const SampleAccumulator& samples() const { return samples_; }

 private:
  void WatchEvents();
  void OnEvents();
  void OnDeviceNotice();
  void MarkRecorded(const std::vector<const Selection*>& recorded, Instant time);
  void Drain(Instant until);
  void Handle(Instant time, const Forked& event);
  void Handle(Instant time, const Execed& event);
  void Handle(Instant time, const Exited& event);
  void Handle(Instant time, const Debugged& event);
  void Handle(Instant time, const Unmapped& event);
  void Handle(Instant time, const CodeShrank& event);
  void Handle(Instant time, const MappedCode& event);
  void Handle(Instant time, const AnnouncedStack& event);
  void Handle(Instant time, UnfinishedStack& event);
  void Handle(Instant time, const std::unique_ptr<AnnouncedCode>& event);
  void Handle(Instant time, const abi::SampleEvent& event);
  void Handle(Instant time, const abi::RetriesEvent& event);
  void Handle(Instant time, const abi::TimerEvent& event);
  void Handle(Instant time, const std::unique_ptr<abi::OverBudgetEvent>& event);
  void OnReadings(const std::vector<abi::ThreadReading>& readings, Instant time);
  void OnProcess(const std::shared_ptr<Process>& process, const abi::ThreadReading& thread,
                 bool forked);
  void ForgetProgram(ProcessKey process, Instant time);
  void OnMapped(const AddressSpace& space, const Mapping& mapping, Instant time);
  Losses TakeLosses();
  Load TakeLoad(Nanos span);

  EventLoop& loop_;
  UserPools pools_;
  KernelSide kernel_;
  Readers readers_;
  Readers name_readers_;
  Symbolizer symbolizer_;
  Modules modules_;
  AddressSpaces spaces_;
  StackStore stacks_;
  Walker walker_;
  JobLocator job_locator_;
  ThreadTable threads_;
  SampleAccumulator samples_;
  ChannelReader channels_{pools_};
  std::optional<ParkedCaptures> parked_;
  std::optional<CallProbes> probes_;
  Timings timings_;

  Losses losses_;
  Load load_;  // since the start
  bool adopt_again_ = false;
  Instant wakeups_paid_until_;
  bool resting_ = false;
  bool drain_due_ = false;
  int sweeps_ = 0;
};

}  // namespace spind
