#pragma once

#include <functional>
#include <memory>
#include <string>

#include "client/connection/credentials.h"
#include "spind/v1/queries.pb.h"

namespace spinctl {

// A connection to one daemon. Errors come back as sentences for the user.
class Connection {
 public:
  // Returns kUnavailable if no daemon listens there.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(const std::string& socket);
  // The connection is made at the first call, not here.
  static std::unique_ptr<Connection> Dial(const spind::HostPort& address,
                                          const Credentials& credentials, double timeout_s);
  ~Connection();

  absl::StatusOr<spind::v1::Status> GetStatus();
  absl::StatusOr<spind::v1::Profile> GetProfile(const spind::v1::GetProfileRequest& request);
  absl::StatusOr<spind::v1::JobList> ListJobs(const spind::v1::ListJobsRequest& request);

  // Cancels a GetProfile that is running on another thread, and all later ones.
  void Interrupt();

  // Passes on profiles until the stream ends, or `on_profile` returns false.
  absl::Status Watch(const spind::v1::WatchRequest& request,
                     const std::function<bool(const spind::v1::Profile&)>& on_profile);

  // One recording at a time. It has begun when StartRecording returns. Any thread may stop it.
  // With `from_exec`, the profile leaves out what the target does before its next exec.
  absl::Status StartRecording(const spind::v1::RecordRequest& request, bool from_exec = false);
  // What the daemon said as the recording began.
  const std::vector<std::string>& notes() const { return notes_; }
  void StopRecording();
  absl::StatusOr<spind::v1::Profile> AwaitRecording();

 private:
  struct State;
  explicit Connection(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
  std::vector<std::string> notes_;
};

}  // namespace spinctl
