#pragma once

#include <atomic>
#include <thread>

#include "daemon/base/blocking_pool.h"
#include "daemon/serve/rpc_server.h"

namespace spind {

// Accepts callers, on a thread of its own. Each origin has its own gRPC server while it is
// connected. A server that runs out of memory ends any of its calls, so origins cannot share one.
class Reception {
 public:
  // The sockets are listening, and must outlive the reception.
  struct Doors {
    int unix_socket;
    std::vector<int> tls_sockets;
    std::shared_ptr<grpc::ServerCredentials> tls;
  };

  Reception(Doors doors, Connections& connections, Backend& backend);
  ~Reception();
  Reception(const Reception&) = delete;
  Reception& operator=(const Reception&) = delete;

 private:
  void Watch(int socket);
  void Accept(int socket);
  void Sweep();
  void Retire(std::unique_ptr<RpcServer> server);

  const Doors doors_;
  Connections& connections_;
  Backend& backend_;
  Outbox outbox_;
  EventLoop loop_;
  std::atomic<size_t> retiring_count_ = 0;
  BlockingPool retiring_;
  std::map<Origin, std::unique_ptr<RpcServer>> servers_;
  std::thread thread_;
};

}  // namespace spind
