// Times oneDNN alone on a training step's products and convolutions, with operands that are already
// in the layouts it prefers, and times the memory traffic of the step's update. Prints JSON.
//
//   floor FILE f32|bf16
//   floor --version
//
// Each line of the file is a count and then one of these, as torch_products.py writes them:
//
//   product BATCH M N K
//   forward|image_gradient|filter_gradient IMAGES CHANNELS HEIGHT WIDTH FILTERS SIZE STRIDE PADDING
//   update WEIGHTS STATES

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <fstream>
#include <functional>
#include <iostream>
#include <iterator>
#include <limits>
#include <oneapi/dnnl/dnnl.hpp>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

namespace {

using dnnl::memory;
using std::int64_t;
using Tag = memory::format_tag;
using Type = memory::data_type;

constexpr double kNever = std::numeric_limits<double>::infinity();

double millisecondsOf(const std::function<void()> &work) {
  const auto begin = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - begin)
      .count();
}

/// The median time of `work` once it is warm. Gives up early if it cannot beat `best`.
double medianOf(const std::function<void()> &work, double best = kNever) {
  constexpr double kBudgetMs = 10;
  constexpr double kHopeless = 1.3;
  work();
  std::vector<double> times;
  for (double spent = 0; spent < kBudgetMs || times.size() < 3;) {
    spent += times.emplace_back(millisecondsOf(work));
    if (spent >= kBudgetMs && std::ranges::min(times) > kHopeless * best) break;
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

/// Finds the fastest of several ways to do the same work.
class Race {
 public:
  [[nodiscard]] double best() const { return best_; }

  void enter(const std::function<void()> &work) { best_ = std::min(best_, medianOf(work, best_)); }

  /// Passes over a primitive that oneDNN lacks, or has only as its reference code.
  template <typename Primitive, typename... Hint>
  void enter(const typename Primitive::desc &description, const std::vector<int> &arguments,
             const Hint &...hint) {
    const typename Primitive::primitive_desc plan(description, engine_, hint...,
                                                  /*allow_empty=*/true);
    if (!plan || std::string(plan.impl_info_str()).starts_with("ref")) return;
    std::unordered_map<int, memory> operands;
    for (const int argument : arguments) {
      const memory operand(plan.query_md(dnnl::query::exec_arg_md, argument), engine_);
      constexpr int kByte = 0x3c;  // Repeated, it is about 0.01 in both types.
      std::memset(operand.get_data_handle(), kByte, operand.get_desc().get_size());
      operands.emplace(argument, operand);
    }
    const Primitive primitive(plan);
    enter([&] {
      primitive.execute(stream_, operands);
      stream_.wait();
    });
  }

  /// The plan of a forward primitive, which those of its gradients ask for. It may be empty.
  template <typename Forward>
  typename Forward::primitive_desc hint(const typename Forward::desc &description) const {
    return {description, engine_, /*allow_empty=*/true};
  }

 private:
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  double best_ = kNever;
};

const std::vector<int> kForward = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST};
const std::vector<int> kDataGradient = {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST};
const std::vector<int> kWeightGradient = {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST};

/// An inner product's three passes are each a product of M x K and K x N, in layouts of their own.
void enterInnerProducts(Race &race, int64_t m, int64_t n, int64_t k, Type type) {
  using Forward = dnnl::inner_product_forward;
  const auto any = [&](int64_t rows, int64_t columns) {
    return memory::desc({rows, columns}, type, Tag::any);
  };
  const auto forward = [&](int64_t rows, int64_t outputs, int64_t inputs) {
    return Forward::desc(dnnl::prop_kind::forward_training, any(rows, inputs), any(outputs, inputs),
                         any(rows, outputs));
  };
  race.enter<Forward>(forward(m, n, k), kForward);
  if (const auto hint = race.hint<Forward>(forward(m, k, n))) {
    race.enter<dnnl::inner_product_backward_data>({any(m, n), any(k, n), any(m, k)}, kDataGradient,
                                                  hint);
  }
  if (const auto hint = race.hint<Forward>(forward(k, n, m))) {
    race.enter<dnnl::inner_product_backward_weights>({any(k, m), any(n, m), any(k, n)},
                                                     kWeightGradient, hint);
  }
}

void enterProduct(Race &race, const std::vector<int64_t> &sizes, Type type) {
  const int64_t batch = sizes[0];
  const int64_t m = sizes[1];
  const int64_t n = sizes[2];
  const int64_t k = sizes[3];
  const auto any = [&](int64_t rows, int64_t columns) {
    return memory::desc(
        batch > 1 ? memory::dims{batch, rows, columns} : memory::dims{rows, columns}, type,
        Tag::any);
  };
  race.enter<dnnl::matmul>({any(m, k), any(k, n), any(m, n)}, kForward);
  if (batch == 1) enterInnerProducts(race, m, n, k, type);
  if (type != Type::f32) return;

  const std::vector<float> a(batch * m * k, 1);
  const std::vector<float> b(batch * k * n, 1);
  std::vector<float> c(batch * m * n);
  for (const std::string order : {"NN", "NT", "TN"}) {
    const auto multiply = [&](int64_t i) {
      dnnl::sgemm(order[0], order[1], m, n, k, 1, &a[i * m * k], order[0] == 'N' ? k : m,
                  &b[i * k * n], order[1] == 'N' ? n : k, 0, &c[i * m * n], n);
    };
    race.enter([&] {
      if (batch == 1) return multiply(0);
#pragma omp parallel for
      for (int64_t i = 0; i < batch; ++i) multiply(i);
    });
  }
}

void enterConvolution(Race &race, const std::string &pass, const std::vector<int64_t> &sizes,
                      Type type) {
  using Forward = dnnl::convolution_forward;
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const int64_t filters = sizes[4];
  const int64_t size = sizes[5];
  const memory::dims stride(2, sizes[6]);
  const memory::dims padding(2, sizes[7]);
  const auto after = [&](int64_t side) { return (side + 2 * padding[0] - size) / stride[0] + 1; };
  for (const Tag layout : {Tag::any, Tag::nhwc}) {
    const memory::desc x({sizes[0], sizes[1], sizes[2], sizes[3]}, type, layout);
    const memory::desc w({filters, sizes[1], size, size}, type, Tag::any);
    const memory::desc y({sizes[0], filters, after(sizes[2]), after(sizes[3])}, type, layout);
    const Forward::desc forward(dnnl::prop_kind::forward_training, kDirect, x, w, y, stride,
                                padding, padding);
    const auto hint = race.hint<Forward>(forward);
    if (!hint) continue;
    if (pass == "forward") {
      race.enter<Forward>(forward, kForward);
    } else if (pass == "image_gradient") {
      race.enter<dnnl::convolution_backward_data>({kDirect, x, w, y, stride, padding, padding},
                                                  kDataGradient, hint);
    } else {
      race.enter<dnnl::convolution_backward_weights>({kDirect, x, w, y, stride, padding, padding},
                                                     kWeightGradient, hint);
    }
  }
}

/// Reads a gradient, and reads and writes the weights and one or two states, with no more to do.
double timeUpdate(int64_t weights, bool hasTwoStates) {
  const std::vector<float> gradients(weights, 1);
  std::vector<std::vector<float>> arrays(hasTwoStates ? 3 : 2, gradients);
  const float *gradient = gradients.data();
  float *weight = arrays[0].data();
  float *first = arrays[1].data();
  float *second = arrays.back().data();
  return medianOf([&] {
    if (hasTwoStates) {
#pragma omp parallel for simd
      for (int64_t i = 0; i < weights; ++i) weight[i] += second[i] += first[i] += gradient[i];
    } else {
#pragma omp parallel for simd
      for (int64_t i = 0; i < weights; ++i) weight[i] += first[i] += gradient[i];
    }
  });
}

struct Totals {
  double productsMs = 0, updateMs = 0, updateBytes = 0;
};

void add(const std::string &line, const std::vector<Type> &types, Totals &totals) {
  const std::unordered_map<std::string, std::size_t> arities = {
      {"product", 4}, {"forward", 8}, {"image_gradient", 8}, {"filter_gradient", 8}, {"update", 2}};
  std::istringstream words(line);
  double count = 0;
  std::string kind;
  words >> count >> kind;
  const std::vector<int64_t> sizes{std::istream_iterator<int64_t>(words), {}};
  if (!arities.contains(kind) || arities.at(kind) != sizes.size())
    throw std::runtime_error("cannot read the line '" + line + "'");
  if (kind == "update") {
    totals.updateMs += count * timeUpdate(sizes[0], sizes[1] == 2);
    totals.updateBytes +=
        count * static_cast<double>(sizeof(float) * sizes[0] * (3 + 2 * sizes[1]));
    return;
  }
  Race race;
  for (const Type type : types) {
    if (kind == "product") {
      enterProduct(race, sizes, type);
    } else {
      enterConvolution(race, kind, sizes, type);
    }
  }
  if (std::isinf(race.best())) throw std::runtime_error("oneDNN has no kernel for '" + line + "'");
  totals.productsMs += count * race.best();
}

}  // namespace

int main(int argc, char **argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments == std::vector<std::string>{"--version"}) {
    const dnnl::version_t &version = *dnnl::version();
    std::cout << "oneDNN " << version.major << '.' << version.minor << '.' << version.patch << '\n';
    return 0;
  }
  if (arguments.size() != 2 || (arguments[1] != "f32" && arguments[1] != "bf16"))
    throw std::runtime_error("usage: floor FILE f32|bf16");
  std::ifstream file(arguments[0]);
  if (!file) throw std::runtime_error("cannot read " + arguments[0]);
  // Where bfloat16 is missing or slower, float32 stands in for it.
  std::vector types = {Type::f32};
  if (arguments[1] == "bf16") types.insert(types.begin(), Type::bf16);

  Totals totals;
  for (std::string line; std::getline(file, line);) add(line, types, totals);
  const double rate = totals.updateMs > 0 ? totals.updateBytes / totals.updateMs / 1e6 : 0;
  std::cout << R"({"products_ms": )" << totals.productsMs << R"(, "update_ms": )" << totals.updateMs
            << R"(, "update_gb_per_s": )" << rate << "}\n";
} catch (const std::exception &error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
