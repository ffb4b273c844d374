#include "daemon/serve/daemon.h"

#include <fcntl.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/server_posix.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include <csignal>

#include "daemon/serve/service.h"
#include "proto/common/unix_socket.h"

namespace spind {
namespace {

constexpr int kMaxRequestBytes = 64 << 10;
constexpr int kMaxServingThreads = 1024;

// Must come before the first thread starts, so that all of them block the signals.
Fd CatchStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  signal(SIGPIPE, SIG_IGN);
  signal(SIGCHLD, SIG_DFL);
  return Fd(signalfd(-1, &signals, SFD_CLOEXEC));
}

// Every probe, timer and mapped file is a descriptor.
void RaiseLimits() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Keeps a private daemon away from its client's terminal, signals and pipes. If sudo stands between
// them it would hold on to the terminal, so the daemon leaves a copy of itself and lets sudo end.
void Detach(const Fd& lifeline) {
  const std::optional<ucred> client = PeerOf(lifeline.get());
  if (client && client->pid != getppid()) {
    signal(SIGHUP, SIG_IGN);
    if (fork() > 0) _exit(0);
  }
  setsid();
  const Fd null(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null.get(), stream);
}

void Tell(const Fd& lifeline, std::string_view text) {
  if (lifeline.valid()) send(lifeline.get(), text.data(), text.size(), MSG_NOSIGNAL);
}

std::unique_ptr<grpc::Server> StartServer(Service& service) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxServingThreads));
  builder.RegisterService(&service);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server)
    server->GetHealthCheckService()->SetServingStatus(v1::Spind::service_full_name(), true);
  return server;
}

absl::Status Serve(const DaemonOptions& options, const Fd& lifeline) {
  const Fd signals = CatchStopSignals();
  RaiseLimits();
  RETURN_IF_ERROR(CheckHost());
  const auto listener = Listener::Open(options.socket);
  RETURN_IF_ERROR(listener.status());
  EventLoop loop;
  const auto engine = Engine::Start(loop, options.engine);
  RETURN_IF_ERROR(engine.status());
  Service service(loop, **engine, **listener);
  const std::unique_ptr<grpc::Server> server = StartServer(service);
  if (!server) return absl::InternalError("cannot start the gRPC server");

  loop.Watch((*listener)->fd(), [&] {
    if (Fd connection = (*listener)->Accept(); connection.valid()) {
      grpc::AddInsecureChannelFromFd(server.get(), connection.Release());
    }
  });
  loop.Watch(signals.get(), [&] { loop.Stop(); });
  if (lifeline.valid()) loop.Watch(lifeline.get(), [&] { loop.Stop(); });
  Tell(lifeline, kLifelineReady);
  spdlog::info("listening on {}", options.socket);
  loop.Run();

  service.Close();
  server->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(100));
  return absl::OkStatus();
}

}  // namespace

int RunDaemon(const DaemonOptions& options) {
  Fd lifeline;
  absl::Status status;
  if (!options.lifeline.empty()) {
    lifeline = ConnectTo(options.lifeline);
    if (lifeline.valid()) {
      Detach(lifeline);
    } else {
      status = SystemError("cannot reach the client that started this daemon");
    }
  }
  if (status.ok()) status = Serve(options, lifeline);
  if (status.ok()) return 0;
  fmt::print(stderr, "spind: {}\n", MessageOf(status));
  Tell(lifeline, MessageOf(status));
  return 1;
}

}  // namespace spind
