#include "runtime/distributed/roles/settings.h"

#include <limits>

#include "runtime/base/fail.h"
#include "runtime/distributed/roles/environment_variable.h"

namespace fleet::runtime {

std::chrono::milliseconds TimeoutSetting::read(const Environment &environment) const {
  const EnvironmentVariable seconds(environment, variable);
  if (!seconds) return byDefault;
  return std::chrono::round<std::chrono::milliseconds>(
      std::chrono::duration<double>(seconds.number(kLeastSeconds, kMostSeconds)));
}

int readMaxLostTrainers(const Environment &environment) {
  const EnvironmentVariable count(environment, kMaxLostTrainers);
  return count ? count.integer(0, std::numeric_limits<int>::max()) : 0;
}

std::string readToken(const Environment &environment) {
  constexpr std::size_t kLeastLength = 16;
  const EnvironmentVariable token(environment, "FLEET_JOB_TOKEN");
  if (token && token.value().size() < kLeastLength) {
    fail(
        "FLEET_JOB_TOKEN is too easy to guess: it needs at least {} characters, such as the output "
        "of `openssl rand -hex 16`",
        kLeastLength);
  }
  return token.value();
}

}  // namespace fleet::runtime
