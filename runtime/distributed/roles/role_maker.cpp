#include "fleet/role_maker.h"

#include <algorithm>
#include <utility>

#include "runtime/base/fail.h"
#include "runtime/distributed/roles/endpoint.h"

namespace fleet {
namespace {

using runtime::Endpoint;

std::string pythonList(const std::vector<std::string> &items) {
  return items.empty() ? "[]" : fmt::format("['{}']", fmt::join(items, "', '"));
}

/// How many of `endpoints` are on the host of the process that `job` describes.
int countLocal(const RoleDescription &job, const std::vector<std::string> &endpoints) {
  const auto &own = job.role == Role::Server ? job.server_endpoints : job.worker_endpoints;
  const Endpoint here = Endpoint::parse(own.empty() ? "localhost:1" : own[job.current_id]);
  return static_cast<int>(std::ranges::count_if(endpoints, [&](const std::string &endpoint) {
    return here.sharesHostWith(Endpoint::parse(endpoint));
  }));
}

void requireEndpoints(std::string_view field, const std::vector<std::string> &endpoints) {
  for (const std::string &endpoint : endpoints) {
    if (!Endpoint::tryParse(endpoint)) {
      fail("{} holds '{}', which is not of the form host:port", field, endpoint);
    }
  }
}

RoleDescription validated(RoleDescription job) {
  requireEndpoints("server_endpoints", job.server_endpoints);
  requireEndpoints("worker_endpoints", job.worker_endpoints);

  const int listed = static_cast<int>(job.worker_endpoints.size());
  if (job.worker_num == 0) job.worker_num = listed;
  if (job.worker_num < 1) {
    fail("worker_num is {}; give a positive worker_num, or worker_endpoints", job.worker_num);
  }
  if (listed != 0 && listed != job.worker_num) {
    fail("worker_num is {}, but worker_endpoints lists {}", job.worker_num, listed);
  }
  if (listed == 0 && job.worker_num > 1 && job.server_endpoints.empty()) {
    fail("{} workers without servers need worker_endpoints to find each other", job.worker_num);
  }

  const bool server = job.role == Role::Server;
  const int count = server ? static_cast<int>(job.server_endpoints.size()) : job.worker_num;
  if (job.current_id < 0 || job.current_id >= count) {
    fail("current_id is {}, but the number of {} is {}", job.current_id,
         server ? "server_endpoints" : "workers", count);
  }
  return job;
}

}  // namespace

RoleMaker::RoleMaker(RoleDescription job) : job_(validated(std::move(job))) {}

int RoleMaker::local_process_num() const {
  return local_worker_num() + countLocal(job_, job_.server_endpoints);
}

int RoleMaker::local_worker_num() const {
  if (!job_.worker_endpoints.empty()) return countLocal(job_, job_.worker_endpoints);
  const bool oneHost = std::ranges::all_of(job_.server_endpoints, [](const std::string &endpoint) {
    return Endpoint::parse(endpoint).isLoopback();
  });
  if (oneHost) return job_.worker_num;
  return is_worker() ? 1 : 0;
}

std::string RoleMaker::to_string() const {
  return fmt::format("role: {}, current_id: {}, worker_endpoints: {}, server_endpoints: {}",
                     static_cast<int>(job_.role), job_.current_id,
                     pythonList(job_.worker_endpoints), pythonList(job_.server_endpoints));
}

UserDefinedRoleMaker::UserDefinedRoleMaker(const RoleDescription &description)
    : RoleMaker(description) {}

}  // namespace fleet
