#include "client/commands/source.h"

#include "client/commands/progress.h"
#include "client/fleet/locate.h"
#include "lib/analyze/analyze.h"
#include "lib/join/join.h"
#include "lib/profile/profile_file.h"
#include "lib/profile/rearrange.h"

namespace spinctl {

namespace {

absl::StatusOr<spind::v1::Profile> ReadWhole(const Options& options, bool with_stacks) {
  if (!options.HasTarget()) {
    std::vector<spind::v1::Profile> profiles;
    for (const std::string& file : options.files) {
      auto profile = spind::LoadProfile(file);
      RETURN_IF_ERROR(profile.status());
      spind::BringUpToDate(profiles.emplace_back(*std::move(profile)));
    }
    return spind::JoinFiles(options.files, std::move(profiles));
  }
  const auto found = Locate(options.route, options.target);
  RETURN_IF_ERROR(found.status());
  const auto daemons = Daemons::Open(found->route);
  RETURN_IF_ERROR(daemons.status());
  spind::v1::GetProfileRequest request;
  *request.mutable_target() = found->target;
  request.set_stacks(with_stacks);
  if (options.full) request.set_condense_to(UINT32_MAX);
  request.set_since_s(options.since_s);
  auto profile = (*daemons)->GetProfile(request);
  RETURN_IF_ERROR(profile.status());
  spind::BringUpToDate(*profile);
  if (!found->note.empty()) profile->add_notes(found->note);
  if (profile->has_job() && options.since_s == 0 && options.target.step().empty())
    AddAllocation(*found, *profile);
  return profile;
}

}  // namespace

absl::StatusOr<Options> WithRouteToJob(Options options) {
  const auto found = Locate(options.route, options.target);
  RETURN_IF_ERROR(found.status());
  if (!found->note.empty()) Say(found->note);
  options.route = found->route;
  options.route.only_this_node = true;
  options.target = found->target;
  return options;
}

absl::StatusOr<spind::v1::Profile> CutAsAsked(const Options& options, spind::v1::Profile whole) {
  if (!options.from_s && !options.to_s) return whole;
  return spind::Narrow(whole, options.from_s.value_or(0), options.to_s.value_or(whole.wall_s()));
}

absl::StatusOr<spind::v1::Profile> ReadSource(const Options& options, bool with_stacks) {
  const Progress progress("reading the profile");
  auto whole = ReadWhole(options, with_stacks || options.from_s || options.to_s);
  RETURN_IF_ERROR(whole.status());
  auto profile = CutAsAsked(options, *std::move(whole));
  if (profile.ok() && options.path) RETURN_IF_ERROR(spind::KeepOnlyPath(*profile));
  if (profile.ok() && options.regions) spind::PutWorkersUnderRegions(*profile);
  return profile;
}

}  // namespace spinctl
