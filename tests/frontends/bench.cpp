#include "tests/frontends/bench.h"

#include <cmath>
#include <cstdlib>
#include <fstream>
#include <numeric>
#include <random>
#include <ranges>

namespace fleet {
namespace {

// Tests leave the user's kernel cache alone.
[[maybe_unused]] const int kCacheIsSet = setenv("FLEET_CACHE_DIR", FLEET_TEST_CACHE, 0);

ExecutorOptions withScope(ExecutorOptions options, const Scope &scope) {
  options.scope = scope;
  return options;
}

Shape sampleShape(const Tensor &batch) {
  Shape shape = batch.shape();
  shape.front() = -1;
  return shape;
}

}  // namespace

Bench::Bench(const ExecutorOptions &options, int threads)
    : executor(CPUPlace{threads}, withScope(options, scope)) {}

Variable Bench::input(const std::string &name, const Tensor &value) {
  feed[name] = value;
  return layers::data(name, sampleShape(value), value.dtype());
}

ParamAttr Bench::given(const std::string &name, const Tensor &value) {
  initial[name] = value;
  return {.name = name, .initializer = initializer::Constant()};
}

Variable Bench::parameter(const std::string &name, const Tensor &value) {
  return layers::create_parameter(value.shape(), given(name, value));
}

Variable Bench::samples(const std::string &name, const Tensor &value) {
  const std::int64_t count = value.shape().front();
  const Variable rows =
      layers::embedding(input(name + ".ids", countTo(count)), {count, value.numel() / count},
                        {.param_attr = given(name, value)});
  return layers::reshape(rows, sampleShape(value));
}

void Bench::start() {
  executor.run(startup);
  for (const auto &[name, value] : initial) var(name).set(valuesOf(value));
}

std::vector<Tensor> Bench::run(const std::vector<Fetch> &fetches) {
  return executor.run(main, feed, fetches);
}

Tensor &Bench::var(const std::string &name) {
  Tensor *tensor = scope.find_var(name);
  if (tensor == nullptr) throw std::out_of_range("the scope has no " + name);
  return *tensor;
}

Tensors Bench::snapshot() {
  Tensors state;
  for (const std::string &name : scope.var_names()) state[name] = var(name).clone();
  return state;
}

Folder::Folder() {
  std::string name = testing::TempDir() + "fleet-frontend-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  path_ = name;
}

Folder::~Folder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path Folder::write(const std::string &name, const std::string &contents) const {
  std::ofstream(path_ / name, std::ios::binary) << contents;
  return path_ / name;
}

Tensor uniform(const Shape &shape, int seed, float low, float high) {
  Tensor tensor(DType::Float32, shape);
  std::mt19937 generator(seed);
  for (float &value : tensor.values<float>()) {
    value = low + (high - low) * static_cast<float>(generator() >> 8) * 0x1p-24F;
  }
  return tensor;
}

Tensor column(const std::vector<std::int64_t> &values) { return {{std::ssize(values), 1}, values}; }

Tensor countTo(std::int64_t count) {
  std::vector<std::int64_t> values(count);
  std::iota(values.begin(), values.end(), 0);
  return column(values);
}

std::vector<float> valuesOf(const Tensor &tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

testing::AssertionResult isClose(const Tensor &actual, const Tensor &expected, double tolerance) {
  if (actual.numel() != expected.numel()) {
    return testing::AssertionFailure()
           << "shape " << to_string(actual.shape()) << " should be " << to_string(expected.shape());
  }
  const std::span<const float> got = actual.values<float>();
  const std::span<const float> wanted = expected.values<float>();
  float largest = 0;
  for (const float value : wanted) largest = std::max(largest, std::abs(value));
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (std::abs(got[i] - wanted[i]) <= tolerance * largest) continue;
    return testing::AssertionFailure() << "element " << i << " of " << to_string(actual.shape())
                                       << " is " << got[i] << ", and should be " << wanted[i];
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult areClose(const Tensors &actual, const Tensors &expected,
                                  double tolerance) {
  if (!std::ranges::equal(std::views::keys(actual), std::views::keys(expected))) {
    return testing::AssertionFailure() << "the names differ";
  }
  for (const auto &[name, tensor] : actual) {
    const Tensor &other = expected.at(name);
    if (std::ranges::equal(tensor.bytes(), other.bytes())) continue;
    testing::AssertionResult result = tensor.dtype() == DType::Float32
                                          ? isClose(tensor, other, tolerance)
                                          : testing::AssertionFailure() << "an element differs";
    if (!result) return result << " in " << name;
  }
  return testing::AssertionSuccess();
}

std::string errorOf(const std::function<void()> &action) {
  try {
    action();
  } catch (const Error &error) {
    return error.what();
  }
  return "no error";
}

std::map<std::string, Tensors> recordedCases(const std::string &file) {
  std::map<std::string, Tensors> cases;
  for (const auto &[key, tensor] : load_safetensors(FLEET_TEST_REFERENCE "/" + file)) {
    const std::size_t slash = key.find('/');
    cases[key.substr(0, slash)][key.substr(slash + 1)] = tensor;
  }
  return cases;
}

}  // namespace fleet
