#pragma once

#include "daemon/serve/service.h"
#include "grpc/health/v1/health.grpc.pb.h"

namespace spind {

// Serves gRPC's health protocol. We do not use the library's own implementation: its threads wake
// four times a second, which takes half of an idle daemon's budget.
class Health final : public grpc::health::v1::Health::Service {
 public:
  using Request = grpc::health::v1::HealthCheckRequest;
  using Response = grpc::health::v1::HealthCheckResponse;

  explicit Health(spind::Service& service) : service_(service) {}

  grpc::Status Check(grpc::ServerContext* context, const Request* request,
                     Response* response) override;
  grpc::Status Watch(grpc::ServerContext* context, const Request* request,
                     grpc::ServerWriter<Response>* writer) override;

 private:
  spind::Service& service_;
};

}  // namespace spind
