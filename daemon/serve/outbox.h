#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/server_interceptor.h>

#include <list>
#include <mutex>

#include "daemon/base/types.h"
#include "daemon/serve/connections.h"

namespace spind {

// Limits the calls that wait for their callers, since each holds a thread. These are unread answers
// of any service, and reflection streams. A few of a caller's answers may wait for ever, since a
// scheduler can suspend a client along with its job. Any thread may call the outbox.
class Outbox {
 public:
  explicit Outbox(const Connections& connections) : connections_(connections) {}

  // The server that takes this must not outlive the outbox.
  std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface> Watcher();

  // Ends the oldest calls of each caller that has too many waiting. Call it every few seconds.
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

  const Connections& connections_;
  std::mutex mutex_;
  // The newest first.
  std::list<Answer> answers_;
  std::list<Answer> reflections_;
};

}  // namespace spind
