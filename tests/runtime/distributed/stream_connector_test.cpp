#include <gmock/gmock.h>

#include <list>

#include "tests/runtime/distributed/fake_connection.h"

namespace fleet::runtime {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr ProcessId kTrainer{.index = 1};

/// Server 0, which notes what its streams are told.
class Listener : public testing::Test {
 protected:
  Listener() {
    connector.onCall([this](Service, ProcessId, const std::shared_ptr<Stream> &opened) {
      stream = opened;
      events.emplace_back("opened");
      return Stream::Handler{.onFrame = [this](Frame &frame) { events.push_back(frame.take()); },
                             .onError = [this](const std::string &why) { events.push_back(why); },
                             .onClose = [this] { events.emplace_back("closed"); }};
    });
  }

  FakeCaller call() {
    FakeCaller caller(connector, Service::Messages);
    caller.greet(kTrainer);
    return caller;
  }

  FakeCaller open() {
    FakeCaller caller = call();
    EXPECT_TRUE(caller.prove("key", FakeCaller::claim("s")).has_welcome());
    return caller;
  }

  void pass(std::chrono::milliseconds time) {
    for (; time.count() > 0; time -= kTick) connector.tick();
  }

  StreamConnector connector{{.self = {.server = true}, .token = "key", .maxBacklog = 1 << 20},
                            nullptr};
  std::shared_ptr<Stream> stream;
  std::vector<std::string> events;
};

TEST_F(Listener, RefusesAnotherWireVersion) {
  FakeCaller caller(connector, Service::Control);
  EXPECT_THAT(caller.greet(kTrainer, 99).failure(),
              HasSubstr("different wire versions: trainer 1 has 99, but server 0 has"));
  caller.prove("key", FakeCaller::claim("s"));
  EXPECT_THAT(events, ElementsAre());
}

TEST_F(Listener, RefusesTheProofOfAnotherConnection) {
  const std::string proof = call().proof("key", FakeCaller::claim("s"));
  EXPECT_THAT(call().ask(proof).failure(), HasSubstr("FLEET_JOB_TOKEN"));
  EXPECT_THAT(events, ElementsAre());
}

TEST_F(Listener, LimitsStrangersInNumberAndTime) {
  const FakeCaller member = open();
  std::list<FakeCaller> strangers;
  while (strangers.size() <= StreamConnector::kMaxUnauthenticated) strangers.push_back(call());
  EXPECT_TRUE(strangers.front().connection->closed);
  EXPECT_FALSE(strangers.back().connection->closed);
  pass(StreamConnector::kHandshakeTime);
  EXPECT_TRUE(strangers.back().connection->closed);
  EXPECT_FALSE(member.connection->closed);
}

TEST_F(Listener, RepeatsOnlyWhatTheCallerLacks) {
  const FakeCaller first = open();
  first.ask(FakeCaller::piece("in"));
  stream->write("a");
  stream->write("b");
  first.connection->drop();
  stream->write("c");

  FakeCaller second = call();
  EXPECT_EQ(second.prove("key", FakeCaller::claim("s", true, 1)).welcome().received(), 1);
  EXPECT_THAT(second.connection->written,
              ElementsAre(testing::_, FakeCaller::piece("b", 1), FakeCaller::piece("c", 1)));
  pass(std::chrono::seconds(2));
  EXPECT_THAT(events, ElementsAre("opened", "in"));
}

TEST_F(Listener, IgnoresAProofThatALaterConnectionHasOvertaken) {
  open();
  stream->write("a");
  FakeCaller slow = call();
  FakeCaller quick = call();
  quick.prove("key", FakeCaller::claim("s", true, 1));
  EXPECT_TRUE(slow.prove("key", FakeCaller::claim("s", true, 0)).has_failure());
  quick.ask(FakeCaller::piece("in", 1));
  EXPECT_THAT(events, ElementsAre("opened", "in"));
}

TEST_F(Listener, EndsAStreamThatDoesNotResumeInTime) {
  open().connection->drop();
  pass(std::chrono::seconds(1));
  EXPECT_TRUE(call().prove("key", FakeCaller::claim("s", true)).has_failure());
  EXPECT_THAT(events, ElementsAre("opened", "closed"));
}

TEST_F(Listener, LimitsAnswersThatAreNotRead) {
  for (const std::uint64_t confirmed : {0, 20}) {
    events.clear();
    const FakeCaller caller = open();
    stream->write(std::string(20 * Channel::kPieceSize, 'x'));
    caller.connection->deliver(FakeCaller::piece("more", confirmed));
    EXPECT_THAT(events, ElementsAre("opened", HasSubstr("FLEET_MAX_MESSAGE_MB=1"), "closed"));
    connector.tick();
  }
}

}  // namespace
}  // namespace fleet::runtime
