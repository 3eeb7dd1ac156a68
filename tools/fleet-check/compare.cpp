#include "tools/fleet-check/compare.h"

#include <fmt/format.h>

#include <cmath>

namespace fleet::checking {
namespace {

/// A loose tolerance is this share of the largest change among variables of the same kind.
constexpr double kLooseShare = 0.1;

std::vector<double> numbersOf(const Tensor &tensor) {
  const auto widen = [](auto values) { return std::vector<double>(values.begin(), values.end()); };
  if (tensor.dtype() == DType::Float32) return widen(tensor.values<float>());
  if (tensor.dtype() == DType::Int64) return widen(tensor.values<std::int64_t>());
  return tensor.dtype() == DType::Int32 ? widen(tensor.values<std::int32_t>())
                                        : widen(tensor.values<bool>());
}

/// Counters and scales are left out.
double largestChange(const State &first, const State &now, bool ofParameters) {
  double largest = 0;
  for (std::size_t index = 0; index < now.size(); ++index) {
    const Value &value = now[index].second;
    const Tensor &start = first[index].second.tensor;
    if (value.isParameter != ofParameters || value.tensor.shape().empty() ||
        start.shape() != value.tensor.shape())
      continue;
    const std::vector<double> before = numbersOf(start);
    for (std::size_t at = 0; const double number : numbersOf(value.tensor))
      largest = std::max(largest, std::abs(number - before[at++]));
  }
  return largest;
}

/// Empty if they agree.
std::string contrast(const Tensor &found, const Tensor &wanted, double absolute, double slack) {
  if (found.shape() != wanted.shape())
    return fmt::format("its shape is {}, not {}", to_string(found.shape()),
                       to_string(wanted.shape()));
  const std::vector<double> ours = numbersOf(found);
  const std::vector<double> theirs = numbersOf(wanted);
  double scale = 1;
  for (const double number : theirs) scale = std::max(scale, std::abs(number));
  double worst = absolute * scale + (wanted.shape().empty() ? 0 : slack);
  std::string how;
  for (std::size_t at = 0; at < ours.size() && !std::isnan(worst); ++at) {
    if (const double error = std::abs(ours[at] - theirs[at]);
        ours[at] != theirs[at] && !(error <= worst)) {
      worst = error;
      how =
          fmt::format("element {} is {:.7g}, but {:.7g} in one process", at, ours[at], theirs[at]);
    }
  }
  return how;
}

}  // namespace

std::optional<Difference> compare(const History &job, const History &alone,
                                  const Tolerance &tolerance) {
  for (std::int64_t step = 0; step < std::ssize(alone); ++step) {
    const State &expected = alone[step][0];
    const auto slackOf = [&](bool isLoose, bool ofParameters) {
      return isLoose ? kLooseShare * largestChange(alone[0][0], expected, ofParameters) : 0;
    };
    const std::array slacks = {slackOf(tolerance.isLooseForState, false),
                               slackOf(tolerance.isLooseForParameters, true)};
    for (int trainer = 0; trainer < std::ssize(job[step]); ++trainer) {
      const std::map<std::string, Value> found(job[step][trainer].begin(),
                                               job[step][trainer].end());
      for (const auto &[name, wanted] : expected) {
        // Only the first trainer reads the servers' variables.
        if (!found.contains(name) && trainer > 0) continue;
        const std::string how =
            found.contains(name)
                ? contrast(found.at(name).tensor, wanted.tensor, tolerance.absolute,
                           slacks.at(wanted.isParameter ? 1 : 0))
                : "the job has no such variable";
        if (!how.empty()) return Difference{step, trainer, name, how};
      }
    }
  }
  return std::nullopt;
}

}  // namespace fleet::checking
