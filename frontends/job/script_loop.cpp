#include "frontends/job/script_loop.h"

#include "fleet/fleet.h"
#include "fleet/trained_images.h"
#include "frontends/api/measures.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/base/progress.h"
#include "runtime/train/startup.h"

namespace fleet {
namespace frontend {
namespace {

using training::Feeds;

/// The batches that a script's own function gives.
class OwnBatches final : public training::Batches {
 public:
  OwnBatches(const Passes &passes, const runtime::Executable &function)
      : passes_(passes), function_(function) {}

  /// Only the number of readers is known.
  [[nodiscard]] std::int64_t globalSize() const override { return currentRole().worker_num(); }

  void beginEpoch(std::int64_t /*epoch*/, std::int64_t skipped) override {
    next_ = passes_();
    for (; skipped > 0 && next(0); --skipped) runtime::noteProgress();
  }

  [[nodiscard]] std::optional<Feeds> next(int /*thread*/) override {
    if (next_) feed_ = next_();
    if (!feed_) {
      next_ = nullptr;
      return std::nullopt;
    }
    return feeds_ = function_.order(*feed_);
  }

 private:
  const Passes &passes_;
  const runtime::Executable &function_;
  std::function<std::optional<Feed>()> next_;
  std::optional<Feed> feed_;
  std::vector<const Tensor *> feeds_;
};

/// `isCommon` says that all trainers have as many batches.
std::unique_ptr<training::Batches> batchesOf(const LoopData &data,
                                             const runtime::Executable &function, bool isCommon) {
  if (data.loader == nullptr) return std::make_unique<OwnBatches>(data.passes, function);
  if (const auto slots = std::ssize(data.loader->slots());
      slots != function.function().feeds_size())
    fail("the model has {} inputs, but its data have {} slots", function.function().feeds_size(),
         slots);
  return std::make_unique<training::LoaderBatches>(*data.loader, data.loader->global_batch_size(0),
                                                   isCommon);
}

/// The value of each trainer that takes the steps of `graph` with this one.
std::vector<std::int64_t> gatherFor(const Graph &graph, std::int64_t value) {
  return graph.member ? gather_from_workers(value) : std::vector{value};
}

/// Throws if the trainers' loaders each take a part of different data.
void requireSameData(const Graph &graph, const DataLoader &loader) {
  constexpr int kReads = 3;  // Two may get the same augmentation by chance.
  for (const std::int64_t own : loader.digests(kReads)) {
    const auto [least, most] = std::ranges::minmax(gatherFor(graph, own));
    if (least == most || least == DataLoader::kVaries) continue;
    fail(
        "the trainers have different data, but each loader takes only a part of each batch; give "
        "every trainer all the data, or give fit() a loader whose worker_num is 1");
  }
}

/// All trainers that divide a model call it. Those that `evaluate` get the result.
std::optional<training::TestResult> testProgram(const Executor &executor,
                                                const std::shared_ptr<Graph> &graph,
                                                const MakeBatches &makeBatches,
                                                std::span<const Measure> measures, bool evaluates) {
  const Executor whole = graph->isDivided() ? on_whole_model(executor) : executor;
  if (!evaluates) return std::nullopt;
  if (graph->member && graph->member->isActive()) graph->member->session().synchronize();
  const TestFetches test = testFetchesOf(*graph, measures);
  const std::shared_ptr<runtime::Replicas> forward =
      Access::engine(whole)->share(graph, {.fetches = test.names, .test = true});
  test.requireFit(forward->first().function());
  return training::evaluate(forward->first(), test.measures, *makeBatches(forward->first()));
}

LoopOptions validated(const LoopOptions &options) {
  training::requireValid(options);
  return options;
}

}  // namespace

std::optional<int> fetchLoss(Graph &graph, std::vector<std::string> &fetches) {
  if (!graph.findMinimize() && graph.text(kLossAttr).empty()) return std::nullopt;
  const std::string loss = nameLoss(graph);
  if (!llvm::is_contained(fetches, loss)) fetches.push_back(loss);
  return static_cast<int>(llvm::find(fetches, loss) - fetches.begin());
}

ScriptLoop::ScriptLoop(const LoopOptions &options)
    : loop_(validated(options), currentRole().is_first_worker()) {
  if (auto own = training::checkpointOptionsOf(options, checkpoint::FreshVariables())) {
    own->fresh.head = get_architecture(main_program()).head;
    checkpoints_.emplace(*std::move(own));
  }
}

void ScriptLoop::restore() {
  if (!checkpoints_ || std::exchange(hasRestored_, true)) return;
  auto [position, summary, files] = checkpoints_->restore();
  loop_.report().say(summary);
  training::requireArchitecture(get_architecture(main_program()), files);
  files.erase(TrainedImages::kFile);
  restoredFiles_ = std::move(files);
  if (position) loop_.resumeFrom(*position);
}

void ScriptLoop::requireRestored() {
  if (checkpoints_ && !hasRestored_ && !checkpoints_->member().membership().isAlone())
    fail("the loop has not yet loaded its checkpoint; have all trainers call restore() first");
  restore();
}

void ScriptLoop::prepareCheckpoints(const ScriptRun &run, const FitOptions &options) {
  if (!checkpoints_) return;
  if (!llvm::is_contained(checkpoints_->member().programs().all(), run.graph))
    fail("this loop keeps the checkpoints of another program, that of its distributed minimize");
  checkpoint::Checkpoints &all = checkpoints_->forTrainer("a loop with checkpoints");
  checkpoint::ModelFiles files;
  if (options.save_vocabulary) {
    const ScratchFolder scratch;
    options.save_vocabulary(scratch.path());
    files = filesIn(scratch.path());
  }
  restore();
  for (const auto &[name, text] : std::exchange(restoredFiles_, {})) {
    if (options.save_vocabulary && (!files.contains(name) || files.at(name) != text)) {
      fail(
          "the checkpoint was trained with another {} than these data give; read them with its "
          "vocabulary",
          name);
    }
  }
  training::addArchitecture(get_architecture(programOf(run.graph)), files);
  all.setFiles(std::move(files));
  loop_.saveWith(all);
}

std::optional<RunResult> ScriptLoop::run(const ScriptRun &run, const FitOptions &options) {
  if (loop_.options().eval_steps && !run.testBatches)
    fail("eval_steps has no effect without test data");
  const std::shared_ptr<Engine> &engine = Access::engine(run.executor);
  Member *member = run.trains ? run.graph->member.get() : nullptr;
  if (member != nullptr) {
    member->requireSameProgram(*run.graph);
    member->use(engine, run.threads[0]->count());
    member->keepSaves();
    member->join();
  }
  prepareCheckpoints(run, options);

  // The steps of a process alone need no session, but its checkpoints do.
  std::optional<runtime::JobMembership> ownJob;
  std::optional<runtime::TrainerSession> alone;
  if (member == nullptr && !checkpoints_) {
    plan::Job job;
    job.set_trainers(1);
    alone.emplace(ownJob.emplace(RoleMaker(), job, runtime::ClusterOptions()));
  }
  runtime::TrainerSession &session = alone               ? *alone
                                     : member != nullptr ? member->session()
                                                         : checkpoints_->member().session();
  training::Trainer trainer{.session = session,
                            .idle = member != nullptr ? member->main() : runtime::MainFunction(),
                            .threads = run.threads,
                            .step =
                                [&](runtime::Replicas &main, Feeds feeds) {
                                  if (member == nullptr) return main.runAlone(feeds);
                                  if (run.threads.size() == 1)
                                    return member->step(*run.graph, main, feeds);
                                  session.stepConcurrently(main, feeds);
                                  return main.first().check(feeds);
                                },
                            .lossFetch = run.lossFetch,
                            .afterStep = run.afterStep,
                            .profiler = engine->profiler(run.trains)};
  if (run.testBatches) {
    trainer.test = [&] {
      return testProgram(run.executor, run.graph, run.testBatches, options.measures,
                         member == nullptr || member->role().is_first_worker());
    };
  }
  if (!loop_.begin(trainer, run.batches, {options.epochs}, options.untimed_steps))
    return std::nullopt;
  const bool isComplete = loop_.run();
  if (member != nullptr) leaveJobAtExit();
  if (!isComplete) {
    checkpoints_->wait();
    loop_.report().say(fmt::format("stopped on SIGTERM; step {} is saved in {}", loop_.step(),
                                   loop_.options().checkpoint_dir));
    checkpoints_->member().stopAndExit();
  }
  if (member != nullptr && run.closesWindow) session.closeWindow(trainer.idle);
  if (checkpoints_) checkpoints_->wait();
  return loop_.finish();
}

}  // namespace frontend

TrainingLoop::TrainingLoop(const LoopOptions &options)
    : loop_(std::make_shared<frontend::ScriptLoop>(options)) {}

void TrainingLoop::restore() { loop_->restore(); }

RunResult TrainingLoop::fit(const Executor &executor, const Program &program, const LoopData &data,
                            const FitOptions &options) {
  const std::shared_ptr<frontend::Graph> graph = frontend::mainGraphOf(program);
  if (!graph->trains()) fail("fit() needs a program that is minimized");
  if (graph->member && graph->member->role().is_server())
    fail("a server runs its main program through run_server()");
  if (options.epochs < 0) fail("the number of epochs cannot be negative");
  passes::Entry entry;
  const std::optional<int> loss = frontend::fetchLoss(*graph, entry.fetches);
  const std::shared_ptr<runtime::Replicas> main =
      frontend::Access::engine(executor)->share(graph, entry, graph->site->devices);
  bool isCommon = false;
  if (data.loader != nullptr) {
    frontend::requireSameData(*graph, *data.loader);
    isCommon = llvm::all_equal(frontend::gatherFor(*graph, data.loader->steps_per_pass()));
  }
  const auto batches = frontend::batchesOf(data, main->first(), isCommon);
  frontend::ScriptRun run{.executor = executor,
                          .graph = graph,
                          .threads = {main.get()},
                          .lossFetch = loss,
                          .batches = *batches,
                          .closesWindow = true};
  if (options.test_data) {
    run.testBatches = [&](runtime::Executable &forward) {
      return frontend::batchesOf(*options.test_data, forward, /*isCommon=*/true);
    };
  }
  if (options.after_step)
    run.afterStep = [&](runtime::Replicas &, std::int64_t step) { options.after_step(step); };
  return loop_->run(run, options).value_or(RunResult{.steps = loop_->loop().step()});
}

std::map<std::string, double> TrainingLoop::test(const Executor &executor, const Program &program,
                                                 const LoopData &data,
                                                 const std::vector<Measure> &measures) {
  loop_->requireRestored();
  const profile::Track::Span span(
      profile::Profiler::trackOf(frontend::Access::engine(executor)->profiler(/*trains=*/true)),
      "test", profile::ASIDE);
  const auto makeBatches = [&](runtime::Executable &forward) {
    return frontend::batchesOf(data, forward, /*isCommon=*/true);
  };
  const training::TestResult result =
      frontend::testProgram(executor, frontend::mainGraphOf(program), makeBatches, measures,
                            /*evaluates=*/true)
          .value_or(training::TestResult());
  loop_->loop().report().addTest(result, /*prints=*/false);
  return {result.begin(), result.end()};
}

}  // namespace fleet
