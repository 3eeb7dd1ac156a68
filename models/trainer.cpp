#include <chrono>
#include <cmath>
#include <iostream>

#include "fleet/applications.h"

namespace fleet::applications {
namespace {

using Clock = std::chrono::steady_clock;

double secondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

Feed feedOf(const Application &model, const std::vector<Tensor> &batch) {
  if (batch.size() != model.inputs.size()) {
    throw Error("the model has " + std::to_string(model.inputs.size()) +
                " inputs, but its data have " + std::to_string(batch.size()) + " slots");
  }
  Feed feed;
  for (std::size_t slot = 0; slot < batch.size(); ++slot)
    feed.emplace(model.inputs[slot].name(), batch[slot]);
  return feed;
}

Executor onGpuIfAny() {
  if (is_server()) return Executor();
  if (get_cuda_device_count() > 0) return Executor(CUDAPlace());
  std::cerr << "warning: there is no GPU, so MultiGPUTrainer uses the CPU\n";
  return Executor();
}

/// Returns whether this process is a server.
bool serve() {
  if (is_server()) run_server();
  return is_server();
}

}  // namespace

Trainer::Trainer(Executor executor, const TrainerOptions &options)
    : executor_(std::move(executor)) {
  if (is_server()) {
    init_server();
  } else {
    executor_.run(startup_program());
    init_worker();
  }
  if (!options.init_from.empty()) init_from(options.init_from, executor_);
}

MultiGPUTrainer::MultiGPUTrainer(const TrainerOptions &options) : Trainer(onGpuIfAny(), options) {}

float Trainer::step(const Application &model, DataLoader &loader) {
  const float loss =
      executor_.run(model.program, feedOf(model, loader.batch(steps_++)), {model.loss})[0].item();
  if (!std::isfinite(loss) && !loader.samples().empty())
    throw Error("step " + std::to_string(steps_) + ": the loss is not finite");
  return loss;
}

double Trainer::fit(const Application &model, DataLoader &loader, std::int64_t epoch,
                    std::int64_t start_step) {
  double loss = 0;
  if (serve()) return loss;
  const std::int64_t steps = loader.steps_per_pass();
  const std::int64_t untimed = start_step < steps ? start_step : 0;
  for (std::int64_t pass = 1; pass <= epoch; ++pass) {
    Clock::time_point start = Clock::now();
    loss = 0;
    for (std::int64_t done = 0; done < steps; ++done) {
      if (done == untimed) start = Clock::now();
      loss += step(model, loader) / static_cast<double>(steps);
    }
    if (!is_first_worker()) continue;
    std::cout << "epoch " << pass << ": loss " << loss << ", "
              << static_cast<double>(steps - untimed) / secondsSince(start) << " steps/s\n"
              << std::flush;
  }
  barrier_worker();
  return loss;
}

double Trainer::quick_benchmark(const Application &model, DataLoader &loader,
                                std::int64_t start_step, std::int64_t end_step) {
  if (start_step < 0 || end_step <= start_step)
    throw Error("a benchmark must end after its start_step, which is 0 or more");
  if (serve()) return 0;
  Clock::time_point start;
  for (std::int64_t done = 0; done < end_step; ++done) {
    if (done == start_step) start = Clock::now();
    step(model, loader);
  }
  return static_cast<double>(end_step - start_step) / secondsSince(start);
}

std::map<std::string, double> Trainer::val(const Application &model, DataLoader &loader,
                                           const std::vector<Variable> &target_list) {
  if (is_server()) return {};
  const auto meanOf = [&](const std::string &name, const Variable &value) {
    models::Measure measure{name, "mean", {value}};
    for (const models::Measure &own : model.measures) {
      if (own.kind == "mean" && own.from[0].name() == value.name()) measure.from = own.from;
    }
    return measure;
  };
  std::vector<models::Measure> measures = model.measures;
  measures.push_back(meanOf("loss", model.loss));
  if (const std::optional<Variable> count = model.program.loss_count())
    measures.back().from.push_back(*count);
  for (const Variable &target : target_list) measures.push_back(meanOf(target.name(), target));

  std::vector<Fetch> fetches;
  std::vector<metrics::Evaluation> evaluations;
  for (const models::Measure &measure : measures) {
    fetches.insert(fetches.end(), measure.from.begin(), measure.from.end());
    evaluations.emplace_back(measure.kind, measure.from.size());
  }
  const Program forward = model.program.clone(/*for_test=*/true);
  for (std::int64_t step = 0; step < loader.steps_per_pass(); ++step) {
    const std::vector<Tensor> fetched =
        executor_.run(forward, feedOf(model, loader.batch(step)), fetches);
    std::span rest = fetched;
    for (std::size_t index = 0; index < measures.size(); ++index) {
      evaluations[index].update(rest.first(measures[index].from.size()),
                                std::ssize(loader.samples()));
      rest = rest.subspan(measures[index].from.size());
    }
  }
  std::map<std::string, double> results;
  for (std::size_t index = 0; index < measures.size(); ++index)
    results[measures[index].name] = evaluations[index].eval();
  if (!is_first_worker()) return results;
  for (const auto &[name, value] : results) std::cout << "val " << name << ": " << value << '\n';
  return results;
}

}  // namespace fleet::applications
