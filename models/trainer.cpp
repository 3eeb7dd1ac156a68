#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>

#include "fleet/applications.h"
#include "loader_files.h"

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

std::int64_t samplesOf(const Application &model, const Feed &feed) {
  for (const Variable &input : model.inputs) {
    const auto given = feed.find(input.name());
    if (given != feed.end() && !given->second.shape().empty()) return given->second.shape()[0];
  }
  return 0;
}

Executor onGpuIfAny() {
  if (is_server()) return Executor();
  if (get_cuda_device_count() > 0) return Executor(CUDAPlace());
  std::cerr << "warning: there is no GPU, so MultiGPUTrainer uses the CPU\n";
  return Executor();
}

}  // namespace

Trainer::Trainer(Executor executor, const TrainerOptions &options)
    : executor_(std::move(executor)) {
  if (!options.fresh.empty() && options.init_from.empty())
    throw Error("fresh has no effect without init_from");
  if (is_server()) {
    init_server();
  } else {
    executor_.run(startup_program());
    init_worker();
  }
  if (!options.init_from.empty()) init_from(options.init_from, executor_, options.fresh);
  if (!options.tensorboard.empty() && is_first_worker())
    events_ = std::make_shared<SummaryWriter>(options.tensorboard);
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

void Trainer::require_same_data(const DataLoader &loader) {
  if (is_server()) return;
  constexpr int kReads = 3;  // Two may get the same augmentation by chance.
  for (const std::int64_t own : loader.digests(kReads)) {
    const std::vector digests = gather_from_workers(own);
    const auto [least, most] = std::ranges::minmax(digests);
    if (least == most || least == DataLoader::kVaries) continue;
    throw Error(
        "the trainers have different data, but each loader takes only a part of each batch; give "
        "every trainer all the data, or give fit() a loader whose worker_num is 1");
  }
}

bool Trainer::serve() {
  if (is_server() && !std::exchange(has_served_, true)) run_server();
  return is_server();
}

Passes Trainer::passes_of(const Application &model, DataLoader &loader, bool resumes) const {
  return [this, &model, &loader, resumes] {
    const std::int64_t first = resumes ? steps_ : 0;
    return [&model, &loader, next = first, first]() mutable -> std::optional<Feed> {
      if (next == first + loader.steps_per_pass()) return std::nullopt;
      return feedOf(model, loader.batch(next++));
    };
  };
}

double Trainer::fit(const Application &model, DataLoader &loader, std::int64_t epoch,
                    std::int64_t start_step) {
  require_same_data(loader);
  return fit(model, passes_of(model, loader, /*resumes=*/true), epoch, start_step);
}

double Trainer::quick_benchmark(const Application &model, DataLoader &loader,
                                std::int64_t start_step, std::int64_t end_step) {
  return quick_benchmark(model, passes_of(model, loader, /*resumes=*/true), start_step, end_step);
}

std::map<std::string, double> Trainer::val(const Application &model, DataLoader &loader,
                                           const std::vector<Variable> &target_list) {
  return val(model, passes_of(model, loader, /*resumes=*/false), target_list);
}

float Trainer::step(const Application &model, const Feed &feed) {
  const float loss = executor_.run(model.program, feed, {model.loss})[0].item();
  ++steps_;
  if (!std::isfinite(loss) && samplesOf(model, feed) > 0)
    throw Error("step " + std::to_string(steps_) + ": the loss is not finite");
  if (events_) events_->add_scalar("train/loss", loss, steps_);
  return loss;
}

double Trainer::fit(const Application &model, const Passes &passes, std::int64_t epoch,
                    std::int64_t start_step) {
  double loss = 0;
  if (serve()) return loss;
  for (std::int64_t pass = 1; pass <= epoch; ++pass) {
    Clock::time_point start = Clock::now();
    double total = 0;
    std::int64_t done = 0;
    std::int64_t timed = 0;
    const auto next = passes();
    for (std::optional<Feed> feed; (feed = next()); ++done, ++timed) {
      if (done == start_step) std::tie(start, timed) = std::tuple(Clock::now(), 0);
      total += step(model, *feed);
    }
    const double speed = static_cast<double>(timed) / secondsSince(start);
    if (std::ranges::max(gather_from_workers(done)) == 0)
      throw Error("epoch " + std::to_string(pass) + ": the loader has no batch");
    if (pass == epoch) flush_updates();
    loss = total / static_cast<double>(done);
    if (events_) events_->add_scalar("train/steps_per_s", speed, steps_);
    if (!is_first_worker()) continue;
    std::cout << "epoch " << pass << ": loss " << loss << ", " << speed << " steps/s\n"
              << std::flush;
  }
  return loss;
}

double Trainer::quick_benchmark(const Application &model, const Passes &passes,
                                std::int64_t start_step, std::int64_t end_step) {
  if (start_step < 0 || end_step <= start_step)
    throw Error("a benchmark must end after its start_step, which is 0 or more");
  if (serve()) return 0;
  Clock::time_point start;
  auto next = passes();
  for (std::int64_t done = 0; done < end_step; ++done) {
    if (done == start_step) start = Clock::now();
    std::optional<Feed> feed = next();
    if (!feed) feed = (next = passes())();
    if (!feed) throw Error("the loader has no batch for step " + std::to_string(done + 1));
    step(model, *feed);
  }
  return static_cast<double>(end_step - start_step) / secondsSince(start);
}

std::map<std::string, double> Trainer::val(const Application &model, const Passes &passes,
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
  const auto has = [&](const std::string &name) {
    return std::ranges::count(measures, name, &models::Measure::name) > 0;
  };
  if (!has("loss")) {
    measures.push_back(meanOf("loss", model.loss));
    if (const std::optional<Variable> count = model.program.loss_count())
      measures.back().from.push_back(*count);
  }
  for (const Variable &target : target_list) {
    if (!has(target.name())) measures.push_back(meanOf(target.name(), target));
  }

  std::vector<Fetch> fetches;
  std::vector<metrics::Evaluation> evaluations;
  for (const models::Measure &measure : measures) {
    fetches.insert(fetches.end(), measure.from.begin(), measure.from.end());
    evaluations.emplace_back(measure.kind, measure.from.size());
  }
  const Program forward = model.program.clone(/*for_test=*/true);
  Executor tester = on_whole_model(executor_);
  const auto next = passes();
  while (const std::optional<Feed> feed = next()) {
    const std::vector<Tensor> fetched = tester.run(forward, *feed, fetches);
    std::span rest = fetched;
    for (std::size_t index = 0; index < measures.size(); ++index) {
      evaluations[index].update(rest.first(measures[index].from.size()), samplesOf(model, *feed));
      rest = rest.subspan(measures[index].from.size());
    }
  }
  std::map<std::string, double> results;
  for (std::size_t index = 0; index < measures.size(); ++index)
    results[measures[index].name] += evaluations[index].eval();
  if (!is_first_worker()) return results;
  for (const auto &[name, value] : results) {
    std::cout << "val " << name << ": " << value << '\n' << std::flush;
    if (events_) events_->add_scalar("test/" + name, value, steps_);
  }
  return results;
}

}  // namespace fleet::applications
