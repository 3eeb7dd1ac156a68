#include "runtime/distributed/roles/environment_variable.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "runtime/base/fail.h"
#include "runtime/distributed/roles/endpoint.h"

namespace fleet::runtime {
namespace {

std::string_view trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(' ');
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(' ') - first + 1);
}

template <typename T>
T parseInRange(const EnvironmentVariable &variable, std::string_view kind, T min, T max) {
  const std::string &text = variable.value();
  const char *end = text.data() + text.size();
  T value{};
  const auto parsed = std::from_chars(text.data(), end, value);
  if (parsed.ec == std::errc() && parsed.ptr == end && value >= min && value <= max) return value;
  fail("environment variable {} is not {} from {} to {}", variable.str(), kind, min, max);
}

}  // namespace

Environment processEnvironment() {
  Environment environment;
  for (char **entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals == std::string_view::npos) continue;
    environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

EnvironmentVariable::EnvironmentVariable(const Environment &environment, std::string_view name)
    : name_(name) {
  const auto found = environment.find(name);
  if (found != environment.end()) value_ = trimmed(found->second);
}

std::string EnvironmentVariable::str() const { return fmt::format("{}='{}'", name_, value_); }

void EnvironmentVariable::requireFor(const EnvironmentVariable &cause) const {
  if (!*this) fail("environment variable {} is not set, but {} needs it", name_, cause.str());
}

int EnvironmentVariable::integer(int min, int max) const {
  return parseInRange(*this, "an integer", min, max);
}

double EnvironmentVariable::number(double min, double max) const {
  return parseInRange(*this, "a number", min, max);
}

std::vector<std::string> EnvironmentVariable::endpoints(std::string_view suffix) const {
  std::vector<std::string> result;
  if (!*this) return result;
  const std::string_view text = value_;
  for (std::size_t begin = 0; begin <= text.size();) {
    const std::size_t end = std::min(text.find(',', begin), text.size());
    const std::string_view item = trimmed(text.substr(begin, end - begin));
    result.push_back(fmt::format("{}{}", item, suffix));
    if (!Endpoint::tryParse(result.back())) {
      fail("environment variable {} holds '{}', which is not {}", str(), item,
           suffix.empty() ? "of the form host:port" : "a host without a port");
    }
    begin = end + 1;
  }
  return result;
}

}  // namespace fleet::runtime
