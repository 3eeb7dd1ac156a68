#pragma once

#include <string_view>

#include "tools/training/command.h"

namespace fleet::training {

/// Shows how far training has come: as a bar on a terminal, and elsewhere as a line now and then.
class Progress {
 public:
  Progress();
  ~Progress();
  Progress(const Progress &) = delete;
  Progress &operator=(const Progress &) = delete;

  /// Training goes on from step `done` to step `last`.
  void begin(std::int64_t done, std::int64_t last);
  /// `step` steps are done.
  void update(std::int64_t step, float loss);
  /// Prints a line that stays.
  void say(std::string_view line);

 private:
  void print(std::string_view text);

  std::int64_t first_ = 0;
  std::int64_t steps_ = 0;
  bool onTerminal_;
  bool barIsShown_ = false;
  Clock::time_point begin_ = Clock::now();
  Clock::time_point shown_ = begin_;
};

}  // namespace fleet::training
