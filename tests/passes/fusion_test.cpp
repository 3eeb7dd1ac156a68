// Fusion, layout, threads and the kernel cache change how a program runs, but not what it computes.

#include <cstdlib>
#include <fstream>
#include <random>

#include "fleet/models.h"
#include "tests/support/fixture.h"

namespace fleet {
namespace {

using namespace layers;  // NOLINT(google-build-using-namespace)
namespace fs = std::filesystem;

/// The variables and the losses after steps on a full batch and on a short one.
Tensors train(const std::function<models::Model()> &build, Shape image,
              const ExecutorOptions &options, int threads) {
  Fixture fixture(options, threads);
  const models::Model model = build();
  optimizer::Momentum(0.001, 0.9).minimize(model.loss);
  fixture.start();
  image.insert(image.begin(), 6);
  Tensors losses;
  for (const int batch : {6, 3}) {
    fixture.feed = {{"pixel", uniform(image, batch).head(batch)}, {"label", countTo(batch)}};
    losses["loss " + std::to_string(batch)] = fixture.run({model.loss})[0];
  }
  losses.merge(fixture.snapshot());
  return losses;
}

TEST(Fusion, ChangesNothingInMnist) {
  const Tensors plain = train(models::mnist, {1, 28, 28},
                              {.fuse_ops = false, .convolutions = Convolutions::Library}, 1);
  for (const Convolutions code : {Convolutions::Generated, Convolutions::Library}) {
    const Tensors fused = train(models::mnist, {1, 28, 28}, {.convolutions = code}, 3);
    EXPECT_TRUE(areClose(fused, plain, 1e-4));
    EXPECT_TRUE(areClose(train(models::mnist, {1, 28, 28}, {.convolutions = code}, 3), fused, 0));
  }
}

TEST(Fusion, ChangesNothingInResNet) {
  const auto build = [] { return models::resnet_cifar10(8); };
  const Tensors plain =
      train(build, {3, 32, 32}, {.fuse_ops = false, .convolutions = Convolutions::Library}, 1);
  // Rounding can move one of the many activations across the kink of a ReLU.
  for (const Convolutions code : {Convolutions::Generated, Convolutions::Library}) {
    EXPECT_TRUE(areClose(train(build, {3, 32, 32}, {.convolutions = code}, 2), plain, 2e-2));
  }
}

/// Grows a graph of images by layers that are chosen at random.
class RandomGraph {
 public:
  explicit RandomGraph(int seed) : generator_(seed) {}

  std::int64_t size() { return pickFrom<std::int64_t>({1, 2, 3, 5, 8, 16, 17, 35}); }

  /// The layers' results, first to last. With `pools`, some pass through a window of one pixel,
  /// which changes no value but draws the layers around it into the channels-last layout.
  std::vector<Variable> grow(const Variable &input, int count, bool pools) {
    made_ = {input};
    while (std::ssize(made_) <= count) {
      const Variable x = below(4) > 0 ? made_.back() : pickFrom(made_);
      const Variable y = next(x);
      made_.push_back(pools && made_.size() % 3 == 1 ? pool2d(y, {}) : y);
    }
    return made_;
  }

 private:
  int below(std::int64_t limit) { return static_cast<int>(generator_() % limit); }

  template <typename T>
  T pickFrom(const std::vector<T> &options) {
    return options[below(std::ssize(options))];
  }

  /// An earlier result, or a parameter, that broadcasts to the shape of `x`.
  Variable partnerOf(const Variable &x) {
    Shape shape = x.shape();
    std::vector<Variable> alike;
    for (const Variable &other : made_) {
      if (other.shape() == shape && other.name() != x.name()) alike.push_back(other);
    }
    if (!alike.empty() && below(3) > 0) return pickFrom(alike);
    shape.erase(shape.begin(), shape.begin() + 1 + below(4));
    for (std::int64_t &extent : shape) extent = below(3) > 0 ? extent : 1;
    return create_parameter(shape, {.initializer = initializer::Uniform()});
  }

  Variable next(const Variable &x) {
    const Shape shape = x.shape();
    const int axis = 1 + below(3);
    const ReduceOptions over{
        .dim = pickFrom<std::vector<int>>({{axis}, {0}, {0, axis}, {2, 3}, {}}), .keep_dim = true};
    const std::int64_t width = size();
    const std::vector<std::function<Variable()>> choices = {
        [&] { return tanh(x); },
        [&] { return x + partnerOf(x); },
        [&] { return x * partnerOf(x); },
        [&] { return x / (square(partnerOf(x)) + 1); },
        [&] { return where(greater_than(partnerOf(x), 0.1), x, cos(x)); },
        [&] { return sigmoid(x) - reduce_mean(x, over); },
        [&] { return x * tanh(reduce_max(x, over)); },
        [&] { return reduce_mean(square(x), {.dim = {axis}, .keep_dim = true}); },
        [&] { return softmax(x) + x; },
        [&] { return transpose(x, pickFrom<std::vector<int>>({{0, 2, 3, 1}, {0, 1, 3, 2}})); },
        [&] { return reshape(x, {0, shape[3], shape[1], shape[2]}); },
        [&] { return reshape(x, {0, shape[1] * shape[2], 1, shape[3]}); },
        [&] { return slice(x, axis, shape[axis] / 3, shape[axis] / 2 + 1); },
        [&] { return concat({x, x * partnerOf(x)}, axis); },
        [&] { return fc(x, width, {.act = Act::Tanh, .num_flatten_dims = 3}); },
        [&] { return conv2d(x, width, 3, {.stride = 1 + axis / 3, .padding = 1}); },
        [&] { return pool2d(x, {3, axis == 1 ? PoolType::Max : PoolType::Avg, 2, 1}); },
        [&] { return batch_norm(x, {.epsilon = 0.1}); },
        [&] { return dropout(x, 0.2); },
        [&] {
          const Variable other = partnerOf(x);
          return cond(less_than(mean(x), 0.1), [&] { return x * other; }, [&] { return x; });
        }};
    return pickFrom(choices)();
  }

