#include "tools/training/trainer.h"

#include <absl/strings/str_replace.h>

#include <future>
#include <numeric>

#include "runtime/base/fail.h"
#include "runtime/plan/mesh.h"
#include "runtime/plan/names.h"
#include "runtime/profile/summary.h"
#include "runtime/saving/model_file.h"
#include "runtime/saving/state_file.h"
#include "tools/training/startup.h"
#include "tools/training/trace.h"

namespace fleet::training {
namespace {

namespace fs = std::filesystem;

constexpr const char *kConfigFile = "config.json";

/// Each trainer cuts its own part out of the global batches, and all save at once.
void requireCommon(runtime::TrainerSession &session, std::string_view what, std::uint64_t mine) {
  const std::uint64_t first = session.membership().agreeOn(mine);
  if (mine != first) fail("{} is {} here, but {} on trainer 0", what, mine, first);
}

}  // namespace

Trainer::Trainer(plan::Plan &plan, const RoleMaker &role, const RunFlags &flags,
                 runtime::TrainerSession &session, int threads)
    : plan_(plan),
      run_(*plan.mutable_run()),
      role_(role),
      flags_(flags),
      session_(session),
      threads_(threads),
      model_(plan.job().has_mesh() ? Scope() : scope_),
      devices_(devicesFor(plan.trainer().main(), plan.devices(), flags, scope_)),
      main_(plan.trainer().main(), devices_, threads),
      losses_([this] {
        // All trainers get this loss, but only one of them can name the op.
        if (main_.first().function().has_nan_check() && !plan_.job().has_async())
          session_.meet(idle_);
      }) {}

void Trainer::openData() {
  const auto findData = [&] {
    return Data(run_, main_.first().function(), role_.worker_num() * plan_.devices(), threads_,
                /*unlabelled=*/false, saved_ ? saved_->path() : fs::path());
  };
  // Files are opened before waiting for anyone, and again if the common seed is another.
  tester_.reset();
  batches_.reset();
  data_.reset();
  data_ = source_.emplace(findData()).open(Split::Train);
  if (run_.with_test() && role_.is_first_worker()) {
    const auto devices =
        plan_.job().has_mesh() ? devicesFor(plan_.test(), 1, flags_, model_) : devices_;
    tester_.emplace(plan_, devices->load(0, plan_.test(), threads_), *source_, flags_.predictions);
  }
  if (const std::uint64_t seed = session_.membership().agreeOn(run_.seed()); seed != run_.seed()) {
    run_.set_seed(seed);
    data_ = findData().open(Split::Train);
  }
  const bool prefetches = session_.pace().prefetches(main_);
  const plan::Place place(plan_.job(), role_.worker_index());
  const int devices = plan_.devices() * role_.worker_num() / place.replicas;  // Of one replica.
  const DataLoaderOptions options{
      .batch_size = run_.batch_size() * devices,
      .shuffle = !run_.no_random() && !run_.use_fake_data(),
      .seed = run_.seed(),
      .worker_index = place.replica,
      .worker_num = place.replicas,
      .batch_tokens = run_.batch_tokens() * devices,
      .prefetch = Reader::decodes_images(run_.reader()) && !run_.use_fake_data() && !prefetches};
  batches_.emplace(data_, options, prefetches);
  at_.set_batches_per_pass(batches_->perPass());
  at_.set_batch_size(place.replicas *
                     (options.batch_tokens > 0 ? options.batch_tokens : options.batch_size));
  requireCommon(session_, "--batch_size", run_.batch_size());
  requireCommon(session_, "--batch_tokens", run_.batch_tokens());
  requireCommon(session_, "the number of samples in the data", data_->size());
  requireCommon(session_, "shuffling", options.shuffle ? 1 : 0);
  for (const std::int64_t hash : DataLoader(data_, {.worker_num = role_.worker_num()}).digests(1))
    requireCommon(session_, "a hash of the data, of which each trainer needs all,", hash);
}

void Trainer::start() {
  if (role_.is_first_worker()) report_.emplace(flags_);
  openCheckpoints(checkpoints_, plan_, flags_, session_, devices_->scopes(), idle_);
  requireCommon(session_, "the use of --checkpoint_dir or --warm_start", checkpoints_ ? 1 : 0);
  if (plan_.job().has_async() && session_.membership().options().keepsOrder() &&
      flags_.checkpointInterval().count() > 0 &&
      (flags_.checkpointMinutes || !flags_.checkpointSteps))
    fail(
        "saves by time would change the order of this job; give --checkpoint_steps, or "
        "--checkpoint_minutes 0");
  requireCommon(session_, "--checkpoint_steps", flags_.checkpointSteps.value_or(0));
  if (plan_.job().has_mesh()) {
    requireCommon(session_, "the use of --save_dir", flags_.saveDir.empty() ? 0 : 1);
    requireCommon(session_, "the use of --init_from", run_.init_from().empty() ? 0 : 1);
    requireCommon(session_, "the use of --with_test", run_.with_test() ? 1 : 0);
    requireCommon(session_, "--eval_steps", run_.eval_steps());
  }
  requireCommon(session_, "the use of --profile", flags_.profile ? 1 : 0);
  if (flags_.profile) {
    profiler_ = std::make_unique<profile::Profiler>(plan_, session_.membership().self(),
                                                    main_.all(), flags_.skippedSteps());
    session_.setProfiler(profiler_.get());
  }
  requireCommon(session_, "--checkpoint_minutes",
                std::llround(flags_.checkpointInterval().count()));
  if (!flags_.checkpointDir.empty()) requireCommon(session_, "the number of steps", stepLimit());
  std::string ids;
  for (const auto &[name, text] : source_->vocabulary()) ids += text;
  requireCommon(session_, "the hash of the data's words or classes", std::hash<std::string>()(ids));

  runStartup(session_, std::move(*plan_.mutable_trainer()->mutable_startup()), scope_, threads_);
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
  lastStep_ = run_.has_iterations() ? stepLimit() : at_.step() + stepLimit() - at_.batches();
  trainedImages_.require_unseen_test(source_->reader());
  if (at_.step() < lastStep_) trainedImages_.add(source_->reader(), *data_);
  if (checkpoints_) describeModel();
  setDecaySteps();
  std::vector samples = {at_.samples()};
  if (checkpoints_ && plan_.job().has_async())
    session_.membership().asMember([&] { samples = session_.membership().poll(at_.samples()); });
  if (report_) report_->begin(at_.step(), std::reduce(samples.begin(), samples.end()), lastStep_);
  bytesAtStart_ = session_.pace().collectiveBytes();
}

void Trainer::restore() {
  auto [position, summary, files] = checkpoints_->restore();
  say(summary);
  const Architecture architecture = Architecture::from_json(plan_.architecture());
  if (const auto config = files.extract(kConfigFile)) {
    const ScratchFolder folder;
    writeFile(folder.path() / kConfigFile, config.mapped());
    try {
      architecture.require_agreement(folder.path(), /*any_vocabulary=*/true);
    } catch (const Error &error) {
      fail("{}", absl::StrReplaceAll(error.what(),
                                     {{folder.path().string() + "/", "the checkpoint's "}}));
    }
  }
  if (const auto images = files.extract(TrainedImages::kFile)) trainedImages_.add(images.mapped());
  if (!summary.empty() && !run_.use_fake_data()) keepIds(std::move(files), position.has_value());
  if (position) resumeFrom(*position);
}

void Trainer::describeModel() {
  checkpoint::ModelFiles files = source_->vocabulary();
  files[kConfigFile] = Architecture::from_json(plan_.architecture()).config;
  files[TrainedImages::kFile] = trainedImages_.text();
  for (const char *name : {kConfigFile, TrainedImages::kFile}) {
    if (files[name].empty()) files.erase(name);
  }
  checkpoints_->setFiles(std::move(files));
  const std::string &folder = flags_.checkpointDir;
  if (report_ && source_->reader().tokenizer() && !folder.empty() && !isUri(folder))
    source_->saveVocabulary(fs::path(folder) / kVocabularyFolder);
}

void Trainer::keepIds(checkpoint::ModelFiles files, bool resumes) {
  const fs::path origin = resumes ? flags_.checkpointDir : flags_.warmStart;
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

void Trainer::setDecaySteps() {
  plan::Holdings holdings;
  std::ranges::copy_if(plan_.holdings(), std::back_inserter(holdings),
                       [](const plan::Holding &each) { return each.name() == plan::kDecaySteps; });
  if (holdings.empty()) return;
  const auto stepsOf = [&](int trainers) {
    return Tensor({},
                  std::vector{static_cast<float>(std::max<std::int64_t>(lastStep_, 1) * trainers)});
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

void Trainer::resumeFrom(const checkpoint::Position &saved) {
  at_.set_step(saved.step());
  at_.set_samples(saved.samples());
  session_.resumeAt(saved.step());
  const std::int64_t perPass = at_.batches_per_pass();
  if (saved.batches_per_pass() == 0) return at_.set_batches(saved.step());
  if (saved.batches_per_pass() == perPass && saved.batch_size() == at_.batch_size())
    return at_.set_batches(saved.batches());

  // Some samples of this pass come twice, rather than not at all.
  const auto [pass, read] = std::div(saved.batches(), saved.batches_per_pass());
  const double samples = static_cast<double>(read) * static_cast<double>(saved.batch_size());
  const auto batch =
      static_cast<std::int64_t>(std::min<double>(samples / at_.batch_size(), perPass));
  at_.set_batches(pass * perPass + batch);
  say(fmt::format(
      "a pass had {} batches of {}, and now has {} of {}: pass {} goes on after batch {}",
      saved.batches_per_pass(), saved.batch_size(), perPass, at_.batch_size(), pass + 1, batch));
}

void Trainer::say(std::string_view line) {
  if (report_ && !line.empty()) report_->say(line);
}

Feeds Trainer::nextBatch() {
  const profile::Track::Span span(track(), "data", profile::DATA);
  Feeds feeds = batches_->of(at_.batches());
  at_.set_batches(at_.batches() + 1);
  at_.set_step(at_.step() + 1);
  if (session_.pace().prefetches(main_) && at_.step() < lastStep_)
    session_.prefetch(main_, batches_->of(at_.batches()));
  return feeds;
}

void Trainer::step() {
  if (at_.batches() > 0 && at_.batches() % batches_->perPass() == 0) endPass();
  if (run_.with_test() && at_.step() > 0 && run_.eval_steps() > 0 &&
      at_.step() % run_.eval_steps() == 0) {
    refreshModel();
    if (tester_) report_->addTest(test());
  }
  if (report_) report_->beginStep();
  const profile::Track::Span span = profile::Profiler::beginStep(profiler_.get());
  const Feeds feeds = nextBatch();
  // Only trainers that step together need a step for an empty part of a batch.
  if (plan_.job().has_async() && feeds[0]->shape()[0] == 0) return;

  const std::int64_t samples = session_.step(main_, feeds);
  at_.set_samples(at_.samples() + samples);
  const auto loss = std::async(std::launch::deferred, main_.first().fetchLater(0)).share();
  losses_.add(at_.step(), [loss] { return loss.get(); });
  if (report_) report_->addStep([loss] { return loss.get().item(); }, samples);
  if (!main_.first().function().has_gpu()) flush();
}

void Trainer::flush() {
  losses_.flush();
  if (report_) report_->flush();
}

runtime::WholeModel Trainer::joinModel(bool keep, Scope whole) {
  return {session_,
          idle_,
          {plan_.holdings().begin(), plan_.holdings().end()},
          scope_,
          runtime::WholeModel::Contents::Model,
          keep,
          std::move(whole)};
}

void Trainer::refreshModel() {
  if (plan_.job().has_mesh()) joinModel(role_.is_first_worker(), model_);
}

const TestResult &Trainer::test() {
  const profile::Track::Span span(track(), "test", profile::ASIDE);
  flush();
  session_.synchronize();
  if (tested_.first != at_.step()) tested_ = {at_.step(), tester_->run()};
  return tested_.second;
}

void Trainer::endPass() {
  if (run_.with_test()) refreshModel();
  if (!report_) return;
  flush();
  report_->endPass((at_.batches() + batches_->perPass() - 1) / batches_->perPass(),
                   tester_ ? std::optional(test()) : std::nullopt);
}

Trainer::Next Trainer::save(bool isDone) {
  const profile::Track::Span span(track(), "checkpoint", profile::ASIDE);
  flush();
  return checkpoints_->save(at_, isDone);
}

Trainer::Next Trainer::saveIfDue() {
  if (flags_.checkpointDir.empty()) return at_.step() < lastStep_ ? Next::GoOn : Next::End;
  checkpoints_->check();
  if (at_.step() >= lastStep_) return save(/*isDone=*/true);
  const bool isDue = flags_.checkpointSteps && at_.step() % *flags_.checkpointSteps == 0;
  return isDue || session_.pace().isSaveDue() || session_.pace().isInterrupted()
             ? save(/*isDone=*/false)
             : Next::GoOn;
}

void Trainer::end() {
  if (!flags_.saveDir.empty()) refreshModel();
  session_.membership().onOneTrainer([&] {
    if (flags_.saveDir.empty()) return;
    const std::vector names(plan_.model_variables().begin(), plan_.model_variables().end());
    runtime::saveModel(flags_.saveDir, model_, names);
    source_->saveVocabulary(flags_.saveDir);
    Architecture::from_json(plan_.architecture()).save(flags_.saveDir);
    trainedImages_.save(flags_.saveDir);
    // It would be loaded as the state of these weights.
    fs::remove(fs::path(flags_.saveDir) / runtime::kOptimizerFile);
  });
  endPass();
  if (report_)
    report_->finish(session_.pace().collectiveBytes() - bytesAtStart_, session_.pace().totals(),
                    source_->badLines());
}

void Trainer::showProfile(std::span<const profile::Recording> processes) {
  if (processes.empty()) return;
  fmt::print("\n{}", profile::summarize(processes));
  writeTrace(flags_.traceFile(), processes);
  fmt::print("the trace is in {}\n", flags_.traceFile());
}

bool Trainer::run() {
  openData();
  start();
  Next next = Next::GoOn;
  // An asynchronous trainer that is done goes on saving with the others. The last checkpoint comes
  // before the closing step, so that a longer run can go on from it as if it had never ended.
  while (next == Next::GoOn) {
    if (at_.step() < lastStep_) step();
    next = saveIfDue();
  }
  flush();
  if (profiler_) profiler_->stop();
  session_.drain(idle_);
  std::vector<profile::Recording> profiles;
  if (profiler_) profiles = session_.collectProfiles();
  if (next == Next::End) end();
  session_.finish();
  showProfile(profiles);
  if (next == Next::Stop)
    say(fmt::format("stopped on SIGTERM; step {} is saved in {}", at_.step(),
                    flags_.checkpointDir));
  return next == Next::End;
}

}  // namespace fleet::training
