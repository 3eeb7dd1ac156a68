#pragma once

// The state that instructions act on, and the tables that choose their handlers.

#include <algorithm>
#include <bit>
#include <initializer_list>
#include <map>

#include "tests/runtime/cuda/standins/ptx_program.h"

namespace fleet::standin::ptx {

constexpr int kLanes = 32;
constexpr Mask kAllLanes = ~Mask{0};

/// A register. Readers ignore the bits beyond their type; a predicate is the lowest bit.
using Lanes = std::array<uint64_t, kLanes>;

/// The bytes of global memory that a launch has read, or has written: a bit for each.
struct Coverage {
  static constexpr uint64_t kPageBytes = 1 << 14;
  std::map<uint64_t, std::array<uint64_t, kPageBytes / 64>> pages;

  void appendTo(std::vector<Interval> &intervals) const;
};

/// Where an instruction last accessed global memory: the part of one allocation in one page.
struct Site {
  uint64_t begin = 0, end = 0;
  uint64_t *bits = nullptr;
};

/// One launch, and the shared memory of the block that is running.
struct Machine {
  const Kernel &kernel;
  const Launch &launch;
  Footprint &touched;
  std::vector<Site> sites;  ///< One for each instruction.
  Coverage reads, writes;
  std::vector<unsigned char> staticShared, dynamicShared;

  /// The kernel and the instruction, for messages.
  std::string locate(const Instruction &in) const;
};

struct Warp {
  /// Lanes that are at the same instruction.
  struct Path {
    uint32_t next;
    Mask lanes;
  };

  Machine *machine = nullptr;
  Lanes *registers = nullptr;
  std::vector<unsigned char> local;
  std::vector<Path> paths;  ///< In the order of the code.
  Mask live = 0;

  Lanes &operand(const Instruction &in, int index) const { return registers[in.operands[index]]; }
  Mask ballot(Register predicate, bool negated) const;
  [[noreturn]] void fail(const Instruction &in, std::string_view what) const;
};

template <typename Action>
void forLanes(Mask mask, Action action) {
  for (; mask != 0; mask &= mask - 1) action(std::countr_zero(mask));
}

void blend(Lanes &result, const Lanes &values, Mask mask);

/// Evaluates all lanes, so that the loop vectorizes, and keeps the active ones.
template <typename Function>
void compute(Lanes &result, Mask mask, Function function) {
  Lanes values;
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = function(lane);
  blend(result, values, mask);
}

/// The value of an integer of this type, in 64 bits.
inline uint64_t extend(uint64_t bits, Type type) {
  const int spare = 64 - type.bits;
  const uint64_t sign = type.kind == Type::Signed ? uint64_t{1} << (type.bits - 1) : 0;
  return ((bits << spare >> spare) ^ sign) - sign;
}

/// An instruction's name. Its modifiers are taken as they are understood, and none may be left.
struct Opcode {
  std::string_view name;
  std::vector<std::string_view> modifiers;
  int vectorAt = -1;  ///< The first operand in braces.

  bool take(std::string_view modifier) { return std::erase(modifiers, modifier) > 0; }

  /// Takes the first of these that is present and returns its index, or -1.
  int choose(std::initializer_list<std::string_view> choices) {
    const auto *found = std::ranges::find_if(choices, [&](auto each) { return take(each); });
    return found == choices.end() ? -1 : found - choices.begin();
  }
};

/// Takes a comparison, as a set of the outcomes that satisfy it, or zero.
int takeComparison(Opcode &op);
enum Outcome { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

template <typename T>
bool satisfies(int comparison, T a, T b) {
  return comparison & (a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered);
}

// Each returns null for an instruction that is not its own.
Handler decodeInteger(Opcode &op, Instruction &in);
Handler decodeFloat(Opcode &op, Instruction &in);
Handler decodeConversion(Opcode &op, Instruction &in);
Handler decodeMemory(Opcode &op, Instruction &in);
Handler decodeControl(Opcode &op, Instruction &in);

}  // namespace fleet::standin::ptx
