// A server's answers to a trainer, over a real connection.

#include "runtime/server/server.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include "runtime/cpu/executable.h"
#include "runtime/server/server_client.h"
#include "tests/runtime/distributed/test_job.h"

namespace fleet::runtime {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

template <typename Proto>
Proto parse(const std::string &text) {
  Proto proto;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &proto)) << text;
  return proto;
}

MessageView messageOf(const std::string &header) { return {parse<protocol::Header>(header)}; }

/// Runs a server and a trainer, of which an error fails the job. Returns the errors of both.
std::vector<std::string> runPair(const std::function<void(Cluster &, const RoleMaker &)> &body) {
  return TestJob(1, 1).run([&](Cluster &cluster, const RoleMaker &role) {
    try {
      body(cluster, role);
    } catch (const Error &error) {
      cluster.abort(error.what());
      throw;
    }
  });
}

/// Runs `trainer` beside a server that has the dense `w` and rows 4 to 6 of the table `e`.
std::vector<std::string> withServer(const std::string &mode,
                                    const std::function<void(Cluster &)> &trainer,
                                    const std::string &replyText = "") {
  const auto job = parse<plan::Job>(
      "trainers: 1 servers: 1 blocks { variable: 'w' name: 'w' end: 2 width: 1 }"
      "blocks { variable: 'e' name: 'e.block1' begin: 4 end: 7 width: 2 kind: ROWS }" +
      mode);
  return runPair([&](Cluster &cluster, const RoleMaker &role) {
    if (role.is_worker()) return trainer(cluster);
    Scope scope;
    scope.var("w", DType::Float32, {2}).set(Tensor({2}, std::vector<float>{1, 2}));
    scope.var("e.block1", DType::Float32, {3, 2})
        .set(Tensor({3, 2}, std::vector<float>{40, 41, 50, 51, 60, 61}));
    CpuExecutable main({}, scope, 1);
    CpuExecutable reply(parse<plan::Function>(replyText), scope, 1);
    Server(cluster, job, 0, scope, {}).serve(main, reply, nullptr);
  });
}

std::vector<float> floatsOf(const Message &message, std::uint32_t part) {
  const std::span values = arrayOf<float>(message, part, "values");
  return {values.begin(), values.end()};
}

TEST(Server, FindsPartsByTheHeaderAndNotByTheirPlaces) {
  const auto trainer = [](Cluster &cluster) {
    const std::vector<float> unused = {0.5F, 0.25F};
    const std::vector<std::int64_t> ids = {6, 4};
    MessageView lookup = messageOf("request { table { table: 'e' lookup { ids_part: 1 } } }");
    lookup.attach(unused);
    lookup.attach(ids);
    const Message reply = ServerClient(cluster).call(0, lookup);
    EXPECT_THAT(floatsOf(reply, reply.header.reply().values_part()), ElementsAre(60, 61, 40, 41));
  };
  EXPECT_THAT(withServer("async {}", trainer), Each(""));
}

TEST(Server, AnswersAClockWithWhatItsReplySends) {
  const auto answerOf = [](const std::string &reply) {
    Message answer;
    const auto trainer = [&](Cluster &cluster) {
      cluster.send(0, messageOf("clock {} stamp { clock: 3 }"));
      cluster.receive(0, answer);
    };
    EXPECT_THAT(withServer("async {}", trainer, reply), Each(""));
    EXPECT_EQ(answer.header.applied().lowest_clock(), 3);
    return answer;
  };
  EXPECT_TRUE(answerOf("").header.has_clock());
  const Message values = answerOf(
      "buffers { bytes { terms { factor: 8 } } variable { name: 'w' shape: 2 } }"
      "steps { inputs { shape { terms { factor: 2 } } } send { tag: 'w' end: 1 } }");
  EXPECT_EQ(values.header.operands().tag(), "w");
  EXPECT_THAT(floatsOf(values, 0), ElementsAre(1, 2));
}

TEST(Server, RefusesAMalformedMessageWithItsCause) {
  struct Case {
    std::string mode, header, cause;
  };
  const std::string async = "async {}";
  // Each message has one part, of 12 bytes.
  for (const Case &each : std::vector<Case>{
           {"", "", "an envelope is of no known kind"},
           {"", "lost {}", "an envelope is of no known kind"},
           {"", "request {}", "a request is of no known kind"},
           {"", "request { table { table: 'e' } }", "a request for 'e' is of no known kind"},
           {"", "request { table { table: 'x' list_ids {} } }", "this server has no part of 'x'"},
           {"", "request { table { table: 'e' lookup { ids_part: 1 } } }",
            "a request for 'e' lacks its ids"},
           {"", "request { table { table: 'e' lookup {} } }",
            "the ids of a request for 'e' have 12 bytes, not a multiple of 8"},
           {"", "request { variable { name: 'w' assign {} } }",
            "the values of a request for 'w' have 12 bytes, not 8"},
           {"", "request { variable { name: 'w' read_elements { first: 1 count: 2 } } }",
            "elements that 'w' does not have"},
           {"", "checkpoint { kind: 9 }", "an order for checkpoints is of no known kind"},
           {"", "step { samples: -1 }", "a step cannot have -1 samples"},
           {"", "reply {}", "the start of a step from the first trainer, but it sent a reply"},
           {async, "step {}", "an asynchronous server cannot take the start of a step"},
           {async, "clock {}", "a clock came without a stamp"},
           {async, "clock {} stamp { clock: -1 }", "a clock came with the clock -1"},
       }) {
    const auto trainer = [&](Cluster &cluster) {
      const std::array<float, 3> part{};
      MessageView message = messageOf(each.header);
      message.attach(part);
      cluster.send(0, message);
      Message never;
      cluster.receive(0, never);
    };
    EXPECT_THAT(withServer(each.mode, trainer), Each(HasSubstr(each.cause))) << each.header;
  }
}

TEST(StepCounter, NamesOnlyTheStepOfTheProcessThatFailed) {
  const auto body = [](Cluster &cluster, const RoleMaker &role) {
    StepCounter steps;
    steps.resumeAt(role.is_server() ? 1 : 6);
    steps.run([&] {
      if (role.is_server()) fail("no step 2: here");
      Message never;
      cluster.receive(0, never);
    });
  };
  EXPECT_THAT(runPair(body),
              ElementsAre("step 2: no step 2: here", "server 0 failed: step 2: no step 2: here"));
}

TEST(StepCounter, NamesItsOwnStepIfAPeerIsGoneWithoutAnError) {
  const auto body = [](Cluster &cluster, const RoleMaker &role) {
    Message never;
    if (role.is_worker()) StepCounter().run([&] { cluster.receive(0, never); });
  };
  EXPECT_THAT(runPair(body),
              testing::Contains(testing::StartsWith("step 1: server 0 has finished")));
}

}  // namespace
}  // namespace fleet::runtime
