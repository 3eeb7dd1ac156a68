#pragma once

// How a training run goes, whoever starts it. Each option is also the flag of `fleet-train` with
// the same name, and `fleet-train --help` gives its limits.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "fleet/dataset.h"

namespace fleet {

/// What the training loop does beside its steps. All trainers give the same options.
struct LoopOptions {
  /// The loop resumes from this folder. It saves there by time, at its end and on SIGTERM.
  std::string checkpoint_dir;
  std::optional<double> checkpoint_minutes;      ///< Between saves: 10 by default, and 0 for none.
  std::optional<std::int64_t> checkpoint_steps;  ///< Also saves after every so many steps.
  std::optional<std::int64_t> keep_checkpoints;  ///< 3 by default.
  /// Unless the loop resumes, it takes the weights of this checkpoint, or of this folder's newest.
  std::string warm_start;

  /// The loop tests after each epoch, if it has test data, and also after every so many steps.
  std::optional<std::int64_t> eval_steps;

  std::string metrics;      ///< A file for each step's loss and a summary, as JSON Lines.
  std::string tensorboard;  ///< A folder for the losses, speeds and tests.
  /// The first steps, which timings leave out: 5 by default.
  std::optional<std::int64_t> skip_batch_num;
  bool quiet = false;  ///< Prints no progress bar, and no line for an epoch or a test.
};

/// The data, the length and the results of a run of a Plan.
struct RunOptions {
  /// Samples with a slot for each of the program's inputs, in place of files.
  std::shared_ptr<const Dataset> data, test_data;

  std::string data_path;       ///< A file or a folder, which the program's reader opens.
  std::string test_data_path;  ///< By default, the test files of `data_path`.
  std::string columns;         ///< Of delimited files, as in "label=stars,text=3".
  std::string pipe_command;    ///< A shell command that filters each file of rows.
  std::string optional_slots;  ///< The ragged slots that may always be empty, between commas.
  std::string tree_path;       ///< The folder of the tree that a model such as TDM samples from.
  std::string vocab_path;      ///< A tokenizer's folder.
  std::string source_lang, target_lang;      ///< The suffixes of parallel text: "en" and "de".
  std::optional<std::int64_t> seq_len;       ///< Longer sequences are cut. Only `compile` takes it.
  std::optional<std::int64_t> batch_tokens;  ///< Tokens per device, in place of `batch_size`.
  std::optional<std::int64_t> max_bad_lines;  ///< So many damaged lines are skipped.
  bool use_fake_data = false;                 ///< Trains on random samples.
  bool no_random = false;                     ///< Does not shuffle.
  std::optional<std::int64_t> batch_size;     ///< Samples per device: 32 by default.

  std::optional<std::int64_t> pass_num;    ///< Epochs: 100 by default.
  std::optional<std::int64_t> iterations;  ///< Steps in all, in place of `pass_num`.
  bool with_test = false;                  ///< Tests after each epoch and at the end.
  bool no_test = false;                    ///< Overrides a plan's own `with_test`.
  bool infer_only = false;                 ///< Tests once, and does not train.
  bool unlabelled = false;                 ///< With `infer_only`: the samples have no labels.
  std::string init_from;                   ///< A safetensors model, or its folder, to start from.
  std::string fresh;          ///< Prefixes of the variables that are not loaded, between commas.
  std::string update_method;  ///< "local", "pserver" or "nccl2"; by default the environment's.
  std::string device;         ///< "CPU" or "GPU", which a plan must have been compiled for.
  std::optional<std::int64_t> threads;  ///< By default, this process's share of the cores.

  std::string save_dir;      ///< A folder for the trained model.
  std::string predictions;   ///< A file for the output of each test sample, as JSON Lines.
  bool profile = false;      ///< Shows where the time and the memory went, and writes a trace.
  std::string profile_path;  ///< The trace's file: "fleet-trace.json" by default.

  LoopOptions loop;
};

/// What a run has done, as this process saw it. A server's is empty.
struct RunResult {
  std::int64_t steps = 0;      ///< With those before a checkpoint, and of a loop's earlier calls.
  std::int64_t examples = 0;   ///< Of those steps.
  std::optional<double> loss;  ///< The mean of the last epoch, if this run took any of its steps.
  std::optional<double> steps_per_s;
  std::map<std::string, double> test;  ///< The measures of the last test, on the first trainer.
  bool stopped = false;                ///< Whether the job has saved and stopped early, on SIGTERM.
};

}  // namespace fleet
