// Meetings of a job's processes between its steps, and before it has a program.

#include "fleet/meeting.h"

#include <numeric>

#include "frontends/job/member.h"
#include "runtime/base/fail.h"
#include "runtime/distributed/cluster/exchange.h"
#include "runtime/distributed/join.h"

namespace fleet {
namespace frontend {
namespace {

/// Whether this process has met others at the control service of the job, and at one that the
/// trainers of a job with servers had for themselves.
bool hasMetAtJob = false;
bool hasMetApart = false;

/// The last meeting's control service may still be there. It tells a process that has been
/// restarted to come back later, and refuses any other.
runtime::ClusterOptions optionsAfter(bool hasMet) {
  runtime::ClusterOptions options = runtime::clusterOptionsFromEnvironment();
  if (hasMet) options.restartCount = std::max(options.restartCount, 1);
  return options;
}

/// Connects the processes of `role` for one call, since there is no job to join yet.
void meetEarly(const RoleMaker &role, bool &hasMet, std::string_view call,
               const std::function<void(runtime::Cluster &)> &together) {
  runtime::ClusterOptions options = optionsAfter(hasMet);
  options.fingerprint = fmt::format("{}() before minimize", call);
  options.maxLostTrainers = 0;
  options.recordOrder.clear();
  options.replayOrder.clear();
  hasMet = true;
  const std::unique_ptr<runtime::Cluster> cluster = runtime::joinCluster(role, options);
  together(*cluster);
  cluster->finish();
}

/// Has the job's trainers run `together`, once all have come here.
void withTrainers(std::string_view call,
                  const std::function<void(runtime::Cluster &, runtime::Group &)> &together) {
  if (has_job()) {
    Member &member = memberAs(Role::Worker, call);
    return member.meet(
        [&](runtime::Group &group) { together(member.membership().cluster(), group); });
  }
  const RoleMaker &role = roleInJob();
  if (role.is_server()) fail("{}() is for trainers, and this process is not one", call);
  if (role.worker_num() > 1 && role.get_trainer_endpoints().empty())
    fail("{}() before minimize needs the trainers' endpoints; set PADDLE_TRAINER_ENDPOINTS", call);
  const UserDefinedRoleMaker trainers({.current_id = role.worker_index(),
                                       .worker_endpoints = role.get_trainer_endpoints(),
                                       .worker_num = role.worker_num()});
  meetEarly(trainers, role.server_num() > 0 ? hasMetApart : hasMetAtJob, call,
            [&](runtime::Cluster &cluster) { together(cluster, cluster.group()); });
}

std::vector<std::string> gatherIn(runtime::Group &group, const std::string &bytes) {
  const std::vector<std::size_t> sizes = runtime::gatherAll(group, bytes.size());
  std::string joined(std::reduce(sizes.begin(), sizes.end()), '\0');
  if (!joined.empty())
    group.allGather(std::as_bytes(std::span(bytes)), sizes,
                    std::as_writable_bytes(std::span(joined)));
  std::vector<std::string> all;
  all.reserve(sizes.size());
  for (std::size_t first = 0; const std::size_t size : sizes)
    all.push_back(joined.substr(std::exchange(first, first + size), size));
  return all;
}

}  // namespace

runtime::ClusterOptions jobOptions() { return optionsAfter(hasMetAtJob); }

void meetTrainers(std::string_view call, const std::function<void(runtime::Group &)> &together) {
  if (roleInJob().worker_num() + roleInJob().server_num() == 1) return;
  withTrainers(call, [&](runtime::Cluster & /*cluster*/, runtime::Group &trainers) {
    if (together) together(trainers);
  });
}

}  // namespace frontend

std::vector<std::string> gather_bytes(const std::string &bytes, Among among) {
  constexpr std::string_view kCall = "a gather or a barrier";
  const RoleMaker &role = frontend::roleInJob();
  if (among != Among::All && role.is_server() != (among == Among::Servers))
    fail("{} among the {}s is not for this process", kCall, role.is_server() ? "worker" : "server");
  const int others = (among == Among::Servers ? 0 : role.worker_num()) +
                     (among == Among::Workers ? 0 : role.server_num()) - 1;
  if (others == 0) return {bytes};

  const bool isOfAll = among == Among::All && role.server_num() > 0;
  std::vector<std::string> all;
  const auto share = [&](runtime::Cluster &cluster) {
    using enum runtime::Audience;
    std::vector shares = cluster.share("a script's values", isOfAll ? Everyone : Trainers, bytes);
    std::ranges::stable_sort(shares, {}, [](const runtime::Share &one) { return one.from.server; });
    for (runtime::Share &one : shares) all.push_back(std::move(one.value));
  };
  if (isOfAll && !has_job()) {
    frontend::meetEarly(role, frontend::hasMetAtJob, "all_gather", share);
  } else if (role.is_worker()) {
    frontend::withTrainers("all_gather", [&](runtime::Cluster &cluster,
                                             runtime::Group & /*trainers*/) { share(cluster); });
  } else if (has_job()) {
    runtime::JobMembership &membership = frontend::jobMember()->membership();
    membership.asMember([&] {
      if (isOfAll) return share(membership.cluster());
      all = frontend::gatherIn(membership.cluster().group(), bytes);
    });
  } else {
    fail("{} among the servers must come after minimize, when they have a job to meet in", kCall);
  }
  return all;
}

}  // namespace fleet
