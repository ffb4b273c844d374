#include "daemon/serve/health.h"

namespace spind {
namespace {

Health::Response HealthOf(const std::string& service) {
  Health::Response response;
  response.set_status(service.empty() || service == v1::Spind::service_full_name()
                          ? Health::Response::SERVING
                          : Health::Response::SERVICE_UNKNOWN);
  return response;
}

}  // namespace

grpc::Status Health::Check(grpc::ServerContext* /*context*/, const Request* request,
                           Response* response) {
  *response = HealthOf(request->service());
  if (response->status() == Response::SERVING) return grpc::Status::OK;
  return {grpc::StatusCode::NOT_FOUND, "there is no such service. Ask about spind.v1.Spind"};
}

grpc::Status Health::Watch(grpc::ServerContext* context, const Request* request,
                           grpc::ServerWriter<Response>* writer) {
  return service_.Serve(*context, RateLimiter::kStream, [&](const Caller& /*caller*/) {
    writer->Write(HealthOf(request->service()));
    return service_.Sleep(*context, Instant::max());
  });
}

}  // namespace spind
