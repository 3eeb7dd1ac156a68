#include <gmock/gmock.h>

#include "runtime/profile/summary.h"

namespace fleet::profile {
namespace {

using testing::Optional;
using testing::StrEq;

/// Ten steps, with these milliseconds in each.
Recording processOf(int index, const Split &split, bool server = false) {
  Recording process;
  process.set_index(index);
  process.set_server(server);
  Timeline &device = *process.add_devices();
  device.set_steps(10);
  for (const Kind kind : {COMPUTE, DATA, PEERS, ASIDE}) {
    Row &row = *device.add_rows();
    row.set_kind(kind);
    row.set_calls(10);
    row.set_nanos(static_cast<std::int64_t>(split.at(kind) * 1e7));
  }
  return process;
}

TEST(Straggler, IsNotNamedAmongEquals) {
  EXPECT_FALSE(findStraggler(std::array{processOf(0, {10, 1, 2}), processOf(1, {11, 2, 0})}));
  EXPECT_FALSE(findStraggler(std::array{processOf(0, {10}), processOf(0, {1, 0, 9}, true)}));
}

TEST(Straggler, IsTheOneThatOthersWaitFor) {
  const std::array job = {processOf(0, {10, 0, 20}), processOf(1, {30}), processOf(2, {12, 0, 18})};
  EXPECT_THAT(findStraggler(job),
              Optional(StrEq("trainer 1 is a straggler: its own work takes 30.00 ms per step, and "
                             "that of the others 11.00; it computes for longer")));
  EXPECT_THAT(summarize(job), testing::HasSubstr("trainer 1 is a straggler"));
}

TEST(Straggler, MayWaitForItsData) {
  EXPECT_THAT(findStraggler(std::array{processOf(0, {10, 9}), processOf(1, {10, 1, 8})}),
              Optional(testing::EndsWith("it waits for its data")));
}

TEST(Straggler, IsNotOneThatTests) {
  EXPECT_FALSE(findStraggler(std::array{processOf(0, {10, 0, 0, 50}), processOf(1, {10, 0, 50})}));
}

TEST(Straggler, MayBeAServer) {
  const std::array job = {processOf(0, {10}), processOf(0, {1}, true), processOf(1, {5}, true)};
  EXPECT_THAT(findStraggler(job), Optional(testing::StartsWith("server 1 is a straggler")));
}

TEST(Straggler, IsNotOneWhoseDelayIsLostInAStep) {
  EXPECT_FALSE(findStraggler(
      std::array{processOf(0, {10, 0, 1}), processOf(0, {0.1}, true), processOf(1, {0.3}, true)}));
}

TEST(Straggler, IsAsSlowAsItsSlowestDevice) {
  Recording uneven = processOf(1, {10, 0, 10});
  *uneven.add_devices() = processOf(1, {20}).devices(0);
  EXPECT_THAT(findStraggler(std::array{processOf(0, {10, 0, 10}), uneven}),
              Optional(testing::StartsWith("trainer 1")));
}

}  // namespace
}  // namespace fleet::profile
