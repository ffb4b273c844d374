#include "daemon/ingest/collector.h"

#include <spdlog/spdlog.h>

#include "daemon/base/text.h"
#include "lib/catalog/runtimes.h"

namespace spind {
namespace {

constexpr int kMaxAdoptionRounds = 8;
constexpr size_t kMaxRuntimesOfProcess = 32;
// On average events may wake us once in this time. They may save up a second's worth.
constexpr auto kRest = std::chrono::milliseconds(4);
constexpr auto kSavedWakeups = std::chrono::seconds(1);
constexpr int kSweepsPerStackSweep = 5;
// We must keep every stack that the kernel has announced. So we regularly change the salt, which
// makes the kernel forget them all.
constexpr int kSweepsPerSalt = 300;

}  // namespace

Collector::Collector(EventLoop& loop, KernelSide kernel, const Features& features,
                     size_t max_stack_bytes, CgroupLayouts layouts)
    : loop_(loop),
      pools_(loop),
      kernel_(std::move(kernel)),
      readers_(loop, Readers::Purpose::kCode),
      name_readers_(loop, Readers::Purpose::kNames),
      symbolizer_(pools_, readers_, name_readers_),
      modules_(loop, pools_, readers_, name_readers_, [this] { LookUpStacks(); }),
      spaces_(loop, pools_, modules_, kernel_.tables,
              {.on_mapped = std::bind_front(&Collector::OnMapped, this),
               .on_progress = [this] { walker_.Resume(); },
               .before_unmapping = [this] { CatchUp(); },
               .on_checked =
                   [this](const AddressSpace& space) {
                     if (probes_) probes_->KeepOnlyMapped(space.process, *space.layout);
                     timings_.KeepOnlyMapped(space.process, space.layout.get());
                   }}),
      stacks_(modules_, symbolizer_, max_stack_bytes),
      walker_(spaces_, readers_, kernel_.tables, stacks_),
      job_locator_(loop, pools_, std::move(layouts)),
      threads_(Clock::now(), CpusInMasks(),
               {.on_process = std::bind_front(&Collector::OnProcess, this),
                .on_process_end =
                    [this](const std::shared_ptr<Process>& process) {
                      ForgetProgram(process->key, process->end.value_or(Clock::now()));
                      timings_.KeepOnlyMapped(process->key, nullptr);
                      spaces_.OnExit(process);
                    },
                .on_moved = std::bind_front(&JobLocator::Place, &job_locator_)}),
      samples_(threads_, stacks_, walker_),
      timings_(loop, threads_, spaces_, readers_,
               Uprobes(*kernel_.programs, features.uprobe_multi.on(), Uprobes::Purpose::kTiming)) {
  if (features.parked_stacks.on()) parked_.emplace(loop, ParkedStacks(*kernel_.programs));
  if (features.calls.on()) {
    probes_.emplace(loop, threads_, Uprobes(*kernel_.programs, features.uprobe_multi.on()));
  }
  WatchEvents();
  loop.Watch(kernel_.notices.get(), [this] { OnDeviceNotice(); });
}

void Collector::WatchEvents() {
  for (const int fd : kernel_.events.fds()) loop_.Watch(fd, [this] { OnEvents(); });
}

// Waking us costs the job, and a job that starts threads or programs in a loop would do so
// thousands of times a second. In such a storm we rest, and read events on a timer. Probes that
// are over budget cannot wait, so they still wake us.
void Collector::OnEvents() {
  CatchUp();
  const Instant now = Clock::now();
  wakeups_paid_until_ = std::min(std::max(wakeups_paid_until_, now) + kRest, now + kSavedWakeups);
  if (wakeups_paid_until_ < now + kSavedWakeups || std::exchange(resting_, true)) return;
  for (const int fd : kernel_.events.mappings().fds()) loop_.Unwatch(fd);
  kernel_.programs->StayQuietUntil(now + kRest * 3 / 4);
  loop_.After(kRest, [this] {
    resting_ = false;
    WatchEvents();
    CatchUp();
  });
}

void Collector::OnDeviceNotice() {
  const std::set<int> cpus = kernel_.TakeNewCpus();
  if (cpus.empty()) return;
  CatchUp();
  for (const int fd : kernel_.events.fds()) loop_.Unwatch(fd);
  for (const int cpu : cpus) {
    if (const absl::Status status = kernel_.StartCpu(cpu); !status.ok())
      spdlog::warn("on CPU {}, which has come online: {}", cpu, MessageOf(status));
  }
  WatchEvents();
  spaces_.ReadAllMaps();
}

// An untracked thread can start another thread, so we repeat until a round finds no new thread.
absl::Status Collector::Adopt(bool follow) {
  absl::flat_hash_set<uint64_t> seen;
  for (int round = 0; round < kMaxAdoptionRounds; ++round) {
    const Instant now = Clock::now();
    const auto readings = kernel_.programs->ReadThreads(true);
    RETURN_IF_ERROR(readings.status());
    bool found = false;
    for (const abi::ThreadReading& reading : *readings) {
      if (!seen.insert(reading.thread_key).second) continue;
      found = true;
      if (!follow) continue;
      if (const auto status = kernel_.events.mappings().Follow(static_cast<pid_t>(reading.tid));
          !status.ok()) {
        spdlog::warn("{}; libraries that load later will be noticed late", MessageOf(status));
        follow = false;
      }
    }
    OnReadings(*readings, now);
    if (!found) break;
  }
  return absl::OkStatus();
}

void Collector::OnReadings(const std::vector<abi::ThreadReading>& readings, Instant time) {
  if (probes_) probes_->OnReadings(readings);
  timings_.OnReadings(readings);
  threads_.OnReadings(readings, time);
  samples_.AddOpenWaits(readings, time);
}

void Collector::OnProcess(const std::shared_ptr<Process>& process, const abi::ThreadReading& thread,
                          bool forked) {
  spaces_.Add(thread, forked ? spaces_.Find(ProcessKey{thread.parent_key}) : nullptr,
              process->start);
  if (forked) return;
  pools_.Of(process->uid)
      .Run([tid = thread.tid] { return ReadArguments(static_cast<pid_t>(tid)); },
           [process](const std::string& arguments) {
             if (process->command.empty()) process->command = JoinArguments(arguments);
           });
}

void Collector::OnMapped(const AddressSpace& space, const Mapping& mapping, Instant time) {
  if (probes_) probes_->OnMapped(space.process, mapping, time);
  timings_.OnMapped(space.process, mapping, time);
  const internal::ModuleInfo& info = mapping.backing->module()->info;
  const auto process = space.exited ? space.exited : threads_.Find(space.process);
  if (!process || (!info.has_python() && info.runtime() == 0)) return;
  if (!process->settings) {
    const auto settings = std::make_shared<LateSettings>();
    process->settings = settings;
    if (!space.exited) {  // or else the thread's id may be another's by now
      pools_.Of(process->uid)
          .Run(
              [tid = space.tid, uid = process->uid] { return ReadSettings(tid, uid); },
              [settings](std::optional<Settings> values) { settings->values = std::move(values); });
    }
  }
  auto& runtimes = process->runtimes;
  if (info.runtime() != 0 && runtimes.size() < kMaxRuntimesOfProcess &&
      std::count(runtimes.begin(), runtimes.end(), mapping.backing->module()) == 0) {
    runtimes.push_back(mapping.backing->module());
    if (RuntimeOf(info.runtime()).family == RuntimeFamily::kMpi)
      process->inherits_mpi = !process->adopted && time <= process->start;
    // The process has gone unprobed, and the profile must say so.
    if (space.exited && probes_ && info.counts_calls())
      process->probed.push_back({mapping.backing->module()->path, time, true});
  }
  if (info.has_python()) {
    process->python =
        info.python().minor() == 0 ? "unknown" : fmt::format("3.{}", info.python().minor());
    process->python_error = BoundedText(info.python().error());
  }
}

void Collector::ForgetProgram(ProcessKey process, Instant time) {
  if (probes_) probes_->Forget(process, time);
}

void Collector::Drain(Instant until) {
  for (Event& event : kernel_.events.TakeBefore(until)) {
    std::visit([&](auto& what) { this->Handle(event.time, what); }, event.what);
  }
  if (kernel_.events.holds_events() && !std::exchange(drain_due_, true)) {
    loop_.After(Nanos(0), [this] {
      drain_due_ = false;
      CatchUp();
    });
  }
}

void Collector::Handle(Instant /*time*/, const Forked& event) {
  const bool is_thread = event.thread.tid != event.thread.pid;
  threads_.OnFork(event.thread,
                  is_thread ? samples_.ExpectCreator(ThreadKey{event.thread.thread_key}) : nullptr);
}

void Collector::Handle(Instant /*time*/, const Exited& event) { threads_.OnExit(event.thread); }

void Collector::Handle(Instant time, const Execed& event) {
  threads_.OnExec(event.thread, event.arguments);
  if (const auto process = threads_.Find(ProcessKey{event.thread.process_key}))
    job_locator_.AskForFacts(*process);
  if (spaces_.OnExecDone(event.thread)) return;
  ForgetProgram(ProcessKey{event.thread.process_key}, time);
  timings_.OnExec(ProcessKey{event.thread.process_key});
}

void Collector::Handle(Instant /*time*/, const Debugged& event) {
  if (probes_) probes_->OnDebugged(event.process);
  timings_.OnDebugged(event.process);
}

void Collector::Handle(Instant time, const Unmapped& event) {
  if (const auto process = threads_.Find(event.pid)) {
    ForgetProgram(process->key, time);
    timings_.OnExec(process->key);
    std::erase_if(process->probed, [](const ProbedLibrary& library) {
      return !library.counted_from && library.error.empty();
    });
    process->runtimes.clear();
    process->settings = nullptr;
    process->python = process->python_error = "";
    spaces_.OnExecBegun(process->key);
  }
}

void Collector::Handle(Instant /*time*/, const CodeShrank& event) {
  spaces_.OnCodeShrank(event.process, event.tid, timings_.HasLateFiles(event.process));
}

void Collector::Handle(Instant time, const MappedCode& event) {
  if (const auto process = threads_.Find(event.pid)) spaces_.OnMapped(process->key, event, time);
}

void Collector::Handle(Instant /*time*/, const AnnouncedStack& event) { stacks_.Announce(event); }

void Collector::Handle(Instant /*time*/, const std::unique_ptr<AnnouncedCode>& event) {
  stacks_.Announce(*event);
}

void Collector::Handle(Instant /*time*/, UnfinishedStack& event) { samples_.Add(std::move(event)); }

void Collector::Handle(Instant /*time*/, const abi::RetriesEvent& event) { samples_.Add(event); }

void Collector::Handle(Instant /*time*/, const abi::SampleEvent& event) {
  samples_.Add(event.sample);
}

void Collector::Handle(Instant /*time*/, const std::unique_ptr<abi::OverBudgetEvent>& event) {
  if (probes_) probes_->OnOverBudget(*event);
}

void Collector::Handle(Instant /*time*/, const abi::TimerEvent& event) {
  timings_.OnOverBudget(event);
}

void Collector::StartTiming(TimingRequest request, Timings::OnStarted reply) {
  if (!probes_)
    return reply(absl::FailedPreconditionError(
        "--time needs probes, which are off on this node. `spinctl status` says why"));
  probes_->MeasureCost();
  CatchUp();
  timings_.Start(std::move(request), std::move(reply));
}

Losses Collector::TakeLosses() {
  Losses total{kernel_.programs->Losses(), kernel_.events.lost_mappings(), stacks_.shortened()};
  total.kernel[abi::kLossSample] += samples_.lost();
  Losses fresh{.mappings = total.mappings - losses_.mappings,
               .shortened_stacks = total.shortened_stacks - losses_.shortened_stacks};
  for (size_t i = 0; i < total.kernel.size(); ++i)
    fresh.kernel[i] = total.kernel[i] - losses_.kernel[i];
  losses_ = total;
  adopt_again_ = fresh.kernel[abi::kLossThread] > 0;
  if (fresh.mappings > 0) spaces_.ReadAllMaps();
  return fresh;
}

Load Collector::TakeLoad(Nanos span) {
  Load load{span, kernel_.programs->BusyTimes(false), kernel_.programs->BusyTimes(true)};
  const Load before = std::exchange(load_, load);
  for (size_t cpu = 0; cpu < before.busy.size(); ++cpu) {
    load.busy[cpu] -= before.busy[cpu];
    load.own[cpu] -= before.own[cpu];
  }
  return load;
}

void Collector::MarkRecorded(const std::vector<const Selection*>& recorded, Instant time) {
  absl::flat_hash_set<ProcessKey> processes;
  CpuMask cpus;
  for (const Selection* selection : recorded) {
    for (const Thread* thread : threads_.Live(*selection)) {
      processes.insert(thread->process->key);
      cpus.Add(thread->cpus);
    }
  }
  if (probes_) probes_->SetRecorded(processes);
  kernel_.programs->SetRecorded(std::move(processes), time);
  kernel_.samplers.SetFastCpus(cpus);
}

// The order matters. We swap the sums before we take `now`, so the drain delivers every event that
// the swapped sums refer to.
Slice Collector::Cut(const std::vector<const Selection*>& recorded) {
  kernel_.programs->SwapSums();
  const Instant now = Clock::now();
  Drain(now);
  MarkRecorded(recorded, now);
  if (const auto readings = kernel_.programs->ReadThreads(adopt_again_); readings.ok()) {
    OnReadings(*readings, now);
  } else {
    spdlog::warn("{}", MessageOf(readings.status()));
  }
  samples_.Add(kernel_.programs->TakeSums());
  if (probes_) probes_->Settle(now);
  symbolizer_.AskAll();
  Slice slice = threads_.Cut(now);
  if (probes_) probes_->AddCostOfTraps(slice);
  slice.losses = TakeLosses();
  slice.load = TakeLoad(slice.end - slice.begin);
  // A hung job may be killed before anyone asks about it.
  for (const Selection* selection : recorded) channels_.Read(slice, *selection);
  return slice;
}

void Collector::Sweep() {
  const Instant now = Clock::now();
  readers_.Sweep(now);
  name_readers_.Sweep(now);
  modules_.Sweep(now);
  walker_.Resume();
  if (++sweeps_ % kSweepsPerStackSweep != 0) return;
  if (sweeps_ % kSweepsPerSalt == 0 || stacks_.HoldsTooMuch()) {
    kernel_.programs->ForgetStacks();
    stacks_.Age();
  }
  stacks_.Sweep();
}

void Collector::LookUpStacks() {
  CatchUp();
  symbolizer_.AskAll();
}

bool Collector::IsReadingCode(uid_t user) const {
  return readers_.Working(user) || name_readers_.Working(user) || spaces_.Opening(user);
}

bool Collector::CaptureOpenWaits(const std::vector<Slice>& slices, uid_t user) {
  // We take a waiting thread's stack only once, so we must first know whether it runs Python.
  if (spaces_.Opening(user)) return false;
  const bool channels_known =
      slices.empty() || channels_.Read(slices.back(), {Target(), Viewer::Everyone()});
  if (!parked_) return channels_known;
  samples_.CaptureParked(slices, *parked_);
  return channels_known && !parked_->busy();
}

}  // namespace spind
