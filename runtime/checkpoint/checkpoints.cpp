#include "runtime/checkpoint/checkpoints.h"

#include <unistd.h>

#include <random>
#include <ranges>

#include "runtime/base/host_name.h"
#include "runtime/base/progress.h"
#include "runtime/checkpoint/migrate.h"
#include "runtime/checkpoint/restore.h"
#include "runtime/checkpoint/snapshot.h"

namespace fleet::checkpoint {
namespace {

using runtime::Audience;
using runtime::Share;

std::string newJobName() {
  return fmt::format("{:08x}, with pid {} on {}", std::random_device()(), getpid(),
                     runtime::hostName());
}

std::string describe(const Checkpoints::Options &options) {
  return fmt::format("{} checkpoint folder and {} warm start", options.folder.empty() ? "no" : "a",
                     options.warmStart.empty() ? "no" : "a");
}

/// A trainer resumes from its own position if it can, and otherwise from the earliest.
Position positionOf(const Manifest &manifest, const Holder &holder) {
  std::vector<Position> all;
  for (const Shard &shard : manifest.shards()) {
    if (!shard.server()) all.push_back(shard.position());
  }
  if (holder.job.has_async() && manifest.fingerprint() == holder.job.fingerprint() &&
      std::ssize(all) == holder.job.trainers() && !holder.self.server)
    return all[holder.self.index];
  Position earliest = std::ranges::min(all, {}, &Position::step);
  if (manifest.async()) {
    // The asynchronous trainers counted only their own samples. After the resume, the first trainer
    // counts the samples of all.
    earliest.set_samples(0);
    for (const Position &own : all) earliest.set_samples(earliest.samples() + own.samples());
  }
  if (holder.job.has_async() && holder.self.index > 0) earliest.set_samples(0);
  return earliest;
}

}  // namespace

Checkpoints::Checkpoints(Options options, runtime::JobMembership &membership,
                         plan::Holdings holdings, std::vector<Scope> scopes)
    : options_(std::move(options)),
      membership_(membership),
      holder_{membership.job(), std::move(holdings), membership.self(), std::move(scopes)} {
  if (options_.keep < 1) fail("at least one checkpoint must be kept, not {}", options_.keep);
  if (holder_.all.empty()) fail("the plan does not say what a checkpoint holds; emit it again");
  membership_.setCheckpoints(this);
}

Checkpoints::Checkpoints(Options options, runtime::TrainerSession &session, plan::Holdings holdings,
                         std::vector<Scope> scopes, runtime::MainFunction main)
    : Checkpoints(std::move(options), session.membership(), std::move(holdings),
                  std::move(scopes)) {
  session_ = &session;
  main_ = std::move(main);
}

Checkpoints::~Checkpoints() {
  if (writing_.valid()) writing_.wait();
  membership_.setCheckpoints(nullptr);
}

Checkpoints::Restored Checkpoints::restore() {
  session_->meet(main_);
  membership_.withEveryone([&] {
    wait();
    issue(Order::RESTORE);
    if (!restored_.summary.empty()) session_->pullParameters(holder_.scopes[0]);
  });
  savedAt_ = std::chrono::steady_clock::now();
  return std::exchange(restored_, {});
}

Checkpoints::Next Checkpoints::save(const Position &position, bool isDone) {
  if (position.step() < 0) fail("cannot save step {}", position.step());
  Next next = Next::End;
  savedAt_ = std::chrono::steady_clock::now();
  session_->meet(main_, [&](runtime::Group & /*trainers*/) {
    wait();
    if (!store_) issue(Order::OPEN);
    struct Vote {
      std::int64_t step;
      std::int64_t isDone, isInterrupted, hasMoved;
    };
    const Vote own{position.step(), isDone ? 1 : 0, membership_.cluster().isInterrupted() ? 1 : 0,
                   position.step() != position_.step() ? 1 : 0};
    Vote all = own;
    for (const Vote &vote : membership_.poll(own))
      all = {std::min(all.step, vote.step), all.isDone & vote.isDone,
             all.isInterrupted | vote.isInterrupted, all.hasMoved | vote.hasMoved};
    // An asynchronous trainer that has run out of data stays at its step while the others go on.
    if (position.has_epoch() && last_ && repeated_ == 0)
      all.step = std::max(all.step, *last_ + all.hasMoved);
    if (all.isDone == 0) next = all.isInterrupted != 0 ? Next::Stop : Next::GoOn;
    if (found_) {
      fail(
          "{} holds a checkpoint that this job has not restored; restore it, or use another folder",
          store_->folder());
    }
    if (all.step < last_.value_or(0) - repeated_)
      fail("cannot save step {} after step {}", all.step, last_.value_or(0));
    if (all.step > last_.value_or(0)) repeated_ = 0;
    position_ = position;
    // While steps are taken again, the checkpoint that they lead to is there already.
    issue(next == Next::Stop ? Order::SAVE_AND_STOP : Order::SAVE,
          std::max(all.step, last_.value_or(0)));
  });
  savedAt_ = std::chrono::steady_clock::now();
  return next;
}

bool Checkpoints::isDue() const {
  return options_.interval.count() > 0 &&
         std::chrono::steady_clock::now() - savedAt_ >= options_.interval;
}

void Checkpoints::check() {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    wait();
}

void Checkpoints::wait() {
  if (writing_.valid()) writing_.get();
}

void Checkpoints::issue(Order::Kind kind, std::int64_t step) {
  runtime::MessageView message;
  Order &order = *message.header.mutable_checkpoint();
  order.set_kind(kind);
  order.set_step(step);
  order.set_number(orders_ + 1);
  // An asynchronous server must have the order before any trainer's next gradient.
  const bool tells = holder_.self.index == 0 || holder_.job.has_async();
  for (int server = 0; tells && server < holder_.job.servers(); ++server)
    membership_.cluster().send(server, message);
  carryOut(order);
}

void Checkpoints::handleOrder(const Order &order) {
  if (order.number() <= orders_) return;
  wait();
  carryOut(order);
}

void Checkpoints::carryOut(const Order &order) {
  orders_ = order.number();
  if (order.kind() == Order::RESTORE) return load();
  if (options_.folder.empty())
    fail("the job saves checkpoints, but this process has no folder for them");
  if (!store_) open();
  if (order.kind() == Order::OPEN) return;
  if (order.kind() == Order::SAVE_AND_STOP) membership_.noteSaveToStop();
  if (last_ != order.step()) beginSave(order.step());
}

std::unique_ptr<Store> Checkpoints::storeAt(std::string folder) {
  if (!isUri(folder)) return openLocalStore(std::move(folder));
  const bool leads = holder_.self == runtime::ProcessId{.server = holder_.job.servers() > 0};
  return openHadoopStore(std::move(folder), leads, [this] { membership_.cluster().check(); });
}

std::optional<Manifest> Checkpoints::find(Store &store, std::optional<std::int64_t> step) {
  std::string own;
  if (!store.isListedElsewhere()) {
    const bool wantsNewest = !step;
    for (const auto &[each, isComplete] :
         wantsNewest ? store.list() : std::map<std::int64_t, bool>()) {
      if (isComplete) step = each;
    }
    if (const auto file = step ? store.fetch(*step, kManifestFile) : ""; !file.empty()) {
      const std::string name = store.locate(*step, kManifestFile);
      try {
        own = readFile(file);
        if (parseManifest(own, name).step() != *step) fail("{} is that of another step", name);
      } catch (const Error &error) {
        fail("{}; remove {} to use an earlier checkpoint", error.what(), store.locate(*step));
      }
    }
  }
  // Without a shared file system, a host may lack the newest manifest. Only one process sends it.
  struct Offer {
    std::int64_t step;
    runtime::ProcessId from;
  };
  Offer best{-1, {}};
  runtime::Cluster &cluster = membership_.cluster();
  for (const Share &share : cluster.share("checkpoint/newest", Audience::Everyone,
                                          own.empty() ? "-1" : std::to_string(*step))) {
    if (const std::int64_t offered = std::strtoll(share.value.c_str(), nullptr, 10);
        offered > best.step)
      best = {offered, share.from};
  }
  if (best.step < 0) return std::nullopt;
  std::string text;
  for (const Share &share : cluster.share("checkpoint/manifest", Audience::Everyone,
                                          best.from == holder_.self ? own : ""))
    text += share.value;
  return parseManifest(text, store.locate(best.step, kManifestFile));
}

void Checkpoints::open() {
  runtime::Cluster &cluster = membership_.cluster();
  std::unique_ptr<Store> store = storeAt(options_.folder);
  job_ = cluster.share("checkpoint/job", Audience::Everyone, newJobName())[0].value;
  // Servers go first: a job can outlive a trainer that hangs with the folder's lock.
  bool keeps = false;
  for (const bool serversTurn : {true, false}) {
    if (holder_.self.server == serversTurn) keeps = store->claim(job_);
    cluster.share("checkpoint/claimed", Audience::Everyone, "");
  }
  if (!keeps) store->requireClaimedBy(job_, /*renews=*/false);
  found_ = find(*store);
  for (const auto &[step, isComplete] : keeps ? store->list() : std::map<std::int64_t, bool>()) {
    if (found_ && step <= found_->step()) continue;
    if (isComplete) fail("{} is complete, but could not be read a moment ago", store->locate(step));
    store->remove(step);
  }
  cluster.share("checkpoint/open", Audience::Everyone, "");
  store_ = std::move(store);
  sigterm_.emplace(membership_.options().statusFilePrefix);
}

void Checkpoints::load() {
  runtime::Cluster &cluster = membership_.cluster();
  for (const Share &share :
       cluster.share("checkpoint/options", Audience::Everyone, describe(options_))) {
    if (share.value != describe(options_))
      fail("this process has {}, but {} has {}", describe(options_), share.from.str(), share.value);
  }
  if (store_) found_ = find(*store_);
  if (!store_ && !options_.folder.empty()) open();
  if (found_) {
    resume();
  } else if (!options_.warmStart.empty()) {
    std::string folder = options_.warmStart.substr(0, options_.warmStart.find_last_not_of('/') + 1);
    const std::size_t name = folder.rfind('/') + 1;
    const std::optional<std::int64_t> step = stepOf(folder.substr(name));
    if (step) folder = name == 0 ? "." : folder.substr(0, name);
    const std::unique_ptr<Store> store = storeAt(folder);
    const std::optional<Manifest> manifest = find(*store, step);
    if (!manifest)
      fail("{} holds no checkpoint to start from; --init_from takes a saved model",
           options_.warmStart);
    holder_.fresh = options_.fresh;
    Loaded loaded = checkpoint::restore(*manifest, *store, holder_,
                                        holder_.self.server ? nullptr : &cluster.group(),
                                        /*weightsOnly=*/true);
    if (loaded.droppedSteps > 0) {
      loaded.notes += fmt::format(
          "\nits last {} step(s) are in an open window of gradient merge, which only a resume "
          "applies",
          loaded.droppedSteps);
    }
    restored_ = {.summary = "took the weights of " + store->locate(manifest->step()) + loaded.notes,
                 .files = std::move(loaded.files)};
  }
  cluster.share("checkpoint/loaded", Audience::Everyone, "");
}

void Checkpoints::resume() {
  Manifest manifest = *std::exchange(found_, {});
  matchToJob(manifest, holder_);
  const std::string place = store_->locate(manifest.step());
  holder_.fresh = {};
  Loaded loaded = checkpoint::restore(
      manifest, *store_, holder_, holder_.self.server ? nullptr : &membership_.cluster().group(),
      /*weightsOnly=*/false);
  last_ = manifest.step();
  Position at = positionOf(manifest, holder_);
  const bool countsSteps = at.counts_steps() || at.batches_per_pass() > 0 || at.has_epoch();
  repeated_ = countsSteps ? std::min(loaded.droppedSteps, at.step()) : 0;
  // A scheduler in the script has counted the window's steps, and cannot be told to go back.
  const bool hasScheduler = std::ranges::any_of(holder_.all, [](const plan::Holding &each) {
    return each.purpose() == plan::Holding::EPOCH_COUNTER;
  });
  if (loaded.droppedSteps > 0 && at.has_counts_steps() && (!countsSteps || hasScheduler)) {
    fail(
        "{} has {} step(s) in an open window of gradient merge, which only its own layout and "
        "strategy can take over; resume with those, and call flush_updates() before a save",
        place, loaded.droppedSteps);
  }
  if (repeated_ > 0) {
    at.set_samples(at.samples() - at.samples() / at.step() * repeated_);
    at.set_step(at.step() - repeated_);
    if (at.has_epoch() && at.batches() < repeated_) {
      if (at.batches() + at.last_epoch_batches() < repeated_) {
        fail(
            "{} has an open window of gradient merge that spans several epochs, which only its own "
            "layout and strategy can take over",
            place);
      }
      at.set_epoch(at.epoch() - 1);
      at.set_batches(at.batches() + at.last_epoch_batches());
      at.clear_last_epoch_batches();
    }
    at.set_batches(std::max<std::int64_t>(at.batches() - repeated_, 0));
    loaded.notes += fmt::format(
        "\nthe {} step(s) of its open window of gradient merge are taken again", repeated_);
  } else if (loaded.droppedSteps > 0) {
    loaded.notes += fmt::format("\nthe {} step(s) of its open window of gradient merge are dropped",
                                loaded.droppedSteps);
  }
  position_ = at;
  restored_ = {at, "resumed from " + place + loaded.notes, std::move(loaded.files)};
}

void Checkpoints::beginSave(std::int64_t step) {
  runtime::Cluster &cluster = membership_.cluster();
  auto saving = std::make_unique<runtime::SaveInProgress>();
  auto write = [this, step, &cluster, before = last_, position = position_,
                saving = std::move(saving), snapshot = Snapshot(holder_, cluster)]() mutable {
    // The future outlives this call, so the lambda must not keep `saving`.
    const auto untilDone = std::move(saving);
    bool isWriting = false;
    try {
      store_->requireClaimedBy(job_, /*renews=*/true);
      isWriting = true;
      Shard own = Snapshot(std::move(snapshot)).write(*store_, step, [&] { cluster.check(); });
      isWriting = false;
      if (!holder_.self.server) *own.mutable_position() = position;
      complete(step, own);
    } catch (const std::exception &error) {
      last_ = before;
      cluster.check();
      const std::string reason =
          fmt::format("cannot save {}: {}", store_->locate(step), error.what());
      // A process that is alone can go on, and try again.
      if (!membership_.isAlone()) cluster.abort(reason);
      if (membership_.isAlone() && isWriting) store_->remove(step);
      throw Error(reason);
    }
  };
  last_ = step;
  writing_ = std::async(std::launch::async, std::move(write));
}

void Checkpoints::complete(std::int64_t step, const Shard &own) {
  const auto share = [&](std::string_view topic, std::string value) {
    return membership_.cluster().share(topic, Audience::Everyone, std::move(value),
                                       /*inBackground=*/true);
  };
  Manifest manifest;
  manifest.set_step(step);
  manifest.set_fingerprint(holder_.job.fingerprint());
  manifest.set_async(holder_.job.has_async());
  if (holder_.job.has_mesh()) *manifest.mutable_mesh() = holder_.job.mesh();
  for (const Share &shard : share("checkpoint/shards", own.SerializeAsString())) {
    if (!manifest.add_shards()->ParseFromString(shard.value))
      fail("{} has described its shard in a way that cannot be read", shard.from.str());
  }
  if (!manifest.shards(0).is_base()) {
    fmt::print(stderr, "fleet: {} stays incomplete, since a trainer was lost\n",
               store_->locate(step));
    return;
  }
  if (store_->claim(job_)) {
    store_->requireClaimedBy(job_, /*renews=*/false);
    const std::string text = printManifest(manifest);
    store_->write(step, kManifestFile,
                  [&](const ByteSink &sink) { sink(std::as_bytes(std::span(text))); });
    try {
      prune();
    } catch (const Error &error) {
      fmt::print(stderr, "warning: an old checkpoint stays: {}\n", error.what());
    }
  }
  share("checkpoint/complete", "");
}

void Checkpoints::prune() {
  const std::map<std::int64_t, bool> steps = store_->list();
  int kept = 0;
  for (const auto &[step, isComplete] : steps | std::views::reverse) {
    if (!isComplete || ++kept > options_.keep) store_->remove(step);
  }
}

}  // namespace fleet::checkpoint
