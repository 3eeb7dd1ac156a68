// Floating-point arithmetic and conversions. Approximate instructions are computed accurately.

#include <cmath>
#include <limits>

#include "tests/runtime/cuda/standins/ptx_machine.h"

namespace fleet::standin::ptx {
namespace {

// A format reads a register's bits as a Value, and rounds a Value to bits.

struct Single {
  using Value = float;
  static constexpr Value kSmallest = std::numeric_limits<float>::min();
  static Value read(uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }
  static uint64_t write(Value x) { return std::isnan(x) ? 0x7FFFFFFF : std::bit_cast<uint32_t>(x); }
};

struct Double {
  using Value = double;
  static constexpr Value kSmallest = std::numeric_limits<double>::min();
  static Value read(uint64_t bits) { return std::bit_cast<double>(bits); }
  static uint64_t write(Value x) { return std::bit_cast<uint64_t>(x); }
};

constexpr double powerOfTwo(int exponent) {
  return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

/// Sixteen bits, of which `Fraction` follow the point.
template <int Fraction>
struct Short {
  using Value = double;
  static constexpr int kBias = (1 << (14 - Fraction)) - 1;
  static constexpr uint64_t kInfinity = 0x7FFF >> Fraction << Fraction;
  static constexpr Value kSmallest = powerOfTwo(1 - kBias);

  static Value read(uint64_t bits) {
    const uint64_t magnitude = bits & 0x7FFF;
    const uint64_t aligned = (bits & 0x8000) << 48 | magnitude << (52 - Fraction);
    if (magnitude >= kInfinity) return std::bit_cast<double>(aligned | uint64_t{0x7FF} << 52);
    return std::bit_cast<double>(aligned) * powerOfTwo(1023 - kBias);
  }

  static uint64_t write(Value x) {
    if (std::isnan(x)) return 0x7FFF;
    const uint64_t sign = std::signbit(x) ? 0x8000 : 0;
    if (std::abs(x) >= powerOfTwo(kBias + 1)) return sign | kInfinity;
    const int own = static_cast<int>(std::bit_cast<uint64_t>(x) >> 52 & 0x7FF) - 1023;
    const int exponent = std::max(own, 1 - kBias);
    const long digits = std::abs(std::lrint(x * powerOfTwo(Fraction - exponent)));
    return sign | (((exponent + kBias - 1) << Fraction) + digits);
  }
};
using Half = Short<10>;
using Brain = Short<7>;

template <typename Choose>
Handler withFormat(Type type, Choose choose) {
  if (type.kind == Type::Brain) return choose(Brain());
  return type.bits == 16 ? choose(Half()) : type.bits == 32 ? choose(Single()) : choose(Double());
}

template <typename Format>
Format::Value flush(const Instruction &in, typename Format::Value x) {
  return in.flush && std::abs(x) < Format::kSmallest ? x * 0 : x;
}

template <typename Format>
Format::Value read(const Instruction &in, uint64_t bits) {
  return flush<Format>(in, Format::read(bits));
}

template <typename Format>
uint64_t write(const Instruction &in, typename Format::Value x) {
  if (in.saturate) x = x > 1 ? 1 : x > 0 ? x : 0;
  return Format::write(flush<Format>(in, x));
}

/// Operands that an instruction lacks are register zero, and `Function` ignores them.
template <typename Format, typename Function>
void arithmetic(const Instruction &in, Warp &warp, Mask mask) {
  const Lanes &a = warp.operand(in, 1), &b = warp.operand(in, 2), &c = warp.operand(in, 3);
  Lanes &result = warp.operand(in, 0);
  if (std::is_same_v<Format, Single> && !in.flush && !in.saturate) {
    return compute(result, mask, [&](int lane) {
      return Single::write(
          Function()(Single::read(a[lane]), Single::read(b[lane]), Single::read(c[lane])));
    });
  }
  forLanes(mask, [&](int lane) {
    uint64_t bits = 0;
    for (int shift = in.type.pair ? 16 : 0; shift >= 0; shift -= 16) {
      auto at = [&](const Lanes &from) { return read<Format>(in, from[lane] >> shift); };
      bits |= write<Format>(in, Function()(at(a), at(b), at(c))) << shift;
    }
    result[lane] = bits;
  });
}

template <typename Function>
Handler lift(Type type, Function /*function*/) {
  return withFormat(type, []<typename F>(F) -> Handler { return arithmetic<F, Function>; });
}

/// A NaN loses to a number, and -0 is less than +0.
template <typename T>
T least(T a, T b) {
  return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
}

template <typename Format>
void compare(const Instruction &in, Warp &warp, Mask mask) {
  const Lanes &a = warp.operand(in, 1), &b = warp.operand(in, 2);
  for (int shift = in.type.pair ? 16 : 0; shift >= 0; shift -= 16) {
    compute(shift ? warp.registers[in.second] : warp.operand(in, 0), mask, [&](int lane) {
      return satisfies(in.mode, read<Format>(in, a[lane] >> shift),
                       read<Format>(in, b[lane] >> shift));
    });
  }
}

void integerToInteger(const Instruction &in, Warp &warp, Mask mask) {
  const Lanes &a = warp.operand(in, 1);
  compute(warp.operand(in, 0), mask,
          [&](int lane) { return extend(extend(a[lane], in.sourceType), in.type); });
}

template <typename To>
void integerToFloat(const Instruction &in, Warp &warp, Mask mask) {
  using Value = To::Value;
  const Lanes &a = warp.operand(in, 1);
  compute(warp.operand(in, 0), mask, [&](int lane) {
    const uint64_t x = extend(a[lane], in.sourceType);
    const bool isSigned = in.sourceType.kind == Type::Signed;
    return write<To>(in, isSigned ? Value(static_cast<int64_t>(x)) : Value(x));
  });
}

template <typename From>
void floatToInteger(const Instruction &in, Warp &warp, Mask mask) {
  const bool isSigned = in.type.kind == Type::Signed;
  const int digits = in.type.bits - isSigned;
  const double limit = powerOfTwo(digits);
  const Lanes &a = warp.operand(in, 1);
  compute(warp.operand(in, 0), mask, [&](int lane) -> uint64_t {
    const double x = std::nearbyint(read<From>(in, a[lane]));
    if (std::isnan(x)) {
      const bool wide = in.type.bits == 64 || in.sourceType.bits == 64;
      return wide ? uint64_t{1} << (in.type.bits - 1) : 0;
    }
    if (x >= limit) return ~uint64_t{0} >> (64 - digits);
    if (x >= 0) return static_cast<uint64_t>(x);
    return isSigned ? static_cast<int64_t>(std::max(x, -limit)) : 0;
  });
}

/// The mode says whether to round to an integer. A pair takes its upper half first.
template <typename To, typename From>
void floatToFloat(const Instruction &in, Warp &warp, Mask mask) {
  const Lanes &a = warp.operand(in, 1), &b = warp.operand(in, 2);
  auto convert = [&](uint64_t bits) {
    const auto x = read<From>(in, bits);
    return write<To>(in, in.mode ? std::nearbyint(x) : x);
  };
  compute(warp.operand(in, 0), mask, [&](int lane) {
    return in.type.pair ? convert(a[lane]) << 16 | convert(b[lane]) : convert(a[lane]);
  });
}

void takeModifiers(Opcode &op, Instruction &in) {
  constexpr std::array kRoundings{FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  const int rounding = op.choose({"rn", "rz", "rm", "rp", "rni", "rzi", "rmi", "rpi"});
  if (rounding >= 0) in.rounding = kRoundings[rounding % 4];
  in.mode = rounding >= 4;
  in.flush = op.take("ftz");
  in.saturate = op.take("sat");
  op.choose({"approx", "full"});
}

}  // namespace

Handler decodeConversion(Opcode &op, Instruction &in) {
  if (op.name != "cvt") return nullptr;
  const Type to = in.type, from = in.sourceType;
  if (to.isInteger() && from.isInteger()) return integerToInteger;
  takeModifiers(op, in);
  if (to.isInteger()) {
    return withFormat(from, []<typename From>(From) -> Handler { return floatToInteger<From>; });
  }
  return withFormat(to, [&]<typename To>(To) -> Handler {
    if (from.isInteger()) return integerToFloat<To>;
    return withFormat(from, []<typename From>(From) -> Handler { return floatToFloat<To, From>; });
  });
}

Handler decodeFloat(Opcode &op, Instruction &in) {
  const Type type = in.type;
  if (type.isInteger()) return nullptr;
  takeModifiers(op, in);
  const std::string_view name = op.name;
  if (name == "add") return lift(type, [](auto a, auto b, auto) { return a + b; });
  if (name == "sub") return lift(type, [](auto a, auto b, auto) { return a - b; });
  if (name == "mul") return lift(type, [](auto a, auto b, auto) { return a * b; });
  if (name == "div") return lift(type, [](auto a, auto b, auto) { return a / b; });
  if (name == "fma") return lift(type, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
  if (name == "neg") return lift(type, [](auto a, auto...) { return -a; });
  if (name == "abs") return lift(type, [](auto a, auto...) { return std::abs(a); });
  if (name == "rcp") return lift(type, [](auto a, auto...) { return 1 / a; });
  if (name == "sqrt") return lift(type, [](auto a, auto...) { return std::sqrt(a); });
  if (name == "rsqrt") return lift(type, [](auto a, auto...) { return 1 / std::sqrt(a); });
  if (name == "ex2") return lift(type, [](auto a, auto...) { return std::exp2(a); });
  if (name == "lg2") return lift(type, [](auto a, auto...) { return std::log2(a); });
  if (name == "sin") return lift(type, [](auto a, auto...) { return std::sin(a); });
  if (name == "cos") return lift(type, [](auto a, auto...) { return std::cos(a); });
  if (name == "tanh") return lift(type, [](auto a, auto...) { return std::tanh(a); });
  if (name == "copysign") {
    return lift(type, [](auto a, auto b, auto) { return std::copysign(b, a); });
  }
  if (name == "min" && op.take("NaN")) {
    return lift(type,
                [](auto a, auto b, auto) { return std::isunordered(a, b) ? a + b : least(a, b); });
  }
  if (name == "max" && op.take("NaN")) {
    return lift(
        type, [](auto a, auto b, auto) { return std::isunordered(a, b) ? a + b : -least(-a, -b); });
  }
  if (name == "min") return lift(type, [](auto a, auto b, auto) { return least(a, b); });
  if (name == "max") return lift(type, [](auto a, auto b, auto) { return -least(-a, -b); });
  if (name == "setp" && type.pair == (in.second != kSink)) {
    in.mode = takeComparison(op);
    return withFormat(type, []<typename F>(F) -> Handler { return compare<F>; });
  }
  return nullptr;
}

}  // namespace fleet::standin::ptx
