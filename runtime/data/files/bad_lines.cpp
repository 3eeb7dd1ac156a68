#include "fleet/bad_lines.h"

#include <cstdio>
#include <system_error>

#include "runtime/base/fail.h"

namespace fleet {

BadLines::BadLines(std::int64_t limit) : limit_(limit) {
  if (limit < 0) fail("max_bad_lines must be 0 or more, not {}", limit);
}

std::int64_t BadLines::count() const {
  const std::scoped_lock lock(mutex_);
  return count_;
}

void BadLines::skip(const std::filesystem::path &file, std::int64_t line,
                    std::string_view message) {
  constexpr std::int64_t kWarnings = 5;
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(file, error);
  const std::scoped_lock lock(mutex_);
  std::set<std::int64_t> &lines = skipped_[error ? file : real];
  if (lines.contains(line)) return;
  if (count_ == limit_)
    fail("{}; this is bad line {}, and max_bad_lines is {}", message, count_ + 1, limit_);
  lines.insert(line);
  if (++count_ <= kWarnings) fmt::print(stderr, "warning: skipped {}\n", message);
  if (count_ == kWarnings + 1) fmt::print(stderr, "warning: further bad lines are only counted\n");
}

}  // namespace fleet
