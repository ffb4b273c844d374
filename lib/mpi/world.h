#pragma once

#include <map>
#include <vector>

#include "spind/v1/profile.pb.h"

namespace spind {

// Some time in MPI, by what it was for. What the last three leave over is also moving data.
struct MpiTime {
  void Add(const MpiTime& more);
  double moving_s() const { return std::max(0.0, seconds - late_s - unsplit_s); }

  double seconds = 0;
  double late_s = 0;
  double unsplit_s = 0;
  double brief_s = 0;  // in many small messages
  double bulk_s = 0;   // in large ones
};

struct RankTimes {
  struct AtPlace {
    uint32_t place;
    MpiTime time;  // outside MPI, it has only `seconds`
    float polls_s;
    float awaited_s;
  };

  const v1::RankDetail* detail;  // of its longest life, if it was launched several times
  std::vector<AtPlace> places;
  double useful_s = 0;
  MpiTime mpi;               // without MPI_Init and MPI_Finalize
  double late_at_end_s = 0;  // in MPI_Finalize
  double behind_s = 0;  // the time in long calls for which a peer on its node was seen to be late
  double spin_s = 0;
  double thread_work_s = 0;
};

// The ranks of one MPI job, with their time in MPI split by its causes.
class World {
 public:
  // If the ranks come from launches of several sizes, those of the size with most time are kept.
  explicit World(const v1::MpiDetail& detail);

  const std::vector<RankTimes>& ranks() const { return ranks_; }  // in order
  const v1::MpiPlace& place(uint32_t index) const {
    return detail_.places(static_cast<int>(index));
  }
  size_t places() const { return detail_.places_size(); }
  // Null if the routine's calls were not counted.
  const v1::MpiCount* CountOf(std::string_view routine) const;

  uint32_t launched() const { return launched_; }
  // How many ranks are known to be missing.
  size_t missing() const;
  // Whether several launches ran at once. A rank's number then comes several times.
  bool mixed() const { return mixed_; }

  double run_s() const { return run_s_; }
  double mean_useful_s() const { return mean_useful_s_; }
  double most_useful_s() const { return most_useful_s_; }
  // How long the run would take if messages took no time. For this long, the path is outside MPI.
  double ideal_s() const { return ideal_s_; }

 private:
  enum class Pace { kUnknown, kBrief, kLong };
  struct SiteKind {
    Pace pace = Pace::kUnknown;
    bool bulk = false;
  };

  std::vector<const v1::RankDetail*> ChooseLaunch();
  std::vector<SiteKind> JudgeSites(const std::vector<const v1::RankDetail*>& lives) const;
  void AddLife(const v1::RankDetail& life, double scale, const std::vector<SiteKind>& kinds);
  void SettleLateness(RankTimes& rank, double others_useful_s) const;

  const v1::MpiDetail& detail_;
  uint32_t launched_ = 0;
  bool mixed_ = false;
  std::vector<RankTimes> ranks_;
  double run_s_ = 0;
  double mean_useful_s_ = 0;
  double most_useful_s_ = 0;
  double ideal_s_ = 0;
};

// The counts, with their bytes and their typical size.
v1::MpiCalls CallsOf(const v1::MpiCount& count);

// Groups the ranks that spend their time alike.
void AddGroups(const World& world, v1::Mpi& mpi);

}  // namespace spind
