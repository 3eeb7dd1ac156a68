// Moves, and arithmetic on integers, bits and predicates.

#include <type_traits>
#include <utility>

#include "tests/runtime/cuda/standins/ptx_machine.h"

namespace fleet::standin::ptx {
namespace {

using Word = uint64_t;

/// Runs a function of up to four operands, each cut to its parameter's type.
template <typename Function, typename Result, typename... Operands>
Handler lift(Result (Function::* /*call*/)(Operands...) const) {
  return [](const Instruction &in, Warp &warp, Mask mask) {
    [&]<size_t... I>(std::index_sequence<I...>) {
      const std::array sources{warp.operand(in, I + 1).data()...};
      compute(warp.operand(in, 0), mask,
              [&](int lane) { return Function()(static_cast<Operands>(sources[I][lane])...); });
    }(std::index_sequence_for<Operands...>());
  };
}

template <typename Function>
Handler lift(Function /*function*/) {
  return lift<Function>(&Function::operator());
}

Word lowBits(unsigned count) { return count >= 64 ? ~Word{0} : (Word{1} << count) - 1; }

template <typename T>
Word multiplyHigh(T a, T b) {
  using Wide = std::conditional_t<sizeof(T) == 8, __uint128_t, Word>;
  return static_cast<Wide>(a) * static_cast<Wide>(b) >> (8 * sizeof(T));
}

/// As on a GPU, no division traps.
template <typename T>
Word divide(T a, T b) {
  if (std::is_signed_v<T> && b == static_cast<T>(-1)) return -static_cast<Word>(a);
  return b == 0 ? ~Word{0} : a / b;
}

template <typename T>
Word extractField(T a, unsigned start, unsigned length) {
  constexpr unsigned kBits = 8 * sizeof(T);
  if (length == 0) return 0;
  const Word kept = lowBits(start < kBits ? std::min(length, kBits - start) : 0);
  const bool negative = std::is_signed_v<T> && (a >> std::min(start + length - 1, kBits - 1) & 1);
  return (static_cast<Word>(a) >> (start % 64) & kept) | (negative ? ~kept : 0);
}

Word insertField(Word field, Word into, uint8_t start, uint8_t length) {
  if (start >= 64) return into;
  const Word place = lowBits(length) << start;
  return (into & ~place) | (field << start & place);
}

Word permute(uint32_t a, uint32_t b, uint32_t selectors) {
  const Word bytes = Word{b} << 32 | a;
  Word result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const Word byte = bytes >> (8 * (selectors & 7)) & 0xFF;
    result |= (selectors & 8 ? (byte >> 7) * 0xFF : byte) << (8 * i);
  }
  return result;
}

void funnelShift(const Instruction &in, Warp &warp, Mask mask) {
  const Lanes &low = warp.operand(in, 1), &high = warp.operand(in, 2), &by = warp.operand(in, 3);
  compute(warp.operand(in, 0), mask, [&](int lane) {
    const uint32_t count = in.saturate ? std::min<uint32_t>(by[lane], 32) : by[lane] % 32;
    return (high[lane] << 32 | static_cast<uint32_t>(low[lane])) >> (in.mode ? count : 32 - count);
  });
}

void pack(const Instruction &in, Warp &warp, Mask mask) {
  const int parts = in.operandCount - 1, width = in.type.bits / parts;
  Lanes whole{};
  for (int i = 0; i < parts; ++i) {
    const Lanes &part = warp.operand(in, i + 1);
    for (int lane = 0; lane < kLanes; ++lane) {
      whole[lane] |= (part[lane] & lowBits(width)) << (i * width);
    }
  }
  blend(warp.operand(in, 0), whole, mask);
}

void unpack(const Instruction &in, Warp &warp, Mask mask) {
  const int parts = in.operandCount - 1, width = in.type.bits / parts;
  const Lanes whole = warp.operand(in, parts);
  for (int i = 0; i < parts; ++i) {
    compute(warp.operand(in, i), mask, [&](int lane) { return whole[lane] >> (i * width); });
  }
}

template <typename T>
void compare(const Instruction &in, Warp &warp, Mask mask) {
  const Lanes &a = warp.operand(in, 1), &b = warp.operand(in, 2);
  compute(warp.operand(in, 0), mask,
          [&](int lane) { return satisfies<T>(in.mode, a[lane], b[lane]); });
}

/// Instructions whose result's low bits do not depend on the type.
Handler decodeUntyped(Opcode &op, Instruction &in) {
  const std::string_view name = op.name;
  if (name == "mov" && op.vectorAt >= 0) return op.vectorAt == 0 ? unpack : pack;
  if (name == "mov") return lift([](Word a) { return a; });
  if (name == "selp") return lift([](Word a, Word b, Word c) { return b ^ ((a ^ b) & -(c & 1)); });
  if (!in.type.isInteger()) return nullptr;
  if (name == "add") return lift([](Word a, Word b) { return a + b; });
  if (name == "sub") return lift([](Word a, Word b) { return a - b; });
  if (name == "neg") return lift([](Word a) { return -a; });
  if (name == "and") return lift([](Word a, Word b) { return a & b; });
  if (name == "or") return lift([](Word a, Word b) { return a | b; });
  if (name == "xor") return lift([](Word a, Word b) { return a ^ b; });
  if (name == "not") return lift([](Word a) { return ~a; });
  if (name == "mul" && op.take("lo")) return lift([](Word a, Word b) { return a * b; });
  if (name == "mad" && op.take("lo")) return lift([](Word a, Word b, Word c) { return a * b + c; });
  if (name == "shl") return lift([](Word a, uint32_t by) { return by < 64 ? a << by : 0; });
  if (name == "prmt") return lift([](Word a, Word b, Word c) { return permute(a, b, c); });
  if (name == "bfi") {
    return lift([](Word a, Word b, Word c, Word d) { return insertField(a, b, c, d); });
  }
  if (name == "shf") {
    in.mode = op.choose({"l", "r"});
    in.saturate = op.choose({"wrap", "clamp"}) == 1;
    return funnelShift;
  }
  return nullptr;
}

template <typename T>
Handler decodeTyped(Opcode &op, Instruction &in) {
  using Bits = std::make_unsigned_t<T>;
  using Long = std::conditional_t<std::is_signed_v<T>, int64_t, Word>;
  const std::string_view name = op.name;
  if (name == "mul" && op.take("hi")) return lift([](T a, T b) { return multiplyHigh(a, b); });
  if (name == "mul" && op.take("wide")) return lift([](T a, T b) { return Word(a) * Word(b); });
  if (name == "mad" && op.take("hi")) {
    return lift([](T a, T b, Word c) { return multiplyHigh(a, b) + c; });
  }
  if (name == "mad" && op.take("wide")) {
    return lift([](T a, T b, Word c) { return Word(a) * Word(b) + c; });
  }
  if (name == "div") return lift([](T a, T b) { return divide(a, b); });
  if (name == "rem") return lift([](T a, T b) { return Word(a) - divide(a, b) * Word(b); });
  if (name == "min") return lift([](T a, T b) { return std::min(a, b); });
  if (name == "max") return lift([](T a, T b) { return std::max(a, b); });
  if (name == "abs") return lift([](T a) { return a > 0 ? Word(a) : -Word(a); });
  if (name == "shr") {
    return lift([](T a, uint32_t by) { return by < 64 ? Long{a} >> by : Long{a} >> 63 >> 1; });
  }
  if (name == "bfe") return lift([](T a, uint8_t b, uint8_t c) { return extractField(a, b, c); });
  if (name == "clz") return lift([](Bits a) { return std::countl_zero(a); });
  if (name == "popc") return lift([](Bits a) { return std::popcount(a); });
  if (name == "brev") {
    return lift([](Bits a) {
      Word reversed = 0;
      for (size_t i = 0; i < 8 * sizeof(T); ++i) reversed = reversed << 1 | (a >> i & 1);
      return reversed;
    });
  }
  if (name == "bfind" && std::is_unsigned_v<T>) {
    if (op.take("shiftamt")) return lift([](Bits a) { return a ? std::countl_zero(a) : -1; });
    return lift([](Bits a) { return static_cast<int>(std::bit_width(a)) - 1; });
  }
  if (name == "setp" && in.second == kSink) {
    in.mode = takeComparison(op);
    return compare<T>;
  }
  return nullptr;
}

}  // namespace

int takeComparison(Opcode &op) {
  // Each name stands at the index that is its set of outcomes, less one.
  const int found = op.choose(
      {"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  constexpr std::array<int, 5> kUnsigned{0, kLess, kLess | kEqual, kGreater, kGreater | kEqual};
  return found >= 0 ? found + 1 : kUnsigned[op.choose({"lo", "ls", "hi", "hs"}) + 1];
}

Handler decodeInteger(Opcode &op, Instruction &in) {
  if (Handler handler = decodeUntyped(op, in)) return handler;
  if (!in.type.isInteger()) return nullptr;
  const bool isSigned = in.type.kind == Type::Signed;
  switch (in.type.bits) {
    case 16:
      return isSigned ? decodeTyped<int16_t>(op, in) : decodeTyped<uint16_t>(op, in);
    case 32:
      return isSigned ? decodeTyped<int32_t>(op, in) : decodeTyped<uint32_t>(op, in);
    case 64:
      return isSigned ? decodeTyped<int64_t>(op, in) : decodeTyped<uint64_t>(op, in);
    default:
      return nullptr;
  }
}

}  // namespace fleet::standin::ptx
