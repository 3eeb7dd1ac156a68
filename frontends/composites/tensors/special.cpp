// The gamma functions, Bessel's functions and the inverse error function. Formulas are numbered as
// in NIST's Digital Library of Mathematical Functions.

#include <array>

#include "frontends/composites/tensors/parts.h"

namespace fleet::layers {
namespace {

using namespace parts;  // NOLINT(google-build-using-namespace)

/// B₂, B₄, ...
constexpr std::array kBernoulli = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30};
/// From here on, the gamma functions' asymptotic series are exact to a float's rounding.
constexpr int kAsymptotic = 8;
/// The factorial of a higher order is no float.
constexpr int kHighestOrder = 30;

/// `x` less the nearest integer.
Variable offInteger(const Variable &x) { return x - round(x); }

Variable isPole(const Variable &x) { return bitwise_and(less_equal(x, 0), equal(x, floor(x))); }

/// 5.11.1
Variable stirling(const Variable &x) {
  std::vector<double> terms;
  for (int k = 1; k <= std::ssize(kBernoulli); ++k)
    terms.push_back(kBernoulli[k - 1] / (2 * k * (2 * k - 1)));
  const Variable inverse = 1 / x;
  return (x - 0.5) * (log(x) - 1) + (0.5 * std::log(2 * std::numbers::pi) - 0.5) +
         inverse * polynomial(square(inverse), terms);
}

/// 5.7.3 gives log Γ(2 + t), from which the recurrence leads to x. So both roots are exact.
Variable logGammaOfSmall(const Variable &x) {
  std::vector<double> terms = {1 - std::numbers::egamma};
  for (int k = 2; k <= 14; ++k) terms.push_back((std::riemann_zeta(k) - 1) / (k % 2 == 0 ? k : -k));
  const Variable t = offInteger(x);
  Variable factors = pick(less_than(x, 0.5), x, 1);
  for (int k = 1; k <= kAsymptotic - 2; ++k)
    factors = factors * pick(greater_equal(x, k + 1.5), x - k, 1);
  const Variable isBelow = less_than(x, 1.5);
  const Variable steps = log(factors);
  return t * polynomial(t, terms) + pick(isBelow, -log1p(t) - steps, steps);
}

/// The recurrence 5.15.5 leads to where 5.11.2 and 5.15.8 hold.
Variable polygammaOfPositive(const Variable &x, int n) {
  const auto inversePower = [](const Variable &base, int exponent) {
    return bySquaring(1 / base, exponent, std::multiplies());
  };
  std::vector<double> terms;
  for (int k = 1; k <= std::ssize(kBernoulli); ++k) {
    terms.push_back(kBernoulli[k - 1] * std::tgamma(2 * k + n) / std::tgamma(2 * k + 1) /
                    std::tgamma(n + 1));
  }
  const Variable far = x + kAsymptotic;
  const Variable inverse = 1 / far;
  Variable sum = inversePower(far, n + 1) * (0.5 + inverse * polynomial(square(inverse), terms));
  sum = n == 0 ? sum - log(far) : sum + inversePower(far, n) / n;
  for (int k = kAsymptotic - 1; k >= 0; --k) sum = sum + inversePower(x + k, n + 1);
  return sum * (std::tgamma(n + 1) * (n % 2 == 0 ? -1 : 1));
}

/// 10.25.2
Variable besselSeries(const Variable &x, int order) {
  std::vector<double> terms = {1};
  for (int k = 1; k < 20; ++k) terms.push_back(terms.back() * 16 / (k * (k + order)));
  const Variable sum = polynomial(square(x * 0.125), terms);
  return order == 0 ? sum : sum * (x * 0.5);
}

/// 10.40.1, without its factor exp(x).
Variable besselTail(const Variable &x, int order) {
  std::vector<double> terms = {1 / std::sqrt(2 * std::numbers::pi)};
  for (int k = 1; k < 10; ++k)
    terms.push_back(terms.back() * ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k));
  return polynomial(1 / x, terms) / sqrt(x);
}

}  // namespace

