#include "runtime/train/report.h"

#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <numeric>

#include "runtime/base/fail.h"

namespace fleet::training {
namespace {

const Clock::time_point kProgramStart = Clock::now();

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
    // A loop that has made several runs has written a summary after each.
    const bool isStep = line.contains("step");
    if (isStep ? line["step"] > last : !line.contains("summary")) break;
    bytes += text.size() + 1;
    if (isStep && line["step"] == last) break;
  }
  return bytes;
}

}  // namespace

Report::Report(const LoopOptions &options, bool isFirstTrainer)
    : metricsFile_(isFirstTrainer ? options.metrics : ""),
      eventsFolder_(isFirstTrainer ? options.tensorboard : ""),
      progress_(isFirstTrainer && !options.quiet) {
  if (metricsFile_.empty()) return;
  std::error_code ignored;  // Opening the file reports it.
  std::filesystem::create_directories(std::filesystem::path(metricsFile_).parent_path(), ignored);
  metrics_.open(metricsFile_, std::ios::app);
  if (!metrics_) fail("cannot write {}: {}", metricsFile_, std::strerror(errno));
}

void Report::open() {
  if (std::exchange(isOpen_, true)) return;
  if (!eventsFolder_.empty()) events_.emplace(eventsFolder_, step_ == 0 ? 0 : step_ + 1);
  if (std::filesystem::is_regular_file(metricsFile_))
    std::filesystem::resize_file(metricsFile_, bytesUpTo(metricsFile_, step_));
}

void Report::begin(std::int64_t done, std::int64_t samples, std::int64_t untimedSteps) {
  step_ = done;
  tally_ = {.samplesBefore = samples, .untimedSteps = untimedSteps};
  open();
}

void Report::say(std::string_view line) {
  if (!line.empty()) progress_.say(line);
}

void Report::write(const std::string &line) {
  if (metrics_.is_open() && !(metrics_ << line << '\n' << std::flush)) {
    fail("cannot write {}: {}", metricsFile_, std::strerror(errno));
  }
}

void Report::plot(const TestResult &test) {
  if (!events_) return;
  for (const auto &[name, value] : test) events_->add_scalar("test/" + name, value, step_);
}

void Report::addStep(std::int64_t step, float loss, std::int64_t samples) {
  const Clock::time_point now = Clock::now();
  const double seconds = secondsOf(now - std::exchange(begin_, now));
  if (!tally_.firstStepSeconds) tally_.firstStepSeconds = secondsOf(now - kProgramStart);
  // A run that is no longer than its untimed steps is timed on those.
  if (tally_.untimedSteps-- == 0) {
    tally_.seconds.clear();
    tally_.timedSamples = 0;
  }
  step_ = step;
  tally_.seconds.push_back(static_cast<float>(seconds));
  tally_.timedSamples += samples;
  tally_.samples += samples;
  if (samples > 0) tally_.epochLoss += static_cast<double>(loss) * samples;
  tally_.epochSamples += samples;
  if (metrics_.is_open()) write(nlohmann::ordered_json{{"step", step}, {"loss", loss}}.dump());
  if (events_) {
    events_->add_scalar("train/loss", loss, step);
    events_->add_scalar("train/examples_per_s", samples / seconds, step);
  }
  progress_.update(step, loss);
}

void Report::endEpoch(std::int64_t epoch, const std::optional<TestResult> &test) {
  std::string line = fmt::format("epoch {}, step {}:", epoch, step_);
  if (tally_.epochSamples > 0) {
    tally_.lastEpochLoss =
        std::exchange(tally_.epochLoss, 0) / std::exchange(tally_.epochSamples, 0);
    line += fmt::format(" loss {:.4f}", *tally_.lastEpochLoss);
  }
  progress_.say(test ? line + describe(*test) : line);
  tally_.test = test;
  if (test) plot(*test);
}

void Report::addTest(const TestResult &test, bool prints) {
  open();
  if (prints) progress_.say(fmt::format("step {}:{}", step_, describe(test)));
  nlohmann::ordered_json line = {{"step", step_}};
  record(test, line);
  write(line.dump());
  plot(test);
}

RunResult Report::finish(const Extras &extras) {
  const std::int64_t samples = extras.totals ? extras.totals->samples : tally_.samples;
  RunResult result{step_, tally_.samplesBefore + samples, tally_.lastEpochLoss};
  nlohmann::ordered_json summary = {{"steps", result.steps}, {"examples", result.examples}};
  if (tally_.firstStepSeconds) {
    std::vector<float> &seconds = tally_.seconds;
    const auto middle = seconds.begin() + std::ssize(seconds) / 2;
    std::ranges::nth_element(seconds, middle);
    const float below =
        seconds.size() % 2 == 0 ? *std::max_element(seconds.begin(), middle) : *middle;
    const double milliseconds = 500.0 * (below + *middle);
    const double total = std::accumulate(seconds.begin(), seconds.end(), 0.0);
    const double share = static_cast<double>(tally_.samples) / static_cast<double>(samples);
    const double rate = tally_.timedSamples / share / total;
    result.steps_per_s = std::ssize(seconds) / total;
    summary["ms_per_step"] = milliseconds;
    summary["examples_per_s"] = rate;
    summary["first_step_s"] = *tally_.firstStepSeconds;
    progress_.say(fmt::format("{} steps, {} examples: {:.2f} ms per step, {:.0f} examples/s",
                              result.steps, result.examples, milliseconds, rate));
  }
  if (const auto &totals = extras.totals) {
    summary["mean_staleness"] = totals->staleness.mean();
    summary["max_staleness"] = totals->staleness.most;
    progress_.say(fmt::format("staleness: {:.2f} steps on average, {} at most",
                              totals->staleness.mean(), totals->staleness.most));
  }
  if (extras.badLines > 0) {
    summary["bad_lines"] = extras.badLines;
    progress_.say(fmt::format("skipped {} bad line(s)", extras.badLines));
  }
  if (extras.collectiveBytes > 0) summary["collective_bytes"] = extras.collectiveBytes;
  if (tally_.test) {
    record(*tally_.test, summary);
    result.test.insert(tally_.test->begin(), tally_.test->end());
  }
  write(nlohmann::ordered_json{{"summary", summary}}.dump());
  return result;
}

}  // namespace fleet::training
