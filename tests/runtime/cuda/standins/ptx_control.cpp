// Branches, barriers, calls and exchanges among the lanes of a warp.

#include "tests/runtime/cuda/standins/graph.h"
#include "tests/runtime/cuda/standins/ptx_machine.h"

namespace fleet::standin::ptx {
namespace {

void nothing(const Instruction & /*in*/, Warp & /*warp*/, Mask /*mask*/) {}
void trap(const Instruction &in, Warp &warp, Mask /*mask*/) { warp.fail(in, "the kernel trapped"); }

void callSetConditional(const Instruction &in, Warp &warp, Mask mask) {
  forLanes(mask, [&](int lane) {
    setCondition(warp.operand(in, 0)[lane], warp.operand(in, 1)[lane], warp.machine->touched);
  });
}

void activeMask(const Instruction &in, Warp &warp, Mask mask) {
  compute(warp.operand(in, 0), mask, [&](int) { return mask; });
}

/// The lanes that take part with `lane`.
Mask peers(const Instruction &in, const Warp &warp, Mask mask, int lane) {
  return mask & warp.operand(in, in.operandCount - 1)[lane];
}

enum Shuffle { kUp, kDown, kButterfly, kIndex };

/// What is read from a lane that takes no part is undefined, and here poison.
void shuffle(const Instruction &in, Warp &warp, Mask mask) {
  const Lanes values = warp.operand(in, 1);
  forLanes(mask, [&](int lane) {
    const int by = warp.operand(in, 2)[lane] & 31;
    const uint64_t control = warp.operand(in, 3)[lane];
    const int segment = control >> 8 & 31, first = lane & segment;
    const int bound = first | (control & 31 & ~segment);
    int from = std::array{lane - by, lane + by, lane ^ by, first | (by & ~segment)}[in.mode];
    const bool inRange = in.mode == kUp ? from >= bound : from <= bound;
    if (!inRange) from = lane;
    warp.operand(in, 0)[lane] = peers(in, warp, mask, lane) >> from & 1 ? values[from] : kAllLanes;
    warp.registers[in.second][lane] = inRange;
  });
}

void vote(const Instruction &in, Warp &warp, Mask mask) {
  const Mask ballot = warp.ballot(in.operands[1], in.operandNegated);
  compute(warp.operand(in, 0), mask, [&](int lane) {
    const Mask voters = peers(in, warp, mask, lane), ayes = ballot & voters;
    return std::array<Mask, 4>{ayes, ayes == voters, ayes != 0,
                               ayes == 0 || ayes == voters}[in.mode];
  });
}

void matchAny(const Instruction &in, Warp &warp, Mask mask) {
  const Lanes &a = warp.operand(in, 1);
  compute(warp.operand(in, 0), mask, [&](int lane) {
    Mask same = 0;
    forLanes(peers(in, warp, mask, lane), [&](int other) {
      if (extend(a[lane] ^ a[other], in.type) == 0) same |= Mask{1} << other;
    });
    return same;
  });
}

void reduce(const Instruction &in, Warp &warp, Mask mask) {
  compute(warp.operand(in, 0), mask, [&](int lane) {
    std::optional<int64_t> total;
    forLanes(peers(in, warp, mask, lane), [&](int other) {
      const int64_t a = total.value_or(0), b = extend(warp.operand(in, 1)[other], in.type);
      total = total
                  ? std::array{a + b, std::min(a, b), std::max(a, b), a & b, a | b, a ^ b}[in.mode]
                  : b;
    });
    return total.value_or(0);
  });
}

Handler decodeExchange(Opcode &op, Instruction &in) {
  in.flow = Flow::Converge;
  if (!op.take("sync")) return nullptr;
  if (op.name == "shfl") {
    in.mode = op.choose({"up", "down", "bfly", "idx"});
    return shuffle;
  }
  if (op.name == "vote") {
    in.mode = op.choose({"ballot", "all", "any", "uni"});
    return vote;
  }
  if (op.name == "redux") {
    in.mode = op.choose({"add", "min", "max", "and", "or", "xor"});
    return reduce;
  }
  return op.name == "bar" ? nothing : op.take("any") ? matchAny : nullptr;
}

/// The mode is that of a reduction over the block, or -1.
Handler decodeBarrier(Opcode &op, Instruction &in) {
  in.flow = Flow::Barrier;
  op.take("cta");
  op.take("aligned");
  const bool reduces = op.choose({"sync", "red"}) == 1;
  in.mode = op.choose({"popc", "and", "or"});
  const bool wholeBlock = in.operandCount == (reduces ? 3 : 1) && in.guard == kSink;
  return wholeBlock ? nothing : nullptr;
}

}  // namespace

Handler decodeControl(Opcode &op, Instruction &in) {
  const std::string_view name = op.name;
  if (name == "bra" || name == "ret" || name == "exit") {
    op.take("uni");
    in.flow = name == "bra" ? Flow::Branch : Flow::Exit;
    return nothing;
  }
  if (name == "call") {
    op.take("uni");
    return callSetConditional;
  }
  if (name == "membar" || name == "fence") {
    op.modifiers.clear();
    return nothing;
  }
  if (name == "shfl" || name == "vote" || name == "match" || name == "redux" ||
      (name == "bar" && op.take("warp"))) {
    return decodeExchange(op, in);
  }
  if (name == "bar" || name == "barrier") return decodeBarrier(op, in);
  return name == "trap" ? trap : name == "activemask" ? activeMask : nullptr;
}

}  // namespace fleet::standin::ptx
