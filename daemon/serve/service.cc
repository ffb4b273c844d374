#include "daemon/serve/service.h"

#include <fmt/format.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"

namespace spind {
namespace {

constexpr double kMaxSeconds = 366 * 24 * 3600;
constexpr int kMaxMorePids = 1024;
constexpr auto kPollInterval = std::chrono::milliseconds(100);
constexpr auto kFirstWindow = std::chrono::seconds(1);
constexpr auto kDefaultWindow = std::chrono::seconds(5);
constexpr Nanos kDefaultInterval = std::chrono::seconds(1);
constexpr Nanos kShortestInterval = std::chrono::milliseconds(100);

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), MessageOf(status)};
}

template <typename T>
grpc::Status Respond(absl::StatusOr<T> answer, T* response) {
  if (!answer.ok()) return ToGrpc(answer.status());
  *response = *std::move(answer);
  return grpc::Status::OK;
}

absl::Status Closing() { return absl::UnavailableError("the daemon is shutting down"); }

// Empty for 0, which stands for a default.
absl::StatusOr<std::optional<Nanos>> Duration(std::string_view field, double seconds) {
  if (seconds == 0) return std::optional<Nanos>();
  if (seconds > 0 && seconds <= kMaxSeconds) return std::optional(FromSeconds(seconds));
  return absl::InvalidArgumentError(
      fmt::format("{} is {}; give seconds from 0 to {} (a year)", field, seconds, kMaxSeconds));
}

}  // namespace

void Service::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

template <typename T>
absl::StatusOr<T> Service::Await(absl::AnyInvocable<void(Engine::Reply<T>)> ask) {
  // Once the service is closed the loop runs nothing more, so `ask` may refer to the caller's
  // stack.
  std::optional<absl::StatusOr<T>> answer;
  mailbox_->Post([this, &ask, &answer] {
    ask([this, &answer](absl::StatusOr<T> value) {
      const std::lock_guard lock(mutex_);
      answer = std::move(value);
      changed_.notify_all();
    });
  });
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return answer || closed_; });
  return answer ? *std::move(answer) : Closing();
}

template <typename Function>
auto Service::OnLoop(Function function) {
  using T = decltype(function());
  return Await<T>([&](Engine::Reply<T> reply) { reply(function()); });
}

absl::Status Service::Sleep(const grpc::ServerContext& context, Instant until,
                            const std::function<bool()>& done) {
  std::unique_lock lock(mutex_);
  while (!closed_ && !context.IsCancelled()) {
    if (Clock::now() >= until || (done && done())) return absl::OkStatus();
    changed_.wait_until(lock, std::min(until, Clock::now() + kPollInterval));
  }
  return closed_ ? Closing() : absl::CancelledError();
}

// A descriptor is reused only after its connection has closed, which cancels that one's calls. So
// a call that is still live after the look-up got its own user.
absl::StatusOr<uid_t> Service::Caller(const grpc::ServerContext& context) const {
  const std::string peer = context.peer();
  int fd = -1;
  if (peer.starts_with("fd:") && absl::SimpleAtoi(peer.substr(3), &fd)) {
    if (const auto user = listener_.UserOf(fd); user && !context.IsCancelled()) return *user;
  }
  return absl::UnauthenticatedError("the daemon cannot tell who is calling");
}

absl::StatusOr<Selection> Service::Select(const grpc::ServerContext& context,
                                          const v1::Target& target) {
  const auto caller = Caller(context);
  RETURN_IF_ERROR(caller.status());
  if (target.pid() > INT32_MAX) return absl::InvalidArgumentError("the pid is out of range");
  if (target.more_pids_size() > kMaxMorePids)
    return absl::ResourceExhaustedError(fmt::format(
        "a target can have {} more pids at most. Name their common parent instead", kMaxMorePids));
  const std::vector<pid_t> more_pids(target.more_pids().begin(), target.more_pids().end());
  return Await<Selection>([&](Engine::Reply<Selection> reply) {
    reply(engine_.Select(*caller, static_cast<pid_t>(target.pid()), more_pids));
  });
}

grpc::Status Service::GetProfile(grpc::ServerContext* context, const v1::GetProfileRequest* request,
                                 v1::Profile* response) {
  const auto since = Duration("since_s", request->since_s());
  if (!since.ok()) return ToGrpc(since.status());
  const auto selection = Select(*context, request->target());
  if (!selection.ok()) return ToGrpc(selection.status());
  auto profile = Await<v1::Profile>(
      [&](auto reply) { engine_.Query(*selection, *since, request->stacks(), std::move(reply)); });
  if (profile.ok() && !request->stacks()) profile->clear_stacks();
  return Respond(std::move(profile), response);
}