  std::mt19937 generator_;
  std::vector<Variable> made_;
};

/// Some results of two steps on a random graph, and how far its variables have moved.
std::vector<Tensor> runRandomGraph(int seed, const ExecutorOptions &options, int threads,
                                   bool pools = false) {
  Fixture fixture(options, threads);
  RandomGraph graph(seed);
  const Shape shape = {4, graph.size(), graph.size(), graph.size()};
  const std::vector<Variable> made =
      graph.grow(fixture.samples("x", uniform(shape, seed)), 10, pools);
  const Variable loss = mean(square(made[10] - 1)) + mean(cos(made[6] + 1));
  optimizer::SGD(0.1).minimize(loss);
  fixture.start();
  const Tensors before = fixture.snapshot();
  std::vector<Tensor> results;
  for (const int batch : {4, 3}) {
    fixture.feed["x.ids"] = countTo(batch);
    for (const Tensor &result : fixture.run({loss, made[4], made[10], "x@GRAD"})) {
      results.push_back(result);
    }
  }
  // As one tensor, since a gradient that should be zero is only rounding.
  std::vector<float> moves;
  for (const auto &[name, start] : before) {
    for (std::int64_t i = 0; start.dtype() == DType::Float32 && i < start.numel(); ++i) {
      moves.push_back(fixture.var(name).values<float>()[i] - start.values<float>()[i]);
    }
  }
  results.emplace_back(Shape{std::ssize(moves)}, moves);
  return results;
}

class RandomGraphTest : public testing::TestWithParam<int> {};

TEST_P(RandomGraphTest, GivesTheSameFusedAndInAnotherLayout) {
  const std::vector<Tensor> plain = runRandomGraph(GetParam(), {.fuse_ops = false}, 1);
  const std::vector<Tensor> fused = runRandomGraph(GetParam(), {}, 1 + GetParam() % 3);
  const std::vector<Tensor> pooled = runRandomGraph(GetParam(), {}, 1, true);
  for (std::size_t i = 0; i < plain.size(); ++i) {
    EXPECT_TRUE(isClose(fused[i], plain[i], 2e-3)) << "in fused result " << i;
    EXPECT_TRUE(isClose(pooled[i], plain[i], 2e-3)) << "in pooled result " << i;
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomGraphTest, testing::Range(0, 16));

class KernelCacheTest : public testing::Test {
 protected:
  ~KernelCacheTest() override { setenv("FLEET_CACHE_DIR", usual_.c_str(), 1); }

  static Tensors trainWithCache(const fs::path &cache) {
    setenv("FLEET_CACHE_DIR", cache.c_str(), 1);
    Fixture fixture;
    optimizer::SGD(0.1).minimize(mean(fc(fixture.input("x", uniform({4, 3}, 1)), 2, {Act::Tanh})));
    fixture.start();
    fixture.run();
    return fixture.snapshot();
  }

  /// The contents of each entry.
  std::map<std::string, std::string> entries() const {
    std::map<std::string, std::string> all;
    for (const fs::directory_entry &entry : fs::directory_iterator(folder.path())) {
      std::ifstream file(entry.path(), std::ios::binary);
      all[entry.path().filename()].assign(std::istreambuf_iterator<char>(file), {});
    }
    return all;
  }

  const Folder folder;

 private:
  const std::string usual_ = std::getenv("FLEET_CACHE_DIR");
};

TEST_F(KernelCacheTest, DamagedEntriesAreCompiledAgain) {
  const Tensors expected = trainWithCache(folder.path());
  const auto sound = entries();
  ASSERT_GT(sound.size(), 1);
  const std::vector<std::function<std::string(std::string)>> damages = {
      [](const std::string &) { return ""; },
      [](const std::string &bytes) { return bytes.substr(0, bytes.size() / 2); },
      [](std::string bytes) { return bytes.replace(100, 50, 50, '\xCC'); },
      [&](const std::string &) { return sound.begin()->second; }};
  for (const auto &damage : damages) {
    for (const auto &[name, bytes] : sound) folder.write(name, damage(bytes));
    EXPECT_TRUE(areClose(trainWithCache(folder.path()), expected, 0));
    EXPECT_TRUE(entries() == sound) << "the entries were not repaired";
  }
}

TEST_F(KernelCacheTest, IsReadWithoutBeingWritten) {
  const Tensors expected = trainWithCache(folder.path());
  const fs::file_time_type past = fs::last_write_time(folder.path()) - std::chrono::hours(1);
  fs::last_write_time(folder.path(), past);
  EXPECT_TRUE(areClose(trainWithCache(folder.path()), expected, 0));
  EXPECT_TRUE(fs::last_write_time(folder.path()) == past);
}

TEST_F(KernelCacheTest, NeedNotBeUsable) {
  const Tensors expected = trainWithCache(folder.path());
  for (const auto &[name, bytes] : entries()) {
    fs::remove(folder.path() / name);
    fs::create_directory(folder.path() / name);
  }
  const fs::path file = folder.write("file", "not a folder");
  const fs::path readOnly = folder.path() / "read-only";
  fs::create_directory(readOnly);
  fs::permissions(readOnly, fs::perms::owner_read | fs::perms::owner_exec);
  for (const fs::path &cache : {folder.path(), file, file / "below", readOnly, fs::path()}) {
    EXPECT_TRUE(areClose(trainWithCache(cache), expected, 0)) << cache;
  }
}

}  // namespace
}  // namespace fleet
