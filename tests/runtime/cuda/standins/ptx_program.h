#pragma once

// PTX in the form that the emulator runs. Every operand is a register: constants, the addresses of
// variables and %tid and its like are registers that hold their values from the start.

#include <array>
#include <cfenv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/runtime/cuda/standins/races.h"

namespace fleet::standin::ptx {

using Mask = uint32_t;  ///< One bit for each lane of a warp.
using Register = uint32_t;
using Extent = std::array<unsigned, 3>;

inline uint64_t volume(const Extent &extent) { return uint64_t{extent[0]} * extent[1] * extent[2]; }

/// The first registers of every kernel. The first four come as x, y and z.
enum Special : Register {
  kThread = 0,
  kBlockSize = 3,
  kBlock = 6,
  kGridSize = 9,
  kLane = 12,
  kLowerLanes,
  kSink,
  kSpecialCount
};

/// Where shared and local memory lie among generic addresses.
constexpr uint64_t kSharedWindow = uint64_t{1} << 60, kLocalWindow = uint64_t{1} << 61;
/// Where dynamic shared memory starts: far from the static, so that an overrun is seen.
constexpr uint64_t kDynamicShared = 1 << 20;

struct Type {
  enum Kind : uint8_t { Unsigned, Signed, Float, Brain } kind = Unsigned;
  uint8_t bits = 0;
  bool pair = false;  ///< Two halves in 32 bits.

  bool isInteger() const { return kind <= Signed; }
};

enum class Space : uint8_t { Generic, Global, Shared, Local, Parameter };

enum class Flow : uint8_t {
  Next,
  Branch,
  Exit,
  Barrier,   ///< Waits for the block.
  Converge,  ///< Waits for the lanes that the last operand names.
};

struct Warp;
struct Instruction;
using Handler = void (*)(const Instruction &, Warp &, Mask);

struct Instruction {
  Handler run = nullptr;
  Flow flow = Flow::Next;
  Space space = Space::Generic;
  Type type, sourceType;
  bool flush = false, saturate = false;
  bool guardNegated = false, operandNegated = false;
  uint8_t operandCount = 0;
  int mode = 0;  ///< The handler's variant.
  int rounding = FE_TONEAREST;
  Register guard = kSink;   ///< The sink if there is none.
  Register second = kSink;  ///< The result after `|`.
  std::array<Register, 6> operands{};
  int64_t offset = 0;  ///< Added to an address; or the target of a branch.
};

struct Kernel {
  std::string name;
  std::vector<Instruction> code;
  std::vector<std::string> text;  ///< Of each instruction.
  std::vector<std::pair<Register, uint64_t>> constants;
  std::vector<std::pair<size_t, size_t>> parameters;  ///< Offsets and sizes.
  Register registerCount = kSpecialCount;
  size_t sharedBytes = 0, localBytes = 0;
  uint64_t maxThreads = 1024;
  std::optional<Extent> requiredBlock;
};

struct Program {
  std::vector<Kernel> kernels;
  std::vector<uint64_t> variables;  ///< Allocations in the device's memory.
};

struct Launch {
  Extent grid, block;
  size_t sharedBytes;
  int device;
  std::vector<unsigned char> arguments;
};

/// What cannot be emulated is a violation.
Program parse(std::string_view text, int device);

void run(const Kernel &kernel, const Launch &launch, Footprint &touched);

}  // namespace fleet::standin::ptx
