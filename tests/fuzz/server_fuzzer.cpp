// A server's handlers, given any messages of two trainers. Its plan has no generated kernels.

#include "runtime/server/server.h"

#include "runtime/core/arena.h"
#include "runtime/cpu/steps.h"
#include "runtime/tables/hash_table.h"
#include "tests/fuzz/fakes.h"

namespace fleet::fuzz {
namespace {

constexpr int kTrainers = 2;
constexpr std::size_t kMostBytes = 4 << 10;
constexpr std::string_view kGradients = "gradients";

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

/// Runs a function as a CpuExecutable would, without the time that a CpuExecutable takes to start.
class Interpreter final : public runtime::Executable {
 public:
  Interpreter(plan::Function function, Scope scope)
      : Executable(std::move(function), std::move(scope)) {}

  void load(std::span<const Tensor *const> /*feeds*/, const runtime::Sizes &sizes,
            std::int64_t /*firstSample*/) override {
    require(runtime::layOutArena(function_, sizes).bytes <= 2 * kMostBytes,
            "a step keeps to the limit");
    sizes_ = sizes;
  }

  void run(const runtime::Peers &peers) override {
    runtime::Placement placement{sizes_};
    // Each buffer is a block of its own, for the sanitizer to guard.
    std::vector<std::vector<std::byte>> buffers;
    for (const plan::Buffer &buffer : function_.buffers())
      placement.buffers.push_back(buffers.emplace_back(sizes_.of(buffer.bytes())).data());
    runtime::Scratch scratch;
    for (const plan::Step &step : function_.steps()) {
      runtime::bindOnHost({step, placement.sizes, placement.viewsOf(step.inputs()),
                           placement.viewsOf(step.outputs()), scratch, nullptr, &scope()})(peers);
    }
  }

  [[nodiscard]] Tensor fetch(int /*index*/) override { return {}; }
  [[nodiscard]] Workspace workspace() const override { return {}; }

 private:
  void attachVariables() override {}

  runtime::Sizes sizes_;
};

Scope makeScope() {
  static const auto kTable = parse<plan::MakeTable>(
      "name: 't' width: 2 admit: 2 max_bytes: 400 "
      "columns { name: 't' deviation: 1 normal: true } columns { name: 'm' deviation: 1 }");
  Scope scope;
  scope.var("w", DType::Float32, {2});
  scope.var("e.block1", DType::Float32, {3, 2});
  scope.var("n", DType::Int64, {});
  scope.set_table("t", std::make_shared<runtime::HashTable>(kTable));
  return scope;
}

std::uint8_t takeByte(std::string_view &bytes) {
  if (bytes.empty()) return 0;
  return std::exchange(bytes, bytes.substr(1))[0];
}

/// Takes a size of one byte, and then so many bytes.
std::string takeSized(std::string_view &bytes) {
  const std::size_t size = takeByte(bytes);
  std::string taken(bytes.substr(0, size));
  bytes.remove_prefix(taken.size());
  return taken;
}

/// A message is a byte each for its trainer and its number of parts, and then its header and its
/// parts, each after its size. A header that cannot be parsed never gets past the network layer.
void fill(FakeCluster &cluster, std::string_view bytes) {
  cluster.inbox.resize(kTrainers);
  while (!bytes.empty()) {
    const int trainer = takeByte(bytes) % kTrainers;
    runtime::Message message;
    message.parts.resize(takeByte(bytes) % 8);
    const bool isParsed = message.header.ParseFromString(takeSized(bytes));
    for (std::string &part : message.parts) part = takeSized(bytes);
    if (isParsed) cluster.inbox[trainer].push_back(std::move(message));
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
  Interpreter main(kMain, makeScope());
  Interpreter reply({}, main.scope());
  runtime::Server server(cluster, kJob, /*rank=*/0, main.scope(),
                         {.mostBytes = kMostBytes,
                          .onCheckpointOrder = [](const protocol::CheckpointOrder & /*order*/) {}});
  server.serve(main, reply, /*profiler=*/nullptr);
}

template <typename T = std::int64_t>
std::string pack(const std::vector<T> &values) {
  return {reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T)};
}

/// `header` is in protobuf's text format.
std::string message(char trainer, const std::string &header, std::vector<std::string> parts = {}) {
  std::string bytes{trainer, static_cast<char>(parts.size())};
  parts.insert(parts.begin(), parse<protocol::Header>(header).SerializeAsString());
  for (const std::string &part : parts) bytes += static_cast<char>(part.size()) + part;
  return bytes;
}

std::string tableRequest(char trainer, std::string_view table, std::string_view kind,
                         std::vector<std::string> parts = {}) {
  return message(trainer,
                 fmt::format("request {{ ticket: 1 table {{ table: '{}' {} }} }}", table, kind),
                 std::move(parts));
}

std::string variableRequest(std::string_view name, std::string_view table, std::string_view kind,
                            std::vector<std::string> parts = {}) {
  return message(
      1, fmt::format("request {{ variable {{ name: '{}' table: '{}' {} }} }}", name, table, kind),
      std::move(parts));
}

std::vector<Case> makeCases() {
  const std::string two = pack<float>({1, 2});
  const std::string four = two + two;
  const std::string_view writeRows = "write_rows { values_part: 1 }";
  const std::vector<std::string> requests{
      tableRequest(0, "e", "lookup { use: GRADIENT }", {pack({4, 6})}) +
          tableRequest(1, "t", "lookup { use: UPDATE }", {pack({5, -1})}),
      tableRequest(0, "t", "list_ids {}") + tableRequest(0, "e", "list_ids {}") +
          tableRequest(1, "t", "count_rows {}") +
          message(0, "checkpoint { kind: SAVE number: 1 }") +
          message(0, "request { profile { most_calls: 1 } }"),
      variableRequest("w", "", "read_elements { count: 2 }") +
          variableRequest("n", "", "write_elements {}", {pack({1})}) +
          variableRequest("w", "", "assign { trainer: 1 }", {two}),
      variableRequest("e.block1", "", "read_rows {}", {pack({2})}) +
          variableRequest("e.block1", "", writeRows, {pack({0}), two}) +
          variableRequest("e.block1", "", "list_changed {}"),
      variableRequest("t", "t", writeRows, {pack({1, 2, 3, 4, 6, 7}), four + four + four}) +
          variableRequest("m", "t", "read_rows {}", {pack({2, 9})}) +
          variableRequest("t", "t", "list_changed {}") +
          variableRequest("t", "t", "mark_exported {}") +
          variableRequest("t", "t", "list_changed {}") + variableRequest("t", "t", "list_rows {}") +
          variableRequest("t", "t", "clear {}")};

  const std::string gradients = fmt::format("operands {{ tag: '{}' }}", kGradients);
  const std::string step = message(0, "step { samples: 4 }") +
                           message(0, gradients, {two, pack({5, 8}), four}) +
                           message(1, gradients, {two, pack({5}), two});
  const std::string stop = message(0, "end_of_steps {}");
  const std::string pushes =
      message(0, gradients + "stamp { samples: 2 steps: 1 clock: 1 }", {two, pack({5, 8}), four}) +
      message(1, gradients + "stamp { samples: 1 steps: 1 clock: 2 }", {two, pack({5}), two}) +
      message(0, "clock {} stamp { clock: 0x1000000000 }") + message(1, "lost {}");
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
