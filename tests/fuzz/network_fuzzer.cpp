// What a server does with the frames of its connections: StreamConnector, Channel, Coordinator,
// ControlClient and Links. Each part of an input is an Action, a caller's number, and bytes.

#include <array>
#include <cstdlib>
#include <optional>

#include "runtime/distributed/connections/envelope.h"
#include "runtime/distributed/control/control_client.h"
#include "runtime/distributed/control/coordinator.h"
#include "runtime/distributed/links.h"
#include "tests/fuzz/fuzz.h"
#include "tests/runtime/distributed/fake_connection.h"

namespace fleet::fuzz {
namespace {

using namespace runtime;

constexpr int kTrainers = 2;
constexpr int kCallers = 8;
constexpr std::size_t kMaxBytes = std::size_t{1} << 20;
constexpr std::size_t kMaxActions = 200;

enum class Action : std::uint8_t {
  Connect,  ///< Replaces the caller's connection with one on which nothing has been said.
  Greet,    ///< The same, and asks for a challenge.
  Prove,    ///< Signs the bytes as a claim, with the job's token.
  Forge,    ///< The same with another token.
  Raw,      ///< Sends the bytes as a frame of the connection.
  Frame,    ///< Sends them as a frame of the stream.
  Sealed,   ///< The same after their length, as a Request or an Envelope.
  Join,     ///< Sends the hello of the caller's trainer.
  Drop,
  Tick,    ///< Lets a tick pass for each byte.
  Answer,  ///< The server takes a message and sends it back.
  Notice,  ///< The server's control client gets the bytes as a frame of its connection.
  Count,
};

/// Even callers use the control service, and odd ones send messages. Some are not in the job.
Service serviceOf(int caller) { return caller % 2 == 0 ? Service::Control : Service::Messages; }
ProcessId processOf(int caller) { return {.index = (caller / 2) % (kTrainers + 1)}; }

wire::Hello helloOf(ProcessId id) {
  wire::Hello hello;
  *hello.mutable_process() = toWire(id);
  hello.set_trainer_count(kTrainers);
  hello.set_server_count(1);
  hello.add_endpoints("127.0.0.1:1");
  return hello;
}

/// A channel blames any exception on the peer, which would hide a finding.
template <typename Argument>
void allowOnlyErrors(std::function<void(Argument)> &callback) {
  if (!callback) return;
  callback = [inner = callback](Argument argument) {
    try {
      inner(argument);
    } catch (const Error &) {
      throw;
    } catch (...) {
      std::terminate();
    }
  };
}

/// Server 0 of a job, and those who call it.
class Scene {
 public:
  Scene() {
    connector_.onCall(std::bind_front(&Scene::accept, this));
    served_->handler = connector_.answer(Service::Control, served_);
    isProving_ = true;
    relay();
    isProving_ = false;
  }

  void play(Action action, int number, std::string_view bytes) {
    std::optional<FakeCaller> &caller = callers_.at(number);
    if (!caller || action == Action::Connect || action == Action::Greet) {
      caller.emplace(connector_, serviceOf(number));
    }
    isProving_ = action == Action::Prove;
    act(action, *caller, processOf(number), bytes);
    isProving_ = false;
    relay();
  }

  [[nodiscard]] int answers() const { return answers_; }
  void check() { control_.monitor().check(); }

 private:
  void act(Action action, FakeCaller &caller, ProcessId id, std::string_view bytes) {
    const auto size = static_cast<std::uint32_t>(bytes.size());
    wire::Request request;
    switch (action) {
      case Action::Greet:
        caller.greet(id);
        break;
      case Action::Prove:
      case Action::Forge:
        caller.prove(action == Action::Prove ? "key" : "other", std::string(bytes));
        break;
      case Action::Raw:
        caller.ask(bytes);
        break;
      case Action::Frame:
        caller.ask(FakeCaller::piece(bytes));
        break;
      case Action::Sealed:
        caller.ask(
            FakeCaller::piece({reinterpret_cast<const char *>(&size), sizeof size}).append(bytes));
        break;
      case Action::Join:
        *request.mutable_hello() = helloOf(id);
        caller.ask(FakeCaller::piece(seal(request)));
        break;
      case Action::Drop:
        caller.connection->drop();
        break;
      case Action::Tick:
        for (std::size_t i = 0; i < std::min<std::size_t>(bytes.size(), 64); ++i) tick();
        break;
      case Action::Answer:
        answer();
        break;
      case Action::Notice:
        dialled_->deliver(bytes);
        break;
      case Action::Connect:
      case Action::Count:
        break;
    }
  }

  Stream::Handler accept(Service service, ProcessId peer, const std::shared_ptr<Stream> &stream) {
    if (!isProving_) std::abort();  // A stream has opened without the token.
    Stream::Handler handler = service == Service::Control ? coordinator_.accept(peer, stream)
                                                          : links_.accept(peer.index, stream);
    allowOnlyErrors(handler.onFrame);
    allowOnlyErrors(handler.onPiece);
    return handler;
  }

  /// Only the first call gets through.
  std::shared_ptr<Connection> dial(Connection::Handler handler) {
    auto connection = std::make_shared<FakeConnection>();
    connection->handler = std::move(handler);
    if (!dialled_) dialled_ = connection;
    return connection;
  }

  /// Carries the frames between the server's control client and its coordinator.
  void relay() {
    while (!dialled_->written.empty() || !served_->written.empty()) {
      for (const std::string &frame : std::exchange(dialled_->written, {})) served_->deliver(frame);
      for (const std::string &frame : std::exchange(served_->written, {})) dialled_->deliver(frame);
    }
  }