// Giles, "Approximating the erfinv function", 2012.
Variable erfinv(const Variable &x, Where where) {
  return inFloat32("erfinv", where, x, [](const Variable &given) {
    const Variable v = detach(given);
    const Variable w = -log((1 - v) * (1 + v));
    const Variable centre =
        polynomial(w - 2.5, {1.50140941, 0.246640727, -0.00417768164, -0.00125372503, 0.00021858087,
                             -4.39150654e-06, -3.5233877e-06, 3.43273939e-07, 2.81022636e-08});
    const Variable tail = polynomial(
        sqrt(w) - 3, {2.83297682, 1.00167406, 0.00943887047, -0.0076224613, 0.00573950773,
                      -0.00367342844, 0.00134934322, 0.000100950558, -0.000200214257});
    const Variable y = v * pick(less_than(w, 5), centre, tail);
    // A step of length 0 along the tangent gives the exact gradient, which the polynomials lack.
    const Variable isEnd = equal(abs(v), 1);
    const Variable slope = pick(isEnd, 0, exp(square(y)) * (0.5 / std::numbers::inv_sqrtpi));
    return pick(isEnd, v * kInfinity, y + (given - v) * slope);
  });
}

Variable lgamma(const Variable &x, Where where) {
  return inFloat32("lgamma", where, x, [](const Variable &given) {
    const Variable isInfinite = bitwise_or(isPole(given), is_inf(given));
    const Variable v = flatWhere(isInfinite, given);
    const Variable size = abs(v);
    const Variable positive =
        piecewise(less_than(size, kAsymptotic), size, logGammaOfSmall, stirling);
    // 5.5.3
    const Variable isNegative = less_than(v, 0);
    const Variable left = pick(isNegative, v, -0.5);
    const Variable sine = abs(sin(offInteger(left) * std::numbers::pi)) * std::numbers::inv_pi;
    const Variable reflected = -(positive + log(-left)) - log(sine);
    return pick(isInfinite, kInfinity, pick(isNegative, reflected, positive));
  });
}

Variable polygamma(const Variable &x, int n, Where where) {
  return inFloat32(n == 0 ? "digamma" : "polygamma", where, x, [n](const Variable &given) {
    if (n < 0 || n > kHighestOrder)
      refuse(fmt::format("the order must be from 0 to {}, not {}", kHighestOrder, n));
    const Variable v = flatWhere(bitwise_or(isPole(given), is_inf(given)), given);
    const Variable isNegative = less_than(v, 0);
    const Variable positive = polygammaOfPositive(pick(isNegative, 1 - v, v), n);
    // 5.5.4 and 5.15.6. The periodic term of a higher order comes from its place in (0, 1).
    const Variable left = pick(isNegative, v, -0.5);
    if (n == 0) {
      const Variable periodic = std::numbers::pi / tan(offInteger(left) * std::numbers::pi);
      return pick(isPole(v), kNan, pick(isNegative, positive - periodic, positive));
    }
    const Variable below = floor(left);
    const Variable mirrored = positive - polygammaOfPositive(below + 1 - left, n);
    const Variable reflected =
        polygammaOfPositive(left - below, n) + mirrored * (n % 2 == 0 ? 1 : -1);
    return pick(isNegative, reflected, positive);
  });
}

Variable multivariate_lgamma(const Variable &x, int p, Where where) {
  return inFloat32("multigammaln", where, x, [p](const Variable &v) {
    if (p < 1) refuse(fmt::format("p must be 1 or more, not {}", p));
    const Variable halves = cast(iota({p}, 0), DType::Float32) * 0.5;
    return reduce_sum(lgamma(unsqueeze(v, -1) - halves), {.dim = {-1}}) +
           0.25 * p * (p - 1) * std::log(std::numbers::pi);
  });
}

Variable bessel_i(const Variable &x, int order, bool scaled, Where where) {
  return inFloat32("bessel", where, x, [&](const Variable &v) {
    if (order != 0 && order != 1) refuse(fmt::format("the order must be 0 or 1, not {}", order));
    const auto near = [&](const Variable &u) {
      const Variable y = besselSeries(u, order);
      return scaled ? y * exp(-abs(u)) : y;
    };
    const auto far = [&](const Variable &u) {
      const Variable size = abs(flatWhere(is_inf(u), u));
      Variable y = besselTail(size, order);
      if (!scaled) {
        // exp(x) overflows before the result does.
        const Variable root = exp(size * 0.5);
        y = pick(is_inf(u), kInfinity, root * y * root);
      }
      return order == 0 ? y : y * sign(u);
    };
    return piecewise(less_than(abs(v), 12), v, near, far);
  });
}

}  // namespace fleet::layers
