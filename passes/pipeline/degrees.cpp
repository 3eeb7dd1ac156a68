#include "passes/pipeline/degrees.h"

#include <fmt/ranges.h>

namespace fleet::passes {
namespace {

/// Paddle has several fields for each degree. A field that is 1 leaves the degree to the others.
class Degree {
 public:
  explicit Degree(std::string &problem) : problem_(problem) {}

  Degree &from(std::string_view field, int value, bool isOn = true) {
    if (!isOn || value == 1) return *this;
    if (value < 1) problem_ = fmt::format("{} must be 1 or more, not {}", field, value);
    if (value_ > 1 && value != value_)
      problem_ = fmt::format("{}: {} contradicts {}: {}", field, value, field_, value_);
    field_ = field;
    value_ = std::max(value, 1);
    return *this;
  }

  [[nodiscard]] int64_t value() const { return value_; }
  [[nodiscard]] std::string_view field() const { return field_; }

 private:
  std::string &problem_;
  std::string_view field_;
  int64_t value_ = 1;
};

std::string explainMisfit(ArrayRef<const Degree *> degrees, int64_t needed, bool isExact,
                          int trainers) {
  std::vector<std::string> given;
  for (const Degree *degree : degrees) {
    if (degree->value() > 1)
      given.push_back(fmt::format("{}: {}", degree->field(), degree->value()));
  }
  std::vector<int> divisors;
  for (int divisor = isExact ? trainers : 2; divisor <= trainers; ++divisor) {
    if (trainers % divisor == 0) divisors.push_back(divisor);
  }
  return fmt::format(
      "the strategy has {}, which takes {}{} trainers, but the job has {}; start {}{}{}",
      fmt::join(given, " and "), isExact ? "" : "a multiple of ", needed, trainers, needed,
      divisors.empty() ? "" : ", or make the product of the degrees ", fmt::join(divisors, " or "));
}

}  // namespace

llvm::Expected<Mesh> meshFor(const proto::DistributedStrategy &strategy, int trainers) {
  const proto::HybridConfig &hybrid = strategy.hybrid_configs();
  const proto::ShardingConfig &shards = strategy.sharding_configs();
  const bool isSharded = strategy.sharding() || hybrid.sharding_degree() > 1;
  std::string problem;
  Degree tensor(problem);
  Degree sharding(problem);
  Degree pipeline(problem);
  Degree data(problem);
  tensor.from("hybrid_configs.mp_degree", hybrid.mp_degree())
      .from("sharding_configs.mp_degree", shards.mp_degree(), isSharded)
      .from("tensor_parallel_degree", strategy.tensor_parallel_configs().tensor_parallel_degree(),
            strategy.tensor_parallel() || hybrid.mp_degree() > 1);
  const bool isUnset = hybrid.sharding_degree() > 1 &&
                       shards.sharding_degree() == proto::ShardingConfig().sharding_degree();
  sharding.from("hybrid_configs.sharding_degree", hybrid.sharding_degree())
      .from("sharding_configs.sharding_degree", shards.sharding_degree(), isSharded && !isUnset);
  pipeline.from("hybrid_configs.pp_degree", hybrid.pp_degree())
      .from("sharding_configs.pp_degree", shards.pp_degree(), isSharded);
  data.from("hybrid_configs.dp_degree", hybrid.dp_degree(), hybrid.dp_degree() != -1)
      .from("sharding_configs.dp_degree", shards.dp_degree(), isSharded);

  const int64_t stage = tensor.value() * sharding.value() * data.value();
  if (strategy.pipeline() && pipeline.value() == 1)
    pipeline.from("pipeline stages", static_cast<int>(std::max<int64_t>(trainers / stage, 2)));
  if (strategy.tensor_parallel() && tensor.value() == 1 && problem.empty())
    problem = "tensor_parallel needs a tensor_parallel_degree of 2 or more";
  const int64_t needed = stage * pipeline.value();
  const bool isExact = data.value() > 1 || hybrid.dp_degree() == 1;
  if (problem.empty() && needed == 1 && isExact && trainers > 1)
    problem = fmt::format("hybrid_configs.dp_degree is 1, but the job has {} trainers", trainers);
  if (problem.empty() && (isExact ? trainers != needed : trainers % needed != 0))
    problem = explainMisfit({&pipeline, &data, &sharding, &tensor}, needed, isExact, trainers);
  if (!problem.empty()) return llvm::createStringError(llvm::Twine(problem));
  if (std::optional<Mesh> mesh =
          Mesh::withDegrees(trainers, pipeline.value(), sharding.value(), tensor.value()))
    return *std::move(mesh);
  return llvm::createStringError("expected at least one trainer");
}

}  // namespace fleet::passes
