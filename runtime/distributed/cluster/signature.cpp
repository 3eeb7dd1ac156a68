#include "runtime/distributed/cluster/signature.h"

#include <array>
#include <string>

#include "runtime/base/fail.h"

namespace fleet::runtime {
namespace {

std::string describe(const Signature &signature) {
  constexpr std::array kNames = {
      "all-reduce (sum)", "all-reduce (max)",           "broadcast",
      "all-gather",       "all-reduce (sum of halves)", "reduce-scatter"};
  const auto kind = static_cast<std::size_t>(signature.kind);
  return fmt::format("collective {}, {} of {} bytes", signature.sequence,
                     kind < kNames.size() ? kNames[kind] : "unknown kind", signature.bytes);
}

}  // namespace

void requireInStep(const Signature &ours, const Signature &theirs, ProcessId peer) {
  if (theirs == ours) return;
  fail("it is in {}, but {} is in {}", describe(ours), peer.str(), describe(theirs));
}

}  // namespace fleet::runtime
