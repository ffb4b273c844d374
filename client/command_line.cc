#include "client/command_line.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "absl/strings/ascii.h"
#include "client/completion.h"
#include "client/input/settings.h"
#include "client/option_kinds.h"
#include "lib/base/manual.h"
#include "lib/base/unix_socket.h"

namespace spinctl {
namespace {

constexpr int kFailure = 1;
constexpr int kUsage = 2;

constexpr const char* kAbout =
    R"(Shows where a job's threads spend their time: work, spin (busy-waiting),
runqueue (waiting for a CPU) or blocked.
)";

constexpr const char* kExamples = R"(Examples:
  spinctl run -- python3 solve.py      profile a command; needs no daemon
  spinctl top --pid 4242               watch a job that is running
  spinctl record --pid 4242 --duration 10s -o job.spind
  spinctl report job.spind
  spinctl why job.spind                what the job waited for
  spinctl annotate job.spind --function solve
  spinctl run --time solve -- ./model  count and time its calls
  spinctl report --job 81234 --host 'node[01-16]'
  spinctl mpi --job 81234              efficiencies, late ranks and call sites
  spinctl diff --job 81234 --previous  is it slower than last time, and why?
  spinctl jobs --since 7d --by finding what could be won back
  spinctl tune -- python3 solve.py     try the advice, and measure it

`spinctl COMMAND --help` has each command's options.)";

constexpr const char* kManualEnd = R"(.SH TIMES
A TIME is written 90, 90s, 1m30s or 00:01:30. \-\-since also takes today, yesterday and dates.
.SH ENVIRONMENT
NO_COLOR turns colour off. Outside a UTF-8 locale, only ASCII is printed.
.SH EXIT STATUS
.TP
0
Success.
.TP
1
Failure, with one line on standard error.
.TP
2
Wrong arguments.
.TP
125, 126, 127
A command could not be profiled, executed or found. Otherwise run, tune and ps pass its status on.
.SH SEE ALSO
.BR spind (8)
)";

class Parser {
 public:
  Parser() : app_(kAbout, "spinctl") {
    app_.set_version_flag("--version", "spinctl " SPIND_VERSION);
    app_.require_subcommand(0, 1);
    app_.get_formatter()->column_width(22);
    app_.get_formatter()->label("SUBCOMMAND", "COMMAND");
    AddCommon(app_);
    AddRun();
    AddTop();
    AddRecord();
    AddReport();
    AddWhy();
    AddMpi();
    AddSource(Add("calls", "List timed functions, and BLAS and LAPACK calls", Calls));
    AddTree();
    AddAnnotate();
    AddSymbolize();
    AddPs();
    AddExport();
    AddSave();
    AddDiff();
    AddTune();
    AddJobs();
    AddEpilog();
    Add("status", "Show what the daemon sees, and what this kernel lacks", Status);
    app_.add_subcommand("completion", "Print completions for a shell")
        ->group("Commands")
        ->add_option("SHELL", shell_, "bash or zsh")
        ->required()
        ->check(CLI::IsMember({"bash", "zsh"}))
        ->option_text(" ");
    app_.add_flag("--man", wants_manual_)->group("");
    app_.footer(kExamples);
  }

