#include <algorithm>
#include <cmath>
#include <iostream>

#include "fleet/applications.h"
#include "loader_files.h"

namespace fleet::applications {
namespace {

Executor onGpuIfAny() {
  if (is_server()) return Executor();
  if (get_cuda_device_count() > 0) return Executor(CUDAPlace());
  std::cerr << "warning: there is no GPU, so MultiGPUTrainer uses the CPU\n";
  return Executor();
}

LoopOptions loopOptionsOf(const TrainerOptions &options) {
  if (!options.fresh.empty() && options.init_from.empty())
    throw Error("fresh has no effect without init_from");
  if (!options.init_from.empty() && !options.loop.warm_start.empty())
    throw Error("warm_start contradicts init_from");
  LoopOptions loop = options.loop;
  if (options.tensorboard.empty()) return loop;
  if (!loop.tensorboard.empty()) throw Error("tensorboard is given twice");
  loop.tensorboard = options.tensorboard;
  return loop;
}

/// The model's own measures, its loss, and the mean of each of `targets`.
std::vector<Measure> measuresOf(const Application &model, const std::vector<Variable> &targets) {
  const auto meanOf = [&](const std::string &name, const Variable &value) {
    Measure measure{name, "mean", {value}};
    for (const Measure &own : model.measures) {
      if (own.kind == "mean" && own.from[0].name() == value.name()) measure.from = own.from;
    }
    return measure;
  };
  std::vector<Measure> measures = model.measures;
  const auto has = [&](const std::string &name) {
    return std::ranges::count(measures, name, &Measure::name) > 0;
  };
  if (!has("loss")) {
    measures.push_back(meanOf("loss", model.loss));
    if (const std::optional<Variable> count = model.program.loss_count())
      measures.back().from.push_back(*count);
  }
  for (const Variable &target : targets) {
    if (!has(target.name())) measures.push_back(meanOf(target.name(), target));
  }
  return measures;
}

Passes passesOf(const Application &model, DataLoader &loader) {
  return [&model, &loader] {
    return [&model, &loader, step = std::int64_t{0}]() mutable -> std::optional<Feed> {
      Feed feed;
      for (std::size_t slot = 0; const Tensor &tensor : loader.batch(step++))
        feed.emplace(model.inputs.at(slot++).name(), tensor);
      return feed;
    };
  };
}

/// Returns one epoch of `batches` batches, for which `passes` is restarted as often as needed.
Passes repeated(const Passes &passes, std::int64_t batches) {
  return [passes, batches] {
    return [passes, batches, next = passes(), done = std::int64_t{0}]() mutable {
      if (done++ == batches) return std::optional<Feed>();
      std::optional<Feed> feed = next();
      if (!feed) feed = (next = passes())();
      if (!feed) throw Error("the loader has no batch for step " + std::to_string(done));
      return feed;
    };
  };
}

}  // namespace

Trainer::Trainer(Executor executor, const TrainerOptions &options)
    : executor_(std::move(executor)), loop_(loopOptionsOf(options)) {
  if (is_server()) {
    init_server();
  } else {
    executor_.run(startup_program());
    init_worker();
  }
  if (!options.init_from.empty()) init_from(options.init_from, executor_, options.fresh);
  if (is_worker()) loop_.restore();
}

MultiGPUTrainer::MultiGPUTrainer(const TrainerOptions &options) : Trainer(onGpuIfAny(), options) {}

void Trainer::save(const Application &model, const std::filesystem::path &folder) const {
  if (is_server()) return;
  const Architecture architecture = get_architecture(model.program);
  if (is_first_worker()) architecture.require_savable(folder);
  save_persistables(executor_, folder);
  if (!is_first_worker()) return;
  model.files_->save(folder);
  architecture.save(folder, model.reader);
}

bool Trainer::serve() {
  if (is_server() && !std::exchange(has_served_, true)) run_server();
  return is_server();
}

double Trainer::fit(const Application &model, const LoopData &data, std::int64_t epoch,
                    std::int64_t start_step, const std::optional<LoopData> &val_data) {
  if (serve()) return 0;
  const FitOptions options{
      .epochs = epoch,
      .test_data = val_data,
      .measures = measuresOf(model, {}),
      .after_step = after_step,
      .save_vocabulary = [&](const std::filesystem::path &folder) { model.files_->save(folder); },
      .untimed_steps = start_step};
  return loop_.fit(executor_, model.program, data, options).loss.value_or(NAN);
}

double Trainer::quick_benchmark(const Application &model, const LoopData &data,
                                std::int64_t start_step, std::int64_t end_step) {
  if (start_step < 0 || end_step <= start_step)
    throw Error("a benchmark must end after its start_step, which is 0 or more");
  if (serve()) return 0;
  const Passes passes = data.loader != nullptr ? passesOf(model, *data.loader) : data.passes;
  return TrainingLoop({.skip_batch_num = start_step, .quiet = true})
      .fit(executor_, model.program, repeated(passes, end_step), {.after_step = after_step})
      .steps_per_s.value_or(0);
}

std::map<std::string, double> Trainer::val(const Application &model, const LoopData &data,
                                           const std::vector<Variable> &target_list) {
  if (is_server()) return {};
  std::map results = loop_.test(executor_, model.program, data, measuresOf(model, target_list));
  for (const auto &[name, value] : results) {
    if (is_first_worker()) std::cout << "val " << name << ": " << value << '\n' << std::flush;
  }
  return results;
}

}  // namespace fleet::applications
