// A server's handlers, given any messages of two trainers. Its plan has no generated kernels.

#include "runtime/server/server.h"

#include "runtime/core/arena.h"
#include "runtime/cpu/steps.h"
#include "runtime/tables/hash_table.h"
#include "tests/fuzz/fakes.h"

namespace fleet::fuzz {
namespace {

namespace protocol = runtime::protocol;
using Verb = runtime::Shelf::Verb;

constexpr int kTrainers = 2;
constexpr std::size_t kMostBytes = 4 << 10;
constexpr std::string_view kGradients = "gradients";
constexpr std::array kTags{
    kGradients,         protocol::kStep,   protocol::kRows[1], protocol::kIds,    protocol::kSize,
    protocol::kRows[2], protocol::kShelf,  protocol::kOrder,   protocol::kDeltas, protocol::kClock,
    protocol::kReply,   runtime::kLostTag, protocol::kProfile, protocol::kRows[0]};

/// Takes a dense and a sparse gradient, stores the latter's rows, and sends those and the former.
plan::Function makeMain(bool isAsync) {
  const auto extent = [](int factor, bool isJoined) {
    return fmt::format("{{ terms {{ factor: {} {} }} }}", factor,
                       isJoined ? "dims: GLOBAL_BATCH" : "");
  };
  const auto ids = [&](int buffer) {
    return fmt::format("{{ buffer: {} dtype: INT64 shape {} }}", buffer, extent(1, true));
  };
  const auto floats = [&](int buffer) {
    return fmt::format("{{ buffer: {} shape {} }}", buffer, extent(2, buffer > 0));
  };
  std::string text;
  for (int buffer = 0; buffer < 5; ++buffer)
    text += fmt::format("buffers {{ bytes {} }}", extent(8, buffer > 0));
  text += fmt::format(
      "steps {{ outputs [{0}, {1}, {2}] recv {{ tag: '{5}' end: {6} sparse {{ rows: 1 }} }} }}"
      "steps {{ inputs [{1}, {2}] outputs [{3}, {4}] merge_rows {{}} }}"
      "steps {{ inputs {3} outputs {2} lookup {{ table: 't' columns: 'm' for_update: true trains: "
      "true }} }}"
      "steps {{ inputs [{3}, {4}, {2}] store {{ table: 't' columns: ['t', 'm'] }} }}"
      "steps {{ inputs [{0}, {2}] send {{ tag: 'values' end: {7} }} }}",
      floats(0), ids(1), floats(2), ids(3), floats(4), kGradients, kTrainers,
      isAsync ? 0 : kTrainers);
  return parse<plan::Function>(text);
}

/// Runs `main` as a CpuExecutable would, without the time that that takes to start.
void update(const plan::Function &main, std::int64_t samples, Scope &scope, runtime::Post &post) {
  runtime::Placement placement{{.globalBatch = samples}};
  // Each buffer is a block of its own, for the sanitizer to guard.
  std::vector<std::vector<std::byte>> buffers;
  for (const plan::Buffer &buffer : main.buffers())
    placement.buffers.push_back(buffers.emplace_back(placement.sizes.of(buffer.bytes())).data());
  runtime::Scratch scratch;
  for (const plan::Step &step : main.steps()) {
    runtime::bindOnHost({step, placement.sizes, placement.viewsOf(step.inputs()),
                         placement.viewsOf(step.outputs()), scratch, nullptr,
                         &scope})({.post = &post});
  }
}

Scope makeScope() {
  static const auto kTable = parse<plan::MakeTable>(
      "name: 't' width: 2 admit: 2 max_bytes: 400 "
      "columns { name: 't' deviation: 1 normal: true } columns { name: 'm' deviation: 1 }");
  Scope scope;
  scope.var("w", DType::Float32, {2});
  scope.var("w.trainer_bak", DType::Float32, {kTrainers, 2});
  scope.var("e.block1", DType::Float32, {3, 2});
  scope.var("n", DType::Int64, {});
  scope.set_table("t", std::make_shared<runtime::HashTable>(kTable));
  return scope;
}

std::uint8_t takeByte(std::string_view &bytes) {
  if (bytes.empty()) return 0;
  return std::exchange(bytes, bytes.substr(1))[0];
}

/// A message is a byte each for its trainer, tag and number of parts. A part is its size and bytes.
void fill(FakeCluster &cluster, std::string_view bytes) {
  cluster.inbox.resize(kTrainers);
  while (!bytes.empty()) {
    runtime::Message &message = cluster.inbox[takeByte(bytes) % kTrainers].emplace_back();
    message.tag = kTags[takeByte(bytes) % kTags.size()];
    message.parts.resize(takeByte(bytes) % 8);
    for (std::string &part : message.parts) {
      const std::size_t size = takeByte(bytes);
      part = bytes.substr(0, size);
      bytes.remove_prefix(part.size());
    }
  }
}

/// A negative staleness makes the job synchronous.
template <int MaxStaleness>
void serve(std::string_view bytes) {
  static const plan::Function kMain = makeMain(MaxStaleness >= 0);
  static const auto kJob = parse<plan::Job>(fmt::format(
      "trainers: {} servers: 2 blocks {{ variable: 'w' name: 'w' end: 2 width: 1 }}"
      "blocks {{ variable: 'e' name: 'e.block0' server: 1 end: 4 width: 2 kind: ROWS }}"
      "blocks {{ variable: 'e' name: 'e.block1' begin: 4 end: 7 width: 2 kind: ROWS }}"
      "blocks {{ variable: 't' name: 't' width: 2 kind: HASHED }} {}",
      kTrainers,
      MaxStaleness < 0 ? "" : fmt::format("async {{ max_staleness: {} }}", MaxStaleness)));
  FakeCluster cluster;
  fill(cluster, bytes);
  Scope scope = makeScope();
  runtime::Server server(cluster, kJob, /*rank=*/0, kMostBytes);
  server.serve(
      kMain, scope,
      [&](std::int64_t samples, std::span<const Tensor *const> /*feeds*/) {
        require(runtime::layOutArena(kMain, {.globalBatch = samples}).bytes <= 2 * kMostBytes,
                "a step keeps to the limit");
        update(kMain, samples, scope, server);
      },
      [](const runtime::Message & /*order*/) {});
}

template <typename T = std::int64_t>
std::string pack(const std::vector<T> &values) {
  return {reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T)};
}

std::string message(char trainer, std::string_view tag, const std::vector<std::string> &parts) {
  std::string bytes{trainer, static_cast<char>(std::ranges::find(kTags, tag) - kTags.begin()),
                    static_cast<char>(parts.size())};
  for (const std::string &part : parts) bytes += static_cast<char>(part.size()) + part;
  return bytes;
}

std::vector<Case> makeCases() {
  const std::string two = pack<float>({1, 2});
  const std::string four = two + two;
  const std::string ticket = pack({1});
  const auto shelf = [&](Verb verb, const char *name, const char *table, const std::string &ids,
                         const std::string &data = "") {
    return message(1, protocol::kShelf, {ticket, name, ids, pack<Verb>({verb}), table, data});
  };
  const std::vector<std::string> requests{
      message(0, protocol::kRows[1], {ticket, "e", pack({4, 6})}) +
          message(1, protocol::kRows[2], {ticket, "t", pack({5, -1})}),
      message(0, protocol::kIds, {ticket, "t", ""}) +
          message(0, protocol::kIds, {ticket, "e", ""}) +
          message(1, protocol::kSize, {ticket, "t", ""}) + message(0, protocol::kOrder, {ticket}),
      shelf(Verb::ReadElements, "w", "", pack({0, 2})) +
          shelf(Verb::WriteElements, "n", "", pack({0}), ticket),
      shelf(Verb::ReadRows, "e.block1", "", pack({2})) +
          shelf(Verb::WriteRows, "e.block1", "", pack({0}), two) +
          shelf(Verb::ListChanged, "e.block1", "", ""),
      shelf(Verb::WriteRows, "t", "t", pack({1, 2, 3, 4, 6, 7}), four + four + four) +
          shelf(Verb::ReadRows, "m", "t", pack({2, 9})) + shelf(Verb::ListChanged, "t", "t", "") +
          shelf(Verb::MarkExported, "t", "t", "") + shelf(Verb::ListChanged, "t", "t", "") +
          shelf(Verb::ListRows, "t", "t", "") + shelf(Verb::Clear, "t", "t", "")};

  const std::string step = message(0, protocol::kStep, {pack({4})}) +
                           message(0, kGradients, {two, pack({5, 8}), four}) +
                           message(1, kGradients, {two, pack({5}), two});
  const std::string stop = message(0, protocol::kStep, {pack({protocol::kStopped})});
  const std::string pushes =
      message(0, kGradients, {two, pack({5, 8}), four, pack({2, 1, 1})}) +
      message(1, protocol::kDeltas, {two, pack({4}), two, pack({5}), two, pack({1, 1, 2})}) +
      message(0, protocol::kClock, {pack({0, 0, protocol::kPhase})}) +
      message(1, runtime::kLostTag, {});
  std::vector<Case> cases{{serve<-1>, {}}, {serve<0>, {}}, {serve<2>, {}}};
  for (const std::string &request : requests) {
    cases[0].seeds.push_back(fmt::format("{0}{1}{0}{2}{1}", step, request, stop));
    cases[1].seeds.push_back(request + pushes);
    cases[2].seeds.push_back(pushes + request);
  }
  return cases;
}

}  // namespace

void run(std::string_view bytes) {
  static const std::vector<Case> kCases = makeCases();
  runCase(kCases, bytes);
}

std::vector<std::string> seeds() { return seedsOf(makeCases()); }

}  // namespace fleet::fuzz