  int Execute(int argc, char** argv) {
    // All that follows -- belongs to the user's command, whatever it looks like.
    char** dashes = std::find(argv, argv + argc, std::string_view("--"));
    const bool has_command = std::any_of(argv, dashes, [](std::string_view word) {
      return word == "run" || word == "tune" || word == "ps";
    });
    try {
      app_.parse(has_command ? static_cast<int>(dashes - argv) : argc, argv);
    } catch (const CLI::ParseError& error) {
      return error.get_exit_code() == 0 ? app_.exit(error) : Misuse(error.what());
    }
    if (wants_manual_ || !shell_.empty()) {
      const std::string text =
          wants_manual_ ? spind::ManualPage(app_, 1, "show where a job's threads spend their time",
                                            kManualEnd)
                        : Completions(app_, shell_);
      return std::fputs(text.c_str(), stdout) < 0 ? kFailure : 0;
    }
    if (app_.get_subcommands().empty()) {
      std::fputs(app_.help().c_str(), stderr);
      return kUsage;
    }
    CLI::App* command = app_.get_subcommands().front();
    if (options_.from_s && options_.to_s && *options_.from_s >= *options_.to_s)
      return Misuse("--to must be later than --from");
    if (command->get_name() == "ps" && dashes != argv + argc) {
      if (options_.HasTarget() || !options_.files.empty())
        return Misuse("ps takes a saved profile, --pid, --job or a command, but only one");
      runners_[command] = RunPs;
    }
    if (const std::string problem = CheckTarget(*command); !problem.empty()) return Misuse(problem);
    if (const auto runner = runners_.find(command); runner != runners_.end()) {
      const std::string& name = command->get_name();
      options_.command = command->remaining();
      const bool bare = !options_.command.empty();
      if (dashes != argv + argc)
        options_.command.insert(options_.command.end(), dashes + (bare ? 0 : 1), argv + argc);
      if (options_.command.empty())
        return Misuse(
            fmt::format("{0} needs a command, as in `spinctl {0} -- python3 solve.py`", name));
      if (bare && options_.command[0].starts_with('-'))
        return Misuse(name + " has no option " + options_.command[0]);
      return runner->second(options_);
    }
    const absl::Status status = actions_[command](options_);
    if (!status.ok()) Say(spind::MessageOf(status));
    return status.ok() ? 0 : kFailure;
  }

 private:
  using Action = absl::Status (*)(const Options&);
  using Runner = int (*)(const Options&);

  int Misuse(std::string_view problem) const {
    const auto commands = app_.get_subcommands();
    Say(fmt::format("{}. See `spinctl {}--help`", problem,
                    commands.empty() ? "" : commands[0]->get_name() + " "));
    return kUsage;
  }

  std::string CheckTarget(CLI::App& command) const {
    const std::string& name = command.get_name();
    const size_t hosts = options_.route.hosts.size();
    if (hosts > 0 && !options_.route.socket.empty()) return "give --socket or --host, but not both";
    if (runners_.contains(&command))
      return hosts > 0 ? name + " runs its command on this node, so leave out --host" : "";
    if (hosts > 1 && options_.target.pid() != 0)
      return "a pid is one node's. Give one --host, or use --job";
    if (name == "diff" &&
        options_.files.size() + options_.jobs.size() != (options_.previous ? 1 : 2))
      return "diff needs two saved profiles or jobs, or one --job and --previous";
    if (hosts > 0 && !options_.files.empty() && options_.jobs.empty())
      return "a saved profile needs no --host";
    if (options_.HasTarget() || name == "jobs") return "";
    if (name == "record" || name == "save") return name + " needs --pid or --job";
    if (options_.since_s > 0) return "--since needs --pid or --job";
    const bool needs_source =
        command.get_option_no_throw("FILE") != nullptr && options_.files.empty();
    return needs_source ? name + " needs a saved profile, --pid or --job" : "";
  }

  void AddCommon(CLI::App& command) {
    command
        .add_option("--socket", options_.route.socket,
                    fmt::format("The daemon's socket [{}]", spind::kDefaultSocket))
        ->option_text("PATH");
    const std::string group = "Other nodes";
    AddHosts(command, options_.route)->group(group);
    command
        .add_option("--tls-dir", options_.route.tls_dir,
                    fmt::format("Has their ca.pem [{}]", spind::kDefaultTlsFolder))
        ->option_text("PATH")
        ->group(group);
    command
        .add_option("--munge-socket", options_.route.munge_socket,
                    "If munged's is not the usual one")
        ->option_text("PATH")
        ->group(group);
    AddDuration(command, "--timeout", options_.route.timeout_s,
                "Leave out a node that takes longer [10s]")
        ->group(group);
    command.add_flag("--json", options_.json, "Print JSON");
  }

  CLI::App& Add(const std::string& name, const std::string& summary, Action action) {
    CLI::App* command = app_.add_subcommand(name, summary)->group("Commands");
    AddCommon(*command);
    actions_[command] = action;
    return *command;
  }

