#pragma once

#include "daemon/engine/queries.h"
#include "daemon/jobs/meters.h"

namespace spind {

// Diagnoses schedulers' jobs when they are due, and saves them.
class JobSaver {
 public:
  using Save = std::function<void(PartNumber, v1::Profile)>;

  // The findings go to `meters`, unless that is null.
  JobSaver(Loop& loop, CutScheduler& cuts, JobTracker& jobs, Queries& queries, Meters* meters,
           Save save);

  // For shutting down: saves every job as it stands, and then runs `done`.
  void SaveAll(Task done);

 private:
  void Review(const JobTracker::Review& review);
  void KeepFindings(const v1::Profile& profile, JobTracker::Part& part);

  Loop& loop_;
  CutScheduler& cuts_;
  JobTracker& jobs_;
  Queries& queries_;
  Meters* meters_;
  Save save_;
  int saves_under_way_ = 0;
  bool closing_ = false;
};

}  // namespace spind
