#include "tools/fleetrun/job.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "runtime/distributed/variable.h"
#include "runtime/fail.h"
#include "runtime/files.h"
#include "tools/fleetrun/gpus.h"

namespace fleet::launch {
namespace {

namespace fs = std::filesystem;

constexpr const char *kHost = "127.0.0.1";
constexpr int kMaxPort = 65535;

/// Everything that describes a role, in either mode and family; and, as in Paddle, the proxies.
constexpr std::array kNotInherited = {
    "FLEET_TERMINAL",
    "PADDLE_CURRENT_ENDPOINT",
    "PADDLE_CURRENT_IP",
    "PADDLE_PORT",
    "PADDLE_PSERVERS_IP_PORT_LIST",
    "PADDLE_PSERVER_IPS",
    "PADDLE_PSERVER_PORT",
    "PADDLE_RANK_IN_NODE",
    "PADDLE_TRAINERS",
    "PADDLE_TRAINERS_NUM",
    "PADDLE_TRAINER_ENDPOINTS",
    "PADDLE_TRAINER_ID",
    "PADDLE_TRAINER_IPS",
    "PADDLE_TRAINING_ROLE",
    "POD_IP",
    "TRAINING_ROLE",
    "http_proxy",
    "https_proxy",
};

bool isExecutable(const fs::path &path) {
  std::error_code error;
  return fs::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0;
}

fs::path findProgram(const std::string &name, const Environment &environment) {
  if (name.find('/') != std::string::npos) {
    if (!isExecutable(name)) fail("cannot run '{}': it is not an executable file", name);
    return name;
  }
  const auto variable = environment.find("PATH");
  const std::string path = variable == environment.end() ? "/usr/bin:/bin" : variable->second;
  for (std::size_t begin = 0; begin <= path.size();) {
    const std::size_t end = std::min(path.find(':', begin), path.size());
    fs::path candidate = fs::path(path.substr(begin, end - begin)) / name;
    if (isExecutable(candidate)) return candidate;
    begin = end + 1;
  }
  const fs::path home = fs::read_symlink("/proc/self/exe").parent_path();
  if (isExecutable(home / name)) return home / name;
  fail("cannot find '{}' on PATH or in {}", name, home.string());
}

/// Binds a socket to `port`, or to a free one if that is zero, and returns the port. The socket
/// never listens, so a child that also sets SO_REUSEADDR can.
int reservePort(int port, std::vector<Descriptor> &reservations) {
  const int fd = reservations.emplace_back(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)).get();
  sockaddr_in address{.sin_family = AF_INET,
                      .sin_port = htons(port),
                      .sin_addr = {.s_addr = htonl(INADDR_LOOPBACK)}};
  auto *generic = reinterpret_cast<sockaddr *>(&address);
  socklen_t size = sizeof address;
  const int on = 1;
  if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
      bind(fd, generic, size) == 0 && getsockname(fd, generic, &size) == 0) {
    return ntohs(address.sin_port);
  }
  if (port == 0) fail("cannot find a free port: {}", lastError());
  fail("cannot use {}:{}, from FLAGS_START_PORT: {}", kHost, port,
       errno == EADDRINUSE ? "the port is in use" : lastError());
}

std::vector<int> reservePorts(int count, const Environment &environment, Job &job) {
  const runtime::Variable start(environment, "FLAGS_START_PORT");
  const int first = start ? start.integer(1, kMaxPort + 1 - count) : 0;
  std::vector<int> ports(count);
  for (int i = 0; i < count; ++i) ports[i] = reservePort(start ? first + i : 0, job.reservations);
  return ports;
}

std::string endpointList(std::span<const int> ports, std::string_view separator = ",") {
  return fmt::format("{}:{}", kHost, fmt::join(ports, fmt::format("{}{}:", separator, kHost)));
}

Process makeProcess(const Options &options, bool server, int index, Environment environment) {
  const char *role = server ? "server" : "worker";
  const fs::path logPath = options.logDirectory / fmt::format("{}log.{}", role, index);
  // Worker 0's output and errors reach its log from two threads, hence O_APPEND.
  Descriptor log(open(logPath.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666));
  if (log.get() < 0) fail("cannot write {}: {}", logPath.string(), lastError());

  const bool echoed = !server && index == 0;
  if (echoed && isatty(STDERR_FILENO) != 0) environment["FLEET_TERMINAL"] = "1";
  return {.name = fmt::format("{} {}", role, index),
          .server = server,
          .echoed = echoed,
          .environment = std::move(environment),
          .logPath = logPath,
          .log = std::move(log)};
}

}  // namespace

Job prepareJob(const Options &options, const Environment &inherited) {
  Job job{.program = findProgram(options.command.front(), inherited)};
  const std::vector<Gpu> gpus = selectGpus(options.gpus, inherited);
  const int workers = options.workers > 0 ? options.workers : std::max<int>(gpus.size(), 1);
  const std::vector<Environment> shares =
      options.servers > 0 ? std::vector<Environment>() : divideGpus(gpus, workers);
  const std::vector<int> ports = reservePorts(options.servers + workers, inherited, job);
  const auto serverPorts = std::span(ports).first(options.servers);
  const auto workerPorts = std::span(ports).last(workers);
  requireWritableDirectory(options.logDirectory);

  Environment common = inherited;
  for (const char *name : kNotInherited) common.erase(name);
  common["PADDLE_TRAINERS_NUM"] = std::to_string(workers);
  common["PADDLE_TRAINER_ENDPOINTS"] = endpointList(workerPorts);
  if (options.servers > 0) {
    common["PADDLE_PSERVERS_IP_PORT_LIST"] = endpointList(serverPorts);
    common["POD_IP"] = kHost;
  } else {
    writeFile(options.logDirectory / "endpoints.log",
              fmt::format("PADDLE_TRAINER_ENDPOINTS: \n{}\n", endpointList(workerPorts, "\n")));
  }

  for (int index = 0; index < options.servers; ++index) {
    Environment environment = common;
    environment["TRAINING_ROLE"] = "PSERVER";
    environment["PADDLE_PORT"] = std::to_string(serverPorts[index]);
    if (!gpus.empty()) confineToGpu(nullptr, environment);
    job.processes.push_back(makeProcess(options, /*server=*/true, index, std::move(environment)));
  }
  for (int index = 0; index < workers; ++index) {
    Environment environment = common;
    environment["PADDLE_TRAINER_ID"] = std::to_string(index);
    if (options.servers > 0) {
      environment["TRAINING_ROLE"] = "TRAINER";
      environment["PADDLE_PORT"] = std::to_string(workerPorts[index]);
      if (!gpus.empty()) confineToGpu(&gpus[index % gpus.size()], environment);
    } else {
      environment["PADDLE_CURRENT_ENDPOINT"] = endpointList(workerPorts.subspan(index, 1));
      environment["PADDLE_RANK_IN_NODE"] = std::to_string(index);
      for (const auto &[name, value] : shares[index]) environment[name] = value;
    }
    job.processes.push_back(makeProcess(options, /*server=*/false, index, std::move(environment)));
  }
  return job;
}

}  // namespace fleet::launch
