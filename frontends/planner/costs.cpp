#include "frontends/planner/costs.h"

#include "passes/pipeline/strategy.h"
#include "runtime/base/fail.h"
#include "runtime/profile/steps.h"

namespace fleet::planner {
namespace {

constexpr double kGiga = 1e9;
constexpr double kMicro = 1e-6;
constexpr int kMostProcesses = 4096;

void requirePositive(const google::protobuf::Message &message, const std::string &file) {
  const google::protobuf::Reflection &access = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor *> given;
  access.ListFields(message, &given);
  for (const google::protobuf::FieldDescriptor *field : given) {
    if (field->message_type() != nullptr) requirePositive(access.GetMessage(message, field), file);
    if (field->type() == google::protobuf::FieldDescriptor::TYPE_DOUBLE &&
        !std::isgreater(access.GetDouble(message, field), 0))
      fail("{}: {} must be positive", file, field->name());
  }
}

}  // namespace

proto::Cluster readCluster(const std::filesystem::path &file) {
  proto::Cluster cluster;
  cluster.mutable_inside_host()->set_latency_us(2);
  cluster.mutable_inside_host()->set_gb_per_s(5);
  if (file.empty()) return cluster;
  proto::Cluster given;
  if (llvm::Error error = passes::readText(file, given))
    throw Error(llvm::toString(std::move(error)));
  if (given.ByteSizeLong() == 0) fail("{} says nothing about a cluster", file.string());
  cluster.MergeFrom(given);
  requirePositive(cluster, file);
  const auto [least, most] =
      std::minmax({cluster.trainers() - 1, cluster.servers(), cluster.trainers_per_host()});
  if (least < 0 || most > kMostProcesses || cluster.trainers() > kMostProcesses)
    fail("{}: a cluster has from 1 to {} trainers, and up to as many servers", file.string(),
         kMostProcesses);
  return cluster;
}

Work workOf(const plan::Step &step) {
  if (step.has_attention()) return Work::Attention;
  if (step.algorithm() == plan::Step::NO_ALGORITHM) return Work::Memory;
  // A launch that only packs an operand has its product's algorithm, but multiplies nothing.
  if (profile::flopsOf(step, {1, 1}) == 0) return Work::Memory;
  return step.algorithm() == plan::Step::WINOGRAD ? Work::Winograd : Work::Product;
}

double computeSeconds(const plan::Step &step, const runtime::Sizes &sizes,
                      const proto::Device &device) {
  const double moving = profile::bytesOf(step, sizes) / device.memory_gb_per_s();
  const Work work = workOf(step);
  double rate = device.product_gflops();
  if (work == Work::Attention) rate = device.attention_gflops();
  if (work == Work::Winograd && device.has_winograd_gflops()) rate = device.winograd_gflops();
  if (work == Work::Product && step.inputs(0).dtype() != plan::FLOAT32 &&
      device.has_half_product_gflops())
    rate = device.half_product_gflops();
  const double computing = work == Work::Memory ? 0 : profile::flopsOf(step, sizes) / rate;
  return device.launch_us() * kMicro + std::hypot(computing, moving) / kGiga;
}

double messageSeconds(const proto::Link &link, double bytes) {
  return link.latency_us() * kMicro + bytes / link.gb_per_s() / kGiga;
}

Neighbours::Neighbours(const proto::Cluster &cluster, int size, int stride)
    : cluster_(cluster),
      size_(size),
      perHost_(cluster.trainers_per_host() > 0
                   ? std::min(cluster.trainers_per_host(), cluster.trainers())
                   : cluster.trainers()),
      together_(std::clamp(perHost_ / stride, 1, size)),
      hosts_((size + together_ - 1) / together_) {}

double Neighbours::gatherSeconds(double bytes) const {
  if (size_ == 1) return 0;
  const double own = bytes * (size_ - 1) / size_;
  const double inside = messageSeconds(cluster_.inside_host(), own);
  if (shareHost()) return inside;
  // NCCL's rings enter a host once for each group. Over TCP, members each talk to all others.
  const proto::Link &link = cluster_.between_hosts();
  if (!cluster_.trainer().gpu()) return messageSeconds(link, own * perHost_);
  return std::max(inside, messageSeconds(link, own * perHost_ / together_)) +
         link.latency_us() * kMicro * (std::log2(hosts_) - 1);
}

double Neighbours::scatterSeconds(double bytes) const {
  return shareHost() || cluster_.trainer().gpu() ? gatherSeconds(bytes) : allReduceSeconds(bytes);
}

double Neighbours::handOverSeconds(double bytes) const {
  return shareHost() ? messageSeconds(cluster_.inside_host(), bytes)
                     : messageSeconds(cluster_.between_hosts(), bytes * perHost_);
}

}  // namespace fleet::planner
