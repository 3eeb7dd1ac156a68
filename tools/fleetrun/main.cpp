// fleetrun: starts the processes of a job on this host and supervises them.

#include <fcntl.h>

#include <CLI/CLI.hpp>
#include <exception>

#include "fleet/error.h"
#include "runtime/distributed/variable.h"
#include "tools/fleetrun/gpus.h"
#include "tools/fleetrun/job.h"
#include "tools/fleetrun/supervisor.h"

namespace {

using fleet::launch::Options;
using fleet::launch::say;

constexpr int kUsageError = 2;
constexpr int kMaxProcesses = 4096;
constexpr double kMaxGraceSeconds = 86400;

void declareFlags(CLI::App &app, Options &options) {
  const CLI::Range count(1, kMaxProcesses);
  CLI::Option *collective = app.add_option("--nproc_per_node,--nproc-per-node", options.workers,
                                           "Workers of a collective job (default: one a GPU, or 1)")
                                ->check(count);
  CLI::Option *servers =
      app.add_option("--server_num,--server-num", options.servers, "Parameter servers")
          ->check(count)
          ->excludes(collective);
  CLI::Option *workers =
      app.add_option("--worker_num,--worker-num", options.workers, "Workers under the servers")
          ->check(count)
          ->excludes(collective)
          ->needs(servers);
  servers->needs(workers);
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
      ->needs(servers)
      ->capture_default_str();
  app.add_option("--log_dir,--log-dir", options.logDirectory, "Folder for a log per process")
      ->capture_default_str();
  app.prefix_command();
  app.footer(
      "The command and its arguments follow the flags. For example:\n"
      "  fleetrun --server_num 2 --worker_num 2 fleet-train --model mnist");
}

/// What is left after the flags.
std::vector<std::string> commandOf(const CLI::App &app) {
  std::vector<std::string> command = app.remaining();
  if (!command.empty() && command.front() == "--") {
    command.erase(command.begin());
  } else if (!command.empty() && command.front().starts_with('-')) {
    throw CLI::ValidationError("unknown flag " + command.front());
  }
  if (command.empty()) throw CLI::ValidationError("no command to run");
  return command;
}

/// Keeps a log or a socket from taking the number of a standard stream that was closed.
void fillStandardStreams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

int run(int argc, char **argv) {
  CLI::App app("Starts the processes of a job on this host and supervises them.", "fleetrun");
  Options options;
  declareFlags(app, options);
  try {
    app.parse(argc, argv);
    options.command = commandOf(app);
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
