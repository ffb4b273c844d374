#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>

#include "daemon/reader/reader_main.h"
#include "daemon/serve/daemon.h"
#include "proto/common/manual.h"
#include "proto/common/unix_socket.h"

namespace {

int Main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == "--reader") return spind::ReaderMain();

  spind::DaemonOptions options{.socket = spind::kDefaultSocket};
  size_t history_mb = options.engine.history_bytes >> 20;
  bool verbose = false;
  CLI::App app(
      "Measures where every thread's time goes: work, spin, runqueue or blocked.\n"
      "It needs root. Ask it with spinctl.",
      "spind");
  app.set_version_flag("--version", "spind " SPIND_VERSION);
  app.add_option("--socket", options.socket, "Listen on this Unix socket")
      ->option_text(std::string("PATH [") + spind::kDefaultSocket + "]");
  app.add_option("--scope-pid", options.engine.scope_pid,
                 "See only this process and its descendants")
      ->check(CLI::Range(1, INT32_MAX))
      ->option_text("PID");
  app.add_option("--history-mb", history_mb, "Memory for the recent history")
      ->check(CLI::Range(1, 65536))
      ->option_text("MB [" + std::to_string(history_mb) + "]");
  app.add_option("--disable", options.engine.disabled_features,
                 "Do without kernel features that `spinctl status` lists")
      ->delimiter(',')
      ->option_text("NAME,...");
  using Counters = spind::EngineOptions::Counters;
  const std::map<std::string, Counters> whens = {{"never", Counters::kNever},
                                                 {"recordings", Counters::kRecordings},
                                                 {"always", Counters::kAlways}};
  app.add_option_function<std::string>(
         "--counters", [&](const std::string& when) { options.engine.counters = whens.at(when); },
         "When to use hardware counters: never, recordings or always")
      ->check(CLI::IsMember(whens))
      ->option_text("WHEN [recordings]");
  app.add_option("--events", options.engine.events_file,
                 "Count these events, not the built-in ones")
      ->option_text("FILE");
  app.add_flag("--verbose", verbose, "Log details, the verifier's among them");
  const CLI::Option* manual = app.add_flag("--man")->group("");
  app.add_option("--lifeline", options.lifeline)->group("");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (manual->count() > 0) {
    fmt::print("{}", spind::ManualPage(app, 8, "measure where every thread's time goes",
                                       ".SH EXIT STATUS\n0 after SIGTERM, SIGINT or SIGHUP; 1 if "
                                       "it cannot start; 2 for wrong arguments.\n"
                                       ".SH SEE ALSO\n.BR spinctl (1)\n"));
    return 0;
  }
  options.engine.history_bytes = history_mb << 20;

  spdlog::set_default_logger(spdlog::stderr_logger_mt("spind"));
  spdlog::set_level(verbose ? spdlog::level::debug : spdlog::level::info);
  return spind::RunDaemon(options);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return Main(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "spind: %s\n", error.what());
    return 1;
  }
}
