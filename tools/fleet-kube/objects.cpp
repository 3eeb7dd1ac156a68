#include "tools/fleet-kube/objects.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <nlohmann/json.hpp>
#include <system_error>

#include "runtime/base/fail.h"
#include "runtime/distributed/roles/settings.h"
#include "tools/fleet-kube/scripts.h"
#include "tools/fleet-kube/yaml.h"

namespace fleet::kube {
namespace {

constexpr std::size_t kLongestHostName = 63;
/// Linux starts no program with a variable of 128 KiB, its name included.
constexpr std::size_t kLongestList = 131'000;
constexpr int kUser = 1000;  // The id of the Dockerfile's user.
constexpr int kSecondsToSave = 600;
/// A pod may have to wait for a new node and for its image.
constexpr const char *kSecondsToStart = "900";
/// The stop timeout leaves half of the pod's grace period for the save itself.
constexpr int kSecondsToReachSave = kSecondsToSave / 2;
constexpr const char *kNamespaceVariable = "FLEET_POD_NAMESPACE";
constexpr const char *kTlsFolder = "/etc/fleet/tls";

/// Keeps Kubernetes from expanding anything in a command or a variable.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) result.append(c == '$' ? 2 : 1, c);
  return result;
}

std::string newToken() {
  std::array<unsigned char, 32> bytes{};
  if (getentropy(bytes.data(), bytes.size()) != 0) {
    fail("cannot make a token: {}", std::generic_category().message(errno));
  }
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

Object object(const Options &options, const char *version, const char *kind,
              const std::string &name) {
  Object metadata = {{"name", name}, {"labels", {{"fleet-job", options.name}}}};
  if (!options.kubeNamespace.empty()) metadata["namespace"] = options.kubeNamespace;
  return {{"apiVersion", version}, {"kind", kind}, {"metadata", metadata}};
}

std::string secretName(const Options &options) { return options.name + "-token"; }

Object secret(const Options &options) {
  Object secret = object(options, "v1", "Secret", secretName(options));
  secret["immutable"] = true;
  secret["stringData"] = {{"FLEET_JOB_TOKEN", newToken()}};
  return secret;
}

/// Lets only the job's own pods reach its pods, on any port, since collectives pick their own
/// ports.
Object networkPolicy(const Options &options) {
  const Object pods = {{"matchLabels", {{"fleet-job", options.name}}}};
  Object policy = object(options, "networking.k8s.io/v1", "NetworkPolicy", options.name);
  policy["spec"] = {{"podSelector", pods},
                    {"policyTypes", Object::array({"Ingress"})},
                    {"ingress", {{{"from", {{{"podSelector", pods}}}}}}}};
  return policy;
}

/// An eviction, and a stop on SIGTERM, are no fault of the job. A bad flag would fail again.
Object podFailurePolicy() {
  const auto onExit = [](const char *action, int code) {
    return Object{{"action", action},
                  {"onExitCodes", {{"operator", "In"}, {"values", Object::array({code})}}}};
  };
  const Object onEviction = {{"action", "Ignore"},
                             {"onPodConditions", {{{"type", "DisruptionTarget"}}}}};
  return {{"rules", {onEviction, onExit("Ignore", 128 + SIGTERM), onExit("FailIndex", 2)}}};
}

/// A node would keep an old image under a tag that has moved. An image whose name has no repository
/// has been loaded on the nodes, or is one of Docker's own.
std::string pullPolicy(const Options &options) {
  if (!options.pullPolicy.empty()) return options.pullPolicy;
  const std::string &image = options.image;
  const bool canMove = image.find('/') != std::string::npos && image.find('@') == std::string::npos;
  return canMove ? "Always" : "IfNotPresent";
}

/// The servers or the trainers: an Indexed Job, and a Service of its name that puts its pods in
/// DNS.
class Workload {
 public:
  Workload(const Options &options, bool server)
      : options_(options),
        server_(server),
        pods_(server ? options.servers : options.trainers),
        kind_(server ? "pserver" : "trainer"),
        name_(fmt::format("{}-{}", options.name, kind_)) {
    const std::string last = fmt::format("{}-{}", name_, pods_.count - 1);
    if (last.size() > kLongestHostName) {
      fail("--jobname is too long: the host name {} has {} characters, and DNS allows {}", last,
           last.size(), kLongestHostName);
    }
  }

  [[nodiscard]] Object objects() const {
    // The array is built step by step: if job() throws inside a list in a conditional, g++ 12
    // destroys objects that are out of scope.
    Object objects = Object::array();
    if (!options_.isLocal()) objects.push_back(service());
    objects.push_back(job());
    return objects;
  }

  /// What follows a pod's host name. gRPC takes a wildcard certificate only for a domain of several
  /// labels.
  [[nodiscard]] std::string domain(std::string_view unknownNamespace) const {
    if (options_.tlsSecret.empty()) return name_;
    return fmt::format("{}.{}.svc", name_,
                       options_.kubeNamespace.empty() ? unknownNamespace : options_.kubeNamespace);
  }

 private:
  [[nodiscard]] std::string host(std::string_view index) const {
    return fmt::format("{}-{}.{}", name_, index, domain(fmt::format("$({})", kNamespaceVariable)));
  }

  [[nodiscard]] std::string endpoint(std::string_view index) const {
    return fmt::format("{}:{}", host(index), options_.port);
  }

  [[nodiscard]] std::string endpoints() const {
    std::string list = endpoint("0");
    for (int index = 1; index < pods_.count; ++index) list += ',' + endpoint(std::to_string(index));
    // Kubernetes may replace a variable in each endpoint by a namespace, which is as long as a host
    // name.
    const std::size_t most = list.size() + (std::ranges::count(list, '$') * kLongestHostName);
    if (most > kLongestList) {
      fail("the endpoints of {} {}s take {} bytes, and a variable holds {}; shorten --jobname",
           pods_.count, kind_, most, kLongestList);
    }
    return list;
  }

  [[nodiscard]] Object labels() const {
    return {{"fleet-job", options_.name},
            {server_ ? "paddle-job-pserver" : "paddle-job", options_.name}};
  }

  [[nodiscard]] Object service() const {
    Object service = object(options_, "v1", "Service", name_);
    service["spec"] = {{"clusterIP", "None"},
                       {"publishNotReadyAddresses", true},
                       {"selector", labels()},
                       {"ports", {{{"name", "fleet"}, {"port", options_.port}}}}};
    return service;
  }

  /// Failures count by index. A synchronous job fails in every pod at once, and so restarts whole,
  /// while an index that is given up stops no other.
  [[nodiscard]] Object job() const {
    Object job = object(options_, "batch/v1", "Job", name_);
    job["spec"] = {{"completionMode", "Indexed"},
                   {"completions", pods_.count},
                   {"parallelism", pods_.count},
                   {"backoffLimitPerIndex", options_.maxRestart},
                   {"podFailurePolicy", podFailurePolicy()},
                   // A pod is not replaced while it still saves, because the new pod would have the
                   // same name.
                   {"podReplacementPolicy", "Failed"},
                   {"template", {{"metadata", {{"labels", labels()}}}, {"spec", pod()}}}};
    return job;
  }

  [[nodiscard]] Object pod() const {
    Object pod = {{"restartPolicy", "Never"},
                  {"terminationGracePeriodSeconds", kSecondsToSave},
                  {"automountServiceAccountToken", false},
                  {"enableServiceLinks", false},
                  {"securityContext",
                   {{"runAsNonRoot", true},
                    {"runAsUser", kUser},
                    {"runAsGroup", kUser},
                    {"fsGroup", kUser},
                    {"fsGroupChangePolicy", "OnRootMismatch"},
                    {"seccompProfile", {{"type", "RuntimeDefault"}}}}}};
    if (!options_.isLocal()) pod["subdomain"] = name_;
    pod["containers"] = Object::array({container()});
    addVolumes(pod);
    return pod;
  }

  [[nodiscard]] Object container() const {
    Object resources = {{"cpu", std::to_string(pods_.cpus)},
                        {"memory", fmt::format("{}Gi", pods_.memoryGib)}};
    if (pods_.gpus > 0) resources["nvidia.com/gpu"] = std::to_string(pods_.gpus);
    const std::string script = std::string(options_.isLocal() ? "" : kAwaitName) + kRunEntry;
    return {{"name", kind_},
            {"image", options_.image},
            {"imagePullPolicy", pullPolicy(options_)},
            {"command", {"bash", "-c", escaped(script), "fleet-kube"}},
            {"env", variables()},
            {"resources", {{"requests", resources}, {"limits", resources}}},
            {"securityContext",
             {{"allowPrivilegeEscalation", false},
              {"capabilities", {{"drop", Object::array({"ALL"})}}}}},
            {"terminationMessagePolicy", "FallbackToLogsOnError"}};
  }

  void addVolumes(Object &pod) const {
    std::map<std::string, Object> sources;
    for (const auto &[folder, claim] : options_.claims) {
      sources[folder] = {{"persistentVolumeClaim", {{"claimName", claim}}}};
    }
    const auto add = [&](const char *folder, const Object &source) {
      if (!sources.emplace(folder, source).second)
        fail("--volume cannot take {}: it is in use", folder);
    };
    // NCCL needs more than a container's 64 MiB.
    if (pods_.gpus > 0) add("/dev/shm", {{"emptyDir", {{"medium", "Memory"}}}});
    if (!options_.tlsSecret.empty()) {
      add(kTlsFolder, {{"secret", {{"secretName", options_.tlsSecret}, {"defaultMode", 0440}}}});
    }
    // A claim that is mounted twice must still be one volume.
    std::map<Object, std::string> names;
    for (const auto &[folder, source] : sources) {
      const auto [named, isNew] = names.emplace(source, fmt::format("volume-{}", names.size()));
      pod["containers"][0]["volumeMounts"].push_back(
          {{"name", named->second}, {"mountPath", folder}});
      if (!isNew) continue;
      pod["volumes"].push_back({{"name", named->second}});
      pod["volumes"].back().update(source);
    }
  }

  /// The variables that fleet-kube sets, by name. Each has a value or the source of one. A value
  /// can refer only to the variables before it.
  [[nodiscard]] Object ownVariables() const {
    const auto field = [](const char *path) { return Object{{"fieldRef", {{"fieldPath", path}}}}; };
    const char *index = "$(JOB_COMPLETION_INDEX)";
    Object own = {
        {"ENTRY", escaped(options_.entry)},
        {"PADDLE_JOB_NAME", options_.name},
        {"JOB_COMPLETION_INDEX",
         field("metadata.annotations['batch.kubernetes.io/job-completion-index']")},
        {"FLEET_JOB_TOKEN",
         {{"secretKeyRef", {{"name", secretName(options_)}, {"key", "FLEET_JOB_TOKEN"}}}}}};
    // An image that says "all", as NVIDIA's do, would get every GPU of its node.
    if (pods_.gpus == 0) own["NVIDIA_VISIBLE_DEVICES"] = "void";
    if (options_.isLocal()) return own;

    own["FLEET_POD_ADDRESS"] = field("status.podIP");
    if (!options_.tlsSecret.empty()) own[kNamespaceVariable] = field("metadata.namespace");
    own["POD_IP"] = host(index);
    own["PADDLE_PORT"] = std::to_string(options_.port);
    own["PADDLE_TRAINERS_NUM"] = std::to_string(options_.trainers.count);
    own["PADDLE_TRAINER_ENDPOINTS"] = Workload(options_, false).endpoints();
    if (!server_) own["PADDLE_TRAINER_ID"] = index;
    if (options_.hasServers()) {
      own["PADDLE_PSERVERS_IP_PORT_LIST"] = Workload(options_, true).endpoints();
      own["TRAINING_ROLE"] = server_ ? "PSERVER" : "TRAINER";
    } else {
      own["PADDLE_CURRENT_ENDPOINT"] = endpoint(index);
      own["PADDLE_RANK_IN_NODE"] = "0";
    }
    if (!options_.tlsSecret.empty()) {
      own["FLEET_TLS_CERT"] = fmt::format("{}/tls.crt", kTlsFolder);
      own["FLEET_TLS_KEY"] = fmt::format("{}/tls.key", kTlsFolder);
      own["FLEET_TLS_CA"] = fmt::format("{}/ca.crt", kTlsFolder);
    }
    return own;
  }

  [[nodiscard]] Object variables() const {
    Object all = ownVariables();
    for (const auto &[name, value] : options_.variables) {
      if (!all.emplace(name, escaped(value)).second)
        fail("--env cannot set {}: fleet-kube does", name);
    }
    if (!options_.isLocal()) all.emplace(runtime::kStartTimeout.variable, kSecondsToStart);
    all.emplace(runtime::kStepTimeout.variable,
                std::to_string(runtime::kStepTimeout.byDefault.count()));
    all.emplace(runtime::kStopTimeout.variable, std::to_string(kSecondsToReachSave));
    Object list;
    for (const auto &[name, value] : all.items()) {
      list.push_back({{"name", name}, {value.is_string() ? "value" : "valueFrom", value}});
    }
    return list;
  }

  const Options &options_;
  bool server_;
  Pods pods_;
  std::string kind_;
  std::string name_;
};

}  // namespace

std::vector<File> describeJob(const Options &options) {
  File servers{.name = "pserver.yaml"};
  if (options.hasServers()) servers.yaml = toYaml(Workload(options, true).objects());
  return {{.name = "network.yaml", .yaml = toYaml(Object::array({networkPolicy(options)}))},
          servers,
          {.name = "secret.yaml", .yaml = toYaml(Object::array({secret(options)})), .secret = true},
          {.name = "trainer.yaml", .yaml = toYaml(Workload(options, false).objects())}};
}

std::string certificateNames(const Options &options) {
  // Only the servers listen, or else trainer 0.
  return "*." + Workload(options, options.hasServers()).domain("NAMESPACE");
}

}  // namespace fleet::kube
