#pragma once

#include <condition_variable>

#include "daemon/engine/engine.h"
#include "daemon/serve/listener.h"
#include "spind/v1/service.grpc.pb.h"

namespace spind {

// The RPCs. They run on gRPC's threads, and touch the engine only by posting to its event loop.
class Service final : public v1::Spind::Service {
 public:
  Service(const EventLoop& loop, Engine& engine, const Listener& listener)
      : mailbox_(loop.mailbox()), engine_(engine), listener_(listener) {}

  // The event loop has stopped, so calls must give up waiting for it.
  void Close();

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

 private:
  struct Stop {
    uid_t owner;
    bool asked = false;
  };

  absl::StatusOr<uid_t> Caller(const grpc::ServerContext& context) const;
  absl::StatusOr<Selection> Select(const grpc::ServerContext& context, const v1::Target& target);
  absl::Status StreamProfiles(const grpc::ServerContext& context, const v1::WatchRequest& request,
                              grpc::ServerWriter<v1::Profile>& writer);
  absl::Status RecordTarget(const grpc::ServerContext& context, const v1::RecordRequest& request,
                            grpc::ServerWriter<v1::RecordResponse>& writer);

  // Runs `ask` on the event loop, and waits for the reply that it gives.
  template <typename T>
  absl::StatusOr<T> Await(absl::AnyInvocable<void(Engine::Reply<T>)> ask);
  template <typename Function>
  auto OnLoop(Function function);
  // Returns early, with an error, if the call is cancelled; and without one if `done` holds.
  absl::Status Sleep(const grpc::ServerContext& context, Instant until,
                     const std::function<bool()>& done);

  std::shared_ptr<Mailbox> mailbox_;
  Engine& engine_;
  const Listener& listener_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool closed_ = false;
  absl::flat_hash_map<RecordingId, Stop> stops_;
};

}  // namespace spind
