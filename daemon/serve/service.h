#pragma once

#include "daemon/serve/authenticator.h"
#include "daemon/serve/engine_proxy.h"
#include "daemon/serve/rate_limiter.h"
#include "spind/v1/service.grpc.pb.h"

namespace spind {

// What the services of all the daemon's servers share.
struct Backend {
  struct Stop {
    std::string owner;
    bool asked = false;
  };

  EngineProxy& proxy;
  const JobStore& store;
  Authenticator& authenticator;
  RateLimiter& limiter;
  absl::flat_hash_map<RecordingId, Stop> stops;  // guarded by the proxy's lock
};

// The RPCs. They run on gRPC's threads.
class Service final : public v1::Spind::Service {
 public:
  explicit Service(Backend& backend)
      : proxy_(backend.proxy),
        store_(backend.store),
        authenticator_(backend.authenticator),
        limiter_(backend.limiter),
        stops_(backend.stops) {}

  grpc::Status GetProfile(grpc::ServerContext* context, const v1::GetProfileRequest* request,
                          v1::Profile* response) override;
  grpc::Status Watch(grpc::ServerContext* context, const v1::WatchRequest* request,
                     grpc::ServerWriter<v1::Profile>* writer) override;
  grpc::Status Record(grpc::ServerContext* context, const v1::RecordRequest* request,
                      grpc::ServerWriter<v1::RecordResponse>* writer) override;
  grpc::Status StopRecording(grpc::ServerContext* context, const v1::StopRecordingRequest* request,
                             v1::StopRecordingResponse* response) override;
  grpc::Status GetStatus(grpc::ServerContext* context, const v1::GetStatusRequest* request,
                         v1::Status* response) override;
  grpc::Status ListJobs(grpc::ServerContext* context, const v1::ListJobsRequest* request,
                        v1::JobList* response) override;

 private:
  friend class Health;

  // Every RPC but StopRecording goes through this.
  grpc::Status Serve(const grpc::ServerContext& context, RateLimiter::Kind kind,
                     const std::function<absl::Status(const Caller&)>& serve);
  // Prepares a profile for sending. Returns how long the caller must wait for the next one.
  absl::StatusOr<Nanos> Finish(const Caller& caller, bool with_stacks, v1::Profile& profile,
                               uint32_t condense_to = 0);
  Nanos Charge(const Caller& caller, size_t bytes);

  absl::StatusOr<Selection> Select(const Caller& caller, const v1::Target& target);
  absl::StatusOr<v1::Profile> Query(const Caller& caller, const v1::GetProfileRequest& request);
  absl::Status StreamProfiles(const grpc::ServerContext& context, const Caller& caller,
                              const v1::WatchRequest& request,
                              grpc::ServerWriter<v1::Profile>& writer);
  // The id is 0 if the request has no patterns.
  absl::StatusOr<Timings::Started> StartTiming(const Selection& selection,
                                               const v1::RecordRequest& request, bool from_exec);
  absl::Status RecordTarget(const grpc::ServerContext& context, const Caller& caller,
                            const v1::RecordRequest& request,
                            grpc::ServerWriter<v1::RecordResponse>& writer);

  // Returns early with an error if the call is cancelled, and early with OK if `done` holds.
  absl::Status Sleep(const grpc::ServerContext& context, Instant until,
                     const std::function<bool()>& done = nullptr);

  EngineProxy& proxy_;
  const JobStore& store_;
  Authenticator& authenticator_;
  RateLimiter& limiter_;
  absl::flat_hash_map<RecordingId, Backend::Stop>& stops_;
};

}  // namespace spind
