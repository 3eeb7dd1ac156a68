#include "tools/training/train.h"

#include "fleet/auc.h"
#include "fleet/data_loader.h"
#include "runtime/cpu/executable.h"
#include "runtime/cpu/threads.h"
#include "runtime/cuda/gpus.h"
#include "runtime/distributed/join.h"
#include "runtime/executor/model_file.h"
#include "runtime/executor/session.h"
#include "runtime/fail.h"
#include "tools/training/data.h"
#include "tools/training/report.h"

namespace fleet::training {
namespace {

using runtime::Executable;
using runtime::Session;
using Feeds = std::span<const Tensor *const>;

void pointTo(const std::vector<Tensor> &batch, std::vector<const Tensor *> &feeds) {
  feeds.clear();
  for (const Tensor &tensor : batch) feeds.push_back(&tensor);
}

/// The batches of a run, of which it can hold those of two steps in a row.
class Lookahead {
 public:
  Lookahead(const std::shared_ptr<const Dataset> &data, const DataLoaderOptions &options,
            bool holdsTwo) {
    for (int turn = holdsTwo ? 2 : 1; turn > 0; --turn)
      turns_.push_back({DataLoader(data, options)});
  }

  [[nodiscard]] std::int64_t stepsPerPass() const { return turns_[0].loader.steps_per_pass(); }

  Feeds of(std::int64_t step) {
    Turn &turn = turns_[step % turns_.size()];
    if (std::exchange(turn.step, step) != step) pointTo(turn.loader.batch(step), turn.feeds);
    return turn.feeds;
  }

 private:
  struct Turn {
    DataLoader loader;
    std::int64_t step = -1;
    std::vector<const Tensor *> feeds;
  };

  std::vector<Turn> turns_;
};

void runStartup(Session &session, plan::Function function, const Scope &scope, int threads) {
  runtime::CpuExecutable startup(std::move(function), scope, threads);
  startup.check({});
  startup.load({}, {}, 0);
  session.start(startup);
}

/// Each trainer cuts its own part out of the global batches, so all must cut them alike.
void requireCommon(Session &session, std::string_view what, std::uint64_t mine) {
  const std::uint64_t first = session.agreeOn(mine);
  if (mine != first) fail("{} is {} here, but {} on trainer 0", what, mine, first);
}

/// Runs the forward pass over a whole test set, in this process alone.
class Tester {
 public:
  Tester(plan::Plan &plan, runtime::Devices &devices, int threads)
      : forward_(devices.load(0, std::move(*plan.mutable_test()), threads)),
        loader_(openData(plan.run(), Split::Test, forward_->function(),
                         plan.job().trainers() * plan.devices(), threads),
                {.batch_size = plan.run().batch_size()}),
        hasAuc_(plan.tests_auc()) {}

  TestResult run() {
    std::vector<double> sums(forward_->function().fetches_size() - (hasAuc_ ? 1 : 0));
    metrics::Auc auc;
    std::vector<const Tensor *> feeds;
    double samples = 0;
    for (std::int64_t step = 0; step < loader_.steps_per_pass(); ++step) {
      pointTo(loader_.batch(step), feeds);
      const std::int64_t batch = forward_->check(feeds);
      forward_->load(feeds, {.batch = batch, .globalBatch = batch}, 0);
      try {
        forward_->run({});
        if (hasAuc_) auc.update(forward_->fetch(static_cast<int>(sums.size())), *feeds.back());
      } catch (const Error &error) {
        fail("batch {} of the test data: {}", step + 1, error.what());
      }
      for (int i = 0; i < std::ssize(sums); ++i)
        sums[i] += double{forward_->fetch(i).item()} * batch;
      samples += batch;
    }
    TestResult result{.loss = sums[0] / samples};
    if (sums.size() > 1) result.accuracy = sums[1] / samples;
    if (hasAuc_) result.auc = auc.eval();
    return result;
  }

