#include "runtime/download/progress_reporter.h"

#include <fmt/format.h>

#include <atomic>
#include <cstdio>

#include "runtime/base/progress.h"

namespace fleet::download {
namespace {

constexpr std::chrono::seconds kReportInterval{5};

std::atomic<std::uint64_t> &advances() {
  static std::atomic<std::uint64_t> count = 0;
  return count;
}

}  // namespace

void noteAdvance() {
  ++advances();
  runtime::noteProgress();
}

std::uint64_t countAdvances() { return advances(); }

void ProgressReporter::say(std::string_view text) const {
  if (shown_) std::fputs(fmt::format("download: {}\n", text).c_str(), stderr);
}

void ProgressReporter::expect(std::size_t files) {
  const std::scoped_lock lock(mutex_);
  expected_ = files;
}

void ProgressReporter::receive(std::uint64_t bytes) {
  noteAdvance();
  const std::scoped_lock lock(mutex_);
  bytes_ += bytes;
  if (Clock::now() - reported_ >= kReportInterval) report("");
}

void ProgressReporter::finish(std::string_view name) {
  const std::scoped_lock lock(mutex_);
  ++finished_;
  report(fmt::format("{} is ready; ", name));
}

void ProgressReporter::report(std::string_view prefix) {
  reported_ = Clock::now();
  say(fmt::format("{}{} of {} files, {:.1f} MB received", prefix, finished_, expected_,
                  static_cast<double>(bytes_) / 1e6));
}

}  // namespace fleet::download
