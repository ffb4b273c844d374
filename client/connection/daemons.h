#pragma once

#include <set>

#include "client/connection/connection.h"

namespace spinctl {

// The daemons that a command is for. We ask them all at once, and join their answers. The joined
// answer names any daemon that failed. A query fails only if every daemon fails.
class Daemons {
 public:
  // Returns kUnavailable if no daemon listens on the socket.
  static absl::StatusOr<std::unique_ptr<Daemons>> Open(const Route& route);

  bool several() const { return members_.size() > 1; }

  absl::StatusOr<spind::v1::StatusList> GetStatuses();
  // If `host` names one of the nodes, only that node is asked.
  absl::StatusOr<spind::v1::Profile> GetProfile(const spind::v1::GetProfileRequest& request,
                                                const std::string& host = "");
  absl::StatusOr<spind::v1::JobList> ListJobs(const spind::v1::ListJobsRequest& request);

  // The rest are as in Connection.
  void Interrupt();
  absl::Status Watch(const spind::v1::WatchRequest& request,
                     const std::function<bool(const spind::v1::Profile&)>& on_profile);
  // Returns what the daemons want the user to know now.
  absl::StatusOr<std::set<std::string>> StartRecording(const spind::v1::RecordRequest& request);
  void StopRecording();
  absl::StatusOr<spind::v1::Profile> AwaitRecording();

 private:
  struct Member {
    std::string host;  // empty for the socket
    std::unique_ptr<Connection> connection;
    absl::Status recording;
  };
  template <typename T>
  struct Answers {
    std::vector<spind::v1::Node> nodes;
    std::vector<T> values;  // of the nodes that have no error
  };

  template <typename T>
  absl::StatusOr<Answers<T>> AskAll(const std::function<absl::StatusOr<T>(Member&)>& ask);
  absl::StatusOr<spind::v1::Profile> Join(
      absl::StatusOr<Answers<spind::v1::Profile>> answers) const;

  std::vector<Member> members_;
};

}  // namespace spinctl