 private:
  std::unique_ptr<Executable> forward_;
  DataLoader loader_;
  bool hasAuc_;
};

void train(plan::Plan &plan, const RoleMaker &role, const RunFlags &flags, Session &session,
           int threads) {
  Scope scope;
  plan::Run &run = *plan.mutable_run();
  const bool onGpu = plan.trainer().main().has_gpu();
  if (const std::string_view own = onGpu ? "GPU" : "CPU";
      !flags.device.empty() && flags.device != own)
    fail("the plan was emitted for the {}; emit it again with --device {}", own, flags.device);
  const auto devices = std::make_shared<runtime::Devices>(
      scope, plan.devices(), onGpu ? runtime::selectedGpus(plan.devices()) : std::vector<int>());
  runtime::Replicas main(plan.trainer().main(), devices, threads);
  // Files are opened before waiting for anyone. Fake data and the order need the common seed.
  const auto open = [&] {
    return openData(run, Split::Train, main.first().function(), role.worker_num() * plan.devices(),
                    threads);
  };
  std::shared_ptr<const Dataset> data = run.use_fake_data() ? nullptr : open();
  std::optional<Tester> tester;
  if (run.with_test() && role.is_first_worker()) tester.emplace(plan, *devices, threads);
  run.set_seed(session.agreeOn(run.seed()));
  if (!data) data = open();
  const bool shuffles = !run.no_random() && !run.use_fake_data();
  Lookahead batches(data,
                    {.batch_size = run.batch_size() * plan.devices(),
                     .shuffle = shuffles,
                     .seed = run.seed(),
                     .worker_index = role.worker_index(),
                     .worker_num = role.worker_num()},
                    session.prefetches(main));
  const std::int64_t perPass = batches.stepsPerPass();
  const std::int64_t steps = run.has_iterations() ? run.iterations() : run.pass_num() * perPass;
  requireCommon(session, "--batch_size", run.batch_size());
  requireCommon(session, "the number of samples in the data", data->size());
  requireCommon(session, "shuffling", shuffles ? 1 : 0);
  std::optional<Report> report;
  if (role.is_first_worker()) report.emplace(flags, steps);
  const auto endPass = [&](std::int64_t done) {
    if (!report) return;
    report->flush();
    if (tester) session.settle();
    report->endPass((done + perPass - 1) / perPass,
                    tester ? std::optional(tester->run()) : std::nullopt);
  };

  runStartup(session, std::move(*plan.mutable_trainer()->mutable_startup()), scope, threads);
  setTree(run, scope);
  const std::int64_t bytesAtStart = session.collectiveBytes();
  for (std::int64_t step = 0; step < steps; ++step) {
    if (step > 0 && step % perPass == 0) endPass(step);
    if (report) report->beginStep();
    const Feeds feeds = batches.of(step);
    if (session.prefetches(main) && step + 1 < steps) session.prefetch(main, batches.of(step + 1));
    // Only trainers that step together need a step for an empty part of a batch.
    if (plan.job().has_async() && feeds[0]->shape()[0] == 0) continue;
    const std::int64_t samples = session.step(main, feeds);
    if (!report) continue;
    report->addStep([loss = main.first().fetchLater(0)] { return loss().item(); }, samples);
    if (!onGpu) report->flush();
  }
  if (report) report->flush();
  session.drain([&]() -> runtime::Replicas & { return main; });
  if (report && !flags.saveDir.empty()) {
    const std::vector names(plan.model_variables().begin(), plan.model_variables().end());
    runtime::saveModel(flags.saveDir, scope, names);
  }
  endPass(steps);
  if (report) report->finish(session.collectiveBytes() - bytesAtStart, session.totals());
  session.finish();
}

void serve(plan::Role &functions, Session &session, int threads) {
  const Scope scope;
  runtime::CpuExecutable main(std::move(*functions.mutable_main()), scope, threads);
  runStartup(session, std::move(*functions.mutable_startup()), scope, threads);
  session.serve(main);
}

}  // namespace

void runPlan(const RoleMaker &role, const RunFlags &flags,
             const std::function<plan::Plan()> &makePlan) {
  std::optional<Session> session;
  try {
    if (!flags.saveDir.empty() && role.is_first_worker()) runtime::requireSavable(flags.saveDir);
    plan::Plan plan = makePlan();
    if (!flags.testDataPath.empty() && !plan.run().with_test()) {
      fail("--test_data_path has no effect without --with_test");
    }
    session.emplace(role, plan.job());
    const auto threads = static_cast<int>(flags.threads.value_or(runtime::threadShare(role)));
    if (role.is_server()) {
      serve(*plan.mutable_servers(role.server_index()), *session, threads);
    } else {
      train(plan, role, flags, *session, threads);
    }
  } catch (const std::exception &error) {
    if (session) {
      session->abort(error.what());
    } else {
      runtime::declineCluster(role, error.what());
    }
    throw;
  }
}

}  // namespace fleet::training
