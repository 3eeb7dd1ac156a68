// What the fuzzers have found, in the ordinary suite.

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <unistd.h>

#include "runtime/base/fail.h"
#include "runtime/plan/plan_file.h"

namespace fleet::runtime {
namespace {

/// Saves a plan, and returns the error in loading it, if any.
std::string errorOf(const std::string &text) {
  plan::Plan plan;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &plan)) << text;
  const std::filesystem::path file = fmt::format("{}fleet-plan-{}", testing::TempDir(), getpid());
  savePlan(plan, file);
  std::string message;
  try {
    static_cast<void>(loadPlan(file));
  } catch (const Error &error) {
    message = error.what();
  }
  std::filesystem::remove(file);
  return message;
}

TEST(PlanFile, RefusesAReferenceToAPartThatItLacks) {
  const auto isRefused = testing::EndsWith("is damaged: it refers to a part that it lacks");
  EXPECT_EQ(errorOf("test { buffers {} kernels {} steps { inputs {} launch {} } }"), "");
  EXPECT_THAT(errorOf("job { servers: 1 }"), isRefused);
  for (const char *part :
       {"feeds { operand { buffer: 1 } }", "buffers { bytes { terms { dims: -1 } } }",
        "conditions { bound { terms { dims: -1 } } }", "steps { launch {} }",
        "steps { branch { else_steps { outputs { buffer: 1 } } } }",
        "steps { scan { slices { window: 1 } } }"}) {
    EXPECT_THAT(errorOf(fmt::format("trainer {{ main {{ buffers {{}} {} }} }}", part)), isRefused)
        << part;
  }
}

}  // namespace
}  // namespace fleet::runtime