absl::Status Service::StreamProfiles(const grpc::ServerContext& context,
                                     const v1::WatchRequest& request,
                                     grpc::ServerWriter<v1::Profile>& writer) {
  const auto window = Duration("window_s", request.window_s());
  RETURN_IF_ERROR(window.status());
  const auto interval = Duration("interval_s", request.interval_s());
  RETURN_IF_ERROR(interval.status());
  const auto selected = Select(context, request.target());
  RETURN_IF_ERROR(selected.status());
  const Selection& selection = *selected;

  const auto age = OnLoop([&] { return engine_.Age(selection); });
  RETURN_IF_ERROR(age.status());
  RETURN_IF_ERROR(Sleep(context, Clock::now() + kFirstWindow - *age, nullptr));
  while (true) {
    const Instant next =
        Clock::now() + std::max(interval->value_or(kDefaultInterval), kShortestInterval);
    bool running = false;
    auto profile = Await<v1::Profile>([&](auto reply) {
      running = engine_.Running(selection);
      engine_.Query(selection, window->value_or(kDefaultWindow), false, std::move(reply));
    });
    RETURN_IF_ERROR(profile.status());
    profile->clear_stacks();
    if (!writer.Write(*profile) || !running) return absl::OkStatus();
    RETURN_IF_ERROR(Sleep(context, next, nullptr));
  }
}

grpc::Status Service::Watch(grpc::ServerContext* context, const v1::WatchRequest* request,
                            grpc::ServerWriter<v1::Profile>* writer) {
  return ToGrpc(StreamProfiles(*context, *request, *writer));
}

absl::Status Service::RecordTarget(const grpc::ServerContext& context,
                                   const v1::RecordRequest& request,
                                   grpc::ServerWriter<v1::RecordResponse>& writer) {
  const auto duration = Duration("duration_s", request.duration_s());
  RETURN_IF_ERROR(duration.status());
  if (request.target().pid() == 0)
    return absl::InvalidArgumentError("a recording needs a target pid");
  const auto selection = Select(context, request.target());
  RETURN_IF_ERROR(selection.status());
  const auto started =
      Await<RecordingId>([&](auto reply) { engine_.StartRecording(*selection, std::move(reply)); });
  RETURN_IF_ERROR(started.status());
  const RecordingId id = *started;
  const Instant end = *duration ? Clock::now() + duration->value_or(Nanos(0)) : Instant::max();

  std::unique_lock lock(mutex_);
  stops_[id] = {selection->caller};
  lock.unlock();
  const absl::Cleanup drop = [&] {
    mailbox_->Post([this, id] { engine_.DropRecording(id); });
    lock.lock();
    stops_.erase(id);
  };
  v1::RecordResponse response;
  response.set_recording_id(Raw(id));
  writer.Write(response);

  for (bool over = false; !over && Clock::now() < end;) {
    RETURN_IF_ERROR(Sleep(context, std::min(end, Clock::now() + kPollInterval),
                          [&] { return over = stops_[id].asked; }));
    over = over || OnLoop([&] { return engine_.RecordingOver(id); }).value_or(true);
  }
  auto profile =
      Await<v1::Profile>([&](auto reply) { engine_.FinishRecording(id, std::move(reply)); });
  RETURN_IF_ERROR(profile.status());
  *response.mutable_profile() = *std::move(profile);
  writer.Write(response);
  return absl::OkStatus();
}

grpc::Status Service::Record(grpc::ServerContext* context, const v1::RecordRequest* request,
                             grpc::ServerWriter<v1::RecordResponse>* writer) {
  return ToGrpc(RecordTarget(*context, *request, *writer));
}

grpc::Status Service::StopRecording(grpc::ServerContext* context,
                                    const v1::StopRecordingRequest* request,
                                    v1::StopRecordingResponse* /*response*/) {
  const auto caller = Caller(*context);
  if (!caller.ok()) return ToGrpc(caller.status());
  const std::lock_guard lock(mutex_);
  const auto found = stops_.find(RecordingId{request->recording_id()});
  if (found == stops_.end() || found->second.owner != *caller) {
    return {grpc::StatusCode::NOT_FOUND, "you have no such recording; it may have ended already"};
  }
  found->second.asked = true;
  changed_.notify_all();
  return grpc::Status::OK;
}

grpc::Status Service::GetStatus(grpc::ServerContext* context,
                                const v1::GetStatusRequest* /*request*/, v1::Status* response) {
  const auto caller = Caller(*context);
  if (!caller.ok()) return ToGrpc(caller.status());
  return Respond(OnLoop([&] { return engine_.Status(*caller); }), response);
}

}  // namespace spind
