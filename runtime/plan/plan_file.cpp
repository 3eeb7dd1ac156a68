// A plan file is two lines, with its version and a checksum of the rest, and then the message.

#include "runtime/plan/plan_file.h"

#include "llvm/Support/xxhash.h"
#include "runtime/fail.h"
#include "runtime/files.h"

namespace fleet::runtime {
namespace {

constexpr llvm::StringLiteral kMagic = "fleet plan ";
constexpr int kVersion = 1;

std::string checksumOf(llvm::StringRef message) {
  return fmt::format("{:016x}", llvm::xxh3_64bits(message));
}

}  // namespace

void savePlan(const plan::Plan &plan, const std::filesystem::path &path) {
  const std::string message = plan.SerializeAsString();
  writeFile(path,
            fmt::format("{}{}\n{}\n{}", kMagic.data(), kVersion, checksumOf(message), message));
}

plan::Plan loadPlan(const std::filesystem::path &path) {
  const std::string contents = readFile(path);
  auto [title, rest] = llvm::StringRef(contents).split('\n');
  int version = 0;
  if (!title.consume_front(kMagic) || title.getAsInteger(10, version)) {
    fail("{} is not a plan; 'fleet-train --emit_plan' writes one", path.string());
  }
  if (version != kVersion) {
    fail("{} is a plan of version {}, but this Fleet reads version {}", path.string(), version,
         kVersion);
  }
  const auto [checksum, message] = rest.split('\n');
  plan::Plan plan;
  if (checksum != checksumOf(message) ||
      !plan.ParseFromArray(message.data(), static_cast<int>(message.size()))) {
    fail("{} is damaged or cut short: its checksum does not match", path.string());
  }
  return plan;
}

}  // namespace fleet::runtime
