#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "fleet/fleet.h"

namespace fleet {

using Tensors = std::map<std::string, Tensor>;

/// Whether FLEET_TEST_DEVICE asks for the GPU.
bool testsGpu();

/// New default programs, with a scope and an executor of their own, for as long as the fixture
/// lives.
///
/// With FLEET_TEST_DEVICE=GPU, the executor is a GPU's, and run() checks each step against the CPU.
class Fixture {
 public:
  explicit Fixture(const ExecutorOptions &options = {}, int threads = 1);

  /// A `layers::data` that is fed `value`, whose first dimension is the batch.
  Variable input(const std::string &name, const Tensor &value);
  /// Settings for a parameter that starts as `value`.
  ParamAttr given(const std::string &name, const Tensor &value);
  /// A parameter that starts as `value`.
  Variable parameter(const std::string &name, const Tensor &value);
  /// An input that has a gradient: sample i is row i of the table `name`, by the input `name.ids`.
  Variable samples(const std::string &name, const Tensor &value);

  /// Runs the startup program, and then sets the given values.
  void start();
  /// Takes a step on `feed`.
  std::vector<Tensor> run(const std::vector<Fetch> &fetches = {});
  /// The scope's variable, which must exist.
  Tensor &var(const std::string &name);
  /// A copy of all the scope's variables.
  Tensors snapshot();

  Program main;
  Program startup;
  Scope scope;
  Executor executor;
  Feed feed;
  Tensors initial;  ///< The starting value of each parameter that was given one.

 private:
  std::vector<Tensor> runOnBoth(const std::vector<Fetch> &fetches);

  Scope cpuScope_;
  Executor cpu_{CPUPlace{1}, {.scope = cpuScope_}};
  ProgramGuard guard_{main, startup};
};

/// A new empty folder, which the destructor removes.
class Folder {
 public:
  Folder();
  ~Folder();
  Folder(const Folder &) = delete;
  Folder &operator=(const Folder &) = delete;

  [[nodiscard]] const std::filesystem::path &path() const { return path_; }
  std::filesystem::path write(const std::string &name, const std::string &contents) const;

 private:
  std::filesystem::path path_;
};

/// Uniform numbers that depend on the arguments alone.
Tensor uniform(const Shape &shape, int seed, float low = -1, float high = 1);
/// Labels or ids: int64 [N, 1].
Tensor column(const std::vector<std::int64_t> &values);
/// The column 0, 1, ..., `count` - 1.
Tensor countTo(std::int64_t count);
std::vector<float> valuesOf(const Tensor &tensor);

/// Whether two float tensors have as many elements, and each differs by at most `tolerance` times
/// the largest expected magnitude.
testing::AssertionResult isClose(const Tensor &actual, const Tensor &expected,
                                 double tolerance = 1e-5);

/// Whether both maps have the same tensors. Floats may differ as for isClose().
testing::AssertionResult areClose(const Tensors &actual, const Tensors &expected, double tolerance);

/// The message of the Error that `action` throws.
std::string errorOf(const std::function<void()> &action);

/// The cases in a file of tests/reference, each with its tensors.
std::map<std::string, Tensors> recordedCases(const std::string &file);

}  // namespace fleet
