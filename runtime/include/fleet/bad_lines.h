#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>
#include <string_view>

namespace fleet {

/// Lets readers skip up to `limit` damaged lines, and counts them. Several readers and threads may
/// share one. docs/reference/data.md has the rules.
///
///   options.bad_lines = std::make_shared<BadLines>(100);
///   auto rows = open_text("clicks", options);
///   std::cout << options.bad_lines->count() << " lines were skipped\n";
class BadLines {
 public:
  explicit BadLines(std::int64_t limit);

  /// The number of lines skipped so far. A line that was read several times counts once.
  [[nodiscard]] std::int64_t count() const;

  /// Called by readers to count a bad line. Throws `message` if the line exceeds the limit, and
  /// prints it as a warning for the first few lines. The message should name the file, the line and
  /// the cause.
  void skip(const std::filesystem::path &file, std::int64_t line, std::string_view message);

 private:
  std::int64_t limit_;
  mutable std::mutex mutex_;
  std::map<std::filesystem::path, std::set<std::int64_t>> skipped_;
  std::int64_t count_ = 0;
};

}  // namespace fleet
