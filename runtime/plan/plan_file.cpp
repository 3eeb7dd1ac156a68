#include "runtime/plan/plan_file.h"

#include "runtime/fail.h"
#include "runtime/files.h"
#include "runtime/sealed.h"

namespace fleet::runtime {
namespace {

constexpr Seal kSeal{"plan", 1, "; 'fleet-train --emit_plan' writes one"};

}  // namespace

void savePlan(const plan::Plan &plan, const std::filesystem::path &path) {
  writeFile(path, kSeal.close(plan.SerializeAsString()));
}

plan::Plan loadPlan(const std::filesystem::path &path) {
  const std::string contents = readFile(path);
  const std::string_view message = kSeal.open(contents, path.string());
  plan::Plan plan;
  if (!plan.ParseFromArray(message.data(), static_cast<int>(message.size())))
    fail("{} is damaged: it does not hold a plan", path.string());
  return plan;
}

}  // namespace fleet::runtime
