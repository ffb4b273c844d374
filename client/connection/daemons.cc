#include "client/connection/daemons.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <thread>

#include "lib/join/summaries.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;

absl::Status AtHost(const std::string& host, const absl::Status& status) {
  return host.empty() || status.ok()
             ? status
             : absl::Status(status.code(), host + ": " + spind::MessageOf(status));
}

// A node that a job has left answers with an older window, which must not be added to the present.
void DropEnded(std::vector<v1::Node>& nodes, std::vector<v1::Profile>& profiles, double window_s) {
  double latest = 0;
  for (const v1::Profile& profile : profiles)
    latest = std::max(latest, profile.start_unix_s() + profile.wall_s());
  if (std::none_of(profiles.begin(), profiles.end(),
                   [](const v1::Profile& one) { return one.job().running(); }))
    return;
  auto profile = profiles.begin();
  for (v1::Node& node : nodes) {
    if (!node.error().empty()) continue;
    const bool older =
        !profile->job().running() && profile->start_unix_s() < latest - 2 * window_s - 1;
    if (older) node.set_error("the job has left it");
    node.set_absent(older);
    profile = older ? profiles.erase(profile) : profile + 1;
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Daemons>> Daemons::Open(const Route& route) {
  auto daemons = std::make_unique<Daemons>();
  if (route.hosts.empty()) {
    auto connection = Connection::Open(route.SocketOrDefault());
    RETURN_IF_ERROR(connection.status());
    daemons->members_.push_back({"", *std::move(connection)});
    return daemons;
  }
  const auto credentials = Credentials::Load(route);
  RETURN_IF_ERROR(credentials.status());
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  for (const spind::HostPort& address : route.hosts) {
    daemons->members_.push_back(
        {address.port == spind::kDefaultPort ? address.host : address.Text(),
         Connection::Dial(address, *credentials, route.timeout_s)});
  }
  return daemons;
}

template <typename T>
absl::StatusOr<Daemons::Answers<T>> Daemons::AskAll(
    const std::function<absl::StatusOr<T>(Member&)>& ask) {
  std::vector<absl::StatusOr<T>> replies(members_.size());
  {
    std::vector<std::jthread> threads;
    for (size_t i = 1; i < members_.size(); ++i)
      threads.emplace_back([&, i] { replies[i] = ask(members_[i]); });
    replies[0] = ask(members_[0]);
  }
  Answers<T> answers;
  absl::Status failure;
  for (size_t i = 0; i < members_.size(); ++i) {
    v1::Node& node = answers.nodes.emplace_back();
    node.set_host(members_[i].host);
    if (replies[i].ok()) {
      answers.values.push_back(*std::move(replies[i]));
      continue;
    }
    const absl::Status& status = replies[i].status();
    node.set_error(status.message().empty() ? status.ToString() : spind::MessageOf(status));
    node.set_absent(absl::IsNotFound(status));
    // Prefer to report a node that failed over a node that merely has no such job.
    if (failure.ok() || (absl::IsNotFound(failure) && !node.absent()))
      failure = AtHost(node.host(), status);
  }
  if (!answers.values.empty()) return answers;
  if (!several()) return failure;
  return absl::Status(failure.code(), fmt::format("none of the {} nodes has an answer. {}",
                                                  members_.size(), spind::MessageOf(failure)));
}

absl::StatusOr<v1::Profile> Daemons::Join(absl::StatusOr<Answers<v1::Profile>> answers) const {
  RETURN_IF_ERROR(answers.status());
  if (!several()) return std::move(answers->values[0]);
  return spind::JoinNodes(std::move(answers->nodes), std::move(answers->values),
                          spind::Alignment::kAskedAtOnce);
}

absl::StatusOr<v1::StatusList> Daemons::GetStatuses() {
  const auto answers =
      AskAll<v1::Status>([](Member& member) { return member.connection->GetStatus(); });
  RETURN_IF_ERROR(answers.status());
  v1::StatusList list;
  list.mutable_nodes()->Add(answers->nodes.begin(), answers->nodes.end());
  list.mutable_statuses()->Add(answers->values.begin(), answers->values.end());
  return list;
}

absl::StatusOr<v1::Profile> Daemons::GetProfile(const v1::GetProfileRequest& request,
                                                const std::string& host) {
  for (Member& member : members_) {
    if (host.empty() || member.host != host) continue;
    auto profile = member.connection->GetProfile(request);
    RETURN_IF_ERROR(AtHost(host, profile.status()));
    return profile;
  }
  // The nodes share a limit on how many processes they list.
  constexpr size_t kMostProcesses = 4096;
  v1::GetProfileRequest each = request;
  if (!several() || (each.target().pid() == 0 && each.target().job().empty())) {
    each.clear_condense_to();
  } else if (each.condense_to() == 0) {
    each.set_condense_to(kMostProcesses / members_.size());
  }
  auto answers =
      AskAll<v1::Profile>([&](Member& member) { return member.connection->GetProfile(each); });
  if (answers.ok() && request.since_s() > 0)
    DropEnded(answers->nodes, answers->values, request.since_s());
  auto joined = Join(std::move(answers));
  if (joined.ok() && !request.stacks()) joined->clear_stacks();
  return joined;
}

absl::StatusOr<v1::JobList> Daemons::ListJobs(const v1::ListJobsRequest& request) {
  // The nodes share a limit on how many jobs they list.
  constexpr uint32_t kMostJobs = 1'000'000;
  v1::ListJobsRequest each = request;
  each.set_limit(std::min<uint32_t>(request.limit(), kMostJobs / members_.size()));
  auto answers = AskAll<v1::JobList>([&](Member& member) {
    auto list = member.connection->ListJobs(each);
    if (list.ok() && !member.host.empty()) list->add_nodes()->set_host(member.host);
    for (int i = 0; list.ok() && several() && i < list->jobs_size(); ++i) {
      list->mutable_jobs(i)->clear_hosts();
      list->mutable_jobs(i)->add_hosts(member.host);
    }
    return list;
  });
  RETURN_IF_ERROR(answers.status());
  v1::JobList all = spind::JoinNodesOfJobs(std::move(answers->values));
  if (several()) all.mutable_nodes()->Add(answers->nodes.begin(), answers->nodes.end());
  return all;
}

void Daemons::Interrupt() {
  for (Member& member : members_) member.connection->Interrupt();
}

absl::Status Daemons::Watch(const v1::WatchRequest& request,
                            const std::function<bool(const v1::Profile&)>& on_profile) {
  if (!several() && request.target().job().empty())
    return AtHost(members_[0].host, members_[0].connection->Watch(request, on_profile));
  // We poll instead of streaming. Several streams would not keep in step, and a job that is only
  // saved has no stream.
  v1::GetProfileRequest each;
  *each.mutable_target() = request.target();
  each.set_since_s(request.window_s());
  while (true) {
    const auto profile = GetProfile(each);
    RETURN_IF_ERROR(profile.status());
    if (!on_profile(*profile) || (profile->has_job() && !profile->job().running()))
      return absl::OkStatus();
    std::this_thread::sleep_for(std::chrono::duration<double>(request.interval_s()));
  }
}

absl::StatusOr<std::set<std::string>> Daemons::StartRecording(const v1::RecordRequest& request) {
  std::mutex mutex;
  std::set<std::string> notes;
  const auto started = AskAll<bool>([&](Member& member) -> absl::StatusOr<bool> {
    RETURN_IF_ERROR(member.recording = member.connection->StartRecording(request));
    const std::lock_guard lock(mutex);
    notes.insert(member.connection->notes().begin(), member.connection->notes().end());
    return true;
  });
  RETURN_IF_ERROR(started.status());
  return notes;
}

void Daemons::StopRecording() {
  AskAll<bool>([](Member& member) {
    if (member.recording.ok()) member.connection->StopRecording();
    return true;
  }).IgnoreError();
}

absl::StatusOr<v1::Profile> Daemons::AwaitRecording() {
  return Join(AskAll<v1::Profile>([](Member& member) -> absl::StatusOr<v1::Profile> {
    RETURN_IF_ERROR(member.recording);
    return member.connection->AwaitRecording();
  }));
}

}  // namespace spinctl
