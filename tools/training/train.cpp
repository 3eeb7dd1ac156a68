#include "tools/training/train.h"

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

/// `change` sees the variables before any has left the process.
void runStartup(Session &session, plan::Function function, const Scope &scope, int threads,
                const std::function<void()> &change = {}) {
  runtime::CpuExecutable startup(std::move(function), scope, threads);
  startup.check({});
  startup.load({}, {}, 0);
  if (change) {
    startup.runAlone();
    change();
  }
  session.start(startup);
}

/// Each trainer cuts its own part out of the global batches, so all must cut them alike.
void requireCommon(Session &session, std::string_view what, std::uint64_t mine) {
  const std::uint64_t first = session.agreeOn(mine);
  if (mine != first) fail("{} is {} here, but {} on trainer 0", what, mine, first);
}

void loadWeights(const plan::Plan &plan, const Scope &scope, Report *report) {
  if (plan.run().init_from().empty()) return;
  const std::vector names(plan.model_variables().begin(), plan.model_variables().end());
  const std::string summary =
      runtime::loadPretrained(plan.run().init_from(), scope, names, plan.run().infer_only());
  if (report != nullptr) report->say(summary);
}

std::shared_ptr<runtime::Devices> devicesFor(const plan::Function &function, int count,
                                             const RunFlags &flags, const Scope &scope) {
  if (const std::string_view own = function.has_gpu() ? "GPU" : "CPU";
      !flags.device.empty() && flags.device != own)
    fail("the plan was emitted for the {}; emit it again with --device {}", own, flags.device);
  return std::make_shared<runtime::Devices>(
      scope, count, function.has_gpu() ? runtime::selectedGpus(count) : std::vector<int>());
}

void infer(plan::Plan &plan, const RunFlags &flags, Session &session, int threads) {
  const Scope scope;
  const auto devices = devicesFor(plan.test(), 1, flags, scope);
  Data data(plan.run(), plan.test(), 1, threads, flags.unlabelled);
  Tester tester(plan, devices->load(0, plan.test(), threads), data, flags.predictions);
  Report report(flags, 0);
  runStartup(session, std::move(*plan.mutable_trainer()->mutable_startup()), scope, threads);
  loadWeights(plan, scope, &report);
  setTree(plan.run(), scope);
  report.endPass(0, tester.run());
  report.finish(0, {});
  session.finish();
}

void train(plan::Plan &plan, const RoleMaker &role, const RunFlags &flags, Session &session,
           int threads) {
  Scope scope;
  plan::Run &run = *plan.mutable_run();
  const bool onGpu = plan.trainer().main().has_gpu();
  const auto devices = devicesFor(plan.trainer().main(), plan.devices(), flags, scope);
  runtime::Replicas main(plan.trainer().main(), devices, threads);
  // Files are opened before waiting for anyone, and again if the common seed is another.
  const auto find = [&] {
    return Data(run, main.first().function(), role.worker_num() * plan.devices(), threads);
  };
  Data source = find();
  std::shared_ptr<const Dataset> data = source.open(Split::Train);
  std::optional<Tester> tester;
  if (run.with_test() && role.is_first_worker())
    tester.emplace(plan, devices->load(0, plan.test(), threads), source, flags.predictions);
  if (const std::uint64_t seed = session.agreeOn(run.seed()); seed != run.seed()) {
    run.set_seed(seed);
    data = find().open(Split::Train);
  }
  const bool shuffles = !run.no_random() && !run.use_fake_data();
  Lookahead batches(data,
                    {.batch_size = run.batch_size() * plan.devices(),
                     .shuffle = shuffles,
                     .seed = run.seed(),
                     .worker_index = role.worker_index(),
                     .worker_num = role.worker_num(),
                     .batch_tokens = run.batch_tokens() * plan.devices(),
                     .prefetch = Reader::decodes_images(run.reader()) && !run.use_fake_data() &&
                                 !session.prefetches(main)},
                    session.prefetches(main));
  const std::int64_t perPass = batches.stepsPerPass();
  const std::int64_t steps = run.has_iterations() ? run.iterations() : run.pass_num() * perPass;
  requireCommon(session, "--batch_size", run.batch_size());
  requireCommon(session, "--batch_tokens", run.batch_tokens());
  requireCommon(session, "the number of samples in the data", data->size());
  requireCommon(session, "shuffling", shuffles ? 1 : 0);
  std::optional<Report> report;
  if (role.is_first_worker()) report.emplace(flags, steps);
  std::pair<std::int64_t, TestResult> tested = {-1, {}};
  const auto test = [&](std::int64_t done) {
    report->flush();
    session.settle();
    if (tested.first != done) tested = {done, tester->run()};
    return tested.second;
  };
  const auto endPass = [&](std::int64_t done) {
    if (!report) return;
    report->flush();
    report->endPass((done + perPass - 1) / perPass,
                    tester ? std::optional(test(done)) : std::nullopt);
  };

  runStartup(session, std::move(*plan.mutable_trainer()->mutable_startup()), scope, threads);
  loadWeights(plan, scope, report ? &*report : nullptr);
  setTree(run, scope);
  const std::int64_t bytesAtStart = session.collectiveBytes();
  for (std::int64_t step = 0; step < steps; ++step) {
    if (step > 0 && step % perPass == 0) endPass(step);
    if (tester && step > 0 && run.eval_steps() > 0 && step % run.eval_steps() == 0)
      report->addTest(test(step));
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
    source.reader().save_vocabulary(flags.saveDir);
  }
  endPass(steps);
  if (report) report->finish(session.collectiveBytes() - bytesAtStart, session.totals());
  session.finish();
}

void serve(plan::Plan &plan, int server, Session &session, int threads) {
  const Scope scope;
  plan::Role &functions = *plan.mutable_servers(server);
  runtime::CpuExecutable main(std::move(*functions.mutable_main()), scope, threads);
  runStartup(session, std::move(*functions.mutable_startup()), scope, threads, [&] {
    if (!plan.run().init_from().empty())
      runtime::loadBlocks(plan.run().init_from(), scope, plan.job(), server, /*pretrained=*/true);
  });
  session.serve(main);
}

}  // namespace

void runPlan(const RoleMaker &role, const RunFlags &flags,
             const std::function<plan::Plan()> &makePlan) {
  std::optional<Session> session;
  try {
    if (!flags.saveDir.empty() && role.is_first_worker()) runtime::requireSavable(flags.saveDir);
    plan::Plan plan = makePlan();
    flags.requireEffect(plan);
    session.emplace(role, plan.job());
    const auto threads = static_cast<int>(flags.threads.value_or(runtime::threadShare(role)));
    if (role.is_server()) {
      serve(plan, role.server_index(), *session, threads);
    } else if (plan.run().infer_only()) {
      infer(plan, flags, *session, threads);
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
