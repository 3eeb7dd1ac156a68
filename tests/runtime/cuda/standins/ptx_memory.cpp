// Loads, stores and atomics, each checked for its bounds and alignment.

#include <fmt/core.h>

#include <cstring>
#include <span>

#include "tests/runtime/cuda/standins/memory.h"
#include "tests/runtime/cuda/standins/ptx_machine.h"

namespace fleet::standin::ptx {
namespace {

/// Turns the addresses of one instruction into pointers.
class Access {
 public:
  Access(const Instruction &in, Warp &warp, int operand, size_t bytes, bool writes)
      : in_(in),
        warp_(warp),
        machine_(*warp.machine),
        site_(machine_.sites[&in - machine_.kernel.code.data()]),
        coverage_(writes ? machine_.writes : machine_.reads),
        base_(warp.operand(in, operand)),
        bytes_(bytes) {}

  unsigned char *at(int lane) {
    const uint64_t address = base_[lane] + in_.offset;
    if (address & (bytes_ - 1)) fail(address, "misaligned");
    if (in_.space > Space::Global || address >= kSharedWindow) return onChip(address, lane);
    if (address < site_.begin || address + bytes_ > site_.end) moveSite(address);
    site_.bits[address % Coverage::kPageBytes / 64] |= ((uint64_t{1} << bytes_) - 1)
                                                       << address % 64;
    return bytesAt(address);
  }

 private:
  [[noreturn]] void fail(uint64_t address, std::string_view why) const {
    warp_.fail(in_, fmt::format("{} bytes at {:#x} are {}", bytes_, address, why));
  }

  void moveSite(uint64_t address) {
    const int device = machine_.launch.device;
    auto found = findAllocation(address);
    if (!found || address + bytes_ > found->end || found->device != device) {
      found = checkAccess(address, bytes_, device, machine_.locate(in_));
    }
    const uint64_t page = address - address % Coverage::kPageBytes;
    site_ = {std::max(page, found->begin), std::min(page + Coverage::kPageBytes, found->end),
             coverage_.pages[page].data()};
  }

  unsigned char *onChip(uint64_t address, int lane) const {
    Space space = in_.space;
    if (space == Space::Generic && address >> 32 == kSharedWindow >> 32) space = Space::Shared;
    if (space == Space::Generic && address >> 32 == kLocalWindow >> 32) space = Space::Local;
    uint64_t offset = static_cast<uint32_t>(address);
    std::span<const unsigned char> memory;
    if (space == Space::Parameter) {
      memory = machine_.launch.arguments;
    } else if (space == Space::Local) {
      const size_t each = machine_.kernel.localBytes;
      memory = std::span(warp_.local).subspan(lane * each, each);
    } else if (space == Space::Shared && offset < kDynamicShared) {
      memory = machine_.staticShared;
    } else if (space == Space::Shared) {
      memory = machine_.dynamicShared;
      offset -= kDynamicShared;
    }
    if (offset + bytes_ > memory.size()) fail(address, "out of bounds");
    return const_cast<unsigned char *>(&memory[offset]);
  }

