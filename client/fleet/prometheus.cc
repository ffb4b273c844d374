#include "client/fleet/prometheus.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "lib/base/program_output.h"
#include "lib/catalog/job_facts.h"
#include "lib/join/summaries.h"

namespace spinctl {
namespace {

namespace v1 = spind::v1;

// One series of an answer, with its value.
struct Series {
  std::string operator[](const char* label) const { return labels.value(label, ""); }

  const nlohmann::json& labels;
  double value;
};

class PrometheusServer {
 public:
  explicit PrometheusServer(std::string url) : url_(std::move(url)) {
    if (url_.find("://") == std::string::npos) url_.insert(0, "http://");
    if (url_.ends_with('/')) url_.pop_back();
  }

  // All queries are for one moment, so that they agree.
  absl::Status Query(const std::string& query,
                     const std::function<void(const Series&)>& take) const {
    constexpr double kTimeoutS = 300;
    constexpr size_t kMostBytes = 1 << 30;
    const auto text = spind::OutputOf(
        {"curl", "--silent", "--show-error", "--compressed", "--netrc-optional", "--globoff",
         "--proto", "=http,https", "--connect-timeout", "10", "--data-urlencode", "query=" + query,
         "--data", fmt::format("time={:.3f}", now_s_), "--url", url_ + "/api/v1/query"},
        kTimeoutS, kMostBytes);
    if (absl::IsNotFound(text.status()))
      return absl::FailedPreconditionError("--prometheus needs curl. Install it");
    if (absl::IsResourceExhausted(text.status()))
      return absl::ResourceExhaustedError(
          "Prometheus has over 1 GB about these jobs. Ask for fewer, with --since or --user");
    if (!text.ok()) return Failure(spind::MessageOf(text.status()));
    // An answer can have millions of series, so we drop each as soon as it has been parsed.
    const auto on_part = [&](int depth, nlohmann::json::parse_event_t event, nlohmann::json& part) {
      if (depth != 3 || event != nlohmann::json::parse_event_t::object_end) return true;
      double value = 0;
      if (absl::SimpleAtod(part.at("value").at(1).get<std::string>(), &value) && value >= 0 &&
          value < 1e15)
        take({part.at("metric"), value});
      return false;
    };
    try {
      const auto rest = nlohmann::json::parse(*text, on_part);
      return rest.at("status") == "success" ? absl::OkStatus()
                                            : Failure(rest.at("error").get<std::string>());
    } catch (const nlohmann::json::exception&) {
      return Failure(fmt::format("it answered {:?}", text->substr(0, 60)));
    }
  }

  double now_s() const { return now_s_; }

 private:
  static absl::Status Failure(const std::string& why) {
    return absl::UnavailableError(fmt::format(
        "cannot query Prometheus: {}. Check its address, as in http://monitor:9090", why));
  }

  std::string url_;
  double now_s_ = absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch());
};

// The jobs of each node, by Prometheus's name for the node.
class JobsOfNodes {
 public:
  explicit JobsOfNodes(double now_s) : now_s_(now_s) {}

  void TakeNode(const Series& series) {
    nodes_[series["instance"]].set_host(series["host"]);
    spind::Watched watched{series["host"], 0, series.value};
    if (absl::SimpleAtod(series["since"], &watched.since_unix_s)) watched_.push_back(watched);
  }

  // A job has a second series if the scheduler's words came late.
  void TakeInfo(const Series& series) {
    v1::Job& job = *JobOf(series).mutable_job();
    v1::Job told;
    told.set_id(series["jobid"]);
    told.set_cgroup_id(series["jobid"]);
    told.set_user(series["user"]);
    told.set_uid(std::strtoul(series["uid"].c_str(), nullptr, 10));
    told.set_scheduler(series["scheduler"]);
    told.set_name(series["name"]);
    told.set_account(series["account"]);
    told.set_partition(series["partition"]);
    told.set_array_id(series["array_id"]);
    told.set_array_task(series["array_task"]);
    told.set_node(series["node_name"]);
    told.set_node_list(series["node_list"]);
    told.set_cpus_per_node(series["cpus_per_node"]);
    told.set_running(series.value > 0);
    if (told.ByteSizeLong() > job.ByteSizeLong()) job = told;
  }

  void TakeStart(const Series& series) { JobOf(series).set_start_unix_s(series.value); }
  void TakeEnd(const Series& series) { JobOf(series).set_end_unix_s(series.value); }

  void TakeSeconds(const Series& series) {
    v1::Allocation& allocation = *JobOf(series).mutable_allocation();
    const std::string use = series["use"];
    if (use == "given") allocation.set_given_s(series.value);
    if (use == "work") allocation.set_work_s(series.value);
    if (use == "spin") allocation.set_spin_s(series.value);
    // Finish divides this by the CPUs.
    if (use == "given_all_nodes") allocation.set_seconds(series.value);
  }

