#include "daemon/engine/engine.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "daemon/assemble/profile_builder.h"
#include "daemon/collect/machine.h"
#include "lib/analyze/analyze.h"
#include "lib/diagnose/diagnose.h"

namespace spind {
namespace {

using std::chrono::milliseconds;

constexpr auto kTick = milliseconds(1000);
// A node is idle while nothing starts, ends or asks, and it uses under a fiftieth of a core.
constexpr int kIdleParts = 50;
constexpr auto kRestAfter = milliseconds(3500);
constexpr auto kLongestRest = milliseconds(4500);
// However many callers ask, the threads are not read more often than this for them.
constexpr auto kFreshEnough = milliseconds(20);
constexpr auto kPollInterval = milliseconds(2);

constexpr int kMaxBlockingThreads = 32;
constexpr size_t kMaxStackBytes = 32 << 20;
constexpr size_t kMaxRecordedStackBytes = 256 << 20;
constexpr size_t kMaxStandingCounters = 256;
constexpr auto kKeepCounters = std::chrono::seconds(60);

v1::Machine DescribeMachine() {
  const Machine machine = Machine::Measure();
  v1::Machine message;
  message.set_cpus(sysconf(_SC_NPROCESSORS_ONLN));
  message.set_vectors(machine.vectors);
  message.set_tick_hz(machine.tick_hz);
  message.set_pause_s(machine.pause_s);
  message.set_fast_blas(machine.fast_blas);
  return message;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> Engine::Start(EventLoop& loop, const EngineOptions& options,
                                                      JobStore& store) {
  auto features = ProbeFeatures(options.disabled_features);
  RETURN_IF_ERROR(features.status());
  auto plan = CounterPlan::Load(options.events_file);
  RETURN_IF_ERROR(plan.status());
  auto kernel = KernelSide::Open(options.scope_pid, *features);
  RETURN_IF_ERROR(kernel.status());
  auto engine = std::make_unique<Engine>(loop, options, *std::move(features), *std::move(kernel),
                                         *std::move(plan), store);
  RETURN_IF_ERROR(engine->collector_.Adopt(options.scope_pid != 0));
  engine->Tick();

  // Finding a process that must be there proves that ids are translated rightly.
  if (options.scope_pid != 0 && !engine->collector_.thread_table().Find(options.scope_pid)) {
    return absl::NotFoundError(fmt::format(
        "--scope-pid: no process {} is running. Give the id of a running process, not of a thread",
        options.scope_pid));
  }
  if (options.scope_pid == 0 && !engine->collector_.thread_table().Find(getpid())) {
    return absl::InternalError(
        "the daemon cannot find its own process, so it cannot trust this kernel");
  }
  return engine;
}

Engine::Engine(EventLoop& loop, EngineOptions options, Features features, KernelSide kernel,
               CounterPlan plan, JobStore& store)
    : loop_(loop),
      options_(std::move(options)),
      features_(std::move(features)),
      pool_(loop, kMaxBlockingThreads),
      counter_pool_(loop, kMaxBlockingThreads),
      collector_(loop, pool_, std::move(kernel), features_, kMaxStackBytes),
      history_(options_.history_mb << 20),
      store_(store),
      stack_limit_(kMaxStackBytes),
      machine_(DescribeMachine()),
      plan_(std::make_shared<CounterPlan>(std::move(plan))) {}

bool Engine::MayRest() {
  collector_.CatchUp();
  const Instant now = Clock::now();
  if (!recordings_.empty() || !collector_.thread_table().open_slice().threads.empty())
    last_active_ = now;
  return now - last_active_ > kRestAfter && now - last_cut_ < kLongestRest;
}

void Engine::Tick() {
  loop_.After(kTick, [this] { Tick(); });
  if (MayRest()) return;
  if (!cutting_for_phases_) Cut();
  collector_.Sweep();
  std::erase_if(standing_counters_, [this](auto& entry) {
    const std::optional<Instant>& end = entry.first->end;
    if (!end || Clock::now() - *end < kKeepCounters || Running({0, entry.first})) return false;
    counter_pool_.Run([closing = std::move(entry.second)] {});
    return true;
  });
  // A recording sees ten times as many stacks, and keeps them all. What it leaves in the history
  // goes gently, since it is freed only some seconds later; the limit comes down behind it.
  const size_t used = collector_.stack_bytes();
  stack_limit_ = recordings_.empty() ? std::clamp(used + used / 2, kMaxStackBytes, stack_limit_)
                                     : kMaxRecordedStackBytes;
  collector_.set_max_stack_bytes(stack_limit_);
  if (used > (recordings_.empty() ? kMaxStackBytes : stack_limit_))
    history_.Trim(history_.span() * 49 / 50);
  for (const JobTracker::Review& review : jobs_.TakeDue(Clock::now(), used > stack_limit_ * 3 / 4))
    Review(review);
}

void Engine::Cut() {
  const bool readers_are_behind = collector_.Busy(0);
  std::vector<const Selection*> recorded;
  for (const auto& [id, recording] : recordings_) {
    if (!recording.full) recorded.push_back(&recording.timeline.selection());
  }
  Slice slice = collector_.Cut(recorded);
  last_cut_ = slice.end;
  Nanos on_cpu{};
  for (const auto& [thread, sums] : slice.threads) on_cpu += sums.time[abi::kOnCpu];
  if (on_cpu > (slice.end - slice.begin) / kIdleParts) last_active_ = slice.end;
  ExtendRecordings(slice);
  if (options_.follows_jobs) jobs_.Add(slice);
  if (options_.keeps_meters) meters_.Add(slice, readers_are_behind);
  history_.Add(std::move(slice));
}

void Engine::CutIfStale() {
  last_active_ = Clock::now();
  if (Clock::now() - last_cut_ > kFreshEnough) Cut();
}

void Engine::CutForPhases() {
  Nanos shortest = kTick;
  for (const auto& [id, recording] : recordings_)
    shortest = std::min(shortest, recording.timeline.phase_length());
  cutting_for_phases_ = shortest < kTick;
  if (!cutting_for_phases_) return;
  loop_.After(shortest, [this] {
    Cut();
    CutForPhases();
  });
}

std::vector<pid_t> Engine::LiveThreads(const Selection& selection) const {
  std::vector<pid_t> tids;
  for (const Thread* thread : collector_.thread_table().Live(selection))
    tids.push_back(thread->tid);
  return tids;
}

Engine::CountersRef Engine::StandingCounters(const Selection& selection) {
  if (options_.counters != "always" || !selection.root || !selection.more_roots.empty())
    return nullptr;
  if (const auto found = standing_counters_.find(selection.root); found != standing_counters_.end())
    return found->second;
  if (standing_counters_.size() == kMaxStandingCounters || !Running(selection)) return nullptr;
  standing_counters_[selection.root] = nullptr;
  counter_pool_.Run(
      [plan = plan_, tids = LiveThreads({selection.root->uid, selection.root})] {
        return std::make_shared<JobCounters>(plan, tids);
      },
      [this, root = selection.root](CountersRef counters) {
        standing_counters_[root] = std::move(counters);
      });
  return nullptr;
}

void Engine::Query(const Selection& selection, std::optional<Nanos> window, bool with_phases,
                   Reply<v1::Profile> reply) {
  const bool just_exited = selection.root && selection.root->end > last_cut_;
  just_exited ? Cut() : CutIfStale();
  Instant end = last_cut_;
  // The last moments of a job that is over say more than the silence since.
  if (selection.job) {
    if (const auto part = jobs_.Find(selection.job->cgroup_id, selection)) end = part->last_alive;
  } else if (!Running(selection)) {
    end = selection.root->end.value_or(end);
    for (const auto& [key, root] : selection.more_roots)
      end = std::max(end, root->end.value_or(end));
  }
  const Instant since = window ? end - *window : Instant::min();
  Question question{.selection = selection, .reply = std::move(reply)};
  if (with_phases && selection.HasTarget()) {
    question.slice = question.timeline.emplace(history_.Phases(since, selection)).Whole();
  } else {
    question.slice = history_.Since(since, selection);
  }
  Ask(std::move(question), StandingCounters(selection));
}

void Engine::Ask(Question question, CountersRef counters) {
  if (counters) {
    return counter_pool_.Run([counters = std::move(counters)] { return counters->Read(); },
                             [this, question = std::move(question)](v1::Hardware hardware) mutable {
                               question.hardware = std::move(hardware);
                               Answer(std::move(question));
                             });
  }
  question.hardware.set_unavailable(
      options_.counters == "never" ? "the daemon has them off"
      : options_.counters == "always"
          ? "a running job is counted from the first question about it, so ask again"
          : "only `spinctl run` and `spinctl record` count them");
  Answer(std::move(question));
}

void Engine::WhenComplete(const Slice& slice, uid_t owner, bool with_stacks, Instant deadline,
                          Task then) {
  if (collector_.Complete(slice, owner, with_stacks) || Clock::now() >= deadline) return then();
  loop_.After(kPollInterval, [=, this, &slice, then = std::move(then)]() mutable {
    WhenComplete(slice, owner, with_stacks, deadline, std::move(then));
  });
}

void Engine::Answer(Question question) {
  const auto waiting = std::make_shared<Question>(std::move(question));
  const Selection& selection = waiting->selection;
  WhenComplete(waiting->slice, selection.root ? selection.root->uid : selection.caller,
               selection.HasTarget(), Clock::now() + kPatience,
               [this, waiting] { Respond(*waiting); });
}

void Engine::Respond(Question& question) {
  const Selection& selection = question.selection;
  question.slice.Withhold(selection);
  const Process* main = selection.job ? BusiestProcess(question.slice) : selection.root.get();
  if (selection.job && main == nullptr) {
    return question.reply(
        absl::NotFoundError(fmt::format("the owner of job {} has run nothing on this node in that "
                                        "time. Ask again in a moment, or without --since",
                                        selection.job->id)));
  }
  v1::Profile profile =
      BuildProfile(question.slice, main, question.timeline ? &*question.timeline : nullptr);
  if (selection.job) DescribeJob(question, *profile.mutable_job());
  *profile.mutable_hardware() = std::move(question.hardware);
  if (selection.root && !selection.Allows(selection.root->uid))
    profile.set_command("(another user's program)");
  if (!selection.more_roots.empty())
    profile.set_command(
        fmt::format("{} (and {} more)", profile.command(), selection.more_roots.size()));
  *profile.mutable_machine() = machine_;
  Analyze(profile);
  if (selection.HasTarget()) Diagnose(profile);
  const bool has_blas = std::any_of(profile.processes().begin(), profile.processes().end(),
                                    [](const v1::Process& p) { return !p.probed().empty(); });
  for (const Feature* feature : features_.All()) {
    const bool matters =
        feature == &features_.uprobe_multi ? has_blas : feature != &features_.kernel_unwind;
    if (feature->on() || !matters) continue;
    profile.add_notes(fmt::format("On this node {} ({}).", feature->without, feature->why_off));
  }
  question.reply(std::move(profile));
}

v1::Status Engine::Status(const Selection& viewer) {
  collector_.CatchUp();
  v1::Status status;
  status.set_version(SPIND_VERSION);
  utsname system{};
  uname(&system);
  status.set_kernel(system.release);
  status.set_pid(getpid());
  status.set_uptime_s(Seconds(Clock::now() - started_));
  status.set_scope_pid(options_.scope_pid);
  if (struct stat own{}; stat("/proc/self/ns/pid", &own) == 0) status.set_pid_namespace(own.st_ino);

  absl::flat_hash_set<const Process*> processes;
  for (const Thread* thread : collector_.thread_table().Live(viewer)) {
    processes.insert(thread->process.get());
    status.set_threads(status.threads() + 1);
  }
  status.set_processes(processes.size());
  for (const auto& [id, recording] : recordings_) {
    if (viewer.Allows(recording.timeline.selection().caller))
      status.set_recordings(status.recordings() + 1);
  }
  status.set_sample_hz(std::round(1 / Seconds(kBasePeriod)));
  status.set_recording_hz(std::round(1 / Seconds(kRecordingPeriod)));
  status.set_history_s(Seconds(history_.span()));
  status.set_history_bytes(history_.bytes());
  status.set_history_limit_bytes(history_.max_bytes());
  status.set_stacks_in_kernel(collector_.samples().stacks_in_kernel());
  status.set_stacks_in_daemon(collector_.samples().stacks_in_daemon());
  for (const Feature* feature : features_.All()) {
    v1::Feature& message = *status.add_features();
    message.set_name(std::string(feature->name));
    message.set_on(feature->on());
    if (!feature->on())
      message.set_detail(fmt::format("{}, so {}", feature->why_off, feature->without));
  }
  *status.mutable_lost() = ToMessage(collector_.losses());
  status.set_host(HostName());
  for (const JobTracker::PartRef& part : jobs_.Visible(viewer))
    status.set_running_jobs(status.running_jobs() + (part->running ? 1 : 0));
  status.set_lost_jobs(jobs_.lost());
  store_.Describe(status);
  return status;
}

}  // namespace spind
