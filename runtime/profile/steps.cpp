#include "runtime/profile/steps.h"

#include <fmt/ranges.h>

namespace fleet::profile {
namespace {

std::string spell(int dim) {
  constexpr std::array<const char *, plan::FIRST_OPEN> kDims = {"B", "G", "offset", "rank"};
  const int open = dim - plan::FIRST_OPEN;
  return open < 0 ? kDims.at(dim) : fmt::format("{}{}", open % 2 == 0 ? 'L' : 'S', open / 2);
}

std::string spell(const plan::Extent &extent) {
  std::vector<std::string> terms;
  for (const plan::Extent::Term &term : extent.terms()) {
    std::vector<std::string> factors;
    if (term.factor() != 1 || term.dims_size() + term.derived_size() == 0)
      factors.push_back(std::to_string(term.factor()));
    for (const int dim : term.dims()) factors.push_back(spell(dim));
    for (const plan::Extent::Derived &derived : term.derived()) {
      factors.push_back(
          derived.divisor() > 0
              ? fmt::format("({}/{})", spell(derived.first()), derived.divisor())
              : fmt::format("min({},{})", spell(derived.first()), spell(derived.second())));
    }
    terms.push_back(fmt::format("{}", fmt::join(factors, "*")));
  }
  if (terms.size() > 1) return fmt::format("({})", fmt::join(terms, "+"));
  return terms.empty() ? "0" : terms[0];
}

double elementsOf(const plan::Operand &operand, const runtime::Sizes &sizes) {
  double elements = 1;
  for (const plan::Extent &extent : operand.shape())
    elements *= static_cast<double>(sizes.of(extent));
  return elements;
}

const plan::Extent &depthOf(const plan::Step &product) {
  const plan::Operand &lhs = product.inputs(0);
  return lhs.shape(lhs.shape_size() - (product.matmul().transpose_lhs() ? 2 : 1));
}

double convolutionFlops(const plan::Step &step, const runtime::Sizes &sizes) {
  const plan::Convolution::Kind kind = step.convolution().kind();
  const bool toFilter = kind == plan::Convolution::GRAD_FILTER;
  const plan::Operand &filter = toFilter ? step.outputs(0) : step.inputs(1);
  const plan::Operand &result =
      kind == plan::Convolution::FORWARD ? step.outputs(0) : step.inputs(toFilter ? 1 : 0);
  return 2 * elementsOf(result, sizes) * elementsOf(filter, sizes) /
         static_cast<double>(sizes.of(filter.shape(0)));
}

/// Two products of each query with each key, and five for the gradient.
double attentionFlops(const plan::Step &step, const runtime::Sizes &sizes) {
  const double products = step.attention().gradient() ? 5 : 2;
  const auto keys = static_cast<double>(sizes.of(step.inputs(1).shape(1)));
  return products * (step.attention().causal() ? 1 : 2) * elementsOf(step.inputs(0), sizes) * keys;
}

}  // namespace

std::string nameOf(const plan::Step &step, const plan::Function &function) {
  if (step.has_launch()) {
    const std::string &kernel = function.kernels(static_cast<int>(step.launch().kernel())).name();
    return kernel.substr(0, kernel.find_last_not_of("_0123456789") + 1);
  }
  std::string name = plan::Step::descriptor()->FindFieldByNumber(step.action_case())->name();
  if (step.attention().gradient()) name += "_grad";
  if (step.convolution().kind() == plan::Convolution::GRAD_INPUT) name += "_grad_input";
  if (step.convolution().kind() == plan::Convolution::GRAD_FILTER) name += "_grad_filter";
  return name;
}

std::string shapeOf(const plan::Step &step) {
  if (step.outputs().empty() || runtime::directsSteps(step)) return {};
  std::vector<std::string> sizes;
  for (const plan::Extent &extent : step.outputs(0).shape()) sizes.push_back(spell(extent));
  return fmt::format("{}{}", fmt::join(sizes, "x"),
                     step.has_matmul() ? " over " + spell(depthOf(step)) : "");
}

double flopsOf(const plan::Step &step, const runtime::Sizes &sizes) {
  if (step.has_matmul())
    return 2 * elementsOf(step.outputs(0), sizes) * static_cast<double>(sizes.of(depthOf(step)));
  if (step.has_convolution()) return convolutionFlops(step, sizes);
  if (step.has_attention()) return attentionFlops(step, sizes);
  return static_cast<double>(sizes.of(step.launch().flops()));
}

double bytesOf(const plan::Step &step, const runtime::Sizes &sizes) {
  if (runtime::directsSteps(step)) return 0;
  // An item of a GPU's kernel may be a vector.
  constexpr double kWidestItem = 8;
  const plan::Launch &launch = step.launch();
  auto reach = static_cast<double>(sizes.of(launch.work()));
  if (launch.has_grid()) reach *= kWidestItem * static_cast<double>(sizes.of(launch.range()));
  double bytes = 0;
  for (const runtime::Operands *operands : {&step.inputs(), &step.outputs()}) {
    for (const plan::Operand &operand : *operands) {
      const double elements = elementsOf(operand, sizes);
      bytes += (step.has_launch() ? std::min(elements, reach) : elements) *
               static_cast<double>(runtime::elementBytes(operand.dtype()));
    }
  }
  return bytes;
}

}  // namespace fleet::profile
