#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/sinks/systemd_sink.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <CLI/CLI.hpp>

#include "absl/strings/ascii.h"
#include "daemon/reader/reader_main.h"
#include "daemon/serve/check_config.h"
#include "daemon/serve/daemon.h"
#include "lib/base/manual.h"
#include "lib/base/standard_streams.h"

namespace {

constexpr const char* kManualEnd = R"(.SH FILES
.TP
/etc/spind/spind.toml
The service's settings. Its comments describe each one.
.TP
/var/lib/spind/jobs
The service's saved jobs.
.SH EXIT STATUS
0 after SIGTERM, SIGINT or SIGHUP; 1 if it cannot start, or the settings are wrong; 2 for wrong
arguments.
.SH SEE ALSO
.BR spinctl (1)
)";

void AddAddress(CLI::App& app, const std::string& name, std::optional<spind::HostPort>& into,
                const std::string& help) {
  const auto parse = [name, &into](const std::string& text) {
    const auto address = spind::HostPort::Parse(text);
    if (!address.ok()) throw CLI::ValidationError(name, spind::MessageOf(address.status()));
    into = *address;
  };
  app.add_option_function<std::string>(name, parse, help)->option_text("HOST:PORT");
}

void AddSettings(CLI::App& app, spind::Config& config) {
  app.add_option("--socket", config.socket, "Listen on this Unix socket")
      ->option_text("PATH [" + config.socket + "]");
  app.add_option("--scope-pid", config.engine.scope_pid,
                 "See only this process and its descendants")
      ->check(CLI::Range(1, INT32_MAX))
      ->option_text("PID");
  app.add_option("--state-dir", config.state_dir, "Save finished jobs here")->option_text("DIR");
  AddAddress(app, "--metrics", config.metrics, "Serve Prometheus metrics of every job");
  AddAddress(app, "--listen", config.listen, "Answer other machines, over TLS");
  app.add_option("--tls-dir", config.tls_dir, "Has ca.pem, cert.pem and key.pem")
      ->option_text("DIR [" + config.tls_dir + "]");
  app.add_option_function<std::vector<std::string>>(
         "--monitor",
         [&config](const std::vector<std::string>& names) {
           for (const std::string& name : names) config.monitors[absl::AsciiStrToLower(name)] = {0};
         },
         "A certificate with this DNS name may see every job")
      ->delimiter(',')
      ->option_text("NAME");
  app.add_option("--history-mb", config.engine.history_mb, "Memory for the recent history")
      ->check(CLI::Range(1, 65536))
      ->option_text("MB [" + std::to_string(config.engine.history_mb) + "]");
  app.add_option("--disable", config.engine.disabled_features,
                 "Do without kernel features that `spinctl status` lists")
      ->delimiter(',')
      ->option_text("NAME,...");
  app.add_option("--counters", config.engine.counters,
                 "When to use hardware counters: never, recordings or always")
      ->check(CLI::IsMember({"never", "recordings", "always"}))
      ->option_text("WHEN [recordings]");
  app.add_option("--events", config.engine.events_file, "Count these events, not the built-in ones")
      ->option_text("FILE");
}

// systemd says which stream it has connected to the journal.
bool LogsToJournal() {
  struct stat stream {};
  const char* journal = getenv("JOURNAL_STREAM");
  return journal != nullptr && fstat(STDERR_FILENO, &stream) == 0 &&
         fmt::format("{}:{}", stream.st_dev, stream.st_ino) == journal;
}

int Fail(const absl::Status& status) {
  fmt::print(stderr, "spind: {}\n", spind::MessageOf(status));
  return 1;
}

int Main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == "--reader") return spind::ReaderMain();

  spind::Config config;
  std::string file;
  std::string lifeline;
  CLI::App app(
      "Measures where every thread's time goes: work, spin, runqueue or blocked.\n"
      "It needs root. Ask it with spinctl.",
      "spind");
  app.set_version_flag("--version", "spind " SPIND_VERSION);
  app.add_option("--config", file, "Read settings from this TOML file. Options override them")
      ->option_text("FILE");
  const CLI::Option* check = app.add_option("--check-config", "Check the settings, and stop")
                                 ->expected(0, 1)
                                 ->option_text(fmt::format("[FILE, or {}]", spind::kDefaultConfig));
  AddSettings(app, config);
  const CLI::Option* verbose =
      app.add_flag("--verbose")->description("Log details, the verifier's among them");
  const CLI::Option* manual = app.add_flag("--man")->group("");
  app.add_option("--lifeline", lifeline)->group("");
  try {
    app.parse(argc, argv);
    if (*check && !check->as<std::string>().empty()) file = check->as<std::string>();
    if (*check && file.empty()) file = spind::kDefaultConfig;
    if (const std::string path = file; !path.empty()) {
      const auto loaded = spind::LoadConfig(path);
      if (!loaded.ok()) return Fail(loaded.status());
      config = *loaded;
      app.parse(argc, argv);
      file = path;
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (*manual) {
    fmt::print("{}",
               spind::ManualPage(app, 8, "measure where every thread's time goes", kManualEnd));
    return 0;
  }
  if (*check) {
    if (const absl::Status status = spind::CheckConfig(config); !status.ok()) return Fail(status);
    fmt::print("{} is in order: TLS on {}, metrics on {}, {} monitor(s), jobs kept {} days\n", file,
               config.listen ? config.listen->Text() : "no port",
               config.metrics ? config.metrics->Text() : "no port", config.monitors.size(),
               config.keep_days);
    return 0;
  }
  spdlog::set_default_logger(LogsToJournal() ? spdlog::systemd_logger_mt("spind")
                                             : spdlog::stderr_logger_mt("spind"));
  spdlog::set_level(*verbose ? spdlog::level::debug : spdlog::level::info);
  return spind::RunDaemon(config, lifeline);
}

}  // namespace

int main(int argc, char** argv) {
  spind::ReserveStandardStreams();
  try {
    return Main(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "spind: %s\n", error.what());
    return 1;
  }
}
