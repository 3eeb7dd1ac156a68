#pragma once

// Functions that work element by element. Those of several tensors broadcast them. Unless a comment
// says otherwise they give floats. At the ends of a function's domain, and at the poles of the
// gamma functions, the gradient is 0.

#include "fleet/tensor_layers.h"

namespace fleet::layers {

//===-- Types -------------------------------------------------------------------------------===//

[[nodiscard]] bool is_float(DType dtype);
/// `x` if it holds floats, and otherwise its numbers as float32.
Variable to_float(const Variable &x, Where where = Where::current());

//===-- Tests -------------------------------------------------------------------------------===//
// These take any type, and give booleans. The logical ones take all but 0 as true.

Variable is_nan(const Variable &x, Where where = Where::current());
Variable is_inf(const Variable &x, Where where = Where::current());
Variable is_finite(const Variable &x, Where where = Where::current());
/// |x - y| ≤ atol + rtol × |y|. An infinity is close only to itself.
Variable is_close(const Variable &x, const Variable &y, double rtol = 1e-5, double atol = 1e-8,
                  bool equal_nan = false, Where where = Where::current());
Variable logical_and(const Variable &x, const Variable &y, Where where = Where::current());
Variable logical_or(const Variable &x, const Variable &y, Where where = Where::current());
Variable logical_xor(const Variable &x, const Variable &y, Where where = Where::current());
Variable logical_not(const Variable &x, Where where = Where::current());

//===-- Signs and rounding ------------------------------------------------------------------===//
// These also take integers.

/// -1, 0 or 1, and NaN for NaN.
Variable sign(const Variable &x, Where where = Where::current());
/// abs() for any type.
Variable magnitude(const Variable &x, Where where = Where::current());
Variable ceil(const Variable &x, Where where = Where::current());
/// Rounds to the nearest integer, and a half away from zero.
Variable round(const Variable &x, Where where = Where::current());
/// Rounds toward zero.
Variable trunc(const Variable &x, Where where = Where::current());
/// x - trunc(x)
Variable frac(const Variable &x, Where where = Where::current());
/// The quotient, rounded toward zero.
Variable truncate_divide(const Variable &x, const Variable &y, Where where = Where::current());
/// 0 where `x` is negative, 1 where it is positive, and `y` where it is 0.
Variable heaviside(const Variable &x, const Variable &y, Where where = Where::current());
/// The larger and the smaller of two numbers. A NaN loses to any number, and `x` wins a tie.
Variable fmax(const Variable &x, const Variable &y, Where where = Where::current());
Variable fmin(const Variable &x, const Variable &y, Where where = Where::current());
/// The greatest common divisor and the least common multiple of integers. Neither is negative.
Variable gcd(const Variable &x, const Variable &y, Where where = Where::current());
Variable lcm(const Variable &x, const Variable &y, Where where = Where::current());

//===-- Powers and logarithms ---------------------------------------------------------------===//

/// `x` to the power of `y`. Powers of integers are exact, and negative ones round toward zero.
Variable power(const Operand &x, const Operand &y, Where where = Where::current());
Variable rsqrt(const Variable &x, Where where = Where::current());
/// √(x² + y²), without overflow in the squares.
Variable hypot(const Variable &x, const Variable &y, Where where = Where::current());
Variable log2(const Variable &x, Where where = Where::current());
Variable log10(const Variable &x, Where where = Where::current());
/// log(exp(x) + exp(y))
Variable log_add_exp(const Variable &x, const Variable &y, Where where = Where::current());
/// log(x / (1 - x)). With `epsilon`, `x` is first clipped to [epsilon, 1 - epsilon].
Variable logit(const Variable &x, std::optional<double> epsilon = {},
               Where where = Where::current());
/// x + weight × (y - x)
Variable lerp(const Variable &x, const Variable &y, const Operand &weight,
              Where where = Where::current());

//===-- The parts of a float ----------------------------------------------------------------===//

/// Replaces NaN and the infinities. By default those become the largest and the least float.
Variable nan_to_num(const Variable &x, double nan = 0, std::optional<double> positive = {},
                    std::optional<double> negative = {}, Where where = Where::current());
/// x × 2^exponent
Variable ldexp(const Variable &x, const Variable &exponent, Where where = Where::current());
/// The mantissa, whose magnitude is in [0.5, 1), and the exponent, both as floats.
std::vector<Variable> frexp(const Variable &x, Where where = Where::current());
/// The float32 that follows `x` in the direction of `y`. It has no gradient.
Variable next_after(const Variable &x, const Variable &y, Where where = Where::current());

//===-- Angles ------------------------------------------------------------------------------===//

Variable tan(const Variable &x, Where where = Where::current());
Variable asin(const Variable &x, Where where = Where::current());
Variable acos(const Variable &x, Where where = Where::current());
/// The angle of the point (x, y), in [-π, π].
Variable atan2(const Variable &y, const Variable &x, Where where = Where::current());
Variable sinh(const Variable &x, Where where = Where::current());
Variable cosh(const Variable &x, Where where = Where::current());
Variable asinh(const Variable &x, Where where = Where::current());
Variable acosh(const Variable &x, Where where = Where::current());
Variable atanh(const Variable &x, Where where = Where::current());

//===-- Special functions -------------------------------------------------------------------===//

/// The inverse of erf().
Variable erfinv(const Variable &x, Where where = Where::current());
/// log |Γ(x)|
Variable lgamma(const Variable &x, Where where = Where::current());
/// The derivative of lgamma() of order `n` + 1. With `n` = 0 it is the digamma function.
Variable polygamma(const Variable &x, int n, Where where = Where::current());
/// The logarithm of the gamma function in `p` dimensions.
Variable multivariate_lgamma(const Variable &x, int p, Where where = Where::current());
/// The modified Bessel function of the first kind, of order 0 or 1. `scaled` divides it by exp|x|.
Variable bessel_i(const Variable &x, int order, bool scaled = false,
                  Where where = Where::current());

}  // namespace fleet::layers
