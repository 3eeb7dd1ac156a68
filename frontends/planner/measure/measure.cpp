#include "frontends/planner/measure/measure.h"

#include <unistd.h>

#include "fleet/layers.h"
#include "fleet/sequence_layers.h"
#include "frontends/job/engine.h"
#include "frontends/planner/costs.h"
#include "runtime/base/host_name.h"
#include "runtime/cpu/threads.h"
#include "runtime/distributed/cluster/exchange.h"
#include "runtime/distributed/cluster/message.h"
#include "runtime/distributed/join.h"
#include "runtime/profile/track.h"

namespace fleet::planner {
namespace {

constexpr std::size_t kLargeMessage = std::size_t{4} << 20;
constexpr int kTimedRounds = 9;

/// The median seconds of `work`, after one untimed round.
double secondsOf(const std::function<void()> &work) {
  std::vector<double> times;
  for (int round = 0; round <= kTimedRounds; ++round) {
    const std::int64_t begin = profile::now();
    work();
    if (round > 0) times.push_back(static_cast<double>(profile::now() - begin) * 1e-9);
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// Measures a link. Each call of `carry` crosses the link twice, and each crossing carries `copies`
/// times the bytes of the message.
proto::Link timeLink(double copies, const std::function<void(std::span<std::byte>)> &carry) {
  std::vector<float> values(kLargeMessage / sizeof(float));
  const std::span<std::byte> message = std::as_writable_bytes(std::span(values));
  // Two members can take turns at waiting, so single rounds would mislead.
  const double latency = secondsOf([&] {
                           for (int round = 0; round < kTimedRounds; ++round)
                             carry(message.first(sizeof(float)));
                         }) /
                         kTimedRounds / 2;
  const double whole = secondsOf([&] { carry(message); }) / 2;
  proto::Link link;
  link.set_latency_us(latency * 1e6);
  link.set_gb_per_s(copies * kLargeMessage / std::max(whole - latency, whole / 10) / 1e9);
  return link;
}

/// Builds a network with a layer for each kind of work, at sizes that no predefined model has.
Variable buildSampler() {
  constexpr std::int64_t kChannels = 48, kSide = 20, kWidth = 320, kHeads = 5;
  Variable x = layers::data("x", {kChannels, kSide, kSide});
  for (int layer = 0; layer < 2; ++layer)
    x = layers::batch_norm(layers::conv2d(x, kChannels, 3, {.padding = 1}), {.act = Act::Relu});
  x = layers::reshape(x, {0, -1, kWidth});
  const auto project = [](const Variable &input, std::int64_t size) {
    return layers::fc(input, size, {.num_flatten_dims = -1});
  };
  x = layers::layer_norm(
      x + layers::scaled_dot_product_attention(project(x, kWidth), x, x, {.num_heads = kHeads}));
  x = project(layers::gelu(project(x, 4 * kWidth)), kWidth);
  x = layers::softmax(layers::fc(x, kWidth));
  return layers::mean(x * x);
}

/// The amount of work, in operations or bytes, and the nanoseconds, for each kind of work.
using Totals = std::map<Work, std::pair<double, double>>;

Totals timeSampler(runtime::Group &peers, bool onGpu, int threads, bool amp) {
  const std::int64_t batch = onGpu ? 512 : 24;
  const ProgramGuard guard({}, {});
  const Variable loss = buildSampler();
  frontend::minimize(optimizer::Adam(1e-4), loss, {{.amp = amp}, {}}, Where::current());
  const ExecutorOptions options{.scope = Scope()};
  const auto engine = onGpu ? std::make_shared<frontend::Engine>(CUDAPlace(), options)
                            : std::make_shared<frontend::Engine>(CPUPlace{threads}, options);
  const std::shared_ptr<frontend::Graph> &graph = frontend::Access::graph(loss);
  engine->prepare(graph, {.function = ir::kStartup.str()}).runAlone({});
  runtime::Replicas &main = engine->prepare(graph, {});
  profile::Track track;
  main.first().reportTo(track);
  Shape shape = runtime::declaredShape(main.first().function().feeds(0));
  shape[0] = batch;
  const Tensor input(DType::Float32, shape);
  for (std::size_t at = 0; float &value : input.values<float>())
    value = std::sin(static_cast<float>(at++));
  for (int round = -1; round < 2 * kTimedRounds; ++round) {
    if (round == 0) track.restart();
    peers.allReduce({}, runtime::Reduction::Sum);
    main.runAlone(std::array{&input});
  }
  const plan::Function &function = main.first().function();
  std::map<std::uint32_t, Work> works;
  std::ignore = runtime::anyStep(function.steps(), [&](const plan::Step &step) {
    works[track.itemOf(step, function, {batch, batch}).row] = workOf(step);
    return false;
  });
  Totals totals;
  const profile::Timeline timeline = track.timeline(0);
  for (const auto &[number, work] : works) {
    const profile::Row &row = timeline.rows(static_cast<int>(number));
    totals[work].first += work == Work::Memory ? row.bytes() : row.flops();
    totals[work].second += static_cast<double>(row.nanos());
  }
  return totals;
}

proto::Device timeDevice(runtime::Group &peers, bool onGpu, int threads) {
  const auto rateOf = [](const Totals &totals, Work work) {
    return totals.at(work).first / totals.at(work).second;
  };
  const Totals floats = timeSampler(peers, onGpu, threads, /*amp=*/false);
  proto::Device device;
  device.set_gpu(onGpu);
  device.set_product_gflops(rateOf(floats, Work::Product));
  device.set_attention_gflops(rateOf(floats, Work::Attention));
  device.set_memory_gb_per_s(rateOf(floats, Work::Memory));
  if (floats.contains(Work::Winograd)) device.set_winograd_gflops(rateOf(floats, Work::Winograd));
  if (onGpu || passes::Target().multipliesBf16())
    device.set_half_product_gflops(
        rateOf(timeSampler(peers, onGpu, threads, /*amp=*/true), Work::Product));
  return device;
}

void timeTrainersLink(runtime::Group &trainers, proto::Cluster &cluster) {
  const int size = trainers.size();
  if (size == 1) return;
  const bool sharesHost = trainers.transport() == runtime::Transport::SharedMemory;
  const std::size_t host = std::hash<std::string>()(runtime::hostName());
  const auto here = static_cast<int>(std::ranges::count(gatherAll(trainers, host), host));
  // Trainers that all share a host name but no memory count as being on hosts of their own.
  cluster.set_trainers_per_host(sharesHost || here < size ? here : 1);
  const double copies = (size - 1.0) / size * (sharesHost ? 1 : cluster.trainers_per_host());
  *(sharesHost ? cluster.mutable_inside_host() : cluster.mutable_between_hosts()) =
      timeLink(copies, [&](std::span<std::byte> bytes) {
        trainers.allReduce(runtime::View{bytes}.as<float>(), runtime::Reduction::Sum);
      });
}

}  // namespace

std::optional<proto::Cluster> measureCluster(const RoleMaker &role, bool onGpu, int threads) {
  runtime::ClusterOptions options = runtime::clusterOptionsFromEnvironment();
  options.fingerprint = "measure";
  const std::unique_ptr<runtime::Cluster> job = runtime::joinCluster(role, options);
  if (threads == 0) threads = runtime::threadShare(role);
  proto::Cluster cluster;
  runtime::Message message;
  if (role.is_server()) {
    // A server times itself first, and then sends the trainers' messages back.
    const std::string own = timeDevice(job->group(), /*onGpu=*/false, threads).SerializeAsString();
    job->share("servers", runtime::Audience::Everyone, own);
    const auto any = [](int, std::size_t, const runtime::Message &) { return true; };
    while (const std::optional<int> trainer = job->await(any, std::nullopt, message))
      job->send(*trainer, runtime::viewOf(message));
    job->finish();
    return std::nullopt;
  }
  if (role.server_num() > 0) {
    cluster.mutable_server()->ParseFromString(
        job->share("servers", runtime::Audience::Everyone, "").back().value);
    *cluster.mutable_to_servers() =
        timeLink(role.worker_num(), [&](std::span<const std::byte> bytes) {
          runtime::MessageView echo = runtime::operandsMessage("echo");
          echo.attach(bytes);
          for (int server = 0; server < role.server_num(); ++server) job->send(server, echo);
          for (int server = 0; server < role.server_num(); ++server) job->receive(server, message);
        });
  }
  cluster.set_trainers(role.worker_num());
  cluster.set_servers(role.server_num());
  *cluster.mutable_trainer() = timeDevice(job->group(), onGpu, threads);
  if (!onGpu) {
    const double bytes =
        static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(getpagesize());
    cluster.mutable_trainer()->set_memory_gib(bytes / 0x1p30 / role.local_process_num());
  }
  timeTrainersLink(job->group(), cluster);
  job->finish();
  return role.is_first_worker() ? std::optional(cluster) : std::nullopt;
}

}  // namespace fleet::planner
