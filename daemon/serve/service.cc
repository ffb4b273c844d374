#include "daemon/serve/service.h"

#include <fmt/format.h>

#include "absl/cleanup/cleanup.h"
#include "daemon/base/users.h"
#include "daemon/serve/job_answers.h"
#include "lib/join/join.h"

namespace spind {
namespace {

constexpr double kMaxSeconds = 366 * 24 * 3600;
constexpr int kMaxMorePids = 1024;
constexpr size_t kMaxAnswerBytes = 250 << 20;
constexpr auto kPollInterval = std::chrono::milliseconds(100);
constexpr auto kFirstWindow = std::chrono::seconds(1);
constexpr auto kDefaultWindow = std::chrono::seconds(5);
constexpr Nanos kDefaultInterval = std::chrono::seconds(1);
constexpr Nanos kShortestInterval = std::chrono::milliseconds(100);

// Checks a duration in a request. Returns nothing for 0, which asks for the default.
absl::StatusOr<std::optional<Nanos>> Duration(std::string_view field, double seconds) {
  if (seconds == 0) return std::optional<Nanos>();
  if (seconds > 0 && seconds <= kMaxSeconds) return std::optional(FromSeconds(seconds));
  return absl::InvalidArgumentError(
      fmt::format("{} is {}; give seconds from 0 to {} (a year)", field, seconds, kMaxSeconds));
}

absl::Status CheckTarget(const v1::Target& target) {
  if (target.more_pids_size() > kMaxMorePids)
    return absl::ResourceExhaustedError(fmt::format(
        "a target can have {} more pids at most. Name their common parent instead", kMaxMorePids));
  if (target.pid() != 0 && !target.job().empty())
    return absl::InvalidArgumentError("a target has a pid or a job, but not both");
  if (!target.step().empty() && (target.job().empty() || !CheckJobId(target.step()).ok()))
    return absl::InvalidArgumentError(
        "a step needs a job, and is a number or a word such as batch");
  if (ArrayAndTask(target.job()).second == "*")
    return absl::InvalidArgumentError("that is a whole array. ListJobs gives its tasks");
  return CheckJobId(target.job());
}

absl::Status CheckPatterns(const v1::RecordRequest& request) {
  constexpr int kMaxPatterns = 32;
  constexpr size_t kMaxPatternBytes = 512;
  constexpr int kMaxFilesToCome = 4096;
  const auto is_odd = [](const std::string& one) {
    return one.empty() || one.size() > kMaxPatternBytes || one.find('\0') != std::string::npos;
  };
  if (request.time_size() <= kMaxPatterns && std::ranges::none_of(request.time(), is_odd) &&
      request.files_to_come_size() <= kMaxFilesToCome)
    return absl::OkStatus();
  return absl::InvalidArgumentError(fmt::format(
      "--time takes at most {} patterns of 1 to {} bytes, such as solve or 'Pair*::compute'",
      kMaxPatterns, kMaxPatternBytes));
}

}  // namespace

grpc::Status Service::Serve(const grpc::ServerContext& context, RateLimiter::Kind kind,
                            const std::function<absl::Status(const Caller&)>& serve) {
  const absl::Status status = [&] {
    const auto caller = authenticator_.Identify(context);
    RETURN_IF_ERROR(caller.status());
    const auto pass = caller->is_local_root ? RateLimiter::Pass()
                                            : limiter_.Admit(caller->name, kind, Clock::now());
    RETURN_IF_ERROR(pass.status());
    return serve(*caller);
  }();
  return {static_cast<grpc::StatusCode>(status.code()), MessageOf(status)};
}

Nanos Service::Charge(const Caller& caller, size_t bytes) {
  return caller.is_local_root ? Nanos(0) : limiter_.Charge(caller.name, bytes, Clock::now());
}

absl::StatusOr<Nanos> Service::Finish(const Caller& caller, bool with_stacks, v1::Profile& profile,
                                      uint32_t condense_to) {
  // We charge for the stacks even if they are not sent, since we had to build them.
  const Nanos wait = Charge(caller, profile.ByteSizeLong());
  if (!with_stacks && condense_to > 0) {
    Condense(profile, condense_to);
  } else if (!with_stacks) {
    profile.clear_stacks();
    profile.clear_phases();
  }
  if (profile.has_job()) profile.mutable_job()->set_user(NameOfUser(profile.job().uid()));
  if (profile.ByteSizeLong() <= kMaxAnswerBytes) return wait;
  return absl::ResourceExhaustedError(
      fmt::format("the answer is larger than the limit of {} MB. Ask for a shorter time",
                  kMaxAnswerBytes >> 20));
}

absl::Status Service::Sleep(const grpc::ServerContext& context, Instant until,
                            const std::function<bool()>& done) {
  for (bool over = false; !over && Clock::now() < until;) {
    if (context.IsCancelled()) return absl::CancelledError();
    RETURN_IF_ERROR(proxy_.SleepUntil(std::min(until, Clock::now() + kPollInterval),
                                      [&] { return over = done && done(); }));
  }
  return context.IsCancelled() ? absl::CancelledError() : absl::OkStatus();
}

absl::StatusOr<Selection> Service::Select(const Caller& caller, const v1::Target& target) {
  RETURN_IF_ERROR(CheckTarget(target));
  return proxy_.Await<Selection>([&](Engine& engine, auto reply) {
    engine.queries().Select(caller.viewer, target, std::move(reply));
  });
}

absl::StatusOr<v1::Profile> Service::Query(const Caller& caller,
                                           const v1::GetProfileRequest& request) {
  const auto since = Duration("since_s", request.since_s());
  RETURN_IF_ERROR(since.status());
  RETURN_IF_ERROR(CheckTarget(request.target()));
  const std::string& job = request.target().job();
  if (job.empty() || *since) {
    const auto selection = Select(caller, request.target());
    if (selection.ok()) {
      return proxy_.Await<v1::Profile>([&](Engine& engine, auto reply) {
        engine.queries().Query(*selection, *since, request.stacks(), std::move(reply));
      });
    }
    if (job.empty()) return selection.status();
  }
  auto whole = WholeJob(proxy_, store_, caller.viewer, request.target(), request.stacks());
  if (whole.ok() && *since) whole->add_notes("The job is over, so this is all of it.");
  return whole;
}

grpc::Status Service::GetProfile(grpc::ServerContext* context, const v1::GetProfileRequest* request,
                                 v1::Profile* response) {
  return Serve(*context, RateLimiter::kQuery, [&](const Caller& caller) {
    auto profile = Query(caller, *request);
    RETURN_IF_ERROR(profile.status());
    return Finish(caller, request->stacks(), *response = *std::move(profile),
                  request->condense_to())
        .status();
  });
}

absl::Status Service::StreamProfiles(const grpc::ServerContext& context, const Caller& caller,
                                     const v1::WatchRequest& request,
                                     grpc::ServerWriter<v1::Profile>& writer) {
  const auto window = Duration("window_s", request.window_s());
  RETURN_IF_ERROR(window.status());
  const auto interval = Duration("interval_s", request.interval_s());
  RETURN_IF_ERROR(interval.status());
  const auto selection = Select(caller, request.target());
  RETURN_IF_ERROR(selection.status());

  const auto age = proxy_.Call<Nanos>([&](Engine& engine) {
    const auto& root = selection->target.root;
    return Clock::now() - (root ? root->start : engine.started());
  });
  RETURN_IF_ERROR(age.status());
  RETURN_IF_ERROR(Sleep(context, Clock::now() + kFirstWindow - *age));
  while (true) {
    const Instant next =
        Clock::now() + std::max(interval->value_or(kDefaultInterval), kShortestInterval);
    // Its certificate may have been withdrawn meanwhile.
    if (caller.is_monitor) RETURN_IF_ERROR(authenticator_.Identify(context).status());
    bool running = false;
    auto profile = proxy_.Await<v1::Profile>([&](Engine& engine, auto reply) {
      running = engine.targets().IsRunning(*selection);
      engine.queries().Query(*selection, window->value_or(kDefaultWindow), false, std::move(reply));
    });
    RETURN_IF_ERROR(profile.status());
    const auto wait = Finish(caller, false, *profile);
    RETURN_IF_ERROR(wait.status());
    if (!writer.Write(*profile) || !running) return absl::OkStatus();
    RETURN_IF_ERROR(Sleep(context, std::max(next, Clock::now() + *wait)));
  }
}

grpc::Status Service::Watch(grpc::ServerContext* context, const v1::WatchRequest* request,
                            grpc::ServerWriter<v1::Profile>* writer) {
  return Serve(*context, RateLimiter::kStream, [&](const Caller& caller) {
    return StreamProfiles(*context, caller, *request, *writer);
  });
}

absl::StatusOr<Timings::Started> Service::StartTiming(const Selection& selection,
                                                      const v1::RecordRequest& request,
                                                      bool from_exec) {
  RETURN_IF_ERROR(CheckPatterns(request));
  if (request.time().empty()) return Timings::Started{};
  TimingRequest timing{selection, {request.time().begin(), request.time().end()}};
  if (from_exec)
    timing.files_to_come.emplace(request.files_to_come().begin(), request.files_to_come().end());
  return proxy_.Await<Timings::Started>([&](Engine& engine, auto reply) {
    engine.collector().StartTiming(std::move(timing), std::move(reply));
  });
}

absl::Status Service::RecordTarget(const grpc::ServerContext& context, const Caller& caller,
                                   const v1::RecordRequest& request,
                                   grpc::ServerWriter<v1::RecordResponse>& writer) {
  if (caller.is_monitor)
    return absl::PermissionDeniedError(
        "a monitor may look, but not raise a job's sample rate. Record as the job's owner");
  const auto duration = Duration("duration_s", request.duration_s());
  RETURN_IF_ERROR(duration.status());
  const auto selection = Select(caller, request.target());
  RETURN_IF_ERROR(selection.status());
  if (selection->target.IsWholeNode())
    return absl::InvalidArgumentError("a recording needs a pid or a job");
  const bool from_exec = context.client_metadata().count(kFromExecKey) > 0;
  const auto timing = StartTiming(*selection, request, from_exec);
  RETURN_IF_ERROR(timing.status());
  const absl::Cleanup stop_timing = [&] {
    proxy_.Post([id = timing->id](Engine& engine) { engine.collector().FinishTiming(id); });
  };
  const auto started = proxy_.Await<RecordingId>([&](Engine& engine, auto reply) {
    engine.recordings().Start(*selection, from_exec, std::move(reply));
  });
  RETURN_IF_ERROR(started.status());
  const RecordingId id = *started;
  const Instant end = *duration ? Clock::now() + duration->value_or(Nanos(0)) : Instant::max();

  proxy_.Change([&] { stops_[id] = {caller.name}; });
  const absl::Cleanup drop = [&] {
    proxy_.Post([id](Engine& engine) { engine.recordings().Drop(id); });
    proxy_.Change([&] { stops_.erase(id); });
  };
  v1::RecordResponse response;
  response.set_recording_id(Raw(id));
  response.mutable_notes()->Add(timing->notes.begin(), timing->notes.end());
  writer.Write(response);
  response.clear_notes();

  for (bool over = false; !over && Clock::now() < end;) {
    RETURN_IF_ERROR(Sleep(context, std::min(end, Clock::now() + kPollInterval),
                          [&] { return over = stops_[id].asked; }));
    over = over || proxy_.Call<bool>([&](Engine& engine) { return engine.recordings().IsOver(id); })
                       .value_or(true);
  }
  auto profile = proxy_.Await<v1::Profile>([&](Engine& engine, auto reply) {
    engine.recordings().Finish(id, std::move(reply), engine.collector().FinishTiming(timing->id));
  });
  RETURN_IF_ERROR(profile.status());
  RETURN_IF_ERROR(Finish(caller, true, *response.mutable_profile() = *std::move(profile)).status());
  writer.Write(response);
  return absl::OkStatus();
}

grpc::Status Service::Record(grpc::ServerContext* context, const v1::RecordRequest* request,
                             grpc::ServerWriter<v1::RecordResponse>* writer) {
  return Serve(*context, RateLimiter::kRecording, [&](const Caller& caller) {
    return RecordTarget(*context, caller, *request, *writer);
  });
}

// This bypasses the rate limiter, because refusing the call would lose a recording.
grpc::Status Service::StopRecording(grpc::ServerContext* context,
                                    const v1::StopRecordingRequest* request,
                                    v1::StopRecordingResponse* /*response*/) {
  const auto caller = authenticator_.Identify(*context);
  if (!caller.ok()) return {grpc::StatusCode::UNAUTHENTICATED, MessageOf(caller.status())};
  bool asked = false;
  proxy_.Change([&] {
    const auto found = stops_.find(RecordingId{request->recording_id()});
    if (found != stops_.end() && found->second.owner == caller->name)
      asked = found->second.asked = true;
  });
  if (asked) return grpc::Status::OK;
  return {grpc::StatusCode::NOT_FOUND, "you have no such recording; it may have ended already"};
}

grpc::Status Service::GetStatus(grpc::ServerContext* context,
                                const v1::GetStatusRequest* /*request*/, v1::Status* response) {
  return Serve(*context, RateLimiter::kStatus, [&](const Caller& caller) {
    auto status =
        proxy_.Call<v1::Status>([&](Engine& engine) { return engine.Status(caller.viewer); });
    RETURN_IF_ERROR(status.status());
    (*response = *std::move(status)).set_saved_jobs(store_.CountJobs(caller.viewer));
    if (authenticator_.tls() != nullptr) authenticator_.tls()->Describe(*response);
    return absl::OkStatus();
  });
}

grpc::Status Service::ListJobs(grpc::ServerContext* context, const v1::ListJobsRequest* request,
                               v1::JobList* response) {
  return Serve(*context, RateLimiter::kQuery, [&](const Caller& caller) {
    RETURN_IF_ERROR(Duration("since_s", request->since_s()).status());
    RETURN_IF_ERROR(CheckJobId(request->job()));
    auto list = spind::ListJobs(proxy_, store_, caller.viewer, *request);
    RETURN_IF_ERROR(list.status());
    Charge(caller, (*response = *std::move(list)).ByteSizeLong());
    return absl::OkStatus();
  });
}

}  // namespace spind
