#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "client/connection/route.h"
#include "client/views/call_tree.h"
#include "lib/base/status.h"
#include "spind/v1/queries.pb.h"

namespace spinctl {

struct Options {
  bool HasTarget() const { return target.pid() != 0 || !target.job().empty(); }

  Route route;
  bool json = false;
  spind::v1::Target target;
  std::vector<std::string> files;
  std::string output;
  double since_s = 0;
  std::optional<double> from_s;
  std::optional<double> to_s;
  bool all = false;
  bool brief = false;
  bool full = false;
  bool path = false;
  bool regions = false;
  std::string user;
  std::string by;
  std::string prometheus;
  std::vector<std::string> jobs;  // to compare
  bool previous = false;
  double shortest_s = 60;  // of a job that the epilog reports on
  bool save = false;
  double duration_s = 0;
  double window_s = 0;
  double interval_s = 0;
  bool once = false;
  int runs = 5;
  double budget_s = 0;
  std::vector<std::map<std::string, std::string>> tries;
  std::vector<std::string> timed;
  std::string function;
  std::vector<std::string> places;  // where to look for sources or debug files
  TreeOptions tree;
  std::string format;
  std::vector<std::string> command;
};

absl::Status Top(const Options& given);
absl::Status Record(const Options& options);
absl::Status Report(const Options& options);
absl::Status Why(const Options& options);
absl::Status Mpi(const Options& options);
absl::Status Calls(const Options& options);
absl::Status Ps(const Options& options);
absl::Status Tree(const Options& options);
absl::Status Annotate(const Options& options);
absl::Status Symbolize(const Options& options);
absl::Status Export(const Options& options);
absl::Status Diff(const Options& options);
absl::Status Save(const Options& options);
absl::Status Jobs(const Options& options);
absl::Status Epilog(const Options& options);
absl::Status Status(const Options& options);

// These return the command's exit status, or die of the signal that killed it.
int Run(const Options& options);
int Tune(const Options& options);
int RunPs(const Options& options);

// Prints one line on standard error.
void Say(std::string_view message);

}  // namespace spinctl