  // `file` is the option that a target excludes, if there is one.
  void AddTarget(CLI::App& command, CLI::Option* file = nullptr) {
    CLI::Option* pid = AddPid(command, options_.target);
    CLI::Option* job = AddOneJob(command, "A job of Slurm, PBS or LSF")->excludes(pid);
    AddStep(command)->needs(job);
    if (file != nullptr) file->excludes(pid, job);
  }

  CLI::Option* AddOneJob(CLI::App& command, const std::string& help) {
    return AddJob(command, help, [this](const std::string& id) { options_.target.set_job(id); });
  }

  CLI::Option* AddStep(CLI::App& command) {
    const auto take = [this](const std::string& step) {
      if (step.empty() || !std::ranges::all_of(step, absl::ascii_isgraph))
        throw CLI::ValidationError("--step", "give a number, or a word such as batch");
      options_.target.set_step(step);
    };
    return command.add_option_function<std::string>("--step", take, "Only this step of the job")
        ->option_text("STEP");
  }

  void AddReport() {
    CLI::App& report = Add("report", "Show a profile on one screen", Report);
    AddSource(report);
    report.add_flag("--brief", options_.brief, "Only the verdict and the advice")
        ->excludes(AddFull(report));
  }

  CLI::Option* AddFull(CLI::App& command) {
    return command.add_flag("--full", options_.full, "Cut nothing to fit the screen");
  }

  void AddWhy() {
    CLI::App& why = Add("why", "Show what the job waited for: its critical path", Why);
    AddSource(why);
    why.add_option("--thread", options_.tree.thread, "Only through this thread id, or such names")
        ->option_text("THREAD");
  }

  void AddMpi() {
    CLI::App& mpi = Add("mpi", "Show an MPI job's efficiencies, ranks and call sites", Mpi);
    AddSource(mpi);
    AddFull(mpi);
  }

  void AddArrangements(CLI::App& command) {
    CLI::Option* path =
        command.add_flag("--path", options_.path, "The critical path's stacks, not every thread's");
    command
        .add_flag("--regions", options_.regions, "Put workers under the lines that gave them work")
        ->excludes(path);
  }

  void AddJobs() {
    CLI::App& jobs = Add("jobs", "Rank jobs by the core-hours that could be won back", Jobs);
    AddOneJob(jobs, "Only this one, or the array 'ID_*'");
    jobs.add_option("-u,--user", options_.user, "Only this user's")->option_text("USER");
    AddSince(jobs, options_.since_s, "Only since then: 24h, today, 2026-03-01");
    jobs.add_option("--by", options_.by, "Total by user, account, name or finding")
        ->check(CLI::IsMember({"user", "account", "name", "finding"}))
        ->option_text("KEY");
    jobs.add_option("--prometheus", options_.prometheus,
                    "Ask this server, not the nodes [the last 7d]")
        ->excludes(jobs.get_option("--host"))
        ->option_text("URL");
    jobs.add_flag("--all", options_.all, "List more than a screen");
  }

  void AddSave() {
    CLI::App& save = Add("save", "Save the profile of a job, running or finished", Save);
    AddTarget(save);
    AddSince(save, options_.since_s, "Look back only this far, as in 5m [all]");
    save.add_option("-o,--output", options_.output, "Where to save it")
        ->option_text("FILE")
        ->required();
  }

  void AddEpilog() {
    CLI::App& epilog =
        Add("epilog", "For Slurm's Epilog: add the verdict to a job's output", Epilog);
    AddDuration(epilog, "--shortest", options_.shortest_s, "Leave shorter jobs alone [1m]", 0);
    epilog.add_flag("--save", options_.save, "Also save the profile and the page there");
    epilog.footer("A job submitted with SPIND_EPILOG=off, on or save overrides these.");
  }

  void AddPs() {
    CLI::App& ps = Add("ps", "Show counters, programs, phases and the process tree", Ps);
    AddSource(ps);
    ps.add_flag("--all", options_.all, "Fold nothing, and leave nothing out");
    ps.footer("`spinctl ps -- CMD...` runs a command as `run` does, and shows this for it.");
  }

