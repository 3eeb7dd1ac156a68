#include "tools/training/command.h"

#include <absl/strings/str_split.h>
#include <malloc.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <filesystem>

#include "runtime/base/fail.h"
#include "runtime/base/memory.h"
#include "runtime/core/binding.h"
#include "runtime/cpu/threads.h"
#include "runtime/job/collect.h"

namespace fleet::training {
namespace {

constexpr int kUsageError = 2;
constexpr std::int64_t kMostSamples = std::int64_t{1} << 24;
constexpr std::int64_t kMostSteps = std::int64_t{1} << 40;
constexpr std::int64_t kMostPasses = std::int64_t{1} << 20;

std::string spellings(const std::string &name) {
  std::string dashed = name;
  std::ranges::replace(dashed, '_', '-');
  return dashed == name ? "--" + name : "--" + name + ",--" + dashed;
}

/// Messages of a step's size come and go at every step. Returning their memory to the system each
/// time costs more than sending them.
void keepFreedMemory() {
  constexpr int kLargestKept = 32 << 20;
  mallopt(M_MMAP_THRESHOLD, kLargestKept);
  mallopt(M_TRIM_THRESHOLD, 2 * kLargestKept);
}

}  // namespace

struct Command::Parser : CLI::App {
  using App::App;
};

Command::Command(const std::string &name, const std::string &description)
    : parser_(std::make_unique<Parser>(description, name)) {
  parser_->option_defaults()->take_last();
}

Command::~Command() = default;

void Command::positional(const std::string &name, std::string &value, const std::string &help) {
  parser_->add_option(name + ",--" + name, value, help)->required();
}

void Command::flag(const std::string &name, bool &value, const std::string &help) {
  parser_->add_flag(spellings(name), value, help)->group(section_);
}

void Command::text(const std::string &name, std::string &value, const std::string &help,
                   const std::vector<std::string> &choices) {
  CLI::Option *option = parser_->add_option(spellings(name), value, help)->group(section_);
  if (choices.empty()) {
    option->check([](const std::string &given) { return given.empty() ? "cannot be empty" : ""; });
  } else {
    option->transform(CLI::IsMember(choices, CLI::ignore_case));
  }
}

void Command::integer(const std::string &name, std::optional<std::int64_t> &value,
                      std::int64_t least, std::int64_t most, const std::string &help) {
  parser_->add_option(spellings(name), value, help)
      ->group(section_)
      ->check(CLI::Range(least, most).description(""));
}

void Command::number(const std::string &name, std::optional<double> &value,
                     const std::string &help) {
  parser_->add_option(spellings(name), value, help)->group(section_);
}

void Command::numbers(const std::string &name, std::vector<double> &values,
                      const std::string &help) {
  parser_->add_option(spellings(name), values, help)->group(section_)->delimiter(',')->take_all();
}

void Command::refuse(const std::vector<std::string> &names, std::string_view when) const {
  for (const std::string &name : names) {
    if (parser_->count("--" + name) > 0) fail("--{} has no effect {}", name, when);
  }
}

void Command::warn(const std::vector<std::string> &names, std::string_view when) const {
  for (const std::string &name : names) {
    if (parser_->count("--" + name) == 0) continue;
    fmt::print(stderr, "{}: warning: --{} has no effect {}\n", parser_->get_name(), name, when);
  }
}

int Command::run(int argc, char **argv, const std::function<int()> &body) {
  const char *name = parser_->get_name().c_str();
  try {
    parser_->parse(argc, argv);
    std::signal(SIGPIPE, SIG_IGN);
    keepFreedMemory();
    try {
      return body();
    } catch (const std::bad_alloc &) {
      rethrowNamingMemory("the run");
    }
  } catch (const CLI::Success &help) {
    return parser_->exit(help);
  } catch (const CLI::ParseError &error) {
    std::fprintf(stderr, "%s: error: %s; see --help\n", name, error.what());
    return kUsageError;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "%s: error: %s\n", name, error.what());
    return EXIT_FAILURE;
  }
}

