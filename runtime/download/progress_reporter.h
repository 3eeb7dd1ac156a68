#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string_view>

namespace fleet::download {

using Clock = std::chrono::steady_clock;

/// Shows that a download is working, to the step timeout and to the processes that wait for its
/// folder.
void noteAdvance();
/// How often this process has called noteAdvance().
[[nodiscard]] std::uint64_t countAdvances();

/// Reports on standard error, in whole lines that suit a log. Any thread may call it.
class ProgressReporter {
 public:
  explicit ProgressReporter(bool shown) : shown_(shown) {}

  void say(std::string_view text) const;
  void expect(std::size_t files);
  void receive(std::uint64_t bytes);
  void finish(std::string_view name);

 private:
  void report(std::string_view prefix);

  bool shown_;
  std::mutex mutex_;
  std::size_t expected_ = 0;
  std::size_t finished_ = 0;
  std::uint64_t bytes_ = 0;
  Clock::time_point reported_ = Clock::now();
};

}  // namespace fleet::download
