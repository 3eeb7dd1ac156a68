#include "tests/support/finite_differences.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace fleet {

using namespace layers;  // NOLINT(google-build-using-namespace)

constexpr float kNudge = 0x1p-9F;

Tensor spaced(const Shape &shape, int seed) {
  Tensor tensor(DType::Float32, shape);
  const std::span<float> values = tensor.values<float>();
  const auto count = static_cast<float>(values.size() + values.size() % 2);
  std::iota(values.begin(), values.end(), 0.5F);
  for (float &value : values) value = 2 * value / count - 1;
  std::ranges::shuffle(values, std::mt19937(seed));
  return tensor;
}

void expectGradients(Fixture &fixture, const Variable &y, bool fetchable) {
  Shape shape = y.shape();
  const bool isBatch = !shape.empty() && shape.front() == -1;
  if (isBatch) shape.front() = kBatch;
  const Tensor weights = uniform(shape, 99, 0.5, 1.5);
  const Variable dy = isBatch ? fixture.input("dy", weights)
                              : create_parameter(shape, {.name = "dy", .trainable = false});
  optimizer::SGD(0).minimize(reduce_sum(y * dy));
  fixture.start();
  if (!isBatch) fixture.var("dy").set(weights);

  // Each run starts from the same state, so that dropout draws the same mask.
  const Tensors state = fixture.snapshot();
  const auto restore = [&] {
    for (const auto &[name, value] : state) fixture.var(name).set(value);
  };
  std::vector<Fetch> fetches = {y};
  for (const auto &[name, value] : fixture.initial) {
    if (fetchable) fetches.emplace_back(name + "@GRAD");
  }
  const std::vector<Tensor> fetched = fixture.run(fetches);
  restore();
  fixture.var("learning_rate_0").set({1.F});
  fixture.run();
  const Tensors stepped = fixture.snapshot();

  int index = 0;
  for (const auto &[name, value] : fixture.initial) {
    Tensor slopes(DType::Float32, value.shape());
    Tensor step(DType::Float32, value.shape());
    for (std::int64_t i = 0; i < value.numel(); ++i) {
      const auto lossAfter = [&](float nudge) {
        restore();
        fixture.var(name).values<float>()[i] += nudge;
        const std::vector<float> output = valuesOf(fixture.run(fetches)[0]);
        return std::inner_product(output.begin(), output.end(), weights.values<float>().begin(),
                                  0.0, std::plus<>(), [](double a, double b) { return a * b; });
      };
      slopes.values<float>()[i] = (lossAfter(kNudge) - lossAfter(-kNudge)) / (2 * kNudge);
      step.values<float>()[i] = value.values<float>()[i] - stepped.at(name).values<float>()[i];
    }
    EXPECT_THAT(valuesOf(slopes), testing::Contains(testing::Ne(0))) << name << " has no effect";
    EXPECT_TRUE(isClose(step, slopes, 3e-3)) << "in the step of " << name;
    if (fetchable) {
      EXPECT_TRUE(isClose(fetched[++index], slopes, 3e-3)) << "in the gradient of " << name;
    }
  }
}

void check(const std::vector<Shape> &shapes, const std::function<Variable(Operands)> &function,
           Where where) {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), "");
  Fixture fixture;
  std::vector<Variable> operands;
  for (Shape shape : shapes) {
    const int index = static_cast<int>(operands.size());
    const std::string name(1, static_cast<char>('a' + index));
    const bool isBatch = !shape.empty() && shape.front() == -1;
    if (isBatch) shape.front() = kBatch;
    const Tensor value = spaced(shape, index);
    operands.push_back(isBatch ? fixture.samples(name, value) : fixture.parameter(name, value));
  }
  expectGradients(fixture, function(operands));
}

}  // namespace fleet
