#include "runtime/distributed/cluster/collective_id.h"

#include <array>
#include <string>

#include "runtime/base/fail.h"

namespace fleet::runtime {
namespace {

std::string describe(const CollectiveId &collective) {
  constexpr std::array kNames = {
      "all-reduce (sum)", "all-reduce (max)",           "broadcast",
      "all-gather",       "all-reduce (sum of halves)", "reduce-scatter"};
  const auto kind = static_cast<std::size_t>(collective.kind);
  return fmt::format("collective {}, {} of {} bytes", collective.sequence,
                     kind < kNames.size() ? kNames[kind] : "unknown kind", collective.bytes);
}

}  // namespace

void requireSameCollective(const CollectiveId &ours, const CollectiveId &theirs, ProcessId peer) {
  if (theirs == ours) return;
  fail("it is in {}, but {} is in {}", describe(ours), peer.str(), describe(theirs));
}

}  // namespace fleet::runtime