void RunFlags::declare(Command &command) {
  command.section("Data");
  command.text("data_path", dataPath, "A file or a folder to train on");
  command.text("test_data_path", testDataPath,
               "To test on (default: the test files of --data_path)");
  command.text(
      "columns", columns,
      "Of delimited files, by name or number, as in label=stars,text=3 (default: by the header)");
  command.text("pipe_command", pipeCommand, "A shell command that filters each file of rows");
  command.text("optional_slots", optionalSlots,
               "The ragged slots of slot_value's rows that may always be empty, as in A,B");
  command.text("tree_path", treePath, "The folder of tdm's tree");
  command.text("vocab_path", vocabPath,
               "A tokenizer's folder (default: that of --init_from, or the data's own words)");
  command.text("source_lang", sourceLang, "The suffix of the text to translate (default: en)");
  command.text("target_lang", targetLang, "That of its translation (default: de)");
  command.integer("seq_len", seqLen, 1, runtime::kLongest,
                  "The longest sequence; longer ones are cut");
  command.integer("batch_tokens", batchTokens, 1, kMostSamples,
                  "Tokens per device, in place of --batch_size for training");
  command.integer("max_bad_lines", maxBadLines, 0, kMostSteps,
                  "Skip and count up to so many damaged lines (default: 0)");
  command.flag("use_fake_data", useFakeData, "Train on random samples, 80 batches to a pass");
  command.flag("no_random", noRandom, "Do not shuffle");
  command.integer("batch_size", batchSize, 1, kMostSamples, "Samples per device (default: 32)");

  command.section("Running");
  command.integer("pass_num", passNum, 0, kMostPasses, "Passes over the data (default: 100)");
  command.integer("iterations", iterations, 0, kMostSteps, "Steps in all, in place of --pass_num");
  command.flag("with_test", withTest, "Test after each pass and at the end");
  command.integer("eval_steps", evalSteps, 1, kMostSteps, "Test after every so many steps too");
  command.flag("infer_only", inferOnly, "Test once, and do not train");
  command.flag(
      "unlabelled", unlabelled,
      "With --infer_only: --data_path is a file of sentences, an image or a folder of images");
  command.text("init_from", initFrom, "Start from this safetensors model, or its folder");
  command.text("fresh", fresh,
               "Do not load from it, or from --warm_start, what begins with one of these, "
               "separated by commas");
  command.flag("no_test", noTest, "Do not test (the default)");
  command.text("update_method", updateMethod, "Default: what the environment implies",
               {"local", "pserver", "nccl2"});
  command.text("device", device, "Default: the GPU if there is one; servers ignore this",
               {"CPU", "GPU"});
  command.integer("threads", threads, 1, runtime::kMostThreads, "Default: a share of the cores");

  command.section("Checkpoints");
  command.text(
      "checkpoint_dir", checkpointDir,
      "Resume from this folder, and save to it by time, at the end and on SIGTERM; may be hdfs://");
  command.number("checkpoint_minutes", checkpointMinutes,
                 "The time between saves; 0 for no such saves (default: 10)");
  command.integer("checkpoint_steps", checkpointSteps, 1, kMostSteps,
                  "Save after every so many steps too");
  command.integer("keep_checkpoints", keepCheckpoints, 1, kMostPasses, "How many (default: 3)");
  command.text("warm_start", warmStart,
               "Unless resuming, take the weights of this checkpoint, or of its folder's newest");

  command.section("Results");
  command.text("save_dir", saveDir, "Write the model to model.safetensors in this folder");
  command.text("metrics", metrics, "Write each step's loss and a summary, as JSON Lines");
  command.text("tensorboard", tensorboard,
               "Write losses, speeds and tests to this folder, for TensorBoard");
  command.text("predictions", predictions, "Write the output for each test sample, as JSON Lines");
  command.integer("skip_batch_num", skipBatchNum, 0, kMostSteps,
                  "Steps left out of timings (default: 5)");
  command.flag("profile", profile, "Show where the time and the memory went, and write a trace");
  command.text("profile_path", profilePath, "That trace's file (default: fleet-trace.json)");
}

