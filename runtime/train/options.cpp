#include "runtime/train/options.h"

#include <absl/strings/str_split.h>
#include <fmt/ranges.h>

#include <cmath>
#include <filesystem>

#include "runtime/base/fail.h"
#include "runtime/core/binding.h"
#include "runtime/cpu/threads.h"
#include "runtime/job/collect.h"

namespace fleet::training {
namespace {

using runtime::kLongest;
using runtime::kMostThreads;

constexpr std::int64_t kMostSamples = std::int64_t{1} << 24;
constexpr std::int64_t kMostSteps = std::int64_t{1} << 40;
constexpr std::int64_t kMostEpochs = std::int64_t{1} << 20;

class RangeCheck final : public OptionVisitor {
 public:
  void flag(const std::string & /*name*/, bool & /*value*/, const std::string & /*help*/) override {
  }
  void number(const std::string & /*name*/, std::optional<double> & /*value*/,
              const std::string & /*help*/) override {}

  void text(const std::string & /*name*/, std::string & /*value*/,
            const std::string & /*help*/) override {}
  void choice(const std::string &name, std::string &value, const std::string & /*help*/,
              const std::vector<std::string> &choices) override {
    if (!value.empty() && std::ranges::count(choices, value) == 0)
      fail("{} must be one of {}, not '{}'", name, fmt::join(choices, ", "), value);
  }
  void integer(const std::string &name, std::optional<std::int64_t> &value, std::int64_t least,
               std::int64_t most, const std::string & /*help*/) override {
    if (value && (*value < least || *value > most))
      fail("{} must be from {} to {}, not {}", name, least, most, *value);
  }
};

class OptionReset final : public OptionVisitor {
 public:
  explicit OptionReset(const std::vector<std::string> &names) : names_(names) {}

  void flag(const std::string &name, bool &value, const std::string & /*help*/) override {
    reset(name, value);
  }
  void text(const std::string &name, std::string &value, const std::string & /*help*/) override {
    reset(name, value);
  }
  void choice(const std::string &name, std::string &value, const std::string & /*help*/,
              const std::vector<std::string> & /*choices*/) override {
    reset(name, value);
  }
  void integer(const std::string &name, std::optional<std::int64_t> &value, std::int64_t /*least*/,
               std::int64_t /*most*/, const std::string & /*help*/) override {
    reset(name, value);
  }
  void number(const std::string &name, std::optional<double> &value,
              const std::string & /*help*/) override {
    reset(name, value);
  }

  std::vector<std::string> wereSet;

 private:
  template <typename T>
  void reset(const std::string &name, T &value) {
    if (std::ranges::count(names_, name) > 0 && std::exchange(value, T()) != T())
      wereSet.push_back(name);
  }

