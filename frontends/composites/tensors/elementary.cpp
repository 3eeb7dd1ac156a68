// Logarithms, angles and hyperbolic functions, in forms that neither cancel nor overflow early.

#include "frontends/composites/tensors/parts.h"

namespace fleet::layers {
namespace {

using namespace parts;  // NOLINT(google-build-using-namespace)

/// From here on, x² + 1 and x² - 1 round to x².
constexpr double kSwampsOne = 8192;

/// -1 or 1, also for the two zeros.
Variable signBitOf(const Variable &x) {
  return pick(bitwise_or(less_than(x, 0), less_than(1 / x, 0)), -1, 1);
}

Variable insideUnit(const Variable &x) { return flatWhere(greater_equal(abs(x), 1), x); }

Variable logOfTwice(const Variable &x) { return log(x) + std::numbers::ln2; }

/// A result within a rounding of an integer becomes that, so powers of the base are exact.
Variable logarithm(const Variable &x, double inverseLogOfBase) {
  const Variable y = log(x) * inverseLogOfBase;
  const Variable error = detach(floor(y + 0.5) - y);
  return y + pick(less_than(abs(error / y), 0x1.1p-23), error, 0);
}

}  // namespace

Variable rsqrt(const Variable &x, Where where) {
  return inFloat32("rsqrt", where, x, [](const Variable &v) { return 1 / sqrt(v); });
}

Variable hypot(const Variable &x, const Variable &y, Where where) {
  return inFloat32("hypot", where, x, [&](const Variable &u) {
    const Variable v = cast(y, DType::Float32);
    const Variable larger = detach(elementwise_max(abs(u), abs(v)));
    const Variable unit = pick(bitwise_and(is_finite(larger), greater_than(larger, 0)), larger, 1);
    return unit * sqrt(square(u / unit) + square(v / unit));
  });
}

Variable log2(const Variable &x, Where where) {
  return inFloat32("log2", where, x,
                   [](const Variable &v) { return logarithm(v, std::numbers::log2e); });
}

Variable log10(const Variable &x, Where where) {
  return inFloat32("log10", where, x,
                   [](const Variable &v) { return logarithm(v, std::numbers::log10e); });
}

Variable log_add_exp(const Variable &x, const Variable &y, Where where) {
  return inFloat32("logaddexp", where, x, [&](const Variable &u) {
    const Variable v = cast(y, DType::Float32);
    const Variable isFirst = greater_than(u, v);
    const Variable high = pick(isFirst, u, v);
    const Variable gap = pick(isFirst, v, u) - high;
    return high + log1p(exp(pick(bitwise_and(equal(u, v), is_inf(u)), 0, gap)));
  });
}

Variable logit(const Variable &x, std::optional<double> epsilon, Where where) {
  return inFloat32("logit", where, x, [&](Variable p) {
    // Unlike clip(), this leaves a gradient at the bounds.
    if (epsilon) {
      p = pick(less_than(p, *epsilon), *epsilon, p);
      p = pick(greater_than(p, 1 - *epsilon), 1 - *epsilon, p);
    }
    p = flatWhere(bitwise_or(less_equal(p, 0), greater_equal(p, 1)), p);
    return log(p / (1 - p));
  });
}

Variable tan(const Variable &x, Where where) {
  return inFloat32("tan", where, x, [](const Variable &v) { return sin(v) / cos(v); });
}

Variable asin(const Variable &x, Where where) {
  return inFloat32("asin", where, x, [](const Variable &given) {
    const Variable v = insideUnit(given);
    return atan(v / sqrt((1 - v) * (1 + v)));
  });
}

Variable acos(const Variable &x, Where where) {
  return inFloat32("acos", where, x, [](const Variable &given) {
    const Variable v = insideUnit(given);
    return 2 * atan(sqrt((1 - v) / (1 + v)));
  });
}

Variable atan2(const Variable &y, const Variable &x, Where where) {
  return inFloat32("atan2", where, y, [&](const Variable &rise) {
    const Variable run = cast(x, DType::Float32);
    const Variable up = signBitOf(rise);
    const Variable right = signBitOf(run);
    const Variable isSteep = greater_than(abs(rise), abs(run));
    const Variable shorter = pick(isSteep, run, rise);
    const Variable longer = pick(isSteep, rise, run);
    // 0/0 counts as 0, and ∞/∞ as 1.
    const Variable isOrigin = equal(longer, 0);
    const Variable isCorner = bitwise_and(is_inf(rise), is_inf(run));
    const Variable angle = atan(pick(isCorner, up, flatWhere(isOrigin, shorter)) /
                                pick(bitwise_or(isOrigin, isCorner), right, longer));
    const Variable halfTurn = up * std::numbers::pi;
    return pick(isSteep, halfTurn * 0.5 - angle,
                pick(less_than(right, 0), angle + halfTurn, angle));
  });
}

// Both come from the functions of half the argument.
Variable sinh(const Variable &x, Where where) {
  return inFloat32("sinh", where, x, [](const Variable &v) {
    const Variable rising = expm1(v * 0.5);
    const Variable falling = expm1(v * -0.5);
    return (rising - falling) * ((rising + falling) * 0.5 + 1);
  });
}

Variable cosh(const Variable &x, Where where) {
  return inFloat32("cosh", where, x, [](const Variable &v) {
    const Variable gap = expm1(v * 0.5) - expm1(v * -0.5);
    return gap * 0.5 * gap + 1;
  });
}

Variable asinh(const Variable &x, Where where) {
  return inFloat32("asinh", where, x, [](const Variable &v) {
    const Variable side = pick(less_than(v, 0), -1, 1);
    const Variable size = v * side;
    return side *
           piecewise(greater_than(size, kSwampsOne), size, logOfTwice, [](const Variable &m) {
             return log1p(m + square(m) / (1 + sqrt(1 + square(m))));
           });
  });
}

Variable acosh(const Variable &x, Where where) {
  return inFloat32("acosh", where, x, [](const Variable &v) {
    return piecewise(greater_than(v, kSwampsOne), v, logOfTwice, [](const Variable &m) {
      const Variable excess = flatWhere(less_equal(m, 1), m) - 1;
      return log1p(excess + sqrt(excess) * sqrt(excess + 2));
    });
  });
}

Variable atanh(const Variable &x, Where where) {
  return inFloat32("atanh", where, x, [](const Variable &given) {
    const Variable v = insideUnit(given);
    return (log1p(v) - log1p(-v)) * 0.5;
  });
}

}  // namespace fleet::layers