void RunFlags::applyTo(plan::Run &run) const {
  const bool tests = withTest || evalSteps || inferOnly;
  if (tests && noTest)
    fail("{} contradicts --no_test", withTest ? "--with_test" : "--eval_steps or --infer_only");
  if (useFakeData && !(dataPath + testDataPath + pipeCommand).empty()) {
    fail("--use_fake_data contradicts --data_path, --test_data_path and --pipe_command");
  }
  if (!dataPath.empty()) run.set_data_path(std::filesystem::absolute(dataPath));
  if (!testDataPath.empty()) run.set_test_data_path(std::filesystem::absolute(testDataPath));
  if (!treePath.empty()) run.set_tree_path(std::filesystem::absolute(treePath));
  if (!pipeCommand.empty()) run.set_pipe_command(pipeCommand);
  if (!optionalSlots.empty()) run.set_optional_slots(optionalSlots);
  if (!columns.empty()) run.set_columns(columns);
  if (useFakeData || !dataPath.empty()) run.set_use_fake_data(useFakeData);
  if (!vocabPath.empty()) run.set_vocab_path(std::filesystem::absolute(vocabPath));
  if (!initFrom.empty()) run.set_init_from(std::filesystem::absolute(initFrom));
  if (!fresh.empty()) run.clear_fresh();
  for (const absl::string_view prefix : absl::StrSplit(fresh, ',', absl::SkipWhitespace()))
    run.add_fresh(std::string(absl::StripAsciiWhitespace(prefix)));
  if (!sourceLang.empty()) run.set_source_lang(sourceLang);
  if (!targetLang.empty()) run.set_target_lang(targetLang);
  if (seqLen) run.set_seq_len(*seqLen);
  if (seqLen) run.clear_max_length();
  if (batchSize) run.set_batch_size(*batchSize);
  if (batchSize || batchTokens) run.set_batch_tokens(batchTokens.value_or(0));
  if (evalSteps) run.set_eval_steps(*evalSteps);
  if (maxBadLines) run.set_max_bad_lines(*maxBadLines);
  if (inferOnly) run.set_infer_only(true);
  if (passNum) {
    run.set_pass_num(*passNum);
    run.clear_iterations();
  }
  if (iterations) run.set_iterations(*iterations);
  if (tests || noTest) run.set_with_test(tests);
  if (noRandom) run.set_no_random(true);
}

void RunFlags::requireEffect(const plan::Plan &plan) const {
  const plan::Run &run = plan.run();
  if (!testDataPath.empty() && !run.with_test())
    fail("--test_data_path has no effect without --with_test");
  if (!predictions.empty() && !run.with_test())
    fail("--predictions has no effect without --with_test or --infer_only");
  if (unlabelled &&
      (!run.infer_only() || predictions.empty() || run.init_from().empty() || run.use_fake_data()))
    fail("--unlabelled needs --infer_only, --init_from, --data_path and --predictions");
  if (!run.init_from().empty() && !std::filesystem::exists(run.init_from()))
    fail("--init_from names {}, which does not exist", run.init_from());
  if (!run.fresh().empty() && run.init_from().empty() && warmStart.empty())
    fail("--fresh has no effect without --init_from or --warm_start");
  if ((checkpointMinutes || checkpointSteps || keepCheckpoints) && checkpointDir.empty())
    fail(
        "--checkpoint_minutes, --checkpoint_steps and --keep_checkpoints have no effect without "
        "--checkpoint_dir");
  if (const double minutes = checkpointMinutes.value_or(0); !std::isfinite(minutes) || minutes < 0)
    fail("--checkpoint_minutes must be 0 or more, not {}", minutes);
  if (!warmStart.empty() && !run.init_from().empty())
    fail("--warm_start contradicts --init_from; --model_config takes only the architecture");
  if (!profilePath.empty() && !profile) fail("--profile_path has no effect without --profile");
  if (profile && plan.job().trainers() > profile::kMostTrainers)
    fail("--profile takes up to {} trainers, but this job has {}", profile::kMostTrainers,
         plan.job().trainers());
  if (!run.infer_only()) return;
  if (profile) fail("--profile has no effect with --infer_only");
  if (!(checkpointDir + warmStart).empty())
    fail(
        "--infer_only takes no checkpoint; test one with --warm_start, --iterations 0 and "
        "--with_test");
  if (run.init_from().empty() && !run.use_fake_data())
    fail(
        "--infer_only needs --init_from; --iterations 0 --with_test tests a model that has learnt "
        "nothing");
  if (plan.job().trainers() * plan.devices() + plan.job().servers() > 1)
    fail("--infer_only runs in one process, on one device");
  if (passNum || iterations || evalSteps || batchTokens || !saveDir.empty())
    fail(
        "--pass_num, --iterations, --eval_steps, --batch_tokens and --save_dir have no effect with "
        "--infer_only");
}

RoleMaker RunFlags::role() const {
  UpdateMethod method = UpdateMethod::Auto;
  if (updateMethod == "local") method = UpdateMethod::Local;
  if (updateMethod == "pserver") method = UpdateMethod::PServer;
  if (updateMethod == "nccl2") method = UpdateMethod::Collective;
  return PaddleCloudRoleMaker(method);
}

}  // namespace fleet::training