  void TakeFinding(const Series& series) {
    if (series.value <= 0) return;
    v1::JobSummary& summary = JobOf(series);
    v1::Finding& finding = *summary.add_findings();
    finding.set_id(series["finding"]);
    finding.set_library(series["library"]);
    finding.set_recoverable_s(series.value);
    const std::string settings = series["settings"];
    for (const absl::string_view setting : absl::StrSplit(settings, ' ', absl::SkipEmpty())) {
      const std::pair<std::string, std::string> both =
          absl::StrSplit(setting, absl::MaxSplits('=', 1));
      (*finding.mutable_env())[both.first] = both.second;
    }
    summary.mutable_allocation()->set_recoverable_s(summary.allocation().recoverable_s() +
                                                    series.value);
  }

  v1::JobList Join(const v1::ListJobsRequest& request) {
    for (auto& [key, summary] : jobs_) {
      const v1::Job& job = summary.job();
      if (job.id().empty() ||
          (!request.job().empty() && !spind::NamesJob(request.job(), spind::NamesOf(job))))
        continue;
      if (!request.user().empty() && request.user() != job.user() &&
          request.user() != std::to_string(job.uid()))
        continue;
      v1::JobList& list = nodes_[key[0]];
      Finish(summary);
      summary.add_hosts(list.host());
      *list.add_jobs() = std::move(summary);
    }
    std::vector<v1::JobList> lists;
    lists.reserve(nodes_.size());
    for (auto& [instance, list] : nodes_) lists.push_back(std::move(list));
    return spind::JoinNodesOfJobs(std::move(lists), watched_);
  }

 private:
  v1::JobSummary& JobOf(const Series& series) {
    return jobs_[{series["instance"], series["jobid"], series["user"]}];
  }

  void Finish(v1::JobSummary& summary) const {
    // A node that has died last said that its jobs were running.
    constexpr double kLongestSilenceS = 600;
    v1::Job& job = *summary.mutable_job();
    job.set_running(job.running() && now_s_ - summary.end_unix_s() < kLongestSilenceS);
    v1::Allocation& allocation = *summary.mutable_allocation();
    summary.mutable_time()->set_work_s(allocation.work_s());
    summary.mutable_time()->set_spin_s(allocation.spin_s());
    allocation.set_idle_s(
        std::max(0.0, allocation.given_s() - allocation.work_s() - allocation.spin_s()));
    const double all_cpus = spind::CpusOfJob(job.cpus_per_node());
    allocation.set_seconds(all_cpus > 0 ? allocation.seconds() / all_cpus
                                        : summary.end_unix_s() - summary.start_unix_s());
    if (allocation.seconds() > 0)
      allocation.set_cpus(std::lround(std::min(1e6, allocation.given_s() / allocation.seconds())));
  }

  double now_s_;
  std::map<std::string, v1::JobList> nodes_;
  std::vector<spind::Watched> watched_;
  std::map<std::array<std::string, 3>, v1::JobSummary> jobs_;
};

}  // namespace

absl::StatusOr<v1::JobList> ListJobsInPrometheus(const std::string& url,
                                                 const v1::ListJobsRequest& request) {
  // A shorter range could fall between two scrapes.
  constexpr double kShortestRangeS = 600;
  const PrometheusServer server(url);
  JobsOfNodes jobs(server.now_s());
  const std::string range = fmt::format("[{:.0f}s]", std::max(kShortestRangeS, request.since_s()));
  bool has_nodes = false;
  RETURN_IF_ERROR(server.Query("last_over_time(spind_jobs_watched_timestamp_seconds" + range + ")",
                               [&](const Series& series) {
                                 jobs.TakeNode(series);
                                 has_nodes = true;
                               }));
  if (!has_nodes)
    return absl::NotFoundError(
        "Prometheus has nothing from spind in that time. Check its scrape settings, or widen "
        "--since");
  const bool by_name = request.user().find_first_not_of("0123456789") != std::string::npos;
  const std::string whose = by_name ? fmt::format("{{user={:?}}}", request.user()) : "";
  for (const auto& [metric, take] : {std::pair("info", &JobsOfNodes::TakeInfo),
                                     {"start_timestamp_seconds", &JobsOfNodes::TakeStart},
                                     {"end_timestamp_seconds", &JobsOfNodes::TakeEnd},
                                     {"cpu_seconds", &JobsOfNodes::TakeSeconds},
                                     {"recoverable_cpu_seconds", &JobsOfNodes::TakeFinding}}) {
    RETURN_IF_ERROR(
        server.Query(fmt::format("last_over_time(spind_job_{}{}{})", metric, whose, range),
                     std::bind_front(take, &jobs)));
  }
  return jobs.Join(request);
}

}  // namespace spinctl
