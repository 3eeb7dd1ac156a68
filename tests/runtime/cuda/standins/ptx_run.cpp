// Runs a launch: one block after another, and in each one warp after another from barrier to
// barrier. Both orders are scrambled, so that a kernel that relies on either goes wrong.

#include <fmt/core.h>

#include <numeric>

#include "tests/runtime/cuda/standins/device.h"
#include "tests/runtime/cuda/standins/memory.h"
#include "tests/runtime/cuda/standins/ptx_machine.h"

namespace fleet::standin::ptx {
namespace {

using Path = Warp::Path;

Mask guarded(const Instruction &in, const Warp &warp, Mask lanes) {
  return in.guard == kSink ? lanes : lanes & warp.ballot(in.guard, in.guardNegated);
}

bool mustWait(const Instruction &in, const Warp &warp, Mask lanes) {
  if (in.flow != Flow::Converge) return in.flow == Flow::Barrier;
  Mask members = 0;
  forLanes(guarded(in, warp, lanes), [&](int lane) {
    const Mask named = warp.operand(in, in.operandCount - 1)[lane];
    if (!(named >> lane & 1)) warp.fail(in, "a lane is not in its own member mask");
    members |= named;
  });
  return members & warp.live & ~lanes;
}

void addPath(Warp &warp, Path path) {
  if (path.lanes == 0) return;
  const auto at = std::ranges::lower_bound(warp.paths, path.next, {}, &Path::next);
  if (at != warp.paths.end() && at->next == path.next) {
    at->lanes |= path.lanes;
  } else {
    warp.paths.insert(at, path);
  }
}

/// Runs the lanes until they branch, wait, or reach `stop`, where other lanes are.
void follow(Warp &warp, Path path, uint32_t stop) {
  const Instruction *code = warp.machine->kernel.code.data();
  for (; path.next != stop; ++path.next) {
    const Instruction &in = code[path.next];
    const Mask active = guarded(in, warp, path.lanes);
    if (active == 0) continue;
    if (in.flow == Flow::Branch || in.flow == Flow::Exit) {
      if (in.flow == Flow::Branch) addPath(warp, {static_cast<uint32_t>(in.offset), active});
      if (in.flow == Flow::Exit) warp.live &= ~active;
      path = {path.next + 1, path.lanes & ~active};
      break;
    }
    if (in.flow != Flow::Next && mustWait(in, warp, path.lanes)) break;
    if (in.rounding != FE_TONEAREST) std::fesetround(in.rounding);
    in.run(in, warp, active);
    if (in.rounding != FE_TONEAREST) std::fesetround(FE_TONEAREST);
  }
  addPath(warp, path);
}

/// Runs the earliest lanes that can run, until all have exited or wait.
void runWarp(Warp &warp) {
  const auto &code = warp.machine->kernel.code;
  for (size_t i = 0; i < warp.paths.size();) {
    const Path path = warp.paths[i++];
    if (mustWait(code[path.next], warp, path.lanes)) continue;
    const auto after = warp.paths.erase(warp.paths.begin() + (i - 1));
    follow(warp, path, after == warp.paths.end() ? code.size() : after->next);
    i = 0;
  }
}

/// Lets the waiting warps through their barrier. Returns false if all have exited.
bool passBarrier(std::vector<Warp> &warps) {
  const Instruction *barrier = nullptr;
  uint64_t threads = 0, ayes = 0;
  for (Warp &warp : warps) {
    for (Path &path : warp.paths) {
      const Instruction &in = warp.machine->kernel.code[path.next++];
      if (in.flow != Flow::Barrier || (barrier && barrier != &in)) {
        warp.fail(in, "not all live threads reach this barrier");
      }
      barrier = &in;
      threads += std::popcount(path.lanes);
      if (in.mode >= 0)
        ayes += std::popcount(path.lanes & warp.ballot(in.operands[2], in.operandNegated));
    }
  }
  if (barrier && barrier->mode >= 0) {
    const uint64_t result = std::array<uint64_t, 3>{ayes, ayes == threads, ayes > 0}[barrier->mode];
    for (Warp &warp : warps) warp.operand(*barrier, 0).fill(result);
  }
  return barrier;
}

Extent coordinates(uint64_t index, const Extent &extent) {
  return {static_cast<unsigned>(index % extent[0]),
          static_cast<unsigned>(index / extent[0] % extent[1]),
          static_cast<unsigned>(index / extent[0] / extent[1])};
}

void broadcast(Lanes *registers, const Extent &values) {
  for (int axis = 0; axis < 3; ++axis) registers[axis].fill(values[axis]);
}

/// Sets the registers that are the same in all blocks.
void prepare(Lanes *registers, const Kernel &kernel, const Launch &launch) {
  for (auto [index, value] : kernel.constants) registers[index].fill(value);
  broadcast(registers + kBlockSize, launch.block);
  broadcast(registers + kGridSize, launch.grid);
  for (int lane = 0; lane < kLanes; ++lane) {
    registers[kLane][lane] = lane;
    registers[kLowerLanes][lane] = (Mask{1} << lane) - 1;
  }
}

using ThreadIndices = std::array<Lanes, 3>;

std::vector<ThreadIndices> threadIndices(const Extent &block) {
  std::vector<ThreadIndices> warps((volume(block) + kLanes - 1) / kLanes);
  for (uint64_t thread = 0; thread < volume(block); ++thread) {
    const Extent at = coordinates(thread, block);
    for (int axis = 0; axis < 3; ++axis) warps[thread / kLanes][axis][thread % kLanes] = at[axis];
  }
  return warps;
}

void runBlock(Machine &machine, std::vector<Warp> &warps, const std::vector<ThreadIndices> &indices,
              uint64_t block) {
  const Extent place = coordinates(block, machine.launch.grid);
  machine.staticShared.assign(machine.kernel.sharedBytes, kPoison);
  machine.dynamicShared.assign(machine.launch.sharedBytes, kPoison);
  uint64_t round = block;
  do {
    for (size_t i = 0; i < warps.size(); ++i) {
      const size_t number = round % 2 ? i : warps.size() - 1 - i;
      Warp &warp = warps[number];
      if (round == block) {
        const uint64_t threads = volume(machine.launch.block) - number * kLanes;
        warp.live = threads < kLanes ? (Mask{1} << threads) - 1 : kAllLanes;
        warp.paths = {{0, warp.live}};
        warp.local.assign(machine.kernel.localBytes * kLanes, kPoison);
        std::ranges::copy(indices[number], warp.registers + kThread);
        broadcast(warp.registers + kBlock, place);
      }
      runWarp(warp);
    }
    ++round;
  } while (passBarrier(warps));
}

}  // namespace

void blend(Lanes &result, const Lanes &values, Mask mask) {
  if (mask == kAllLanes) {
    result = values;
  } else {
    forLanes(mask, [&](int lane) { result[lane] = values[lane]; });
  }
}

Mask Warp::ballot(Register predicate, bool negated) const {
  Mask set = 0;
  for (int lane = kLanes; lane-- > 0;) set = 2 * set + (registers[predicate][lane] & 1);
  return negated ? ~set : set;
}

std::string Machine::locate(const Instruction &in) const {
  return fmt::format("{}: '{}'", kernel.name, kernel.text[&in - kernel.code.data()]);
}

void Warp::fail(const Instruction &in, std::string_view what) const {
  violation(fmt::format("{} in block ({}, {}, {}): {}", machine->locate(in), registers[kBlock][0],
                        registers[kBlock + 1][0], registers[kBlock + 2][0], what));
}

void run(const Kernel &kernel, const Launch &launch, Footprint &touched) {
  Machine machine{kernel, launch, touched, std::vector<Site>(kernel.code.size())};
  const std::vector<ThreadIndices> indices = threadIndices(launch.block);
  std::vector<Warp> warps(indices.size());

  // Without barriers each warp runs to its end, so all can use the same registers.
  const bool interleaved = std::ranges::count(kernel.code, Flow::Barrier, &Instruction::flow) > 0;
  const size_t files = interleaved ? warps.size() : 1;
  thread_local std::vector<Lanes> registers;
  registers.resize(std::max(registers.size(), files * kernel.registerCount));
  for (size_t i = 0; i < warps.size(); ++i) {
    warps[i] = {&machine, &registers[i % files * kernel.registerCount]};
    if (i < files) prepare(warps[i].registers, kernel, launch);
  }

  // The thread's own rounding and treatment of subnormal numbers are not the device's.
  std::fenv_t environment;
  std::fegetenv(&environment);
  std::fesetenv(FE_DFL_ENV);
  const uint64_t blocks = volume(launch.grid);
  uint64_t stride = blocks * 5 / 8 + 1;
  while (std::gcd(stride, blocks) != 1) ++stride;
  for (uint64_t i = 0, block = blocks / 2; i < blocks; ++i, block = (block + stride) % blocks) {
    runBlock(machine, warps, indices, block);
  }
  std::fesetenv(&environment);

  machine.reads.appendTo(touched.reads);
  machine.writes.appendTo(touched.writes);
}

}  // namespace fleet::standin::ptx
