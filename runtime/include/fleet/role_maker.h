#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace fleet {

enum class Role : std::uint8_t { Worker = 1, Server = 2 };

/// How the processes of a job share their gradients.
enum class UpdateMethod : std::uint8_t {
  Auto,        ///< Whichever of the other methods the environment implies.
  Local,       ///< One process.
  PServer,     ///< Through parameter servers.
  Collective,  ///< By all-reduce among the trainers, of which there may be just one.
};

/// Environment variables by name.
using Environment = std::map<std::string, std::string, std::less<>>;

/// The shape of a job and one process's place in it. Endpoints are written `host:port`.
struct RoleDescription {
  Role role = Role::Worker;
  int current_id = 0;
  std::vector<std::string> server_endpoints;
  /// The workers' endpoints. The list may be empty if the job has servers, or only one worker.
  std::vector<std::string> worker_endpoints;
  /// The number of workers; 0 means the length of `worker_endpoints`.
  int worker_num = 0;
};

/// Says which process of which job this is. The subclasses add only constructors, so they can be
/// stored and passed as a RoleMaker by value.
class RoleMaker {
 public:
  /// Describes a job of a single process.
  RoleMaker() = default;

  [[nodiscard]] bool is_worker() const { return job_.role == Role::Worker; }
  [[nodiscard]] bool is_server() const { return job_.role == Role::Server; }
  [[nodiscard]] bool is_first_worker() const { return is_worker() && job_.current_id == 0; }

  /// worker_index() and server_index() both return this process's index among the processes of its
  /// own role.
  [[nodiscard]] int worker_index() const { return job_.current_id; }
  [[nodiscard]] int server_index() const { return job_.current_id; }

  [[nodiscard]] int worker_num() const { return job_.worker_num; }
  [[nodiscard]] int server_num() const { return static_cast<int>(job_.server_endpoints.size()); }

  [[nodiscard]] const std::vector<std::string> &get_trainer_endpoints() const {
    return job_.worker_endpoints;
  }
  [[nodiscard]] const std::vector<std::string> &get_pserver_endpoints() const {
    return job_.server_endpoints;
  }

  /// How many of the job's processes run on this host, this one included. Workers without
  /// endpoints count as local if the servers are on loopback, and as remote otherwise.
  [[nodiscard]] int local_process_num() const;

  /// How many of the job's workers run on this host. On a server's host there may be none.
  [[nodiscard]] int local_worker_num() const;

  /// Describes the role, as in
  /// `role: 1, current_id: 0, worker_endpoints: [], server_endpoints: ['a:6174']`.
  [[nodiscard]] std::string to_string() const;

 protected:
  explicit RoleMaker(RoleDescription job);

 private:
  RoleDescription job_{.worker_num = 1};
};

/// Reads the role from the variables that `fleetrun` or a scheduler sets;
/// docs/reference/launching.md lists them. Throws an Error that names any missing, malformed or
/// contradictory variable.
class PaddleCloudRoleMaker : public RoleMaker {
 public:
  /// Takes whichever mode the environment implies.
  PaddleCloudRoleMaker();
  explicit PaddleCloudRoleMaker(const Environment &environment);

  /// Asks for a collective job or, with `false`, a job with servers, and refuses an environment of
  /// the other mode. An environment that describes a single process fits either mode.
  explicit PaddleCloudRoleMaker(bool is_collective);
  PaddleCloudRoleMaker(bool is_collective, const Environment &environment);

  /// Refuses an environment that does not fit `method`.
  explicit PaddleCloudRoleMaker(UpdateMethod method);
  PaddleCloudRoleMaker(UpdateMethod method, const Environment &environment);
};

/// Takes the role from its argument. Throws an Error if the description is inconsistent.
///
///   UserDefinedRoleMaker role({.role = Role::Server,
///                              .server_endpoints = {"10.0.0.1:6174"},
///                              .worker_num = 2});
class UserDefinedRoleMaker : public RoleMaker {
 public:
  explicit UserDefinedRoleMaker(const RoleDescription &description);
};

}  // namespace fleet
