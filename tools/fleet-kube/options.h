#pragma once

#include <map>
#include <string>

namespace fleet::kube {

/// The pods of one role.
struct Pods {
  int count = 1;
  int cpus = 1;
  int memoryGib = 1;
  int gpus = 0;
};

struct Options {
  std::string name = "paddlejob";
  std::string type = "pserver";
  std::string image = "fleet:dev";
  bool namesImage = false;
  std::string pullPolicy;  ///< If empty, the image's name decides.
  std::string entry;
  Pods trainers;
  Pods servers;
  int port = 30236;
  int maxRestart = 3;
  bool isEphemeral = false;
  std::string kubeNamespace;
  std::string tlsSecret;
  /// The volume claims, by the folder where each is mounted.
  std::map<std::string, std::string> claims;
  std::map<std::string, std::string> variables;

  [[nodiscard]] bool hasServers() const { return type == "pserver"; }
  [[nodiscard]] bool isLocal() const { return type == "local"; }
};

}  // namespace fleet::kube
