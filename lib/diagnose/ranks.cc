// The findings about an MPI job as a whole. docs/mpi.md has the rules.
#include <cmath>

#include "lib/diagnose/diagnose.h"
#include "lib/diagnose/findings.h"
#include "lib/diagnose/late_ranks.h"
#include "lib/mpi/mpi.h"
#include "lib/profile/mpi_spots.h"

namespace spind {
namespace {

constexpr std::string_view kLatency = "mpi-latency";
constexpr std::string_view kUnexplained = "Waiting inside MPI";
constexpr double kShortestLoss = 0.15;
// The shares of the run from which a loss is a finding. Any job passes some messages, and on any
// machine ranks are a little late in turn.
constexpr double kUneven = 0.15;
constexpr double kMuch = 0.2;

class RankDoctor {
 public:
  explicit RankDoctor(const v1::Profile& profile)
      : world_(profile.mpi().detail()), whole_(HasAllRanks(profile)) {
    for (const RankTimes& rank : world_.ranks()) {
      samples_ += static_cast<double>(rank.detail->samples()) / count();
      if (rank.detail->explained()) continue;
      open_.Add(rank.mpi);
      // A rank that polls may also sleep, or be without a CPU.
      const double late_s = rank.mpi.late_s + rank.late_at_end_s;
      late_spin_s_ += std::min(late_s, rank.spin_s);
      ++open_ranks_;
    }
  }

  std::vector<v1::Finding> Find() {
    if (open_ranks_ == 0 || world_.run_s() <= 0) return {};
    if (!world_.mixed()) FindImbalance();
    if (IsLoss(open_.brief_s / count(), kMuch)) AddLatency();
    if (IsLoss(open_.bulk_s / count(), kMuch)) AddBandwidth();
    if (whole_ && count() > 1 && IsLoss(open_.unsplit_s / count(), kMuch)) AddUnexplained();
    return std::move(findings_);
  }

 private:
  double count() const { return static_cast<double>(world_.ranks().size()); }
  bool IsLoss(double seconds, double share) const {
    return seconds >= std::max(kShortestLoss, share * world_.run_s());
  }

  // The greatest of many sampled times is above their mean by chance.
  double ChanceOfImbalance() const {
    const double share = world_.mean_useful_s() / world_.run_s();
    return world_.run_s() * std::sqrt(2 * std::log(count()) * share * (1 - share) / (1 + samples_));
  }

  void FindImbalance() {
    const double always_s = world_.most_useful_s() - world_.mean_useful_s();
    const double in_turn_s = world_.ideal_s() - world_.most_useful_s();
    // A rank that waits much itself may be waiting for one that we do not see.
    const RankTimes& busiest = *std::ranges::max_element(world_.ranks(), {}, &RankTimes::useful_s);
    const bool blamable =
        whole_ || !IsLoss(busiest.mpi.late_s + busiest.mpi.unsplit_s - busiest.behind_s, kUneven);
    const bool always = IsLoss(always_s - ChanceOfImbalance(), kUneven);
    const bool in_turn = IsLoss(in_turn_s, kMuch) && in_turn_s > always_s;
    if (!blamable || (!always && !in_turn) || !IsLoss(late_spin_s_ / count(), kUneven / 2)) return;
    v1::Finding& finding =
        findings_.emplace_back(in_turn ? DescribeTurns(world_) : DescribeLateRanks(world_));
    finding.set_id("mpi-imbalance");
    finding.set_cpu_s(late_spin_s_);
  }

  v1::Finding& Add(std::string_view id, std::string_view subject, double seconds) {
    v1::Finding& finding = findings_.emplace_back();
    finding.set_id(std::string(id));
    finding.set_subject(std::string(subject));
    finding.set_owner("caller");
    finding.set_cpu_s(seconds);
    finding.set_wall_s(seconds / count());
    return finding;
  }

  // "Each rank spends 61% of the run in MPI_Send at ..., which was called 1,000 times, with 8 B."
  std::string Evidence(double MpiTime::*kind, std::string_view doing, v1::Finding& finding) const {
    std::string routine;
    const std::string site = LargestSite(world_, kind, finding, &routine);
    std::string text = fmt::format("The average rank spends {} of the run {}, most of all in {}.",
                                   Percent(open_.*kind / count(), world_.run_s()), doing, site);
    const v1::MpiCount* counted = world_.CountOf(routine);
    if (counted == nullptr || counted->calls().count() == 0) return text;
    const v1::MpiCalls calls = CallsOf(*counted);
    return text +
           fmt::format(" That routine is called {}{}.",
                       calls.lower_bound()
                           ? "too often to count"
                           : (calls.estimated() ? "about " : "") + Plural(calls.count(), "time"),
                       calls.sized() == 0 ? ""
                                          : ", typically with " +
                                                Bytes(static_cast<double>(calls.typical_bytes())));
  }

  void AddLatency() {
    v1::Finding& finding = Add(kLatency, "Sending very many small messages", open_.brief_s);
    finding.set_evidence(Evidence(&MpiTime::brief_s, "in brief calls", finding));
    finding.set_change(
        "Send fewer and larger messages: gather the values of several steps, or of several calls, "
        "into one.");
  }

  void AddBandwidth() {
    v1::Finding& finding = Add("mpi-bandwidth", "Moving data between ranks", open_.bulk_s);
    finding.set_evidence(Evidence(&MpiTime::bulk_s, "moving large messages", finding));
    finding.set_change(
        "Move fewer bytes: send only what is needed, less often, or in a smaller type.");
  }

  void AddUnexplained() {
    v1::Finding& finding = Add("sync-spin", kUnexplained, open_.unsplit_s);
    finding.set_evidence(
        Evidence(&MpiTime::unsplit_s, "polling", finding) +
        " We cannot tell whether peers are late, messages are many, or none comes.");
    finding.set_change(
        "Record the job for longer, or with `spinctl record`. That counts the calls, which tells "
        "these apart.");
  }

  const World world_;
  const bool whole_;
  MpiTime open_;  // of the ranks whose spin no other finding explains
  double late_spin_s_ = 0;
  double samples_ = 0;  // of one rank
  size_t open_ranks_ = 0;
  std::vector<v1::Finding> findings_;
};

}  // namespace

std::vector<v1::Finding> DiagnoseRanks(const v1::Profile& profile) {
  std::vector<v1::Finding> findings = RankDoctor(profile).Find();
  for (v1::Finding& finding : findings) {
    finding.set_cpu_s(std::min(finding.cpu_s(), CpuSeconds(profile.time())));
    finding.set_wall_s(std::min(finding.wall_s(), profile.wall_s()));
  }
  return findings;
}

bool IsAboutRanks(const v1::Finding& finding) {
  return finding.id().starts_with("mpi-") || finding.subject() == kUnexplained;
}

void FindMpiFaults(Diagnosis& diagnosis) {
  for (const v1::Finding& finding : DiagnoseRanks(diagnosis.profile())) {
    diagnosis.Add(finding.id(), finding.owner(), 0, 0) = finding;
    if (finding.id() != kLatency) continue;
    // What a binding does for each message, such as pickling, goes with the number of messages.
    MpiSpots spots(diagnosis.profile().stacks());
    Legs legs = diagnosis.OpenLegs();
    std::erase_if(legs, [&](const Leg* leg) { return !spots.At(leg->time.node()).inside; });
    Explain(legs);
  }
}

}  // namespace spind
