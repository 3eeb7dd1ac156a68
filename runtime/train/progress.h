#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace fleet::training {

using Clock = std::chrono::steady_clock;

/// Shows how far training has come: as a bar on a terminal, and elsewhere as a line now and then.
class Progress {
 public:
  explicit Progress(bool isShown);
  ~Progress();
  Progress(const Progress &) = delete;
  Progress &operator=(const Progress &) = delete;

  /// Training goes on from step `done` to step `last`. Without `last`, there is no bar.
  void begin(std::int64_t done, std::optional<std::int64_t> last);
  /// Shows that `step` steps are done, with the latest `loss`.
  void update(std::int64_t step, float loss);
  /// Prints a line that stays.
  void say(std::string_view line);
  /// Takes the bar away.
  void clear() { print(""); }

 private:
  void print(std::string_view text);

  std::int64_t first_ = 0;
  std::optional<std::int64_t> last_;
  bool isShown_;
  bool onTerminal_;
  bool barIsShown_ = false;
  Clock::time_point begin_ = Clock::now();
  Clock::time_point shown_ = begin_;
};

}  // namespace fleet::training
