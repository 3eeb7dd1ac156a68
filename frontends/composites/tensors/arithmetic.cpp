// Tests, rounding, integer arithmetic and the parts of a float.

#include "frontends/composites/tensors/parts.h"

namespace fleet::layers {
namespace {

using namespace parts;  // NOLINT(google-build-using-namespace)

constexpr double kLargestFloat = std::numeric_limits<float>::max();

Variable truthOf(const Variable &x) { return cast(x, DType::Bool); }

bool isUnsigned(const Variable &x) { return x.dtype() == DType::Bool || x.dtype() == DType::UInt8; }

void requireIntegers(const Variable &x) {
  if (is_float(x.dtype()) || x.dtype() == DType::Bool)
    refuse_dtype(fmt::format("the operands must be integers, not {}", to_string(x.dtype())));
}

Variable integerPower(Variable base, const Variable &exponent) {
  // From the 64th power on, only 0, 1 and -1 do not overflow, and for those the parity decides.
  constexpr int kBits = 6;
  const Variable size = magnitude(exponent);
  Variable rest = elementwise_min(size, remainder(size, 2) + ((1 << kBits) - 2));
  const Variable vanishes = bitwise_and(less_than(exponent, 0), not_equal(magnitude(base), 1));
  Variable result = full({}, 1, base.dtype());
  for (int bit = 0; bit < kBits; ++bit) {
    result = result * pick(equal(bitwise_and(rest, 1), 1), base, 1);
    base = base * base;
    rest = floor_divide(rest, 2);
  }
  return pick(vanishes, 0, result);
}

}  // namespace

bool is_float(DType dtype) {
  return dtype == DType::Float32 || dtype == DType::BFloat16 || dtype == DType::Float16;
}

Variable to_float(const Variable &x, Where where) {
  return is_float(x.dtype()) ? x : cast(x, DType::Float32, where);
}

Variable is_nan(const Variable &x, Where where) {
  return compose("isnan", where, [&] { return not_equal(x, x); });
}

Variable is_inf(const Variable &x, Where where) {
  return compose("isinf", where, [&] { return equal(abs(to_float(x)), kInfinity); });
}

Variable is_finite(const Variable &x, Where where) {
  return compose("isfinite", where, [&] { return less_than(abs(to_float(x)), kInfinity); });
}

Variable is_close(const Variable &x, const Variable &y, double rtol, double atol, bool equal_nan,
                  Where where) {
  return compose("isclose", where, [&] {
    const Variable same = equal(x, y);
    const Variable target = cast(y, DType::Float32);
    const Variable gap = abs(cast(x, DType::Float32) - target);
    const Variable near = bitwise_and(is_finite(gap), less_equal(gap, abs(target) * rtol + atol));
    const Variable close = bitwise_or(same, near);
    return equal_nan ? bitwise_or(close, bitwise_and(is_nan(x), is_nan(y))) : close;
  });
}

Variable logical_and(const Variable &x, const Variable &y, Where where) {
  return compose("logical_and", where, [&] { return bitwise_and(truthOf(x), truthOf(y)); });
}

Variable logical_or(const Variable &x, const Variable &y, Where where) {
  return compose("logical_or", where, [&] { return bitwise_or(truthOf(x), truthOf(y)); });
}

Variable logical_xor(const Variable &x, const Variable &y, Where where) {
  return compose("logical_xor", where, [&] { return bitwise_xor(truthOf(x), truthOf(y)); });
}

Variable logical_not(const Variable &x, Where where) {
  return compose("logical_not", where, [&] { return bitwise_not(truthOf(x)); });
}

Variable sign(const Variable &x, Where where) {
  return compose("sign", where, [&] {
    const Variable capped = pick(greater_than(x, 0), 1, trunc(x));
    return isUnsigned(x) ? capped : pick(less_than(x, 0), -1, capped);
  });
}

Variable magnitude(const Variable &x, Where where) {
  return compose("abs", where, [&] {
    if (is_float(x.dtype())) return abs(x);
    return isUnsigned(x) ? x : elementwise_max(x, -x);
  });
}

Variable ceil(const Variable &x, Where where) {
  return compose("ceil", where, [&] { return is_float(x.dtype()) ? -floor(-x) : x; });
}

Variable trunc(const Variable &x, Where where) {
  return compose("trunc", where, [&] {
    return is_float(x.dtype()) ? pick(less_than(x, 0), ceil(x), floor(x)) : x;
  });
}

Variable round(const Variable &x, Where where) {
  return compose("round", where, [&] {
    if (!is_float(x.dtype())) return x;
    const Variable whole = trunc(x);
    return pick(greater_equal(abs(x - whole), 0.5), whole + sign(x), whole);
  });
}

Variable frac(const Variable &x, Where where) {
  return compose("frac", where, [&] { return x - trunc(x); });
}

Variable truncate_divide(const Variable &x, const Variable &y, Where where) {
  return compose("divide", where, [&] {
    if (is_float(x.dtype())) return trunc(x / y);
    const Variable differ = bitwise_xor(less_than(x, 0), less_than(y, 0));
    const Variable wasRounded = bitwise_and(differ, not_equal(remainder(x, y), 0));
    return floor_divide(x, y) + cast(wasRounded, x.dtype());
  });
}

Variable heaviside(const Variable &x, const Variable &y, Where where) {
  return compose("heaviside", where,
                 [&] { return pick(equal(x, 0), y, cast(greater_than(x, 0), x.dtype())); });
}

Variable fmax(const Variable &x, const Variable &y, Where where) {
  return compose("fmax", where,
                 [&] { return pick(bitwise_or(greater_equal(x, y), is_nan(y)), x, y); });
}

Variable fmin(const Variable &x, const Variable &y, Where where) {
  return compose("fmin", where,
                 [&] { return pick(bitwise_or(less_equal(x, y), is_nan(y)), x, y); });
}

Variable gcd(const Variable &x, const Variable &y, Where where) {
  return compose("gcd", where, [&] {
    requireIntegers(x);
    // Euclid's method with the least remainders shrinks them by 1 + √2 a step, or 0.8 steps a bit.
    const int steps = static_cast<int>(size_of(x.dtype())) * 8 * 4 / 5 + 2;
    Variable larger = magnitude(x);
    Variable smaller = magnitude(y);
    for (int step = 0; step < steps; ++step) {
      const Variable rest = remainder(larger, elementwise_max(smaller, 1));
      larger = pick(equal(smaller, 0), larger, smaller);
      smaller = elementwise_min(rest, smaller - rest);
    }
    return larger;
  });
}

Variable lcm(const Variable &x, const Variable &y, Where where) {
  return compose("lcm", where, [&] { return magnitude(floor_divide(x, gcd(x, y)) * y); });
}

Variable power(const Operand &x, const Operand &y, Where where) {
  return compose("pow", where, [&] {
    if (!x.variable && !y.variable) refuse("the base or the exponent must be a variable");
    const DType dtype = (x.variable ? x : y).variable->dtype();
    if (!y.variable && (y.number == 2 || y.number == 3))
      return bySquaring(*x.variable, static_cast<int>(y.number), std::multiplies());
    if (is_float(dtype)) return elementwise_pow(x, y);
    const Variable exponent = y.variable.value_or(asType(y, dtype));
    requireIntegers(exponent);
    return integerPower(asType(x, dtype), exponent);
  });
}

Variable lerp(const Variable &x, const Variable &y, const Operand &weight, Where where) {
  return compose("lerp", where, [&] { return x + weight * (y - x); });
}

Variable nan_to_num(const Variable &x, double nan, std::optional<double> positive,
                    std::optional<double> negative, Where where) {
  return compose("nan_to_num", where, [&] {
    if (!is_float(x.dtype())) return x;
    double largest = kLargestFloat;
    if (x.dtype() == DType::BFloat16) largest = 0x1.FEp127;
    if (x.dtype() == DType::Float16) largest = 0x1.FFCp15;
    const Variable numbers = pick(is_nan(x), nan, x);
    const Variable below = pick(equal(x, kInfinity), positive.value_or(largest), numbers);
    return pick(equal(x, -kInfinity), negative.value_or(-largest), below);
  });
}

Variable ldexp(const Variable &x, const Variable &exponent, Where where) {
  return inFloat32("ldexp", where, x, [&](const Variable &value) {
    return value * elementwise_pow(2, cast(exponent, DType::Float32));
  });
}

std::vector<Variable> frexp(const Variable &x, Where where) {
  return compose("frexp", where, [&] {
    Variable mantissa = cast(x, DType::Float32);
    Variable exponent = full({}, 1);
    const auto shift = [&](const Variable &condition, int bits) {
      mantissa = pick(condition, mantissa * std::ldexp(1, -bits), mantissa);
      exponent = pick(condition, exponent + bits, exponent);
    };
    // Exact scalings bring the magnitude to 1 or above, and then below 2.
    for (int step = 0; step < 3; ++step) shift(less_than(abs(mantissa), 1), -64);
    for (int bits = 64; bits > 0; bits /= 2)
      shift(greater_equal(abs(mantissa), std::ldexp(1, bits)), bits);
    const Variable isOrdinary = bitwise_and(is_finite(x), not_equal(mantissa, 0));
    const DType dtype = to_float(x).dtype();
    return std::vector{cast(mantissa * 0.5, dtype), cast(pick(isOrdinary, exponent, 0), dtype)};
  });
}

Variable next_after(const Variable &x, const Variable &y, Where where) {
  return compose("nextafter", where, [&] {
    if (x.dtype() != DType::Float32)
      refuse_dtype(fmt::format("the operands must be float32, not {}", to_string(x.dtype())));
    const Variable direction = sign(y - x);
    const Variable mantissa = frexp(x).front();
    // Floats are twice as dense below a power of two as above it.
    const Variable unit = pick(equal(mantissa * direction, -0.5), 0x1p-24, 0x1p-23);
    const Variable gap =
        fmax(x / (2 * mantissa) * unit, full({}, std::numeric_limits<float>::denorm_min()));
    const Variable start = pick(is_inf(x), sign(x) * kLargestFloat, x);
    return detach(pick(equal(x, y), y, start + direction * pick(is_inf(x), 0, gap)));
  });
}

}  // namespace fleet::layers
