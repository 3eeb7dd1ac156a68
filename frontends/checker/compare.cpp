#include "frontends/checker/compare.h"

#include <fmt/format.h>

#include <cmath>

#include "runtime/base/fail.h"

namespace fleet::checking {
namespace {

/// A loose tolerance is this share of the largest change among variables of the same kind.
constexpr double kLooseShare = 0.1;

std::vector<double> numbersOf(const Tensor &stored) {
  const Tensor tensor = stored.to(widened(stored.dtype()));
  const auto widen = [](auto values) { return std::vector<double>(values.begin(), values.end()); };
  if (tensor.dtype() == DType::Float32) return widen(tensor.values<float>());
  if (tensor.dtype() == DType::Int64) return widen(tensor.values<std::int64_t>());
  return tensor.dtype() == DType::Int32 ? widen(tensor.values<std::int32_t>())
                                        : widen(tensor.values<bool>());
}

/// Returns the largest change of an element from `first` to `now`, among the parameters or among
/// the other variables. Scalars, such as counters and scales, are left out.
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

/// Returns how far an element may differ from its value in `wanted`.
double allowance(const Tensor &wanted, double absolute, double slack) {
  double scale = 1;
  for (const double number : numbersOf(wanted)) scale = std::max(scale, std::abs(number));
  return absolute * scale + (wanted.shape().empty() ? 0 : slack);
}

/// Describes the worst difference between `found` and `wanted`, ignoring the `excused` elements.
/// Returns an empty string if the tensors agree within `allowed`.
std::string contrast(const Tensor &found, const Tensor &wanted, double allowed,
                     std::string_view where, const std::vector<bool> &excused = {}) {
  if (found.shape() != wanted.shape())
    return fmt::format("its shape is {}, not {}", to_string(found.shape()),
                       to_string(wanted.shape()));
  const std::vector<double> ours = numbersOf(found);
  const std::vector<double> theirs = numbersOf(wanted);
  double worst = allowed;
  std::string how;
  for (std::size_t at = 0; at < ours.size() && !std::isnan(worst); ++at) {
    if (at < excused.size() && excused[at] && std::isfinite(ours[at])) continue;
    if (const double error = std::abs(ours[at] - theirs[at]);
        ours[at] != theirs[at] && !(error <= worst)) {
      worst = error;
      how = fmt::format("element {} is {:.7g}, but {:.7g} {}", at, ours[at], theirs[at], where);
    }
  }
  return how;
}

/// Marks the elements of a parameter whose optimizer state cannot be told from zero. Their
/// gradient is rounding noise, which an optimizer that divides by its size makes a full step.
void markNoise(const std::string &name, const Tensor &parameter, const State &state,
               double absolute, double slack, std::vector<bool> &noisy) {
  std::vector<bool> quiet(numbersOf(parameter).size(), true);
  bool hasState = false;
  for (const auto &[other, value] : state) {
    if (value.parameter != name || value.tensor.shape() != parameter.shape()) continue;
    hasState = true;
    const double allowed = allowance(value.tensor, absolute, slack);
    for (std::size_t at = 0; const double number : numbersOf(value.tensor)) {
      if (std::abs(number) > allowed) quiet[at] = false;
      ++at;
    }
  }
  noisy.resize(quiet.size());
  for (std::size_t at = 0; hasState && at < quiet.size(); ++at) noisy[at] = noisy[at] || quiet[at];
}

void requireFinite(const State &state, std::int64_t step) {
  for (const auto &[name, value] : state) {
    if (value.isParameter && !std::ranges::all_of(numbersOf(value.tensor), [](double number) {
          return std::isfinite(number);
        }))
      fail("'{}' is not finite after step {} even in one process; lower the learning rate", name,
           step);
  }
}

}  // namespace

std::optional<Difference> compare(const History &job, const History &alone,
                                  const Tolerance &tolerance) {
  std::map<std::string, std::vector<bool>> noisy;
  for (std::int64_t step = 0; step < std::ssize(alone); ++step) {
    const State &expected = alone[step][0];
    requireFinite(expected, step);
    const double stateSlack =
        tolerance.hasHalves ? kLooseShare * largestChange(alone[0][0], expected, false) : 0;
    const double parameterSlack = tolerance.hasHalves || tolerance.dividesByGradient
                                      ? kLooseShare * largestChange(alone[0][0], expected, true)
                                      : 0;
    const bool marksNoise = tolerance.dividesByGradient && step > 0 &&
                            largestChange(alone[step - 1][0], expected, true) > 0;
    for (const auto &[name, wanted] : expected) {
      if (marksNoise && wanted.isParameter)
        markNoise(name, wanted.tensor, expected, tolerance.absolute, stateSlack, noisy[name]);
    }
    const std::map<std::string, Value> first(job[step][0].begin(), job[step][0].end());
    for (int trainer = 0; trainer < std::ssize(job[step]); ++trainer) {
      const std::map<std::string, Value> found(job[step][trainer].begin(),
                                               job[step][trainer].end());
      for (const auto &[name, wanted] : expected) {
        if (!found.contains(name)) {
          // Only the first trainer reads the servers' variables.
          if (trainer > 0) continue;
          return Difference{step, trainer, name, "the job has no such variable"};
        }
        const Tensor &own = found.at(name).tensor;
        const double slack = wanted.isParameter ? parameterSlack : stateSlack;
        std::string how =
            contrast(own, wanted.tensor, allowance(wanted.tensor, tolerance.absolute, slack),
                     "in one process", noisy[name]);
        // Replicas must agree with each other, without the slack that the comparison above has.
        if (how.empty() && trainer > 0) {
          how = contrast(own, first.at(name).tensor, allowance(own, tolerance.absolute, 0),
                         "on trainer 0");
        }
        if (!how.empty()) return Difference{step, trainer, name, how};
      }
    }
  }
  return std::nullopt;
}

}  // namespace fleet::checking