  void AddSource(CLI::App& command) {
    CLI::Option* file = command
                            .add_option("FILE", options_.files,
                                        "A saved profile, or those of one run's ranks or nodes")
                            ->option_text(" ");
    AddTarget(command, file);
    AddSince(command, options_.since_s, "Look back only this far, as in 5m [all]");
    AddMoment(command, "--from", options_.from_s, "Only from this time after the start");
    AddMoment(command, "--to", options_.to_s, "Only up to this time");
  }

  CLI::App& AddRunner(const std::string& name, const std::string& summary, Runner runner) {
    CLI::App& command = Add(name, fmt::format("{}: spinctl {} -- CMD...", summary, name), nullptr);
    command.prefix_command();
    runners_[&command] = runner;
    return command;
  }

  void AddTune() {
    CLI::App& tune = AddRunner("tune", "Search for settings that help", Tune);
    tune.add_option("--runs", options_.runs, "Fresh runs with the best settings, and without [5]")
        ->check(CLI::Range(2, 1000))
        ->option_text("N");
    AddDuration(tune, "--budget", options_.budget_s,
                "End the search by then [the time of 40 runs]");
    const auto add_try = [this](const std::string& text) {
      const auto env = ParseSettings(text);
      if (!env.ok()) throw CLI::ValidationError("--try", spind::MessageOf(env.status()));
      options_.tries.push_back(*env);
    };
    tune.add_option_function<std::string>("--try", add_try,
                                          "Also try these, as in 'A=1 B=2'. Repeatable")
        ->trigger_on_parse()
        ->option_text("SETTINGS");
    tune.footer(
        "It runs the command many times, so that must be safe to repeat. Its input must\n"
        "be a file, and only the first run's output is shown.");
  }

  void AddDiff() {
    CLI::App& diff = Add("diff", "Compare two saved profiles, or two jobs", Diff);
    const auto add_file = [this](const std::string& file) { options_.files.push_back(file); };
    diff.add_option_function<std::string>("A", add_file, "The profile from before")
        ->option_text(" ");
    diff.add_option_function<std::string>("B", add_file, "The one from after")->option_text(" ");
    AddJob(diff, "A job in place of a file; twice for both", [this](const std::string& id) {
      options_.jobs.push_back(id);
    })->trigger_on_parse();
    AddStep(diff)->needs("--job");
    diff.add_flag("--previous", options_.previous, "Take as A the user's last job of the same name")
        ->needs("--job");
    diff.add_option("--format", options_.format, "text or html [text]")
        ->check(CLI::IsMember({"text", "html"}))
        ->option_text("FORMAT");
    diff.add_option("-o,--output", options_.output, "Where to write it [standard output]")
        ->option_text("FILE");
  }

  void AddTime(CLI::App& command) {
    AddRepeatable(command, "--time", options_.timed, "Count and time these functions")
        ->option_text("PATTERN");
  }

  void AddAnnotate() {
    CLI::App& annotate = Add("annotate", "Show a function's lines and instructions", Annotate);
    AddSource(annotate);
    annotate.add_option("--function", options_.function, "Its name or a pattern [the busiest]")
        ->option_text("NAME");
    AddRepeatable(annotate, "--source", options_.places, "Also look for source files here")
        ->option_text("FOLDER");
    annotate.add_flag("--full", options_.full, "List every line and instruction");
  }

  void AddSymbolize() {
    CLI::App& command =
        Add("symbolize", "Add names from debug files to a saved profile", Symbolize);
    command
        .add_option_function<std::string>(
            "FILE", [this](const std::string& file) { options_.files = {file}; }, "A saved profile")
        ->required()
        ->option_text(" ");
    AddRepeatable(command, "--debug", options_.places, "A file with symbols, or a folder of them")
        ->option_text("PATH");
    command.add_option("-o,--output", options_.output, "Where to save the result [over FILE]")
        ->option_text("FILE");
    command.footer("It also looks in /usr/lib/debug, and asks the servers in DEBUGINFOD_URLS.");
  }

