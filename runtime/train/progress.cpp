#include "runtime/train/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

namespace fleet::training {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t kBarWidth = 24;

}  // namespace

// fleetrun sets FLEET_TERMINAL for the process whose output it copies to a terminal.
Progress::Progress(bool isShown)
    : isShown_(isShown), onTerminal_(isatty(STDOUT_FILENO) != 0 || std::getenv("FLEET_TERMINAL")) {}

Progress::~Progress() { clear(); }

void Progress::print(std::string_view text) {
  if (!isShown_) return;
  if (std::exchange(barIsShown_, false)) std::fputs("\r\033[K", stdout);
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

void Progress::say(std::string_view line) { print(fmt::format("{}\n", line)); }

void Progress::begin(std::int64_t done, std::optional<std::int64_t> last) {
  first_ = done;
  last_ = last;
  begin_ = shown_ = Clock::now();
}

void Progress::update(std::int64_t step, float loss) {
  if (!isShown_) return;
  const Clock::time_point now = Clock::now();
  if (step > first_ + 1 && now - shown_ < (onTerminal_ ? 100ms : 10s)) return;
  shown_ = now;
  const bool hasEnd = last_ >= step;
  const std::string state =
      fmt::format("step {}{}  loss {:.4f}", step, hasEnd ? fmt::format("/{}", *last_) : "", loss);
  if (!onTerminal_) return say(state);

  if (hasEnd) {
    const double elapsed = std::chrono::duration<double>(now - begin_).count();
    const auto left = static_cast<std::int64_t>(elapsed / (step - first_) * (*last_ - step));
    print(fmt::format("[{:<{}}] {}  {}:{:02} left", std::string(kBarWidth * step / *last_, '='),
                      kBarWidth, state, left / 60, left % 60));
  } else {
    print(state);
  }
  barIsShown_ = true;
}

}  // namespace fleet::training
