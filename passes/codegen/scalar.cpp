#include "passes/codegen/scalar.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

namespace fleet::passes {
namespace {

/// `element`, or a vector of as many as `value` has.
Type lanesLike(Value value, Type element) {
  auto lanes = dyn_cast<mlir::VectorType>(value.getType());
  return lanes ? Type(lanes.clone(element)) : element;
}

}  // namespace

Value ScalarBuilder::number(double value, Type type) {
  const Type element = mlir::getElementTypeOrSelf(type);
  mlir::TypedAttr attribute;
  if (isa<mlir::FloatType>(element)) {
    attribute = getFloatAttr(element, value);
  } else if (element.isInteger(1)) {
    attribute = getBoolAttr(value != 0);
  } else {
    attribute = getIntegerAttr(element, llvm::APIntOps::RoundDoubleToAPInt(value, 64).trunc(
                                            element.getIntOrFloatBitWidth()));
  }
  if (const auto shaped = dyn_cast<mlir::ShapedType>(type)) {
    attribute = mlir::DenseElementsAttr::get(shaped, attribute);
  }
  return make<arith::ConstantOp>(attribute);
}

Value ScalarBuilder::clamp(Value value, int64_t least, Value most) {
  const Value raised = createOrFold<arith::MaxSIOp>(value, integer(least));
  return createOrFold<arith::MinSIOp>(raised, most);
}

Value ScalarBuilder::isBelow(Value value, Value limit) {
  return createOrFold<arith::CmpIOp>(arith::CmpIPredicate::ult, value, limit);
}

Value ScalarBuilder::compare(Predicate predicate, Value lhs, Value rhs) {
  using F = arith::CmpFPredicate;
  using I = arith::CmpIPredicate;
  static constexpr std::array kFloat = {F::OEQ, F::UNE, F::OLT, F::OLE, F::OGT, F::OGE};
  static constexpr std::array kInteger = {I::eq, I::ne, I::slt, I::sle, I::sgt, I::sge};
  const auto index = static_cast<size_t>(predicate);
  if (lhs.getType().isF32()) return make<arith::CmpFOp>(kFloat[index], lhs, rhs);
  return make<arith::CmpIOp>(kInteger[index], lhs, rhs);
}

// The processor traps on a divisor of 0, and on the least integer over -1.
Value ScalarBuilder::floorDivide(Value lhs, Value rhs) {
  const Value zero = number(0, lhs.getType());
  const Value one = number(1, lhs.getType());
  const Value traps = make<arith::CmpIOp>(arith::CmpIPredicate::ule, add(rhs, one), one);
  const Value divisor = select(traps, one, rhs);
  const Value quotient = make<arith::DivSIOp>(lhs, divisor);
  const Value rest = make<arith::SubIOp>(lhs, mul(quotient, divisor));
  const Value roundedUp = both(compare(Predicate::Ne, rest, zero),
                               compare(Predicate::Lt, make<arith::XOrIOp>(rest, divisor), zero));
  const Value floor = make<arith::SubIOp>(quotient, select(roundedUp, one, zero));
  return select(traps, mul(lhs, rhs), floor);
}

Value ScalarBuilder::convert(Value value, Type element) {
  const auto like = [&](Type scalar) { return lanesLike(value, scalar); };
  const Type from = mlir::getElementTypeOrSelf(value);
  if (from == element) return value;
  // bf16 is the upper half of an f32.
  const Type word = like(getI32Type());
  if (from.isBF16()) {
    const Value bits =
        make<arith::ExtUIOp>(word, make<arith::BitcastOp>(like(getI16Type()), value));
    return make<arith::BitcastOp>(like(element), make<arith::ShLIOp>(bits, number(16, word)));
  }
  if (from.isF16() || element.isF64()) return make<arith::ExtFOp>(like(element), value);
  if (element.isF16() || element.isBF16() || from.isF64())
    return make<arith::TruncFOp>(like(element), value);
  return mlir::convertScalarToDtype(*this, getLoc(), value, element,
                                    /*isUnsignedCast=*/from.isInteger(1) || from.isInteger(8));
}

Value ScalarBuilder::roundToBf16(Value value) {
  const Type word = lanesLike(value, getI32Type());
  const Value bits = make<arith::BitcastOp>(word, value);
  const Value upper = make<arith::ShRUIOp>(bits, number(16, word));
  const Value isOdd = both(upper, number(1, word));
  const Value nearest =
      make<arith::ShRUIOp>(add(add(bits, number(0x7FFF, word)), isOdd), number(16, word));
  const Value isNan = make<arith::CmpFOp>(arith::CmpFPredicate::UNO, value, value);
  const Value half = make<arith::TruncIOp>(lanesLike(value, getI16Type()),
                                           select(isNan, number(0x7FC0, word), nearest));
  return make<arith::BitcastOp>(lanesLike(value, getBF16Type()), half);
}

Value ScalarBuilder::pointwise(Operation *op, ArrayRef<Value> x) {
  const bool real = x.back().getType().isF32();
  const auto either = [&]<typename Real, typename Integer>() -> Value {
    if (real) return make<Real>(x[0], x[1]);
    return make<Integer>(x[0], x[1]);
  };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](AddOp) { return either.operator()<arith::AddFOp, arith::AddIOp>(); })
      .Case([&](SubOp) { return either.operator()<arith::SubFOp, arith::SubIOp>(); })
      .Case([&](MulOp) { return either.operator()<arith::MulFOp, arith::MulIOp>(); })
      .Case([&](DivOp) { return make<arith::DivFOp>(x[0], x[1]); })
      .Case([&](PowOp) { return make<math::PowFOp>(x[0], x[1]); })
      .Case([&](FloorDivOp) { return floorDivide(x[0], x[1]); })
      .Case([&](AndOp) { return make<arith::AndIOp>(x[0], x[1]); })
      .Case([&](OrOp) { return make<arith::OrIOp>(x[0], x[1]); })
      .Case([&](XorOp) { return make<arith::XOrIOp>(x[0], x[1]); })
      // Unlike IEEE's maximum, these are one instruction and keep a NaN on the left.
      .Case([&](MaxOp) { return select(compare(Predicate::Gt, x[1], x[0]), x[1], x[0]); })
      .Case([&](MinOp) { return select(compare(Predicate::Lt, x[1], x[0]), x[1], x[0]); })
      .Case([&](ExpOp) { return make<math::ExpOp>(x[0]); })
      .Case([&](LogOp) { return make<math::LogOp>(x[0]); })
      .Case([&](SqrtOp) { return make<math::SqrtOp>(x[0]); })
      .Case([&](TanhOp) { return make<math::TanhOp>(x[0]); })
      .Case([&](ErfOp) { return make<math::ErfOp>(x[0]); })
      .Case([&](CosOp) { return make<math::CosOp>(x[0]); })
      .Case([&](SinOp) { return make<math::SinOp>(x[0]); })
      .Case([&](FloorOp) { return make<math::FloorOp>(x[0]); })
      .Case([&](CompareOp op) { return compare(op.getPredicate(), x[0], x[1]); })
      .Case([&](SelectOp) { return select(x[0], x[1], x[2]); })
      .Case([&](CastOp op) { return convert(x[0], op.getType().getElementType()); })
      .DefaultUnreachable("a pointwise op needs a decomposition or a case here");
}

