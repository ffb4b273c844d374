#include <fmt/format.h>

#include "lib/analyze/analyze.h"
#include "lib/diagnose/diagnose.h"
#include "lib/join/join.h"
#include "lib/profile/words.h"

namespace spind {
namespace {

// Why two profiles cannot be of one run. Empty if they can.
std::string_view Conflict(const v1::Profile& a, const v1::Profile& b) {
  if (a.has_job() && b.has_job() && a.job().id() != b.job().id()) return "are of different jobs";
  if (a.host() == b.host() && a.pid() == b.pid()) return "have the same processes";
  if (a.host() == b.host() && (a.start_unix_s() > b.start_unix_s() + b.wall_s() ||
                               b.start_unix_s() > a.start_unix_s() + a.wall_s()))
    return "are of different times";
  if (!a.has_mpi() || !b.has_mpi()) return "";
  if (a.mpi().launched_ranks() != b.mpi().launched_ranks()) return "are of jobs of different sizes";
  const bool same = !a.mpi().by_rank().empty() && !b.mpi().by_rank().empty() &&
                    a.mpi().by_rank(0).rank() == b.mpi().by_rank(0).rank();
  return same ? "have the same rank" : "";
}

void NoteInterval(const v1::Profile& whole, v1::Profile& cut) {
  const double begin_s = cut.start_unix_s() - whole.start_unix_s();
  if (!whole.timed().empty()) cut.add_notes("Timed functions are kept for the whole run only.");
  cut.add_notes(fmt::format("This is from {} to {} of {}.", Duration(begin_s < 1e-6 ? 0 : begin_s),
                            Duration(begin_s + cut.wall_s()), Duration(whole.wall_s())));
}

}  // namespace

absl::StatusOr<v1::Profile> JoinFiles(const std::vector<std::string>& names,
                                      std::vector<v1::Profile> profiles) {
  if (profiles.size() == 1) return std::move(profiles[0]);
  std::vector<v1::Node> nodes(profiles.size());
  for (size_t i = 0; i < profiles.size(); ++i) {
    nodes[i].set_host(profiles[i].host());
    if (!profiles[i].nodes().empty())
      return absl::InvalidArgumentError(names[i] + " has several nodes already. Give it by itself");
    for (size_t j = 0; j < i; ++j) {
      if (const std::string_view conflict = Conflict(profiles[j], profiles[i]); !conflict.empty())
        return absl::InvalidArgumentError(
            fmt::format("{} and {} {}, so they cannot be joined. Give the files of one run once "
                        "each, or compare two runs with `spinctl diff`",
                        names[j], names[i], conflict));
    }
  }
  return JoinNodes(std::move(nodes), std::move(profiles), Alignment::kUnknown);
}

absl::StatusOr<v1::Profile> Narrow(const v1::Profile& whole, double from_s, double to_s) {
  const auto narrow = [](const v1::Profile& one, double from, double to) {
    auto cut = CutToInterval(one, from, to);
    if (cut.ok()) Analyze(*cut), Diagnose(*cut);
    return cut;
  };
  if (whole.stacks().members().empty() || from_s >= whole.wall_s()) {
    auto cut = narrow(whole, from_s, to_s);
    if (cut.ok()) NoteInterval(whole, *cut);
    return cut;
  }
  std::vector<v1::Node> nodes;
  std::vector<v1::Profile> cuts;
  for (const v1::Profile& member : whole.stacks().members()) {
    const double shift_s = member.start_unix_s() - whole.start_unix_s();
    if (from_s >= shift_s + member.wall_s() || to_s <= shift_s) continue;
    auto cut = narrow(member, std::max(0.0, from_s - shift_s), to_s - shift_s);
    RETURN_IF_ERROR(cut.status());
    nodes.emplace_back().set_host(member.host());
    cuts.push_back(*std::move(cut));
  }
  if (cuts.empty())
    return absl::OutOfRangeError("no node has anything in that time. Widen --from and --to");
  for (const v1::Node& node : whole.nodes()) {
    if (!node.error().empty()) nodes.push_back(node);
  }
  v1::Profile sum = JoinNodes(std::move(nodes), std::move(cuts), Alignment::kAligned);
  NoteInterval(whole, sum);
  return sum;
}

}  // namespace spind
