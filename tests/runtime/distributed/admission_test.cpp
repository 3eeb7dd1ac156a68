#include "runtime/distributed/connections/admission.h"

#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>

#include <filesystem>
#include <future>
#include <thread>

#include "runtime/base/fail.h"
#include "runtime/distributed/cluster/ring.h"
#include "runtime/distributed/roles/endpoint.h"
#include "tests/runtime/distributed/test_job.h"

namespace fleet::runtime {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::ThrowsMessage;

void goOn() {}

Endpoint endpointOf(const MemberListener &listener) {
  return Endpoint::parse(listener.invitation().substr(0, listener.invitation().find(' ')));
}

Descriptor sendTo(const Endpoint &endpoint, const std::string &bytes) {
  Descriptor socket = connectTo(endpoint);
  send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return socket;
}

/// Waits for a byte, or for the end of the connection.
bool getsAByte(const Descriptor &socket) {
  char byte = 0;
  return recv(socket.get(), &byte, 1, 0) > 0;
}

TEST(Admission, StrangersGetNothingAndTakeNoPlace) {
  auto listener = std::make_optional<MemberListener>("127.0.0.1", "token");
  std::vector<Descriptor> strangers;
  const std::string rankOne("\1\0\0\0", 4);
  for (const std::string &bytes : {std::string(), rankOne, rankOne + std::string(999, 'x')}) {
    for (int copy = 0; copy < 40; ++copy) strangers.push_back(sendTo(endpointOf(*listener), bytes));
  }
  auto call = std::async(callMember, listener->invitation(), 1, "token", goOn);
  const std::map<int, Descriptor> members = listener->admit(1, 2, goOn);
  listener.reset();
  ASSERT_EQ(send(members.at(1).get(), "w", 1, 0), 1);
  EXPECT_TRUE(getsAByte(call.get().value()));
  EXPECT_EQ(std::ranges::count_if(strangers, getsAByte), 0);
}

TEST(Admission, NeedsTheTokenTheInvitationAndAFreeRank) {
  MemberListener listener("127.0.0.1", "token");
  const std::string invitation = listener.invitation();
  auto admitted = std::async([&] { return listener.admit(1, 3, goOn); });
  const std::optional<Descriptor> first = callMember(invitation, 1, "token", goOn);
  ASSERT_TRUE(first);
  for (const auto &[text, rank, token] :
       {std::tuple(invitation, 2, "other"), std::tuple(invitation + "?", 2, "token"),
        std::tuple(invitation, 1, "token"), std::tuple(invitation, 3, "token")}) {
    // A call that is admitted needs two checks, or one more for each tick that it waits.
    const Check giveUp = [checks = 0]() mutable {
      if (++checks > 2) fail("not admitted");
    };
    EXPECT_THAT([&] { return callMember(text, rank, token, giveUp); },
                ThrowsMessage<Error>("not admitted"));
  }
  EXPECT_TRUE(callMember(invitation, 2, "token", goOn));
  EXPECT_EQ(admitted.get().size(), 2);
}

TEST(Admission, ACallerRefusesAListenerWithoutTheToken) {
  const Descriptor impostor = listenOnFreePort("127.0.0.1");
  std::optional<Descriptor> answered;
  const Check answer = [&] {
    const int socket = accept(impostor.get(), nullptr, nullptr);
    if (socket >= 0) send(answered.emplace(socket).get(), std::string(32, 'x').data(), 32, 0);
  };
  const std::string invitation = localEndpointOf(impostor.get()).str() + " nonce";
  EXPECT_THAT([&] { return callMember(invitation, 1, "token", answer); },
              ThrowsMessage<Error>(HasSubstr("does not know FLEET_JOB_TOKEN")));
}

/// The ports on which this process listens at `host`. Their owners may close them at any time.
std::vector<Endpoint> ownListeners(const std::string &host) {
  std::vector<Endpoint> found;
  for (const auto &entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int socket = std::stoi(entry.path().filename());
    int listens = 0;
    socklen_t size = sizeof listens;
    getsockopt(socket, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size);
    sockaddr_in local{};
    size = sizeof local;
    if (listens != 0 && getsockname(socket, reinterpret_cast<sockaddr *>(&local), &size) == 0 &&
        local.sin_addr.s_addr == inet_addr(host.c_str()))
      found.push_back({host, ntohs(local.sin_port)});
  }
  return found;
}

TEST(Admission, StrayCallsDoNotDisturbGroupsAndRings) {
  const std::string host = "127.0.0.77";
  TestJob job(1, 3, Transport::Tcp);
  for (int trainer = 0; trainer < 3; ++trainer) {
    job.members[1 + trainer].role =
        UserDefinedRoleMaker({.current_id = trainer,
                              .server_endpoints = job.endpoints,
                              .worker_endpoints = {host + ":1", host + ":2", host + ":3"}});
  }
  std::atomic<int> calls = 0;
  const std::jthread stranger([&](const std::stop_token &stop) {
    while (!stop.stop_requested()) {
      for (const Endpoint &endpoint : ownListeners(host)) {
        const Descriptor socket = sendTo(endpoint, std::string(64, '\xff'));
        if (socket.get() < 0) continue;
        EXPECT_FALSE(getsAByte(socket));
        ++calls;
      }
    }
  });
  const auto body = [&](Cluster &cluster, const RoleMaker &role) {
    for (unsigned number = 1; role.is_worker() && number <= 10; ++number) {
      cluster.openRing(number, {0, 1, 2});
      float value = 1;
      cluster.ring(number)->group().allReduce({&value, 1}, Reduction::Sum);
      EXPECT_EQ(value, 3);
    }
  };
  while (calls < 10) ASSERT_THAT(job.run(body), Each(""));
}

}  // namespace
}  // namespace fleet::runtime
