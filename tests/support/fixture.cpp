#include "tests/support/fixture.h"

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

// The devices of a test share one GPU, unless it is told of more.
[[maybe_unused]] const int kGpusAreSet = setenv("FLAGS_selected_gpus", "0,0,0,0", 0);

constexpr double kDeviceTolerance = 1e-4;

ExecutorOptions withScope(ExecutorOptions options, const Scope &scope) {
  options.scope = scope;
  return options;
}

Executor makeExecutor(const ExecutorOptions &options, int threads) {
  return testsGpu() ? Executor(CUDAPlace(), options) : Executor(CPUPlace{threads}, options);
}

/// A sum that nearly cancels is as uncertain as its terms, which tests keep near 1.
testing::AssertionResult matchesCpu(const Tensor &gpu, const Tensor &cpu) {
  if (gpu.shape() != cpu.shape()) return testing::AssertionFailure() << "the shapes differ";
  if (std::ranges::equal(gpu.bytes(), cpu.bytes())) return testing::AssertionSuccess();
  if (gpu.dtype() != DType::Float32) return testing::AssertionFailure() << "an element differs";
  const std::span<const float> got = gpu.values<float>();
  const std::span<const float> wanted = cpu.values<float>();
  float scale = 1;
  for (const float value : wanted) scale = std::max(scale, std::isinf(value) ? 0 : std::abs(value));
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i])) ||
        std::abs(got[i] - wanted[i]) <= kDeviceTolerance * scale) {
      continue;
    }
    return testing::AssertionFailure() << "element " << i << " is " << got[i] << " on the GPU, and "
                                       << wanted[i] << " on the CPU";
  }
  return testing::AssertionSuccess();
}

Shape sampleShape(const Tensor &batch) {
  Shape shape = batch.shape();
  shape.front() = -1;
  return shape;
}

}  // namespace

bool testsGpu() {
  const char *device = std::getenv("FLEET_TEST_DEVICE");
  return device != nullptr && std::string_view(device) == "GPU";
}

Fixture::Fixture(const ExecutorOptions &options, int threads)
    : executor(makeExecutor(withScope(options, scope), threads)) {}

Variable Fixture::input(const std::string &name, const Tensor &value) {
  feed[name] = value;
  return layers::data(name, sampleShape(value), value.dtype());
}

ParamAttr Fixture::given(const std::string &name, const Tensor &value) {
  initial[name] = value;
  return {.name = name, .initializer = initializer::Constant()};
}

Variable Fixture::parameter(const std::string &name, const Tensor &value) {
  return layers::create_parameter(value.shape(), given(name, value));
}

Variable Fixture::samples(const std::string &name, const Tensor &value) {
  const std::int64_t count = value.shape().front();
  const Variable rows =
      layers::embedding(input(name + ".ids", countTo(count)), {count, value.numel() / count},
                        {.param_attr = given(name, value)});
  return layers::reshape(rows, sampleShape(value));
}

void Fixture::start() {
  executor.run(startup);
  for (const auto &[name, value] : initial) var(name).set(valuesOf(value));
}

std::vector<Tensor> Fixture::run(const std::vector<Fetch> &fetches) {
  return testsGpu() ? runOnBoth(fetches) : executor.run(main, feed, fetches);
}

std::vector<Tensor> Fixture::runOnBoth(const std::vector<Fetch> &fetches) {
  for (const auto &[name, value] : snapshot()) {
    Tensor *known = cpuScope_.find_var(name);
    (known ? *known : cpuScope_.var(name, value.dtype(), value.shape())) = value;
  }
  // The GPU goes last, since a job takes its closing step where it took the last one.
  std::vector<Tensor> expected;
  try {
    expected = cpu_.run(main, feed, fetches);
  } catch (const Error &error) {
    executor.run(main, feed, fetches);
    ADD_FAILURE() << "only the CPU reports: " << error.what();
    throw;
  }
  const std::vector<Tensor> results = executor.run(main, feed, fetches);
  for (std::size_t i = 0; i < results.size(); ++i)
    EXPECT_TRUE(matchesCpu(results[i], expected[i])) << "in " << fetches[i].name;
  for (const std::string &name : cpuScope_.var_names())
    EXPECT_TRUE(matchesCpu(var(name), *cpuScope_.find_var(name))) << "in " << name;
  return results;
}

Tensor &Fixture::var(const std::string &name) {
  Tensor *tensor = scope.find_var(name);
  if (tensor == nullptr) throw std::out_of_range("the scope has no " + name);
  return *tensor;
}

Tensors Fixture::snapshot() {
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
  const char *moved = std::getenv("FLEET_TEST_REFERENCE");
  const std::filesystem::path folder = moved ? moved : FLEET_TEST_REFERENCE;
  for (const auto &[key, tensor] : load_safetensors(folder / file)) {
    const std::size_t slash = key.find('/');
    cases[key.substr(0, slash)][key.substr(slash + 1)] = tensor;
  }
  return cases;
}

}  // namespace fleet
