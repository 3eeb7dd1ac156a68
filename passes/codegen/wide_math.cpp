// Functions whose arguments cannot be reduced accurately in f32, and so are worked out in f64.

#include "passes/codegen/wide_math.h"

#include <numbers>

namespace fleet::passes {
namespace {

using Test = arith::CmpFPredicate;

constexpr int64_t kFractionBits = 52;
constexpr int64_t kExponentBias = 1023;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// Beyond this power of two, an f32 is zero or infinite.
constexpr double kLargestExponent = 200;
constexpr int kSeriesTerms = 13;

class WideMath : public ScalarBuilder {
 public:
  using ScalarBuilder::ScalarBuilder;

  /// The sine of `angle` plus so many half turns. It is accurate for angles up to 10^8.
  Value sine(Value angle, double shift) {
    constexpr int kTerms = 7;
    const Value halves = plus(
        times(make<arith::ExtFOp>(getF64Type(), angle), real(std::numbers::inv_pi)), real(shift));
    const Value whole = nearestWhole(halves);
    const auto narrow = [&](Value x) -> Value { return make<arith::TruncFOp>(getF32Type(), x); };
    const Value isEven = isWhole(times(whole, real(0.5)));
    // Within a quarter of a turn from a zero, f32 is enough.
    const Value rest =
        narrow(times(make<arith::SubFOp>(halves, whole),
                     select(isEven, real(std::numbers::pi), real(-std::numbers::pi))));
    const Value square = times(rest, rest);
    Value sum = number(0, getF32Type());
    for (int term = kTerms; --term > 0;) {
      const double coefficient = std::pow(-1, term) / std::tgamma(2 * term + 2);
      sum = times(plus(sum, number(coefficient, getF32Type())), square);
    }
    return plus(times(sum, rest), rest);
  }

  /// 2^(y log2 |x|), with the special cases of C's `pow`.
  Value power(Value base, Value exponent) {
    const Value x = make<arith::ExtFOp>(getF64Type(), base);
    const Value y = make<arith::ExtFOp>(getF64Type(), exponent);
    const Value size = make<math::AbsFOp>(x);
    Value result = select(is(size, Test::OEQ, 1), real(1), exp2(times(y, log2(size))));
    const Value isOdd =
        both(isWhole(y), make<arith::XOrIOp>(isWhole(times(y, real(0.5))), number(1, getI1Type())));
    result = select(isOdd, make<math::CopySignOp>(result, x), result);
    const Value isComplex = both(is(x, Test::OLT, 0), is(x, Test::OGT, -kInfinity));
    result = select(isWhole(y), result, select(isComplex, real(std::nan("")), result));
    return make<arith::TruncFOp>(getF32Type(), select(is(y, Test::OEQ, 0), real(1), result));
  }

 private:
  Value real(double value) { return number(value, getF64Type()); }
  Value plus(Value lhs, Value rhs) { return make<arith::AddFOp>(lhs, rhs); }
  Value times(Value lhs, Value rhs) { return make<arith::MulFOp>(lhs, rhs); }
  Value is(Value lhs, Test test, double rhs) { return make<arith::CmpFOp>(test, lhs, real(rhs)); }
  Value nearestWhole(Value x) { return make<math::FloorOp>(plus(x, real(0.5))); }
  Value isWhole(Value x) { return make<arith::CmpFOp>(Test::OEQ, make<math::FloorOp>(x), x); }

  Value series(Value x, llvm::function_ref<double(int)> coefficient) {
    Value sum = real(0);
    for (int term = kSeriesTerms; term-- > 0;) sum = plus(times(sum, x), real(coefficient(term)));
    return sum;
  }

  /// With x = 2^e m and m near 1, ln m = 2 atanh((m - 1) / (m + 1)).
  Value log2(Value x) {
    const Value bits = make<arith::BitcastOp>(getI64Type(), x);
    const Value e = make<arith::ShRSIOp>(
        add(bits, -std::bit_cast<int64_t>(std::numbers::sqrt2 / 2)), integer(kFractionBits));
    const Value m =
        make<arith::BitcastOp>(getF64Type(), add(bits, mul(e, -(int64_t{1} << kFractionBits))));
    const Value s = make<arith::DivFOp>(plus(m, real(-1)), plus(m, real(1)));
    const Value odd =
        series(times(s, s), [](int term) { return 2 * std::numbers::log2e / (2 * term + 1); });
    const Value finite = plus(make<arith::SIToFPOp>(getF64Type(), e), times(s, odd));
    return select(is(x, Test::OEQ, 0), real(-kInfinity),
                  select(is(x, Test::OLT, kInfinity), finite, x));
  }

  Value exp2(Value x) {
    x = select(is(x, Test::OGT, kLargestExponent), real(kLargestExponent), x);
    x = select(is(x, Test::OLT, -kLargestExponent), real(-kLargestExponent), x);
    const Value whole = nearestWhole(x);
    const Value rest = series(make<arith::SubFOp>(x, whole), [](int term) {
      return std::pow(std::numbers::ln2, term) / std::tgamma(term + 1);
    });
    const Value e =
        make<arith::FPToSIOp>(getI64Type(), select(is(x, Test::UNO, 0), real(0), whole));
    const Value scale = mul(add(e, kExponentBias), int64_t{1} << kFractionBits);
    return times(rest, make<arith::BitcastOp>(getF64Type(), scale));
  }
};

}  // namespace

void expandWideMath(Operation *root) {
  WideMath b(root->getContext());
  root->walk([&](Operation *op) {
    if (!isa<math::PowFOp, math::CosOp, math::SinOp>(op)) return;
    b.setInsertionPoint(op);
    const Value x = op->getOperand(0);
    op->getResult(0).replaceAllUsesWith(isa<math::PowFOp>(op)
                                            ? b.power(x, op->getOperand(1))
                                            : b.sine(x, isa<math::CosOp>(op) ? 0.5 : 0));
    op->erase();
  });
}

}  // namespace fleet::passes
