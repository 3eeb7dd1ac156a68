#include "tools/training/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

namespace fleet::training {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t kBarWidth = 24;

}  // namespace

// fleetrun sets FLEET_TERMINAL for the process whose output it copies to a terminal.
Progress::Progress() : onTerminal_(isatty(STDOUT_FILENO) != 0 || std::getenv("FLEET_TERMINAL")) {}

Progress::~Progress() { print(""); }

void Progress::print(std::string_view text) {
  if (std::exchange(barIsShown_, false)) std::fputs("\r\033[K", stdout);
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

void Progress::say(std::string_view line) { print(fmt::format("{}\n", line)); }

void Progress::begin(std::int64_t done, std::int64_t last) {
  first_ = done;
  steps_ = last;
  begin_ = shown_ = Clock::now();
}

void Progress::update(std::int64_t step, float loss) {
  const Clock::time_point now = Clock::now();
  if (step > first_ + 1 && now - shown_ < (onTerminal_ ? 100ms : 10s)) return;
  shown_ = now;
  const std::string state = fmt::format("step {}/{}  loss {:.4f}", step, steps_, loss);
  if (!onTerminal_) return say(state);

  const double elapsed = std::chrono::duration<double>(now - begin_).count();
  const auto left = static_cast<std::int64_t>(elapsed / (step - first_) * (steps_ - step));
  print(fmt::format("[{:<{}}] {}  {}:{:02} left", std::string(kBarWidth * step / steps_, '='),
                    kBarWidth, state, left / 60, left % 60));
  barIsShown_ = true;
}

}  // namespace fleet::training
