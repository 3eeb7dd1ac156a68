#include "tools/fleetrun/job.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <memory>

#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/distributed/roles/environment_variable.h"
#include "runtime/distributed/roles/settings.h"
#include "tools/fleetrun/gpus.h"

namespace fleet::launch {
namespace {

namespace fs = std::filesystem;

constexpr const char *kDispensable = ".dispensable";
constexpr const char *kSaves = ".saves";
constexpr int kFirstCollectivePort = 6070;

/// The variables that describe a role, in either of Paddle's families. Children do not inherit
/// them.
constexpr std::array kNotInherited = {
    "FLEET_TERMINAL",      "PADDLE_CURRENT_ENDPOINT",      "PADDLE_CURRENT_IP",
    "PADDLE_PORT",         "PADDLE_PSERVERS_IP_PORT_LIST", "PADDLE_PSERVER_IPS",
    "PADDLE_PSERVER_PORT", "PADDLE_RANK_IN_NODE",          "PADDLE_TRAINERS",
    "PADDLE_TRAINERS_NUM", "PADDLE_TRAINER_ENDPOINTS",     "PADDLE_TRAINER_ID",
    "PADDLE_TRAINER_IPS",  "PADDLE_TRAINING_ROLE",         "POD_IP",
    "TRAINING_ROLE",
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

std::string randomText() {
  std::array<unsigned char, 16> bytes{};
  if (getentropy(bytes.data(), bytes.size()) != 0) fail("cannot get random bytes: {}", lastError());
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

/// Binds a socket to the endpoint's port on `address`, or to a free one if that is zero, and
/// returns the port. The socket never listens, so a child that also sets SO_REUSEADDR can.
int reservePort(const Endpoint &endpoint, const std::string &address, std::string_view origin,
                Job &job) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
  addrinfo *info = nullptr;
  const int status =
      getaddrinfo(address.c_str(), std::to_string(endpoint.port).c_str(), &hints, &info);
  if (status != 0) fail("cannot use {}: {}", endpoint.str(), gai_strerror(status));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(info, &freeaddrinfo);
  const int fd =
      job.reservations.emplace_back(socket(info->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0)).get();
  const int on = 1;
  if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
      bind(fd, info->ai_addr, info->ai_addrlen) == 0) {
    return runtime::localEndpointOf(fd).port;
  }
  if (endpoint.port == 0) fail("cannot find a free port: {}", lastError());
  fail("cannot use {}{}: {}", endpoint.str(), origin,
       errno == EADDRINUSE ? "the port is in use" : lastError());
}

/// The endpoints of the servers and then the workers. The ports of this launcher's own processes
/// are reserved.
std::vector<Endpoint> assignPorts(const Layout &layout, int workersPerHost,
                                  const Environment &environment, Job &job) {
  std::vector<Endpoint> endpoints = layout.servers;
  for (const Endpoint &entry : layout.workers) {
    endpoints.insert(endpoints.end(), workersPerHost, entry);
  }
  const bool collective = layout.servers.empty();
  const int period = collective ? workersPerHost : static_cast<int>(endpoints.size());
  const runtime::EnvironmentVariable start(environment, "FLAGS_START_PORT");
  for (int i = 0; i < std::ssize(endpoints); ++i) {
    Endpoint &endpoint = endpoints[i];
    const bool fromStart = endpoint.port == 0 && start;
    if (fromStart) {
      endpoint.port = start.integer(1, runtime::kMaxPort + 1 - period) + i % period;
    } else if (collective && layout.workers.size() > 1) {
      endpoint.port = kFirstCollectivePort + i % period;
    }
    if (const auto own = layout.own.find(endpoint.host); own != layout.own.end()) {
      endpoint.port =
          reservePort(endpoint, own->second, fromStart ? ", from FLAGS_START_PORT" : "", job);
    }
  }
  return endpoints;
}

std::string endpointList(std::span<const Endpoint> endpoints, std::string_view separator = ",") {
  std::vector<std::string> texts(endpoints.size());
  std::ranges::transform(endpoints, texts.begin(), &Endpoint::str);
  return fmt::to_string(fmt::join(texts, separator));
}

/// What every process inherits, with the flags' settings and the job's token.
Environment baseEnvironment(Environment environment, const Options &options) {
  for (const char *name : kNotInherited) environment.erase(name);
  for (const auto &[name, value] : options.settings) environment[name] = value;
  // A program that is alone has a step timeout only if the variable is set.
  const std::chrono::duration<double> stepTimeout = runtime::kStepTimeout.read(environment);
  environment[runtime::kStepTimeout.variable] = fmt::to_string(stepTimeout.count());
  if (!runtime::readToken(environment).empty()) return environment;
  if (!options.layout.whole) {
    fail(
        "a job on several hosts needs FLEET_JOB_TOKEN; make one with `openssl rand -hex 16`, and "
        "export the same value on each host");
  }
  environment["FLEET_JOB_TOKEN"] = randomText();
  return environment;
}

/// Prepares a process. `index` counts the processes of the same role that this launcher starts.
Process makeProcess(const Options &options, bool server, int rank, int index,
                    Environment environment) {
  const char *role = server ? "server" : "worker";
  const fs::path logPath = options.logDirectory / fmt::format("{}log.{}", role, index);
  // The echoed worker's output and errors reach its log from two threads, hence O_APPEND.
  Descriptor log(open(logPath.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666));
  if (log.get() < 0) fail("cannot write {}: {}", logPath.string(), lastError());

  const bool echoed = !server && index == 0;
  if (echoed && isatty(STDERR_FILENO) != 0) environment["FLEET_TERMINAL"] = "1";
  // Launchers may share the folder, and a process may change its working directory.
  const std::string notes =
      fs::absolute(options.logDirectory) / fmt::format(".{}{}-{}", role, rank, randomText());
  environment["FLEET_NOTES"] = notes;
  return {.name = fmt::format("{} {}", role, rank),
          .server = server,
          .echoed = echoed,
          .environment = std::move(environment),
          .logPath = logPath,
          .log = std::move(log),
          .notes = notes};
}

void setRole(const char *role, const Endpoint &endpoint, Environment &environment) {
  environment["TRAINING_ROLE"] = role;
  environment["POD_IP"] = hostOf(endpoint);
  environment["PADDLE_PORT"] = std::to_string(endpoint.port);
}

}  // namespace

bool Process::dispensable() const {
  return !server && access((notes + kDispensable).c_str(), F_OK) == 0;
}

std::optional<fs::file_time_type> Process::saveNoteTime() const {
  std::error_code absent;
  const fs::file_time_type time = fs::last_write_time(notes + kSaves, absent);
  return absent ? std::nullopt : std::optional(time);
}

void Job::clearNotes() const {
  for (const Process &process : processes) {
    for (const char *note : {kDispensable, kSaves}) unlink((process.notes + note).c_str());
  }
}

Job prepareJob(const Options &options, const Environment &inherited) {
  const Layout &layout = options.layout;
  const bool collective = layout.servers.empty();
  Job job{.program = findProgram(options.command.front(), inherited)};
  Environment common = baseEnvironment(inherited, options);
  job.silenceTimeout = runtime::kSilenceTimeout.read(common);
  job.stopTimeout = runtime::kStopTimeout.read(common);
  job.maxLostTrainers = runtime::readMaxLostTrainers(common);
  const std::vector<Gpu> gpus = selectGpus(options.gpus, inherited);
  int perHost = options.workersPerHost;
  if (perHost == 0) perHost = collective ? std::max<int>(gpus.size(), 1) : 1;
  const std::vector<Environment> shares =
      collective ? divideGpus(gpus, perHost, layout.workers.size()) : std::vector<Environment>();
  const std::vector<Endpoint> endpoints = assignPorts(layout, perHost, inherited, job);
  const auto servers = std::span(endpoints).first(layout.servers.size());
  const auto workers = std::span(endpoints).subspan(servers.size());
  requireWritableDirectory(options.logDirectory);

  common["PADDLE_TRAINERS_NUM"] = std::to_string(workers.size());
  common["PADDLE_TRAINER_ENDPOINTS"] = endpointList(workers);
  if (collective) {
    writeFile(options.logDirectory / "endpoints.log",
              fmt::format("PADDLE_TRAINER_ENDPOINTS: \n{}\n", endpointList(workers, "\n")));
  } else {
    common["PADDLE_PSERVERS_IP_PORT_LIST"] = endpointList(servers);
  }

  for (int rank = 0, index = 0; rank < std::ssize(servers); ++rank) {
    if (!layout.own.contains(servers[rank].host)) continue;
    Environment environment = common;
    setRole("PSERVER", servers[rank], environment);
    if (!gpus.empty()) confineToGpu(nullptr, environment);
    job.processes.push_back(
        makeProcess(options, /*server=*/true, rank, index++, std::move(environment)));
  }
  for (int rank = 0, index = 0; rank < std::ssize(workers); ++rank) {
    if (!layout.own.contains(workers[rank].host)) continue;
    Environment environment = common;
    environment["PADDLE_TRAINER_ID"] = std::to_string(rank);
    if (collective) {
      environment["PADDLE_CURRENT_ENDPOINT"] = workers[rank].str();
      environment["PADDLE_RANK_IN_NODE"] = std::to_string(rank % perHost);
      for (const auto &[name, value] : shares[rank % perHost]) environment[name] = value;
    } else {
      setRole("TRAINER", workers[rank], environment);
      if (!gpus.empty()) confineToGpu(&gpus[index % gpus.size()], environment);
    }
    job.processes.push_back(
        makeProcess(options, /*server=*/false, rank, index++, std::move(environment)));
  }
  return job;
}

}  // namespace fleet::launch
