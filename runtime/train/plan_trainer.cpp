#include "runtime/train/plan_trainer.h"

#include "runtime/base/fail.h"
#include "runtime/plan/mesh.h"
#include "runtime/plan/names.h"
#include "runtime/profile/trace.h"
#include "runtime/saving/model_file.h"
#include "runtime/saving/state_file.h"
#include "runtime/train/startup.h"

namespace fleet::training {
namespace {

namespace fs = std::filesystem;

/// Each trainer cuts its own part out of the global batches, and all save at once.
void requireCommon(runtime::TrainerSession &session, std::string_view what, std::uint64_t mine) {
  const std::uint64_t first = session.membership().agreeOn(mine);
  if (mine != first) fail("{} is {} here, but {} on trainer 0", what, mine, first);
}

/// A plan may bring its own `eval_steps`.
LoopOptions loopOptionsOf(const RunOptions &options, const plan::Run &run) {
  LoopOptions loop = options.loop;
  if (run.with_test() && run.eval_steps() > 0) loop.eval_steps = run.eval_steps();
  return loop;
}

}  // namespace

PlanTrainer::PlanTrainer(plan::Plan &plan, const RoleMaker &role, const RunOptions &options,
                         runtime::TrainerSession &session, int threads)
    : plan_(plan),
      run_(*plan.mutable_run()),
      role_(role),
      options_(options),
      session_(session),
      threads_(threads),
      model_(plan.job().has_mesh() ? Scope() : scope_),
      devices_(devicesFor(plan.trainer().main(), plan.devices(), options, scope_)),
      main_(plan.trainer().main(), devices_, threads),
      loop_(loopOptionsOf(options, plan.run()), role.is_first_worker()) {}

void PlanTrainer::openData() {
  const auto findData = [&] {
    Data data(run_, main_.first().function(), role_.worker_num() * plan_.devices(), threads_,
              /*unlabelled=*/false, saved_ ? saved_->path() : fs::path());
    data.use(options_.data, options_.test_data);
    return data;
  };
  // Files are opened before waiting for anyone, and again if the common seed is another.
  tester_.reset();
  loader_.reset();
  data_.reset();
  data_ = source_.emplace(findData()).open(Split::Train);
  if (run_.with_test() && role_.is_first_worker()) {
    const auto devices =
        plan_.job().has_mesh() ? devicesFor(plan_.test(), 1, options_, model_) : devices_;
    tester_.emplace(plan_, devices->load(0, plan_.test(), threads_), *source_,
                    options_.predictions);
  }
  if (const std::uint64_t seed = session_.membership().agreeOn(run_.seed()); seed != run_.seed()) {
    run_.set_seed(seed);
    data_ = findData().open(Split::Train);
  }
  const plan::Place place(plan_.job(), role_.worker_index());
  const int devices = plan_.devices() * role_.worker_num() / place.replicas;  // Of one replica.
  const DataLoaderOptions options{
      .batch_size = run_.batch_size() * devices,
      .shuffle = !run_.no_random() && !run_.use_fake_data(),
      .seed = run_.seed(),
      .worker_index = place.replica,
      .worker_num = place.replicas,
      .batch_tokens = run_.batch_tokens() * devices,
      .prefetch = Reader::decodes_images(run_.reader()) && !run_.use_fake_data()};
  loader_.emplace(data_, options);
  globalBatch_ =
      place.replicas * (options.batch_tokens > 0 ? options.batch_tokens : options.batch_size);
  requireCommon(session_, "--batch_size", run_.batch_size());
  requireCommon(session_, "--batch_tokens", run_.batch_tokens());
  requireCommon(session_, "the number of samples in the data", data_->size());
  requireCommon(session_, "shuffling", options.shuffle ? 1 : 0);
  for (const std::int64_t hash : DataLoader(data_, {.worker_num = role_.worker_num()}).digests(1))
    requireCommon(session_, "a hash of the data, of which each trainer needs all,", hash);
}

void PlanTrainer::requireCommonOptions() {
  requireCommon(session_, "the use of --checkpoint_dir or --warm_start", checkpoints_ ? 1 : 0);
  if (plan_.job().has_mesh()) {
    requireCommon(session_, "the use of --save_dir", options_.save_dir.empty() ? 0 : 1);
    requireCommon(session_, "the use of --init_from", run_.init_from().empty() ? 0 : 1);
    requireCommon(session_, "the use of --with_test", run_.with_test() ? 1 : 0);
    requireCommon(session_, "--eval_steps", run_.eval_steps());
  }
  requireCommon(session_, "the use of --profile", options_.profile ? 1 : 0);
  if (!options_.loop.checkpoint_dir.empty()) {
    requireCommon(
        session_, "the number of steps",
        run_.has_iterations() ? run_.iterations() : run_.pass_num() * loader_->steps_per_pass());
  }
  std::string ids;
  for (const auto &[name, text] : source_->vocabulary()) ids += text;
  requireCommon(session_, "the hash of the data's words or classes", std::hash<std::string>()(ids));
}

void PlanTrainer::start() {
  const plan::Holdings holdings(plan_.holdings().begin(), plan_.holdings().end());
  if (auto options = checkpointOptionsOf(options_.loop, plan_))
    checkpoints_.emplace(*std::move(options), session_, holdings, devices_->scopes(), idle_);
  requireCommonOptions();
  if (options_.profile) {
    profiler_ = std::make_unique<profile::Profiler>(
        session_.membership().self(), options_.loop.skip_batch_num.value_or(kUntimedSteps));
    profiler_->watch(main_.all(), plan_.job(), holdings);
    session_.setProfiler(profiler_.get());
  }
  session_.start(*loadStartup(std::move(*plan_.mutable_trainer()->mutable_startup()), scope_,
                              role_.worker_index(), threads_),
                 plan_.trainer().async());
  if (plan_.job().has_mesh() && !run_.init_from().empty()) {
    runtime::WholeModel whole = joinModel(/*keep=*/true, {});
    say(loadWeights(plan_, whole.scope()));
    whole.giveBack();
  } else {
    say(loadWeights(plan_, scope_));
  }
  trainedImages_ = TrainedImages(run_.init_from());
  if (checkpoints_) restore();
  setTree(run_, scope_);
  trainedImages_.require_unseen_test(source_->reader());
}

void PlanTrainer::restore() {
  auto [position, summary, files] = checkpoints_->restore();
  say(summary);
  requireArchitecture(Architecture::from_json(plan_.architecture()), files);
  if (const auto images = files.extract(TrainedImages::kFile)) trainedImages_.add(images.mapped());
  if (!summary.empty() && !run_.use_fake_data()) keepIds(std::move(files), position.has_value());
  loop_.saveWith(*checkpoints_);
  if (!position) return;
  loop_.resumeFrom(*position);
  session_.resumeAt(position->step());
}

void PlanTrainer::describeModel() {
  checkpoint::ModelFiles files = source_->vocabulary();
  addArchitecture(Architecture::from_json(plan_.architecture()), files);
  if (const std::string images = trainedImages_.text(); !images.empty())
    files[TrainedImages::kFile] = images;
  checkpoints_->setFiles(std::move(files));
  const std::string &folder = options_.loop.checkpoint_dir;
  if (role_.is_first_worker() && source_->reader().tokenizer() && !folder.empty() && !isUri(folder))
    source_->saveVocabulary(fs::path(folder) / kVocabularyFolder);
}

void PlanTrainer::keepIds(checkpoint::ModelFiles files, bool resumes) {
  const fs::path origin = resumes ? options_.loop.checkpoint_dir : options_.loop.warm_start;
  const bool isGiven = !run_.vocab_path().empty();
  if (isGiven && !resumes) return;
  // A checkpoint need not hold its vocabulary if its folder does.
  if (files.empty()) files = filesIn(origin / kVocabularyFolder);
  if (files.empty() && !resumes) files = filesIn(origin / ".." / kVocabularyFolder);
  if (files.empty() && !isGiven && run_.init_from().empty() && source_->reader().tokenizer())
    fail("{} has no vocabulary beside its checkpoints; give --vocab_path", origin.string());
  const checkpoint::ModelFiles present = source_->vocabulary();
  if (files.empty() || files == present) return;

  saved_.emplace();
  for (const auto &[name, text] : files) {
    const fs::path file = saved_->path() / name;
    if (file.lexically_normal().lexically_relative(saved_->path()).native().starts_with(".."))
      fail("the checkpoint in {} is damaged: it has a file named {}", origin.string(), name);
    fs::create_directories(file.parent_path());
    writeFile(file, text);
  }
  session_.membership().withEveryone([&] { openData(); });
  if (isGiven && source_->vocabulary() != present) {
    fail("the checkpoint in {} was trained with another vocabulary than that of --vocab_path",
         origin.string());
  }
}

void PlanTrainer::setDecaySteps(std::int64_t lastStep) {
  plan::Holdings holdings;
  std::ranges::copy_if(plan_.holdings(), std::back_inserter(holdings),
                       [](const plan::Holding &each) { return each.name() == plan::kDecaySteps; });
  if (holdings.empty()) return;
  const auto stepsOf = [&](int trainers) {
    return Tensor({},
                  std::vector{static_cast<float>(std::max<std::int64_t>(lastStep, 1) * trainers)});
  };
  if (Tensor *own = scope_.find_var(plan::kDecaySteps)) own->set(stepsOf(1));
  if (std::ranges::none_of(holdings, &plan::Holding::has_server)) return;
  session_.membership().asMember([&] {
    // An asynchronous server counts the steps of all trainers.
    if (role_.is_first_worker()) {
      session_.variables()
          .wholeState(holdings, scope_, /*reachesServers=*/true)
          .write(holdings[0].name(), 0, stepsOf(plan_.job().has_async() ? role_.worker_num() : 1));
    }
    session_.membership().poll(true);
  });
}

runtime::WholeModel PlanTrainer::joinModel(bool keep, Scope whole) {
  return {session_,
          idle_,
          {plan_.holdings().begin(), plan_.holdings().end()},
          scope_,
          runtime::WholeModel::Contents::Model,
          keep,
          std::move(whole)};
}

void PlanTrainer::refreshModel() {
  if (plan_.job().has_mesh()) joinModel(role_.is_first_worker(), model_);
}

std::optional<TestResult> PlanTrainer::test() {
  refreshModel();
  if (!tester_) return std::nullopt;
  session_.synchronize();
  return tester_->run();
}

void PlanTrainer::saveModel() {
  if (!options_.save_dir.empty()) refreshModel();
  session_.membership().onOneTrainer([&] {
    if (options_.save_dir.empty()) return;
    const std::vector names(plan_.model_variables().begin(), plan_.model_variables().end());
    runtime::saveModel(options_.save_dir, model_, names);
    source_->saveVocabulary(options_.save_dir);
    Architecture::from_json(plan_.architecture()).save(options_.save_dir, run_.reader());
    trainedImages_.save(options_.save_dir);
    // It would be loaded as the state of these weights.
    fs::remove(fs::path(options_.save_dir) / runtime::kOptimizerFile);
  });
}

RunResult PlanTrainer::run() {
  openData();
  start();
  LoaderBatches batches(*loader_, globalBatch_);
  Trainer trainer{
      .session = session_,
      .idle = idle_,
      .threads = {&main_},
      .step = [&](runtime::Replicas &main, Feeds feeds) { return session_.step(main, feeds); },
      .lossFetch = 0,
      .profiler = profiler_.get()};
  if (run_.with_test()) trainer.test = [&] { return test(); };
  Loop::Length length{run_.pass_num()};
  if (run_.has_iterations()) length.steps = run_.iterations();
  loop_.begin(trainer, batches, length);
  const std::int64_t lastStep = loop_.lastStep().value_or(0);
  if (loop_.step() < lastStep) trainedImages_.add(source_->reader(), *data_);
  if (checkpoints_) describeModel();
  setDecaySteps(lastStep);

  const bool isComplete = loop_.run();
  if (profiler_) profiler_->stop();
  session_.drain(idle_);
  std::vector<profile::Recording> profiles;
  if (profiler_) profiles = session_.collectProfiles();
  RunResult result{.steps = loop_.step(), .stopped = true};
  if (isComplete) {
    saveModel();
    result = loop_.finish({.badLines = source_->badLines()});
  }
  session_.finish();
  profile::show(profiles, options_.profile_path, stdout);
  if (!isComplete) {
    say(fmt::format("stopped on SIGTERM; step {} is saved in {}", loop_.step(),
                    options_.loop.checkpoint_dir));
  }
  return result;
}

}  // namespace fleet::training
