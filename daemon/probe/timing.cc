#include "daemon/probe/timing.h"

#include <fmt/format.h>

#include "daemon/base/text.h"
#include "lib/names/pattern.h"

namespace spind {
namespace {

// Of one user at once, and of one recording in all.
constexpr size_t kMaxTimersAtOnce = abi::kMaxTimers / 2;
constexpr size_t kMaxTimedFunctions = 2000;
constexpr size_t kMaxSearches = 50'000;
// To attach or remove a probe, the kernel holds up every fork on the node. So past the first
// kMaxTimersAtOnce, a user gets a new timer only this often.
constexpr Nanos kTimerCost = std::chrono::milliseconds(50);
constexpr size_t kMaxNamesOfPattern = 1000;
// Most forked children exec at once, and need no probes.
constexpr auto kGraceAfterFork = std::chrono::milliseconds(5);
constexpr auto kFirstPause = std::chrono::seconds(1);
constexpr int kMostDoublings = 5;

// The exits come first, so that single probes never see an entry whose exit they will miss.
std::vector<Probe> ProbesOf(const internal::TimedFunction& function, uint32_t timer,
                            uint16_t window) {
  constexpr int kMostOfKind = 64;
  std::vector<Probe> probes;
  for (const auto& [offsets, place] : {std::pair(&function.exits(), abi::kAtExit),
                                       {&function.shared_exits(), abi::kAtSharedExit},
                                       {&function.jumps_back(), abi::kAtJumpBack},
                                       {&function.shared_jumps_back(), abi::kAtSharedJumpBack},
                                       {&function.entries(), abi::kAtEntry}}) {
    const abi::TimerCookie cookie{.fields = {timer, window, static_cast<uint16_t>(place)}};
    for (int i = 0; i < std::min(offsets->size(), kMostOfKind); ++i)
      probes.push_back({FileOffset{offsets->Get(i)}, {.bits = cookie.bits}});
  }
  return probes;
}

}  // namespace

Timing::Timing(TimingContext& context, TimingRequest request)
    : context_(context), request_(std::move(request)), asked_(request_.patterns.size()) {}

Timing::~Timing() {
  for (const auto& [mapper, file] : files_) Drop(file);
}

// Single probes are removed one at a time, each in about a tenth of a second.
size_t Timing::MostFunctions() const { return context_.uprobes.in_sets() ? 200 : 16; }

void Timing::OnMapped(const std::shared_ptr<Process>& process, const Mapping& mapping,
                      Instant time) {
  if (stopped_ || !selection().target.Covers(*process)) return;
  if (!selection().viewer.MaySee(process->uid)) return KeepOnlyMapped(process->key, nullptr);
  const ModuleRef& module = mapping.backing->module();
  const bool is_launcher = request_.files_to_come && process == selection().target.root;
  if (!module->file || !module->readable() ||
      (is_launcher && !request_.files_to_come->contains(mapping.start)))
    return;
  const Mapper mapper{process->key, module->id};
  const auto known = searches_.find(module->id);
  if (known != searches_.end() && known->second.functions && known->second.functions->empty())
    return;
  if (!files_
           .emplace(mapper, File{process, module, begun_ ? std::optional(time) : std::nullopt,
                                 time <= process->start})
           .second)
    return;
  if (known != searches_.end() && known->second.functions) {
    if (!begun_ || time > process->start) return AddTimers(mapper);
    return context_.loop.After(kGraceAfterFork, [weak = weak_from_this(), mapper] {
      if (const auto self = weak.lock()) self->AddTimers(mapper);
    });
  }
  const bool is_new = known == searches_.end();
  searches_[module->id].waiting.push_back(mapper);
  if (!is_new) return;
  if (searches_.size() > kMaxSearches) return Stop("the job has loaded too many files");
  searches_[module->id].library = module->path;
  module->searched = true;
  internal::Request request;
  request.mutable_find()->mutable_patterns()->Add(request_.patterns.begin(),
                                                  request_.patterns.end());
  request.mutable_find()->set_most(MostFunctions());
  request.mutable_find()->set_in_haste(begun_);
  ++tasks_;
  context_.readers.Ask(module, std::move(request),
                       [weak = weak_from_this(), id = module->id](const internal::Reply& reply) {
                         if (const auto self = weak.lock()) self->OnFound(id, reply);
                       });
}

// The probes stay, for the files that the new program loads too. The next check removes the rest.
void Timing::OnExec(ProcessKey process) {
  if (selection().target.root && selection().target.root->key == process)
    request_.files_to_come.reset();
  std::erase_if(files_, [&](const auto& entry) {
    return entry.first.first == process && entry.second.timers.empty() && begun_;
  });
}

void Timing::OnFound(ModuleId module, const internal::Reply& reply) {
  --tasks_;
  Search& search = searches_[module];
  Functions& functions = search.functions.emplace();
  if (reply.matches().empty())
    Note(fmt::format("{} could not be searched for functions to time.", search.library));
  std::set<uint32_t> entries;  // two patterns may name one function
  for (size_t i = 0; i < std::min<size_t>(asked_.size(), reply.matches_size()); ++i) {
    const internal::Matches& matches = reply.matches(static_cast<int>(i));
    Asked& asked = asked_[i];
    const bool found = matches.too_many() || !matches.functions().empty();
    if (found) asked.names.clear();
    if (found || (asked.matches == 0 && asked.names.size() < kMaxNamesOfPattern))
      asked.names.insert(asked.names.end(), matches.names().begin(), matches.names().end());
    asked.matches += matches.too_many() ? MostFunctions() + 1 : matches.functions_size();
    if (matches.too_many() || (!begun_ && asked.matches > MostFunctions())) {
      Refuse(i);
      continue;
    }
    for (const internal::TimedFunction& function : matches.functions()) {
      if (!function.entries().empty() && entries.insert(function.entries(0)).second)
        functions.push_back(function);
    }
  }
  for (const Mapper& mapper : std::exchange(search.waiting, {})) AddTimers(mapper);
}

void Timing::Refuse(size_t pattern) {
  const std::string text = fmt::format(
      "--time '{}' matches over {} functions, such as {}", request_.patterns[pattern],
      MostFunctions(), BoundedText(fmt::to_string(fmt::join(asked_[pattern].names, ", "))));
  if (begun_) {
    Note(text + ". None in that file was timed. Narrow the pattern.");
  } else {
    refusal_.Update(absl::InvalidArgumentError(text + ". Narrow the pattern"));
  }
}

void Timing::Note(std::string note) {
  constexpr size_t kMostNotes = 8;
  if (results_.notes.size() < kMostNotes) results_.notes.insert(std::move(note));
}

absl::Status Timing::Admit(size_t timers) {
  TimingContext::Quota& quota = context_.quotas[selection().viewer.uid()];
  if (quota.timers + timers > kMaxTimersAtOnce || results_.functions.size() > kMaxTimedFunctions)
    return absl::ResourceExhaustedError(
        fmt::format("a user can time {} functions at once, over all processes, and {} in one "
                    "recording. Narrow the patterns",
                    kMaxTimersAtOnce, kMaxTimedFunctions));
  const Instant now = Clock::now();
  const Instant spent =
      std::max(quota.spent_until, now) + kTimerCost * static_cast<int64_t>(timers);
  if (spent - now > kTimerCost * static_cast<int64_t>(kMaxTimersAtOnce))
    return absl::ResourceExhaustedError(
        "so many new probes in a minute would slow the node. Time fewer functions or processes");
  quota.spent_until = spent;
  return absl::OkStatus();
}

void Timing::AddTimers(const Mapper& mapper) {
  const auto found = files_.find(mapper);
  if (found == files_.end() || !found->second.timers.empty() || !refusal_.ok()) return;
  File& file = found->second;
  const Functions& functions = *searches_.at(mapper.second).functions;
  if (functions.empty()) return void(files_.erase(found));
  // A child that we left without probes would still pay for those that it inherited, unseen. So
  // past a limit, all of them come off.
  if (const absl::Status admitted = Admit(functions.size()); !admitted.ok())
    return Stop(MessageOf(admitted));
  for (const internal::TimedFunction& function : functions) {
    const uint32_t id = ++context_.last_timer;
    const bool is_launcher = request_.files_to_come && file.process == selection().target.root;
    const absl::Status added = context_.uprobes.AddTimer(
        id, {Raw(mapper.first), selection().viewer.uid(), is_launcher ? 1U : 0U});
    if (!added.ok()) return Stop(MessageOf(added));
    TimedSums& sums = results_.functions[{BoundedText(function.name()), file.module->path}];
    sums.missed = sums.missed || file.late_since || function.incomplete();
    ++context_.quotas[selection().viewer.uid()].timers;
    timers_.emplace(id, Timer{mapper, &function, &sums});
    file.timers.push_back(id);
    // A forked child may have inherited breakpoints, and only probes of its own would show them.
    sums.paused && !file.inherited ? Pause(id) : Attach(id);
  }
}

void Timing::Attach(uint32_t id) {
  Timer& timer = timers_.at(id);
  const File& file = files_.at(timer.mapper);
  if (!file.module->file) return;
  ++tasks_;
  const uint16_t window = ++timer.window;
  context_.attaching.Run(
      [uprobes = context_.uprobes, pid = file.process->pid, trusted = file.process->uid == 0,
       code = file.module->file,
       probes = ProbesOf(*timer.function, id, window)]() -> absl::StatusOr<ProbeLinks> {
        if (!trusted) RETURN_IF_ERROR(CheckSafeToProbe(*code));
        return uprobes.Attach(pid, *code, probes);
      },
      [weak = weak_from_this(), &pool = context_.closing, id,
       window](absl::StatusOr<ProbeLinks> links) {
        if (const auto self = weak.lock()) return self->OnAttached(id, window, std::move(links));
        pool.Run([closing = std::move(links)] {});
      });
}

void Timing::OnAttached(uint32_t id, uint16_t window, absl::StatusOr<ProbeLinks> links) {
  --tasks_;
  const auto found = timers_.find(id);
  if (found == timers_.end() || found->second.paused || found->second.window != window)
    return Close(std::move(links).value_or(ProbeLinks()));
  Timer& timer = found->second;
  const File& file = files_.at(timer.mapper);
  if (links.ok()) {
    timer.links = *std::move(links);
    if (file.late_since && window == 1)
      longest_delay_ = std::max<Nanos>(longest_delay_, Clock::now() - *file.late_since);
  } else if (!absl::IsNotFound(links.status())) {
    timer.sums->missed = true;
    Note(fmt::format("Some calls in {} were not counted: {}.", file.module->path,
                     MessageOf(links.status())));
  }
}

// The other processes are likely to be about to go over budget too.
void Timing::OnOverBudget(uint32_t timer) {
  const auto found = timers_.find(timer);
  if (found == timers_.end() || found->second.paused) return;
  found->second.sums->paused = true;
  for (const auto& [id, other] : timers_) {
    if (other.sums == found->second.sums) Pause(id);
  }
}

// Each window costs the job a burst of traps, and ranks wait for each other's. So pauses grow with
// their number, and with each window.
void Timing::Pause(uint32_t timer) {
  const auto found = timers_.find(timer);
  if (std::exchange(found->second.paused, true)) return;
  Close(std::exchange(found->second.links, {}));
  const int doublings = std::clamp(found->second.window - 1, 0, kMostDoublings);
  context_.loop.After(kFirstPause * (++paused_ << doublings), [weak = weak_from_this(), timer] {
    const auto self = weak.lock();
    if (!self) return;
    --self->paused_;
    const auto resting = self->timers_.find(timer);
    if (resting == self->timers_.end()) return;
    resting->second.paused = false;
    self->Attach(timer);
  });
}

void Timing::OnDebugged(const Process& process) {
  if (selection().target.Covers(process))
    Stop("a debugger or strace was attached, and probes would swallow its breakpoints");
}

bool Timing::HasLateFiles(ProcessKey process) const {
  return std::any_of(
      files_.lower_bound({process, {}}), files_.upper_bound({process, ModuleId{UINT32_MAX}}),
      [](const auto& entry) { return entry.second.late_since && !entry.second.timers.empty(); });
}

void Timing::KeepOnlyMapped(ProcessKey process, const Layout* layout) {
  for (auto file = files_.lower_bound({process, {}});
       file != files_.end() && file->first.first == process;) {
    const bool gone = layout == nullptr || !layout->MayHave(file->second.module);
    if (gone) Drop(file->second);
    file = gone ? files_.erase(file) : std::next(file);
  }
}

void Timing::Drop(const File& file) {
  if (file.late_since && file.timers.empty()) searches_[file.module->id].missed = true;
  for (const uint32_t id : file.timers) {
    auto timer = timers_.extract(id);
    --context_.quotas[selection().viewer.uid()].timers;
    timer.mapped().sums->Add(context_.uprobes.TakeTimer(id));
    Close(std::move(timer.mapped().links));
  }
}

void Timing::Close(ProbeLinks links) {
  for (Fd& link : links) context_.closing.Run([closing = std::move(link)] {});
}

void Timing::Stop(const std::string& why) {
  if (std::exchange(stopped_, true)) return;
  for (const auto& [mapper, file] : std::exchange(files_, {})) Drop(file);
  for (auto& [name, function] : results_.functions) function.missed = true;
  results_.notes.insert(fmt::format("Timing stopped early: {}.", why));
  if (!begun_) refusal_.Update(absl::FailedPreconditionError("--time cannot be used: " + why));
}

std::string Timing::DescribeNoMatch(size_t pattern) const {
  const std::string& text = request_.patterns[pattern];
  const std::vector<std::string> nearest = Pattern(text).Nearest(asked_[pattern].names);
  return fmt::format(
      "--time '{}' matches no native function{}. {}", text, begun_ ? "" : " so far",
      nearest.empty()
          ? "It may be inlined, or in a stripped file."
          : fmt::format("Did you mean {}?", BoundedText(fmt::to_string(fmt::join(nearest, ", ")))));
}

absl::StatusOr<std::vector<std::string>> Timing::Begin() {
  RETURN_IF_ERROR(refusal_);
  std::vector<std::string> notes;
  for (size_t i = 0; i < asked_.size(); ++i) {
    if (asked_[i].matches == 0)
      notes.push_back(DescribeNoMatch(i) + " Files that load later will be searched too.");
  }
  // Some probes are not attached yet, if we gave up waiting for them.
  for (auto& [mapper, file] : files_) {
    if (busy()) file.late_since = Clock::now();
  }
  for (auto& [name, function] : results_.functions) function.missed = function.missed || busy();
  begun_ = true;
  return notes;
}

TimedResults Timing::Finish() {
  for (const auto& [mapper, file] : std::exchange(files_, {})) Drop(file);
  for (const auto& [module, search] : searches_) {
    if (!search.missed || !search.functions) continue;
    for (const internal::TimedFunction& function : *search.functions)
      results_.functions[{BoundedText(function.name()), search.library}].missed = true;
  }
  for (size_t i = 0; i < asked_.size(); ++i) {
    if (asked_[i].matches == 0 && !stopped_)
      results_.unmatched[request_.patterns[i]] = DescribeNoMatch(i);
  }
  if (longest_delay_ > Nanos(0))
    results_.notes.insert(fmt::format(
        "Files and processes that came after the start got their probes up to {:.1f} ms late. "
        "Calls before that are missing.",
        1e3 * Seconds(longest_delay_)));
  return std::move(results_);
}

}  // namespace spind