// Threefry-2x32-20: Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", 2011.
Value ScalarBuilder::uniform(Value key, Value counter) {
  static constexpr std::array kRotations = {13, 15, 26, 6, 17, 29, 16, 24};
  static constexpr int kRounds = 20;
  static constexpr int kParity = 0x1BD11BDA;
  const Type word = getI32Type();
  const auto halves = [&](Value value) {
    const Value high = make<arith::ShRUIOp>(value, integer(32));
    return std::array<Value, 2>{make<arith::TruncIOp>(word, value),
                                make<arith::TruncIOp>(word, high)};
  };
  const auto [key0, key1] = halves(key);
  const Value mixed = make<arith::XOrIOp>(key0, key1);
  const std::array<Value, 3> keys = {key0, key1, make<arith::XOrIOp>(mixed, number(kParity, word))};
  auto [x0, x1] = halves(counter);
  for (int round = 0;; ++round) {
    if (round % 4 == 0) {
      const int injection = round / 4;
      x0 = add(x0, keys[injection % 3]);
      if (round == kRounds) break;
      x1 = add(x1, add(keys[(injection + 1) % 3], number(injection, word)));
    }
    const int rotation = kRotations[round % kRotations.size()];
    x0 = add(x0, x1);
    const Value left = make<arith::ShLIOp>(x1, number(rotation, word));
    const Value right = make<arith::ShRUIOp>(x1, number(32 - rotation, word));
    x1 = make<arith::XOrIOp>(make<arith::OrIOp>(left, right), x0);
  }
  const Value top = make<arith::SIToFPOp>(getF32Type(), make<arith::ShRUIOp>(x0, number(8, word)));
  return make<arith::MulFOp>(top, number(0x1p-24, getF32Type()));
}

Value ScalarBuilder::identity(Reduction kind, Type type) {
  if (kind == Reduction::Sum) return number(0, type);
  const Type element = mlir::getElementTypeOrSelf(type);
  if (!element.isInteger()) return number(-std::numeric_limits<double>::infinity(), type);
  return mlir::createScalarOrSplatConstant(
      *this, getLoc(), type, llvm::APInt::getSignedMinValue(element.getIntOrFloatBitWidth()));
}

Value ScalarBuilder::combine(Reduction kind, Value lhs, Value rhs) {
  const bool sums = kind == Reduction::Sum;
  if (mlir::getElementTypeOrSelf(lhs).isInteger())
    return sums ? Value(make<arith::AddIOp>(lhs, rhs)) : make<arith::MaxSIOp>(lhs, rhs);
  return sums ? Value(make<arith::AddFOp>(lhs, rhs)) : make<arith::MaximumFOp>(lhs, rhs);
}

Value ScalarBuilder::combinePairwise(Reduction kind, int64_t count,
                                     llvm::function_ref<Value(int64_t)> term) {
  if (count == 1) return term(0);
  const int64_t half = count / 2;
  const Value left = combinePairwise(kind, half, term);
  return combine(kind, left, combinePairwise(kind, count - half, [&](int64_t number) {
                   return term(half + number);
                 }));
}

}  // namespace fleet::passes
