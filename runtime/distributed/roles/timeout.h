#pragma once

#include <fmt/format.h>

#include <chrono>
#include <string>

namespace fleet::runtime {

/// The period of heartbeats.
inline constexpr std::chrono::milliseconds kTick{200};

/// Formats a time for messages, as in "1.5 s".
[[nodiscard]] inline std::string describeTime(std::chrono::milliseconds time) {
  return fmt::format("{:g} s", std::chrono::duration<double>(time).count());
}

/// A time limit that counts ticks rather than reading a clock, so that a process that was itself
/// suspended does not blame its peers for the silence.
class Timeout {
 public:
  explicit Timeout(std::chrono::milliseconds limit) : limit_(limit) {}

  void tick() { elapsed_ += kTick; }
  void restart() { elapsed_ = {}; }
  [[nodiscard]] bool expired() const { return elapsed_ >= limit_; }
  [[nodiscard]] std::chrono::milliseconds limit() const { return limit_; }
  [[nodiscard]] std::string str() const { return describeTime(limit_); }

 private:
  std::chrono::milliseconds limit_;
  std::chrono::milliseconds elapsed_{0};
};

}  // namespace fleet::runtime
