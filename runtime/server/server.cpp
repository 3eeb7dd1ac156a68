#include "runtime/server/server.h"

#include "runtime/core/arena.h"
#include "runtime/plan/names.h"
#include "runtime/server/direct_messenger.h"

namespace fleet::runtime {
namespace {

constexpr std::int64_t kMostSamples = std::int64_t{1} << 36;

/// The clock of a lost trainer, for whom nobody waits.
constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max() / 2;

/// Throws unless the message is one that an asynchronous trainer stamps, and has a valid stamp.
const protocol::Stamp &stampOf(const Message &message) {
  const protocol::Header &header = message.header;
  if (!header.has_operands() && !header.has_clock())
    fail("an asynchronous server cannot take {}", describe(header));
  if (!header.has_stamp()) fail("{} came without a stamp", describe(header));
  if (header.stamp().clock() < 0 || header.stamp().clock() >= kNever)
    fail("{} came with the clock {}", describe(header), header.stamp().clock());
  return header.stamp();
}

}  // namespace

Server::Server(Cluster &cluster, const plan::Job &job, int rank, const Scope &scope,
               ServerOptions options)
    : cluster_(cluster),
      job_(job),
      options_(std::move(options)),
      requests_(cluster, job, rank, scope, options_),
      inbox_(cluster, job, requests_),
      stepsFeed_(DType::Int64, {}),
      senderFeed_(DType::Int64, {1}),
      clocks_(job.trainers()) {}

Peers Server::peers() {
  return {.cluster = &cluster_, .group = &cluster_.group(), .messenger = &inbox_};
}

void Server::serve(Executable &main, Executable &reply, profile::Profiler *profiler) {
  profiler_ = profiler;
  requests_.setProfiler(profiler);
  if (job_.has_async()) {
    serveAsynchronously(main, reply);
  } else {
    serveSynchronously(main);
  }
}

void Server::update(Executable &main, std::int64_t samples) {
  if (samples < 0 || samples > kMostSamples) fail("a step cannot have {} samples", samples);
  if (std::int64_t &most = mostSamples_[&main]; samples > most) {
    const std::size_t least = layOutArena(main.function(), {}).bytes;
    const std::size_t bytes = layOutArena(main.function(), {.globalBatch = samples}).bytes;
    requireRoom(bytes - std::min(bytes, least), options_.mostBytes);
    most = samples;
  }
  const profile::Track::Span step = profile::Profiler::beginStep(profiler_);
  main.check(feeds_);
  steps_.run([&] {
    main.load(feeds_, {.globalBatch = samples}, 0);
    main.run(peers());
  });
}

void Server::serveSynchronously(Executable &main) {
  while (true) {
    inbox_.releaseAll();
    const protocol::Header &header = inbox_.awaitFrom(0).header;
    if (header.has_end_of_steps()) break;
    if (!header.has_step())
      fail("expected the start of a step from the first trainer, but it sent {}", describe(header));
    const std::size_t program = header.step().program();
    if (program > laterPrograms_.size()) fail("the job has no program {}", program);
    update(program == 0 ? main : *laterPrograms_[program - 1], header.step().samples());
  }
  // The trainers may still save or test.
  Message message;
  while (const auto trainer = inbox_.awaitAny([](const Message &) { return true; }, message)) {
    if (!message.header.has_lost())
      fail("trainer {} sent {} after the last step", *trainer, describe(message.header));
  }
}

void Server::serveAsynchronously(Executable &main, Executable &reply) {
  for (const plan::Port &feed : main.function().feeds())
    feeds_.push_back(feed.name() == plan::kStepsFeed ? &stepsFeed_ : &senderFeed_);
  replyFeeds_.assign(reply.function().feeds_size(), &senderFeed_);
  reply.check(replyFeeds_);

  const std::int64_t bound = job_.async().max_staleness();
  // The trainer that is furthest behind is always due, so some trainer can always go on.
  const ServerInbox::IsDue isDue = [&](const Message &message) {
    return bound == 0 || message.header.has_clock() || message.header.has_lost() ||
           stampOf(message).clock() <= lowestClock_ + bound;
  };
  Message message;
  std::map<int, Message> round;  // The updates that wait for their turn in a fixed order.
  while (const std::optional<int> trainer = inbox_.awaitAny(isDue, message)) {
    if (message.header.has_lost()) {
      setClock(*trainer, kNever);
    } else if (options_.fixedOrder && !message.header.has_clock()) {
      std::swap(round[*trainer], message);
      inbox_.hold(*trainer);
    } else {
      apply(main, reply, *trainer, message);
    }
    if (round.empty() || !isRoundComplete()) continue;
    inbox_.releaseAll();
    for (auto &[sender, waiting] : round) apply(main, reply, sender, waiting);
    round.clear();
  }
}

void Server::apply(Executable &main, Executable &reply, int trainer, Message &message) {
  const protocol::Stamp &stamp = stampOf(message);
  senderFeed_.values<std::int64_t>()[0] = trainer;
  if (message.header.has_operands()) {
    stepsFeed_.values<std::int64_t>()[0] = stamp.steps();
    inbox_.deliver(trainer, message);
    update(main, stamp.samples());
  }
  setClock(trainer, stamp.clock());
  answer(reply, trainer);
}

void Server::answer(Executable &reply, int trainer) {
  bool hasAnswered = false;
  const auto transmit = [&](MessageView message) {
    message.header.mutable_applied()->set_lowest_clock(lowestClock_);
    cluster_.send(trainer, message);
    hasAnswered = true;
  };
  const auto send = [&](int peer, std::string_view tag, std::span<const MessagePart> parts) {
    if (peer == trainer) transmit(operandsMessage(tag, parts));
  };
  DirectMessenger messenger(job_, std::cref(send));
  reply.load(replyFeeds_, {}, 0);
  reply.run({.messenger = &messenger});
  if (hasAnswered) return;
  MessageView clock;
  clock.header.mutable_clock();
  transmit(std::move(clock));
}

void Server::setClock(int trainer, std::int64_t clock) {
  clocks_[trainer] = clock;
  lowestClock_ = std::ranges::min(clocks_);
}

bool Server::isRoundComplete() const {
  for (int trainer = 0; trainer < job_.trainers(); ++trainer) {
    if (clocks_[trainer] == lowestClock_ && !inbox_.isHeld(trainer)) return false;
  }
  return true;
}

}  // namespace fleet::runtime
