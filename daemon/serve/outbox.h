#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/server_interceptor.h>

#include <list>
#include <mutex>

#include "daemon/base/types.h"
#include "daemon/serve/listener.h"

namespace spind {

// The answers that are on their way, of every service. Each holds a thread and its bytes until the
// caller reads it. A few may wait for ever, since a scheduler can suspend a client along with its
// job. Any thread may call.
class Outbox {
 public:
  explicit Outbox(const Listener& listener) : listener_(listener) {}

  // The server that takes this must not outlive the outbox.
  std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> Watcher();

  // Ends the calls that have waited longest, while too many have. Call it every few seconds.
  void Sweep(Instant now);

 private:
  class Interceptor;
  class Factory;

  struct Answer {
    grpc::ServerContextBase* context;
    size_t bytes;
    Instant since;
    bool dropped = false;
  };

  const Listener& listener_;
  std::mutex mutex_;
  std::list<Answer> answers_;  // the newest first
};

}  // namespace spind