  void tick() {
    connector_.tick();
    coordinator_.tick();
    control_.tick();
    relay();
  }

  void answer() {
    const auto peer = links_.poll([](int, std::size_t, const Message &) { return true; }, message_);
    if (!peer) return;
    std::size_t size = 0;
    for (const std::string &part : message_.parts) size += part.size();
    require(size <= kMaxBytes, "a message is within the limit");
    links_.send(*peer, viewOf(message_));
    ++answers_;
  }

  static constexpr ProcessId kSelf{.server = true};
  const ClusterOptions options_{.startTimeout = std::chrono::seconds(8),
                                .silenceTimeout = std::chrono::seconds(2),
                                .maxLostTrainers = 1,
                                .maxMessageBytes = kMaxBytes};
  std::shared_ptr<FakeConnection> dialled_;
  std::shared_ptr<FakeConnection> served_ = std::make_shared<FakeConnection>();
  StreamConnector connector_{{.self = kSelf, .token = "key", .maxBacklog = kMaxBytes},
                             [this](const Endpoint &, Service, Connection::Handler handler) {
                               return dial(std::move(handler));
                             }};
  ControlClient control_{connector_, helloOf(kSelf), options_};
  Coordinator coordinator_{helloOf(kSelf), options_, control_.monitor(), connector_};
  Links links_{control_, kTrainers, kMaxBytes};
  std::array<std::optional<FakeCaller>, kCallers> callers_;
  Message message_;
  int answers_ = 0;
  bool isProving_ = false;
};

void play(Scene &scene, std::string_view bytes) {
  for (std::size_t count = 0; !bytes.empty() && count < kMaxActions; ++count) {
    const std::string_view part = takePart(bytes);
    if (part.size() < 2) continue;
    const auto action = static_cast<std::uint8_t>(part[0]) % static_cast<int>(Action::Count);
    scene.play(static_cast<Action>(action), static_cast<std::uint8_t>(part[1]) % kCallers,
               part.substr(2));
  }
}

std::string step(Action action, int caller, const std::string &bytes = "") {
  return std::string{static_cast<char>(action), static_cast<char>(caller)} + bytes;
}

template <typename Fill>
std::string request(int caller, Fill fill) {
  wire::Request made;
  fill(made);
  return step(Action::Sealed, caller, made.SerializeAsString());
}

/// Both trainers join and connect.
std::string opening() {
  std::vector<std::string> steps;
  for (int caller = 0; caller < 2 * kTrainers; ++caller) {
    steps.push_back(step(Action::Greet, caller));
    steps.push_back(step(Action::Prove, caller, FakeCaller::claim(std::to_string(caller))));
    if (serviceOf(caller) == Service::Control) steps.push_back(step(Action::Join, caller));
  }
  return join(steps);
}

/// A message whose connection drops halfway.
std::string messages() {
  wire::Envelope header;
  header.mutable_start()->mutable_header()->mutable_operands()->set_tag("step");
  header.mutable_start()->add_part_sizes(3);
  header.mutable_start()->add_part_sizes(4);
  wire::Envelope goodbye;
  goodbye.mutable_goodbye();
  return join({opening(), step(Action::Frame, 1, seal(header) + "ab"), step(Action::Drop, 1),
               step(Action::Greet, 1), step(Action::Prove, 1, FakeCaller::claim("1", true)),
               step(Action::Raw, 1, FakeCaller::piece("cd", 0, Channel::Kind::Piece)),
               step(Action::Frame, 1, "efg"), step(Action::Answer, 1),
               step(Action::Sealed, 1, goodbye.SerializeAsString())});
}

}  // namespace

void run(std::string_view bytes) {
  Scene scene;
  play(scene, bytes);
}

std::vector<std::string> seeds() {
  Scene scene;
  play(scene, messages());
  scene.check();
  require(scene.answers() == 1, "the seeds reach the server's messages");

  const auto both = [](auto fill) { return join({request(0, fill), request(2, fill)}); };
  const std::string second = step(Action::Tick, 0, "12345");
  wire::Request stranger;
  stranger.mutable_hello()->set_version(kWireVersion + 1);
  wire::Notice loss;
  loss.mutable_loss()->set_trainer(1);
  return {
      messages(),
      join({step(Action::Raw, 0, stranger.SerializeAsString()), step(Action::Greet, 1),
            step(Action::Forge, 1, FakeCaller::claim("1")), second}),
      join({opening(), request(0, [](auto &made) { made.set_get("k"); }),
            request(2, [](auto &made) { made.mutable_put()->set_key("k"); }),
            both([](auto &made) { made.mutable_share()->set_name("t"); }),
            both([](auto &made) { made.mutable_arrive(); }),
            both([](auto &made) { made.mutable_interrupt(); }),
            both([](auto &made) { made.mutable_finish(); }), second}),
      join({opening(), both([](auto &made) { made.set_tolerate_loss(true); }),
            step(Action::Drop, 2), second, step(Action::Answer, 0), step(Action::Greet, 2),
            step(Action::Prove, 2, FakeCaller::claim("new")), step(Action::Join, 2)}),
      join({opening(), both([](auto &made) { made.mutable_heartbeat()->set_awaited("x"); }),
            request(0, [](auto &made) { made.mutable_lost()->set_index(1); }), second,
            request(2, [](auto &made) { made.set_abort("no"); })}),
      join({opening(), step(Action::Notice, 0, FakeCaller::piece(loss.SerializeAsString(), 1))}),
  };
}

}  // namespace fleet::fuzz