  const Instruction &in_;
  Warp &warp_;
  Machine &machine_;
  Site &site_;
  Coverage &coverage_;
  const Lanes &base_;
  size_t bytes_;
};

/// A signed argument arrives with its sign extended.
uint64_t widen(uint64_t value) { return value; }

template <typename T>
T get(const unsigned char *bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

template <typename T>
void put(unsigned char *bytes, T value) {
  std::memcpy(bytes, &value, sizeof(T));
}

template <typename T>
void load(const Instruction &in, Warp &warp, Mask mask) {
  const int count = in.operandCount - 1;
  Access access(in, warp, count, count * sizeof(T), false);
  forLanes(mask, [&](int lane) {
    const unsigned char *bytes = access.at(lane);
    for (int i = 0; i < count; ++i) {
      warp.operand(in, i)[lane] = widen(get<T>(bytes + i * sizeof(T)));
    }
  });
}

/// Loads once what is the same for all lanes.
template <typename T>
void loadParameter(const Instruction &in, Warp &warp, Mask mask) {
  const int lane = std::countr_zero(mask);
  const Lanes &addresses = warp.operand(in, 1);
  if (in.operandCount > 2 || std::ranges::count(addresses, addresses[lane]) < kLanes) {
    return load<T>(in, warp, mask);
  }
  const auto value = widen(get<T>(Access(in, warp, 1, sizeof(T), false).at(lane)));
  compute(warp.operand(in, 0), mask, [&](int) { return value; });
}

template <typename T>
void store(const Instruction &in, Warp &warp, Mask mask) {
  const int count = in.operandCount - 1;
  Access access(in, warp, 0, count * sizeof(T), true);
  forLanes(mask, [&](int lane) {
    unsigned char *bytes = access.at(lane);
    for (int i = 0; i < count; ++i) put<T>(bytes + i * sizeof(T), warp.operand(in, i + 1)[lane]);
  });
}

enum Atomic { kAdd, kIncrement, kMin, kMax, kAnd, kOr, kXor, kExchange, kCompareAndSwap };

template <typename T>
T combine(const Instruction &in, T old, T b, T c) {
  if constexpr (sizeof(T) >= 4) {
    using Real = std::conditional_t<sizeof(T) == 4, float, double>;
    if (!in.type.isInteger())
      return std::bit_cast<T>(std::bit_cast<Real>(old) + std::bit_cast<Real>(b));
  }
  switch (in.mode) {
    case kAdd:
      return widen(old) + widen(b);
    case kIncrement:
      return old >= b ? 0 : old + 1;
    case kMin:
      return std::min(old, b);
    case kMax:
      return std::max(old, b);
    case kAnd:
      return old & b;
    case kOr:
      return old | b;
    case kXor:
      return old ^ b;
    case kExchange:
      return b;
    default:
      return old == b ? c : old;
  }
}

template <typename T>
void atomic(const Instruction &in, Warp &warp, Mask mask) {
  Access access(in, warp, 1, sizeof(T), true);
  forLanes(mask, [&](int lane) {
    unsigned char *bytes = access.at(lane);
    const T old = get<T>(bytes);
    put(bytes, combine<T>(in, old, warp.operand(in, 2)[lane], warp.operand(in, 3)[lane]));
    warp.operand(in, 0)[lane] = widen(old);
  });
}

void addOffset(const Instruction &in, Warp &warp, Mask mask) {
  const Lanes &a = warp.operand(in, 1);
  compute(warp.operand(in, 0), mask, [&](int lane) { return a[lane] + in.offset; });
}

template <typename Choose>
Handler withInteger(Type type, Choose choose) {
  const int bits = type.pair ? 32 : type.bits;
  if (type.kind == Type::Signed) {
    if (bits == 8) return choose(int8_t{});
    if (bits == 16) return choose(int16_t{});
    return bits == 32 ? choose(int32_t{}) : choose(int64_t{});
  }
  if (bits == 8) return choose(uint8_t{});
  if (bits == 16) return choose(uint16_t{});
  return bits == 32 ? choose(uint32_t{}) : choose(uint64_t{});
}

}  // namespace

void Coverage::appendTo(std::vector<Interval> &intervals) const {
  for (const auto &[page, words] : pages) {
    for (size_t i = 0; i < words.size(); ++i) {
      // Adding its lowest bit to a word clears its lowest run of ones.
      for (uint64_t word = words[i]; word != 0; word &= word + (word & -word)) {
        const int first = std::countr_zero(word);
        const uint64_t begin = page + 64 * i + first, end = begin + std::countr_one(word >> first);
        if (intervals.empty() || intervals.back().end != begin) intervals.push_back({begin, end});
        intervals.back().end = end;
      }
    }
  }
}

Handler decodeMemory(Opcode &op, Instruction &in) {
  const std::string_view name = op.name;
  if (name != "ld" && name != "st" && name != "atom" && name != "red" && name != "cvta") {
    return nullptr;
  }
  in.space = static_cast<Space>(op.choose({"global", "shared", "local", "param"}) + 1);
  if (op.take("const")) in.space = Space::Global;
  if (name == "cvta") {
    if (in.space == Space::Parameter) return nullptr;
    in.offset = in.space == Space::Shared  ? kSharedWindow
                : in.space == Space::Local ? kLocalWindow
                                           : 0;
    if (op.take("to")) in.offset = -in.offset;
    return addOffset;
  }
  // One instruction runs at a time, so caching and ordering change nothing.
  for (const char *hint :
       {"nc", "ca", "cg", "cs", "cv", "lu", "wb", "wt", "volatile", "weak", "relaxed", "acquire",
        "release", "acq_rel", "cta", "gpu", "sys", "v2", "v4"}) {
    op.take(hint);
  }
  if (name == "ld") {
    return withInteger(in.type, [&]<typename T>(T) -> Handler {
      return in.space == Space::Parameter ? loadParameter<T> : load<T>;
    });
  }
  if (name == "st") return withInteger(in.type, []<typename T>(T) -> Handler { return store<T>; });
  if (name == "red") in.operands = {kSink, in.operands[0], in.operands[1]};
  in.mode = op.choose({"add", "inc", "min", "max", "and", "or", "xor", "exch", "cas"});
  if (!in.type.isInteger() && in.type.bits < 32) return nullptr;
  return withInteger(in.type, []<typename T>(T) -> Handler { return atomic<T>; });
}

}  // namespace fleet::standin::ptx
