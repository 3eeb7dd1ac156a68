#include "tools/training/report.h"

#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <numeric>

#include "runtime/base/fail.h"

namespace fleet::training {
namespace {

double secondsOf(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

std::string describe(const TestResult &test) {
  const std::map<std::string, std::string> spelt = {
      {"auc", "AUC"}, {"bleu", "BLEU"}, {"cer", "CER"}, {"map", "mAP"}};
  std::string text;
  for (const auto &[name, value] : test)
    text += fmt::format(" test {} {:.4f}", spelt.contains(name) ? spelt.at(name) : name, value);
  return text;
}

void record(const TestResult &test, nlohmann::ordered_json &line) {
  for (const auto &[name, value] : test) line["test_" + name] = value;
}

/// The bytes of a file's whole lines, up to the loss of step `last`.
std::uintmax_t bytesUpTo(const std::string &file, std::int64_t last) {
  std::ifstream lines(file);
  std::uintmax_t bytes = 0;
  for (std::string text; last > 0 && std::getline(lines, text) && !lines.eof();) {
    const auto line = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!line.contains("step") || line["step"] > last) break;
    bytes += text.size() + 1;
    if (line["step"] == last) break;
  }
  return bytes;
}

}  // namespace

Report::Report(const RunFlags &flags) : flags_(flags) {
  if (flags.metrics.empty()) return;
  std::error_code ignored;  // Opening the file reports it.
  std::filesystem::create_directories(std::filesystem::path(flags.metrics).parent_path(), ignored);
  metrics_.open(flags.metrics, std::ios::app);
  if (!metrics_) fail("cannot write {}: {}", flags.metrics, std::strerror(errno));
}

void Report::begin(std::int64_t done, std::int64_t samples, std::int64_t last) {
  steps_ = stepsBefore_ = done;
  samplesBefore_ = samples;
  progress_.begin(done, last);
  if (!flags_.tensorboard.empty()) events_.emplace(flags_.tensorboard, done == 0 ? 0 : done + 1);
  if (std::filesystem::is_regular_file(flags_.metrics))
    std::filesystem::resize_file(flags_.metrics, bytesUpTo(flags_.metrics, done));
}

void Report::write(const std::string &line) {
  if (metrics_.is_open() && !(metrics_ << line << '\n' << std::flush)) {
    fail("cannot write {}: {}", flags_.metrics, std::strerror(errno));
  }
}

void Report::plot(const TestResult &test) {
  if (!events_) return;
  for (const auto &[name, value] : test) events_->add_scalar("test/" + name, value, steps_);
}

void Report::beginStep() {
  if (!pending_) begin_ = Clock::now();
}

void Report::addStep(std::function<float()> loss, std::int64_t samples) {
  flush();
  pending_ = {std::move(loss), samples};
}

void Report::flush() {
  if (!pending_) return;
  const float loss = pending_->loss();
  const std::int64_t samples = std::exchange(pending_, std::nullopt)->samples;
  const Clock::time_point now = Clock::now();
  const Clock::duration time = now - std::exchange(begin_, now);
  if (!firstStepSeconds_) firstStepSeconds_ = secondsOf(Clock::now() - flags_.start);
  // A run that is no longer than the skipped steps is timed on those.
  if (steps_++ - stepsBefore_ == flags_.skippedSteps()) {
    seconds_.clear();
    timedSamples_ = 0;
  }
  seconds_.push_back(static_cast<float>(secondsOf(time)));
  timedSamples_ += samples;
  samples_ += samples;
  passLoss_ += static_cast<double>(loss) * samples;
  passSamples_ += samples;
  write(nlohmann::ordered_json{{"step", steps_}, {"loss", loss}}.dump());
  if (events_) {
    events_->add_scalar("train/loss", loss, steps_);
    events_->add_scalar("train/examples_per_s", samples / secondsOf(time), steps_);
  }
  progress_.update(steps_, loss);
}

void Report::endPass(std::int64_t pass, const std::optional<TestResult> &test) {
  std::string line = fmt::format("pass {}, step {}:", pass, steps_);
  if (passSamples_ > 0) line += fmt::format(" loss {:.4f}", passLoss_ / passSamples_);
  progress_.say(test ? line + describe(*test) : line);
  passLoss_ = 0;
  passSamples_ = 0;
  test_ = test;
  if (test) plot(*test);
}

void Report::addTest(const TestResult &test) {
  progress_.say(fmt::format("step {}:{}", steps_, describe(test)));
  nlohmann::ordered_json line = {{"step", steps_}};
  record(test, line);
  write(line.dump());
  plot(test);
}

void Report::finish(std::int64_t collectiveBytes, const std::optional<runtime::AsyncTotals> &totals,
                    std::int64_t badLines) {
  const std::int64_t own = std::exchange(samples_, totals ? totals->samples : samples_);
  nlohmann::ordered_json summary = {{"steps", steps_}, {"examples", samplesBefore_ + samples_}};
  if (firstStepSeconds_) {
    std::ranges::sort(seconds_);
    const double milliseconds =
        500.0 * (seconds_[(seconds_.size() - 1) / 2] + seconds_[seconds_.size() / 2]);
    const double share = static_cast<double>(own) / static_cast<double>(samples_);
    const double rate =
        timedSamples_ / share / std::accumulate(seconds_.begin(), seconds_.end(), 0.0);
    summary["ms_per_step"] = milliseconds;
    summary["examples_per_s"] = rate;
    summary["first_step_s"] = *firstStepSeconds_;
    progress_.say(fmt::format("{} steps, {} examples: {:.2f} ms per step, {:.0f} examples/s",
                              steps_, samplesBefore_ + samples_, milliseconds, rate));
  }
  if (totals) {
    summary["mean_staleness"] = totals->staleness.mean();
    summary["max_staleness"] = totals->staleness.most;
    progress_.say(fmt::format("staleness: {:.2f} steps on average, {} at most",
                              totals->staleness.mean(), totals->staleness.most));
  }
  if (badLines > 0) {
    summary["bad_lines"] = badLines;
    progress_.say(fmt::format("skipped {} bad line(s)", badLines));
  }
  if (collectiveBytes > 0) summary["collective_bytes"] = collectiveBytes;
  if (test_) record(*test_, summary);
  write(nlohmann::ordered_json{{"summary", summary}}.dump());
}

}  // namespace fleet::training
