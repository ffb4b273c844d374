#include "daemon/serve/daemon.h"

#include <fcntl.h>
#include <malloc.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>

#include <csignal>

#include "daemon/base/priority.h"
#include "daemon/collect/host.h"
#include "daemon/serve/check_config.h"
#include "daemon/serve/listener.h"
#include "daemon/serve/metrics.h"
#include "daemon/serve/metrics_port.h"
#include "daemon/serve/reception.h"
#include "daemon/serve/tcp.h"
#include "lib/base/unix_socket.h"

namespace spind {
namespace {

// Must come before the first thread starts, so that all of them block the signals. The readers
// inherit the mask.
//
// A private daemon is one of its job's processes, and a scheduler signals them all at the time
// limit. The daemon must outlive the job to report on it, so it stops only when its client goes.
Fd CatchStopSignals(bool is_private) {
  sigset_t signals;
  sigemptyset(&signals);
  if (!is_private) {
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, number);
  }
  sigset_t blocked = signals;
  if (is_private) sigfillset(&blocked);
  // Sanitizers handle these. A fault ends a process even if it blocks them.
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, number);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
  signal(SIGPIPE, SIG_IGN);
  signal(SIGCHLD, SIG_DFL);
  return Fd(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
}

// Every probe, timer and mapped file is a descriptor. Before Linux 5.11, maps count as locked
// memory.
void RaiseLimits() {
  for (const auto resource : {RLIMIT_NOFILE, RLIMIT_MEMLOCK}) {
    rlimit limit{};
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
  }
}

// Keeps a private daemon away from its client's terminal, signals and pipes. If sudo started the
// daemon, sudo would hold on to the terminal. So the daemon forks, and the parent exits to let sudo
// end.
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

// This runs on the event loop, so that systemd restarts a daemon whose loop is stuck.
void FeedWatchdog(EventLoop& loop) {
  uint64_t microseconds = 0;
  if (sd_watchdog_enabled(0, &microseconds) <= 0) return;
  sd_notify(0, "WATCHDOG=1");
  loop.After(std::chrono::microseconds(microseconds / 4), [&loop] { FeedWatchdog(loop); });
}

// Gives freed memory back to the system. Otherwise the daemon would stay at its peak size for good.
void ReturnMemory(EventLoop& loop) {
  malloc_trim(0);
  loop.After(std::chrono::seconds(30), [&] { ReturnMemory(loop); });
}

absl::StatusOr<std::vector<Fd>> OpenTlsPort(const Config& config) {
  if (!config.listen) return std::vector<Fd>();
  // Either wildcard stands for both IPv6 and IPv4, as far as the node has them.
  const std::string& host = config.listen->host;
  const bool wildcard = host == "0.0.0.0" || host == "::";
  auto sockets = ListenOnTcp({wildcard ? "::" : host, config.listen->port});
  if (wildcard && !sockets.ok()) sockets = ListenOnTcp({"0.0.0.0", config.listen->port});
  if (sockets.ok()) return sockets;
  return absl::InvalidArgumentError(MessageOf(sockets.status()) +
                                    ". Choose another address with --listen");
}

absl::Status Serve(const Config& config, const Fd& lifeline) {
  const Fd signals = CatchStopSignals(lifeline.valid());
  RaiseLimits();
  mallopt(M_ARENA_MAX, 4);  // the default is eight for each CPU
  RETURN_IF_ERROR(CheckPorts(config));
  RETURN_IF_ERROR(CheckHost());
  const auto listener = Listener::Open(config.socket);
  RETURN_IF_ERROR(listener.status());
  const auto store = JobStore::Open({config.state_dir, config.keep_days, config.keep_mb});
  RETURN_IF_ERROR(store.status());
  const auto tls = UsesTls(config) ? std::make_unique<TlsWatcher>(config.tls_dir) : nullptr;
  const auto tls_sockets = OpenTlsPort(config);
  RETURN_IF_ERROR(tls_sockets.status());
  EventLoop loop;
  EngineOptions options = config.engine;
  options.follows_jobs = !lifeline.valid();
  options.keeps_meters = config.metrics.has_value();
  const auto engine = Engine::Start(loop, options, **store);
  RETURN_IF_ERROR(engine.status());

  EngineProxy proxy(loop, **engine);
  RateLimiter limiter;
  Connections connections;
  const auto authenticator = std::make_shared<Authenticator>(config, connections, tls.get());
  Backend backend{proxy, **store, *authenticator, limiter};
  InitGrpc();
  Reception::Doors doors{(*listener)->fd()};
  for (const Fd& socket : *tls_sockets) doors.tls_sockets.push_back(socket.get());
  if (config.listen) doors.tls = TlsCredentials(*tls, authenticator);
  const Reception reception(std::move(doors), connections, backend);
  Metrics source(proxy, **store, limiter, tls.get(), config.metrics_show_names);
  absl::StatusOr<std::unique_ptr<MetricsPort>> metrics(nullptr);
  if (config.metrics) metrics = MetricsPort::Open(config, tls.get(), [&] { return source.Text(); });

  loop.Watch(signals.get(), [&] {
    if (signalfd_siginfo signal{}; read(signals.get(), &signal, sizeof(signal)) <= 0) return;
    sd_notify(0, "STOPPING=1");
    (*engine)->job_saver().SaveAll([&] { loop.Stop(); });
  });
  if (lifeline.valid()) loop.Watch(lifeline.get(), [&] { loop.Stop(); });
  if (metrics.ok()) {
    Tell(lifeline, kLifelineReady);
    spdlog::info("listening on {}{}{}", config.socket,
                 config.listen ? ", with TLS on " + config.listen->Text() : "",
                 config.metrics ? ", and for metrics on " + config.metrics->Text() : "");
    sd_notify(0, "READY=1");
    FeedWatchdog(loop);
    ReturnMemory(loop);
    SetPriority(Priority::kUrgent);
    loop.Run();
  }
  proxy.Close();
  return metrics.status();
}

}  // namespace

int RunDaemon(const Config& config, const std::string& lifeline_socket) {
  Fd lifeline;
  if (!lifeline_socket.empty()) {
    lifeline = ConnectTo(lifeline_socket);
    if (!lifeline.valid()) return 1;  // the client has gone, so there is nobody to tell
    Detach(lifeline);
  }
  const absl::Status status = Serve(config, lifeline);
  if (status.ok()) return 0;
  fmt::print(stderr, "spind: {}\n", MessageOf(status));
  Tell(lifeline, MessageOf(status));
  return 1;
}

}  // namespace spind
