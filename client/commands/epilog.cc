// Adds a batch job's verdict to its output. Slurm runs this as root, on each of the job's nodes.
#include <fmt/format.h>
#include <grp.h>
#include <sys/stat.h>

#include "client/commands/output_file.h"
#include "client/commands/source.h"
#include "client/export/formats.h"
#include "client/fleet/locate.h"
#include "client/views/report.h"
#include "lib/base/host_list.h"
#include "lib/base/whole_file.h"
#include "lib/profile/profile_file.h"

namespace spinctl {
namespace {

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Asks all the job's nodes if it can. Their names come from Slurm, and not from the job.
absl::StatusOr<Profile> ReadJobThatEnded(Options options, bool with_stacks) {
  // Slurm 22.05 gives an epilog only this older name of SLURM_JOB_NODELIST.
  const auto hosts = spind::ParseHostList(Variable("SLURM_NODELIST"));
  std::string why_not_all;
  if (hosts.ok() && hosts->size() > 1) {
    Options all = options;
    all.route.hosts = *hosts;
    auto profile = ReadSource(all, with_stacks);
    if (profile.ok()) return profile;
    why_not_all = spind::MessageOf(profile.status());
    Say(why_not_all);
  }
  options.route.only_this_node = true;
  auto profile = ReadSource(options, with_stacks);
  if (profile.ok() && !why_not_all.empty())
    profile->add_notes(fmt::format("This is of {} only.", Variable("SLURMD_NODENAME")));
  return profile;
}

// The groups are those that the script had, since the name service may not know its user now.
absl::Status BecomeOwner(const spind::v1::Job& job) {
  const auto& groups = job.batch().groups();
  if (getuid() == job.uid() || (!groups.empty() && setgroups(groups.size(), groups.data()) == 0 &&
                                setgid(groups[0]) == 0 && setuid(job.uid()) == 0))
    return absl::OkStatus();
  return spind::SystemError("cannot become the job's owner");
}

absl::Status WriteBesideOutput(const Profile& profile, const std::string& path, bool save) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return spind::SystemError("cannot find " + path);
  if (!S_ISREG(status.st_mode)) return absl::OkStatus();
  std::string text = "\n--- spind ---\n" + BriefView(profile, Screen());
  absl::Status saved;
  if (save) {
    // Only those who may read the output may read these.
    umask(~status.st_mode & ACCESSPERMS);
    const std::string stem =
        fmt::format("{}spind-{}", path.substr(0, path.rfind('/') + 1), profile.job().id());
    if (!spind::Replace(stem + ".spind", spind::EncodeProfile(profile)) ||
        !spind::Replace(stem + ".html", ToHtml(profile, "threads")))
      saved = spind::SystemError("cannot save " + stem);
    if (saved.ok())
      text += Printable(fmt::format("Saved {0}.spind and {0}.html", stem), Screen()) + "\n";
  }
  const spind::Fd file(open(path.c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (!file.valid() || !spind::WriteAll(file.get(), text))
    return spind::SystemError("cannot append to " + path);
  return saved;
}

}  // namespace

absl::Status Epilog(const Options& options) {
  spind::v1::ListJobsRequest request;
  request.set_job(Variable("SLURM_JOB_ID"));
  request.set_user(Variable("SLURM_JOB_UID"));
  if (request.job().empty() || request.user().empty())
    return absl::FailedPreconditionError(
        "SLURM_JOB_ID or SLURM_JOB_UID is not set. This command is for slurm.conf's Epilog");
  const auto list = ListJobsAt(options.route, request);
  RETURN_IF_ERROR(list.status());
  if (list->jobs().empty()) return absl::OkStatus();
  const spind::v1::JobSummary& summary = list->jobs(0);
  // Only the node that ran the batch script knows its output.
  const spind::v1::Batch& batch = summary.job().batch();
  const bool wanted = batch.epilog() == "on" || batch.epilog() == "save";
  if (batch.output().empty() || (!wanted && !batch.epilog().empty()) ||
      (!wanted && summary.allocation().seconds() < options.shortest_s))
    return absl::OkStatus();
  Options asking = options;
  asking.target.set_job(request.job());
  const bool save = options.save || batch.epilog() == "save";
  const auto profile = ReadJobThatEnded(asking, save);
  RETURN_IF_ERROR(profile.status());
  if (profile->job().uid() != summary.job().uid())
    return absl::PermissionDeniedError("another user has a job with the same id");
  RETURN_IF_ERROR(BecomeOwner(summary.job()));
  return WriteBesideOutput(*profile, batch.output(), save);
}

}  // namespace spinctl