  void AddRun() {
    CLI::App& run = AddRunner("run", "Run a command and report", Run);
    run.add_option("-o,--output", options_.output,
                   "Also save the profile. %r is the rank, and %h the host")
        ->option_text("FILE");
    AddFull(run);
    AddTime(run);
    run.footer(
        "The report goes to standard error. The command keeps its streams, signals and\n"
        "exit status. With no daemon running, a private one is started and removed\n"
        "afterwards; unless you are root, that one step goes through sudo.");
  }

  void AddTop() {
    CLI::App& top = Add("top", "Watch a job's threads, or the node's processes", Top);
    AddTarget(top);
    top.add_flag("--once", options_.once, "Print one screen and stop");
    AddDuration(top, "--window", options_.window_s, "What each screen covers [5s]");
    AddDuration(top, "--interval", options_.interval_s, "The time between screens [1s]");
  }

  void AddTree() {
    CLI::App& tree = Add("tree", "Show the call tree, with Python and native frames", Tree);
    AddSource(tree);
    AddArrangements(tree);
    TreeOptions& chosen = options_.tree;
    const auto add_order = [&](const std::string& name, TreeOptions::Order order,
                               const std::string& help) {
      return tree.add_flag_callback(
          name, [&chosen, order] { chosen.order = order; }, help);
    };
    tree.callback([&tree, &chosen] {
      if (chosen.libraries && tree.count("--top-down") + tree.count("--bottom-up") == 0)
        chosen.order = TreeOptions::Order::kFlat;
    });
    CLI::Option* down = add_order("--top-down", TreeOptions::Order::kTopDown,
                                  "From the roots to the leaves [default]");
    CLI::Option* up =
        add_order("--bottom-up", TreeOptions::Order::kBottomUp, "From the leaves to their callers")
            ->excludes(down);
    add_order("--flat", TreeOptions::Order::kFlat, "Each function once, over all its callers")
        ->excludes(down, up);
    tree.add_flag("--libraries", chosen.libraries, "By library, and flat unless an order is given")
        ->excludes(tree.add_flag("--lines", chosen.lines, "By line, not by function"));
    tree.add_flag("--python", chosen.python, "Hide the interpreter's own frames");
    tree.add_option("--state", chosen.states, "Only work, spin, runqueue or blocked; or a list")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(CLI::IsMember(std::vector<std::string>{NameOf(State::kWork), NameOf(State::kSpin),
                                                       NameOf(State::kRunqueue),
                                                       NameOf(State::kBlocked)}))
        ->option_text("STATE");
    tree.add_option("--thread", chosen.thread, "Only this thread id, or names that contain this")
        ->option_text("THREAD");
    tree.add_option("--function", chosen.function, "Start at functions whose names contain this")
        ->option_text("NAME");
    tree.add_option("--min", chosen.min_percent, "Leave out entries under this share [1]")
        ->check(CLI::Range(0.0, 100.0))
        ->option_text("PERCENT");
  }

  void AddExport() {
    CLI::App& command = Add("export", "Write a profile in another tool's format", Export);
    AddSource(command);
    AddArrangements(command);
    command.add_option("--format", options_.format, "html, pprof, trace (for Perfetto) or folded")
        ->required()
        ->check(CLI::IsMember({"html", "pprof", "trace", "folded"}))
        ->option_text("FORMAT");
    command.add_option("-o,--output", options_.output, "Where to write it [standard output]")
        ->option_text("FILE");
  }

  void AddRecord() {
    CLI::App& record = Add("record", "Sample a running job closely, and save the profile", Record);
    AddTarget(record);
    AddDuration(record, "--duration", options_.duration_s,
                "As in 10s [until the job exits, or Ctrl-C]");
    AddTime(record);
    record.add_option("-o,--output", options_.output, "Where to save it")
        ->option_text("FILE")
        ->required();
  }

  CLI::App app_;
  Options options_;
  std::string shell_;
  bool wants_manual_ = false;
  std::map<CLI::App*, Runner> runners_;
  std::map<CLI::App*, Action> actions_;
};

}  // namespace

int RunCommandLine(int argc, char** argv) { return Parser().Execute(argc, argv); }

}  // namespace spinctl
