// fleet-kube: writes the Kubernetes objects of a job, for `kubectl create -f JOB/`.

#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>
#include <regex>

#include "runtime/base/fail.h"
#include "tools/fleet-kube/objects.h"
#include "tools/fleet-kube/results.h"
#include "tools/fleet-kube/yaml.h"

namespace fleet::kube {
namespace {

constexpr int kUsageError = 2;
constexpr int kMostPods = 4096;
constexpr int kMostUnits = 1 << 20;
constexpr int kMostRestarts = 1000;
/// The pods do not run as root, so they cannot listen on lower ports.
constexpr int kFirstPort = 1024;
constexpr int kLastPort = 65535;
/// The limit is needed because std::regex recurses at each character.
constexpr std::size_t kLongestMatch = 1024;

const std::string kLabel = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?";
const std::string kObjectName = "(?=[^:]{1,253}(:|$))" + kLabel + "(\\." + kLabel + ")*";

bool matches(const std::string &text, const std::string &pattern) {
  return text.size() <= kLongestMatch && std::regex_match(text, std::regex(pattern));
}

auto form(const std::string &pattern, const char *description) {
  return [=](const std::string &text) {
    return matches(text, pattern) ? "" : fmt::format("'{}' is not {}", text, description);
  };
}

std::string checkText(const std::string &text) {
  if (text.find_first_not_of(" \t\n") == std::string::npos) return "cannot be empty";
  return fitsYaml(text) ? "" : "must be UTF-8 text";
}

void addVariable(Options &options, const std::string &setting) {
  const std::size_t equals = setting.find('=');
  const std::string name = setting.substr(0, equals);
  if (equals == std::string::npos || !matches(name, "[A-Za-z_]\\w*")) {
    throw CLI::ValidationError("--env", fmt::format("'{}' is not NAME=VALUE", setting));
  }
  const std::string &value = options.variables[name] = setting.substr(equals + 1);
  // The pod's shell reads this variable too, and takes only whole numbers.
  if (name == "FLEET_START_TIMEOUT" && !matches(value, "[1-9]\\d{0,8}")) {
    throw CLI::ValidationError("--env", name + " must be a whole number of seconds, at least 1");
  }
}

void addClaim(Options &options, const std::string &mount) {
  const std::size_t colon = mount.find(':');
  const std::string folder =
      std::filesystem::path(mount.substr(colon + 1) + "/").lexically_normal().parent_path();
  if (folder == "/" || !options.claims.emplace(folder, mount.substr(0, colon)).second) {
    throw CLI::ValidationError("--volume", fmt::format("{} is in use", folder));
  }
}

void declarePaddleFlags(CLI::App &app, Options &options) {
  const auto number = [&](const char *name, int &value, int least, int most, const char *help) {
    app.add_option(name, value, help)->check(CLI::Range(least, most).description(""));
  };
  app.add_option("--jobname", options.name, "Names the objects, and the folder to write")
      ->check(form("[a-z]([-a-z0-9]*[a-z0-9])?",
                   "a DNS label: a lower-case letter, then letters, digits and inner dashes"));
  app.add_option("--disttype", options.type, "With servers, with all-reduce, or each trainer alone")
      ->check(CLI::IsMember({"pserver", "nccl2", "local"}));
  app.add_option("--entry", options.entry, "The shell command that every pod runs")
      ->required()
      ->check(checkText);
  app.add_option("--image", options.image, "The pods' image")
      ->check(form("\\w[-\\w.:/@]*", "the name of an image"));
  number("--trainers", options.trainers.count, 1, kMostPods, "Trainers, each in a pod");
  number("--cpu", options.trainers.cpus, 1, kMostUnits, "Cores for each trainer");
  number("--memory", options.trainers.memoryGib, 1, kMostUnits, "GiB for each trainer");
  number("--gpu", options.trainers.gpus, 0, kMostUnits, "GPUs for each trainer");
  number("--pservers", options.servers.count, 1, kMostPods, "Servers, each in a pod");
  number("--pscpu", options.servers.cpus, 1, kMostUnits, "Cores for each server");
  number("--psmemory", options.servers.memoryGib, 1, kMostUnits, "GiB for each server");
  number("--port", options.port, kFirstPort, kLastPort, "The port of every pod's endpoint");
  app.add_option("--fluid", "Only 1")
      ->default_str("1")
      ->type_name("INT")
      ->check([](const std::string &value) {
        return value == "1" ? "" : "only 1 works, since Fleet does not run Paddle's older v2 jobs";
      });
  app.add_flag_callback(
      "--rdma",
      [] {
        throw CLI::ValidationError(
            "--rdma",
            "it needs privileged pods with the host's folders, which fleet-kube does not write");
      },
      "Refused: it needs privileged pods");
}

void declareOwnFlags(CLI::App &app, Options &options) {
  app.add_option("--namespace", options.kubeNamespace, "Default: kubectl's")
      ->check(form(kLabel, "the name of a namespace"));
  app.add_option("--max_restart,--max-restart", options.maxRestart,
                 "How often a pod that fails is replaced")
      ->check(CLI::Range(0, kMostRestarts).description(""));
  app.add_option("--tls_secret,--tls-secret", options.tlsSecret,
                 "A Secret with tls.crt, tls.key and ca.crt")
      ->check(form(kObjectName, "the name of a Secret"));
  app.add_option("--volume", "Mounts a persistent volume claim in every pod; repeatable")
      ->type_name("CLAIM:/FOLDER")
      ->take_all()
      ->check(checkText)
      ->check(form(kObjectName + ":/[^:]*", "CLAIM:/FOLDER"))
      ->each([&](const std::string &mount) { addClaim(options, mount); });
  app.add_flag("--ephemeral", options.isEphemeral,
               "Allows results on the pods' own disks, which are lost with them");
  app.add_option("--image_pull_policy,--image-pull-policy", options.pullPolicy,
                 "Default: Always for an image with a slash and no digest, else IfNotPresent")
      ->check(CLI::IsMember({"Always", "IfNotPresent", "Never"}));
  app.add_option("--env", "Sets a variable in every pod; repeatable")
      ->type_name("NAME=VALUE")
      ->take_all()
      ->check(checkText)
      ->each([&](const std::string &setting) { addVariable(options, setting); });
}

void requireEffect(const CLI::App &app, const Options &options) {
  const auto refuse = [&](std::initializer_list<const char *> flags) {
    for (const char *flag : flags) {
      if (app.count(flag) > 0) fail("{} has no effect with --disttype {}", flag, options.type);
    }
  };
  if (!options.hasServers()) refuse({"--pservers", "--pscpu", "--psmemory"});
  if (options.isLocal()) refuse({"--port", "--tls_secret"});
}

int run(int argc, char **argv) {
  CLI::App app("Writes the Kubernetes objects of a job, for `kubectl create -f JOB/`.",
               "fleet-kube");
  app.option_defaults()->take_last()->always_capture_default();
  Options options;
  declarePaddleFlags(app, options);
  declareOwnFlags(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success &help) {
    return app.exit(help);
  } catch (const CLI::ParseError &error) {
    fmt::print(stderr, "fleet-kube: error: {}; see --help\n", error.what());
    return kUsageError;
  }
  requireEffect(app, options);
  options.namesImage = app.count("--image") > 0;
  const std::vector<File> files = describeJob(options);
  requireLastingResults(options);
  updateFolder(options.name, files);
  if (!options.tlsSecret.empty())
    fmt::print("The certificate in {} must name {}\n", options.tlsSecret,
               certificateNames(options));
  fmt::print("Wrote {0}/. Start the job with: kubectl create -f {0}/\n", options.name);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace fleet::kube

int main(int argc, char **argv) {
  try {
    return fleet::kube::run(argc, argv);
  } catch (const std::exception &error) {
    std::fprintf(stderr, "fleet-kube: error: %s\n", error.what());
    return EXIT_FAILURE;
  }
}