  const std::vector<std::string> &names_;
};

}  // namespace

void describe(LoopOptions &options, OptionVisitor &visitor) {
  visitor.section("Checkpoints");
  visitor.text(
      "checkpoint_dir", options.checkpoint_dir,
      "Resume from this folder, and save to it by time, at the end and on SIGTERM; may be hdfs://");
  visitor.number("checkpoint_minutes", options.checkpoint_minutes,
                 "The time between saves; 0 for no such saves (default: 10)");
  visitor.integer("checkpoint_steps", options.checkpoint_steps, 1, kMostSteps,
                  "Save after every so many steps too");
  visitor.integer("keep_checkpoints", options.keep_checkpoints, 1, kMostEpochs,
                  "How many (default: 3)");
  visitor.text("warm_start", options.warm_start,
               "Unless resuming, take the weights of this checkpoint, or of its folder's newest");

  visitor.section("Reports");
  visitor.integer("eval_steps", options.eval_steps, 1, kMostSteps,
                  "Test after every so many steps too");
  visitor.text("metrics", options.metrics, "Write each step's loss and a summary, as JSON Lines");
  visitor.text("tensorboard", options.tensorboard,
               "Write losses, speeds and tests to this folder, for TensorBoard");
  visitor.integer("skip_batch_num", options.skip_batch_num, 0, kMostSteps,
                  "Steps left out of timings (default: 5)");
  visitor.flag("quiet", options.quiet, "Print no progress bar, and no line for an epoch or a test");
}

void describe(RunOptions &options, OptionVisitor &visitor) {
  visitor.section("Data");
  visitor.text("data_path", options.data_path, "A file or a folder to train on");
  visitor.text("test_data_path", options.test_data_path,
               "To test on (default: the test files of --data_path)");
  visitor.text(
      "columns", options.columns,
      "Of delimited files, by name or number, as in label=stars,text=3 (default: by the header)");
  visitor.text("pipe_command", options.pipe_command,
               "A shell command that filters each file of rows");
  visitor.text("optional_slots", options.optional_slots,
               "The ragged slots of slot_value's rows that may always be empty, as in A,B");
  visitor.text("tree_path", options.tree_path, "The folder of tdm's tree");
  visitor.text("vocab_path", options.vocab_path,
               "A tokenizer's folder (default: that of --init_from, or the data's own words)");
  visitor.text("source_lang", options.source_lang,
               "The suffix of the text to translate (default: en)");
  visitor.text("target_lang", options.target_lang, "The suffix of its translation (default: de)");
  visitor.integer("seq_len", options.seq_len, 1, kLongest,
                  "The longest sequence; longer ones are cut");
  visitor.integer("batch_tokens", options.batch_tokens, 1, kMostSamples,
                  "Tokens per device, in place of --batch_size for training");
  visitor.integer("max_bad_lines", options.max_bad_lines, 0, kMostSteps,
                  "Skip and count up to so many damaged lines (default: 0)");
  visitor.flag("use_fake_data", options.use_fake_data,
               "Train on random samples, 80 batches to an epoch");
  visitor.flag("no_random", options.no_random, "Do not shuffle");
  visitor.integer("batch_size", options.batch_size, 1, kMostSamples,
                  "Samples per device (default: 32)");

  visitor.section("Running");
  visitor.integer("pass_num", options.pass_num, 0, kMostEpochs,
                  "Epochs, or passes over the data (default: 100)");
  visitor.integer("iterations", options.iterations, 0, kMostSteps,
                  "Steps in all, in place of --pass_num");
  visitor.flag("with_test", options.with_test, "Test after each epoch and at the end");
  visitor.flag("infer_only", options.infer_only, "Test once, and do not train");
  visitor.flag(
      "unlabelled", options.unlabelled,
      "With --infer_only: --data_path is a file of sentences, an image or a folder of images");
  visitor.text("init_from", options.init_from, "Start from this safetensors model, or its folder");
  visitor.text("fresh", options.fresh,
               "Do not load from it, or from --warm_start, what begins with one of these, "
               "separated by commas");
  visitor.flag("no_test", options.no_test, "Do not test (the default)");
  visitor.choice("update_method", options.update_method, "Default: what the environment implies",
                 {"local", "pserver", "nccl2"});
  visitor.choice("device", options.device, "Default: the GPU if there is one; servers ignore this",
                 {"CPU", "GPU"});
  visitor.integer("threads", options.threads, 1, kMostThreads, "Default: a share of the cores");

  visitor.section("Results");
  visitor.text("save_dir", options.save_dir, "Write the model to model.safetensors in this folder");
  visitor.text("predictions", options.predictions,
               "Write the output for each test sample, as JSON Lines");
  visitor.flag("profile", options.profile,
               "Show where the time and the memory went, and write a trace");
  visitor.text("profile_path", options.profile_path,
               "The file of that trace (default: fleet-trace.json)");
  describe(options.loop, visitor);
}

void requireValid(LoopOptions options) {
  RangeCheck check;
  describe(options, check);
  if ((options.checkpoint_minutes || options.checkpoint_steps || options.keep_checkpoints) &&
      options.checkpoint_dir.empty())
    fail(
        "--checkpoint_minutes, --checkpoint_steps and --keep_checkpoints have no effect without "
        "--checkpoint_dir");
  if (const double minutes = options.checkpoint_minutes.value_or(0);
      !std::isfinite(minutes) || minutes < 0)
    fail("--checkpoint_minutes must be 0 or more, not {}", minutes);
}

std::chrono::duration<double> checkpointInterval(const LoopOptions &options) {
  return std::chrono::duration<double>(
      options.checkpoint_dir.empty() ? 0 : 60 * options.checkpoint_minutes.value_or(10));
}

void applyTo(plan::Run &run, const RunOptions &options) {
  RunOptions checked = options;
  RangeCheck check;
  describe(checked, check);
  const bool tests =
      options.with_test || options.test_data || options.loop.eval_steps || options.infer_only;
  if (tests && options.no_test)
    fail("{} contradicts --no_test",
         options.with_test ? "--with_test" : "--eval_steps or --infer_only");
  if (options.use_fake_data &&
      !(options.data_path + options.test_data_path + options.pipe_command).empty()) {
    fail("--use_fake_data contradicts --data_path, --test_data_path and --pipe_command");
  }
  if ((options.data || options.test_data) &&
      (options.use_fake_data || !(options.data_path + options.test_data_path).empty()))
    fail("data and test_data contradict use_fake_data, data_path and test_data_path");
  if (options.data || options.test_data) run.set_use_fake_data(false);
  if (!options.data_path.empty()) run.set_data_path(std::filesystem::absolute(options.data_path));
  if (!options.test_data_path.empty())
    run.set_test_data_path(std::filesystem::absolute(options.test_data_path));
  if (!options.tree_path.empty()) run.set_tree_path(std::filesystem::absolute(options.tree_path));
  if (!options.pipe_command.empty()) run.set_pipe_command(options.pipe_command);
  if (!options.optional_slots.empty()) run.set_optional_slots(options.optional_slots);
  if (!options.columns.empty()) run.set_columns(options.columns);
  if (options.use_fake_data || !options.data_path.empty())
    run.set_use_fake_data(options.use_fake_data);
  if (!options.vocab_path.empty())
    run.set_vocab_path(std::filesystem::absolute(options.vocab_path));
  if (!options.init_from.empty()) run.set_init_from(std::filesystem::absolute(options.init_from));
  if (!options.fresh.empty()) run.clear_fresh();
  for (const absl::string_view prefix : absl::StrSplit(options.fresh, ',', absl::SkipWhitespace()))
    run.add_fresh(std::string(absl::StripAsciiWhitespace(prefix)));
  if (!options.source_lang.empty()) run.set_source_lang(options.source_lang);
  if (!options.target_lang.empty()) run.set_target_lang(options.target_lang);
  if (options.seq_len) run.set_seq_len(*options.seq_len);
  if (options.seq_len) run.clear_max_length();
  if (options.batch_size) run.set_batch_size(*options.batch_size);
  if (options.batch_size || options.batch_tokens)
    run.set_batch_tokens(options.batch_tokens.value_or(0));
  if (options.loop.eval_steps) run.set_eval_steps(*options.loop.eval_steps);
  if (options.max_bad_lines) run.set_max_bad_lines(*options.max_bad_lines);
  if (options.infer_only) run.set_infer_only(true);
  if (options.pass_num) {
    run.set_pass_num(*options.pass_num);
    run.clear_iterations();
  }
  if (options.iterations) run.set_iterations(*options.iterations);
  if (tests || options.no_test) run.set_with_test(tests);
  if (options.no_random) run.set_no_random(true);
}

void requireEffect(const RunOptions &options, const plan::Plan &plan) {
  const plan::Run &run = plan.run();
  requireValid(options.loop);
  if (plan.needs_weights() && (run.init_from() + options.loop.warm_start).empty())
    fail("the program starts from imported weights, which a plan does not hold; give init_from");
  if (!options.test_data_path.empty() && !run.with_test())
    fail("--test_data_path has no effect without --with_test");
  if (!options.predictions.empty() && !run.with_test())
    fail("--predictions has no effect without --with_test or --infer_only");
  if (options.unlabelled && (!run.infer_only() || options.predictions.empty() ||
                             run.init_from().empty() || run.use_fake_data()))
    fail("--unlabelled needs --infer_only, --init_from, --data_path and --predictions");
  if (!run.init_from().empty() && !std::filesystem::exists(run.init_from()))
    fail("--init_from names {}, which does not exist", run.init_from());
  if (!run.fresh().empty() && run.init_from().empty() && options.loop.warm_start.empty())
    fail("--fresh has no effect without --init_from or --warm_start");
  if (!options.loop.warm_start.empty() && !run.init_from().empty())
    fail("--warm_start contradicts --init_from; --model_config takes only the architecture");
  if (!options.profile_path.empty() && !options.profile)
    fail("--profile_path has no effect without --profile");
  if (options.profile && plan.job().trainers() > profile::kMostTrainers)
    fail("--profile takes up to {} trainers, but this job has {}", profile::kMostTrainers,
         plan.job().trainers());
  if (!run.infer_only()) return;
  if (options.profile) fail("--profile has no effect with --infer_only");
  if (!(options.loop.checkpoint_dir + options.loop.warm_start).empty())
    fail(
        "--infer_only takes no checkpoint; test one with --warm_start, --iterations 0 and "
        "--with_test");
  if (run.init_from().empty() && !run.use_fake_data())
    fail(
        "--infer_only needs --init_from; --iterations 0 --with_test tests a model that has learnt "
        "nothing");
  if (plan.job().trainers() * plan.devices() + plan.job().servers() > 1)
    fail("--infer_only runs in one process, on one device");
  if (options.pass_num || options.iterations || options.loop.eval_steps || options.batch_tokens ||
      !options.save_dir.empty())
    fail(
        "--pass_num, --iterations, --eval_steps, --batch_tokens and --save_dir have no effect with "
        "--infer_only");
}

const std::vector<std::string> &optionsOfOneRun() {
  static const std::vector<std::string> kNames = {
      "threads",          "save_dir",         "metrics",        "skip_batch_num",
      "predictions",      "unlabelled",       "checkpoint_dir", "checkpoint_minutes",
      "checkpoint_steps", "keep_checkpoints", "warm_start",     "profile",
      "profile_path",     "tensorboard",      "quiet"};
  return kNames;
}

std::vector<std::string> resetOptions(RunOptions &options, const std::vector<std::string> &names) {
  OptionReset reset(names);
  describe(options, reset);
  return reset.wereSet;
}

RoleMaker roleOf(const RunOptions &options) {
  UpdateMethod method = UpdateMethod::Auto;
  if (options.update_method == "local") method = UpdateMethod::Local;
  if (options.update_method == "pserver") method = UpdateMethod::PServer;
  if (options.update_method == "nccl2") method = UpdateMethod::Collective;
  return PaddleCloudRoleMaker(method);
}

}  // namespace fleet::training
