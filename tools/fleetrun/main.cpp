// fleetrun: starts this host's processes of a job and supervises them.

#include <fcntl.h>

#include <CLI/CLI.hpp>
#include <exception>

#include "fleet/error.h"
#include "runtime/base/fail.h"
#include "runtime/distributed/roles/environment_variable.h"
#include "runtime/distributed/roles/settings.h"
#include "tools/fleetrun/gpus.h"
#include "tools/fleetrun/job.h"
#include "tools/fleetrun/supervisor.h"

namespace {

using fleet::launch::kUsageError;
using fleet::launch::LayoutFlags;
using fleet::launch::Options;
using fleet::launch::say;

constexpr int kMaxProcesses = 4096;
constexpr int kMaxRestarts = 1'000'000;
constexpr double kMaxGraceSeconds = 86400;

void declareLayoutFlags(CLI::App &app, Options &options, LayoutFlags &flags) {
  // CLI11 would take an empty value for an absent one.
  const auto addText = [&](const char *name, std::optional<std::string> &text, const char *help) {
    return app.add_option_function<std::string>(
        name, [&text](const std::string &value) { text = value; }, help);
  };
  const CLI::Range count(1, kMaxProcesses);
  CLI::Option *perHost =
      app.add_option("--nproc_per_node,--nproc-per-node", options.workersPerHost,
                     "Workers of a collective job on each host (default: one a GPU, or 1)")
          ->check(count);
  CLI::Option *ips =
      addText("--ips", flags.ips, "The hosts of a collective job (default: 127.0.0.1)");
  for (CLI::Option *option :
       {app.add_option("--server_num,--server-num", flags.serverCount, "Parameter servers")
            ->check(count),
        app.add_option("--worker_num,--worker-num", flags.workerCount, "Workers under the servers")
            ->check(count),
        addText("--servers", flags.servers, "The servers, as host:port,..."),
        addText("--workers", flags.workers, "Their workers, as host[:port],...")}) {
    option->excludes(perHost)->excludes(ips);
  }
  addText("--host", flags.host,
          "The listed host whose processes to start (default: any that is this machine)");
}

/// Declares the flags that each set an environment variable in every process.
void declareSettings(CLI::App &app, Options &options) {
  namespace runtime = fleet::runtime;
  const auto add = [&](const char *flag, const char *variable, const char *help) {
    return app.add_option_function<std::string>(
        flag,
        [&options, variable](const std::string &value) { options.settings[variable] = value; },
        help);
  };
  const auto addTimeout = [&](const char *flag, runtime::TimeoutSetting timeout, const char *help) {
    add(flag, timeout.variable, help)
        ->check(CLI::Range(runtime::TimeoutSetting::kLeastSeconds,
                           runtime::TimeoutSetting::kMostSeconds)
                    .description(""))
        ->type_name("SECONDS")
        ->default_str(std::to_string(timeout.byDefault.count()));
  };
  addTimeout("--step_timeout,--step-timeout", runtime::kStepTimeout,
             "How long a process may make no progress before the job fails");
  addTimeout("--stop_timeout,--stop-timeout", runtime::kStopTimeout,
             "How long a job with checkpoints may go on after SIGTERM, apart from saving");
  add("--max_lost_trainers,--max-lost-trainers", runtime::kMaxLostTrainers,
      "How many trainers an asynchronous job may lose, with the rest of their data")
      ->check(CLI::Range(0, kMaxProcesses).description(""))
      ->type_name("INT")
      ->default_str("0");
}

void declareFlags(CLI::App &app, Options &options) {
  const auto setGpus = [&options](const std::string &list) {
    try {
      options.gpus = fleet::launch::parseGpuIds(list);
    } catch (const fleet::Error &error) {
      throw CLI::ValidationError("--gpus", error.what());
    }
  };
  app.add_option_function<std::string>("--gpus,--selected_gpus,--selected-gpus", setGpus,
                                       "The workers' GPUs, such as 0,1 (default: all)");
  app.add_option("--server_grace,--server-grace", options.serverGraceSeconds,
                 "Seconds that servers may outlive the workers")
      ->check(CLI::Range(0.0, kMaxGraceSeconds))
      ->capture_default_str();
  app.add_option("--max_restart,--max-restart", options.maxRestarts,
                 "How often to start the processes again after a failure")
      ->check(CLI::Range(0, kMaxRestarts))
      ->capture_default_str();
  declareSettings(app, options);
  app.add_option("--log_dir,--log-dir", options.logDirectory, "Folder for a log per process")
      ->capture_default_str();
  app.add_flag("--as_paddle,--as-paddle")
      ->description("Make `import paddle` and `import fleetx` give Fleet");
  app.prefix_command();
  app.footer(
      "The command and its arguments follow the flags. For example:\n"
      "  fleetrun --server_num 2 --worker_num 2 fleet-train --model mnist\n"
      "  fleetrun --ips 10.0.0.1,10.0.0.2 fleet-train --model mnist    # on each host");
}

/// The Python of the environment that fleetrun is installed in, or else the one on the PATH.
std::string pythonBeside(const std::filesystem::path &self) {
  const std::filesystem::path own = self.parent_path() / "python3";
  return self.has_parent_path() && exists(self.parent_path() / "../pyvenv.cfg") ? own : "python3";
}

/// What is left after the flags. A script is given to Python, which then does not buffer its log.
std::vector<std::string> commandOf(const CLI::App &app, const char *self) {
  std::vector<std::string> command = app.remaining();
  if (!command.empty() && command.front() == "--") {
    command.erase(command.begin());
  } else if (!command.empty() && command.front().starts_with('-')) {
    throw CLI::ValidationError("unknown flag " + command.front());
  }
  if (command.empty()) throw CLI::ValidationError("no command to run");
  const bool isScript = command[0].ends_with(".py");
  if (isScript && !std::filesystem::is_regular_file(command[0]))
    throw CLI::ValidationError("there is no script " + command[0]);
  const bool asPaddle = app.count("--as_paddle") > 0;
  if (asPaddle) command.insert(command.begin(), {"-m", "fleet.as_paddle"});
  if (isScript || asPaddle) command.insert(command.begin(), {pythonBeside(self), "-u"});
  return command;
}

fleet::launch::Layout layoutOf(const CLI::App &app, const LayoutFlags &flags) try {
  fleet::launch::Layout layout = fleet::launch::planLayout(flags);
  for (const char *flag : {"--server_grace", "--max_lost_trainers"}) {
    if (app.count(flag) > 0 && layout.servers.empty())
      fleet::fail("{} needs --server_num or --servers", flag);
  }
  if (app.count("--server_grace") > 0 && !layout.whole) {
    fleet::fail(
        "--server_grace does not apply to a job on several hosts, whose servers are awaited");
  }
  return layout;
} catch (const fleet::Error &error) {
  throw CLI::ValidationError(error.what());
}

/// Keeps a log or a socket from taking the number of a standard stream that was closed.
void fillStandardStreams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

int run(int argc, char **argv) {
  CLI::App app("Starts this host's processes of a job and supervises them.", "fleetrun");
  Options options;
  LayoutFlags flags;
  declareLayoutFlags(app, options, flags);
  declareFlags(app, options);
  try {
    app.parse(argc, argv);
    options.command = commandOf(app, argv[0]);
    options.layout = layoutOf(app, flags);
  } catch (const CLI::Success &help) {
    return app.exit(help);
  } catch (const CLI::ParseError &error) {
    say(fmt::format("{}; see fleetrun --help", error.what()));
    return kUsageError;
  }
  return runJob(prepareJob(options, fleet::runtime::processEnvironment()), options);
}

}  // namespace

int main(int argc, char **argv) {
  fillStandardStreams();
  try {
    return run(argc, argv);
  } catch (const std::exception &error) {
    say(error.what());
    return 1;
  }
}
