// The loaders of checkpoints and saved models. Checksums are mended, to reach what is behind them.

#include <cstring>

#include "runtime/base/sealed.h"
#include "runtime/checkpoint/checksum.h"
#include "runtime/checkpoint/restore.h"
#include "runtime/checkpoint/snapshot.h"
#include "runtime/core/binding.h"
#include "runtime/saving/model_file.h"
#include "runtime/tables/hash_table.h"
#include "tests/fuzz/fakes.h"

namespace fleet::fuzz {
namespace {

using checkpoint::Holder;
using checkpoint::Manifest;
using runtime::ProcessId;

constexpr runtime::Seal kSeal{"checkpoint", 1};
constexpr std::int64_t kStep = 7;

/// Three jobs of one model: a trainer with two devices, two servers, and geo with one.
const std::vector<plan::Plan> &jobs() {
  const auto holding = [](std::string_view name, std::string_view rest) {
    return fmt::format("holdings {{ name: '{0}' local: '{0}' {1} }}", name, rest);
  };
  const auto weights = [&](std::string_view rest) {
    return holding("w", fmt::format("kind: PARAMETER shape: [3, 2] {}", rest));
  };
  const auto rows = [&](std::string_view rest) {
    return holding("t", fmt::format("kind: PARAMETER shape: [9, 2] table: 't' {}", rest));
  };
  const auto moments = [&](std::string_view rest) {
    return holding("m", fmt::format("shape: [9, 2] table: 't' {}", rest));
  };
  const auto table = [&](std::string_view rest) { return rows(rest) + moments(rest); };
  const auto common = [&] {
    return holding("b", "kind: BUFFER shape: 1 count: 1") + holding("n", "dtype: INT64 count: 1") +
           holding("g", "shape: 2 count: 2 term: true");
  };
  static const std::vector<plan::Plan> kJobs{
      parse<plan::Plan>("devices: 2 job { trainers: 1 fingerprint: 'a' }" + common() +
                        weights("count: 6") + table("parts: 1")),
      parse<plan::Plan>("devices: 1 job { trainers: 1 servers: 2 fingerprint: 'b' }" + common() +
                        weights("count: 4 server: 0") + weights("first: 4 count: 2 server: 1") +
                        table("parts: 2 server: 0") + table("part: 1 parts: 2 server: 1")),
      parse<plan::Plan>("devices: 1 job { trainers: 1 servers: 1 fingerprint: 'c' async {} }" +
                        common() + weights("count: 6") + weights("count: 6 server: 0") +
                        rows("parts: 1 server: 0") + moments("")),
  };
  return kJobs;
}

struct Process {
  int job;
  ProcessId self;
};

constexpr std::array<Process, 6> kProcesses{{{0, {}},
                                             {1, {}},
                                             {1, {.server = true}},
                                             {1, {.server = true, .index = 1}},
                                             {2, {}},
                                             {2, {.server = true}}}};

/// The process after its startup program. Its table has room for a few rows.
Holder start(const Process &process) {
  static const auto kTable = parse<plan::MakeTable>(
      "name: 't' width: 2 columns { name: 't' } columns { name: 'm' } admit: 3 max_bytes: 400");
  const plan::Plan &plan = jobs()[process.job];
  Holder holder{plan.job(), {plan.holdings().begin(), plan.holdings().end()}, process.self, {{}}};
  Scope scope = holder.scopes[0];
  scope.set_table("t", std::make_shared<runtime::HashTable>(kTable));
  for (const plan::Holding &holding : holder.all) {
    if (holder.holds(holding) && !isHashed(holding))
      scope.var(holding.local(), runtime::toDType(holding.dtype()), {holding.count()});
  }
  if (plan.devices() > 1) holder.scopes.push_back(scope.with_new_variables());
  return holder;
}

/// Admits some ids, and evicts others if the table is full.
void train(Holder &holder, std::int64_t first) {
  auto &table = dynamic_cast<runtime::HashTable &>(*holder.scopes[0].find_table("t"));
  const std::vector<std::int64_t> ids{first,     first,     first,    first + 2,
                                      first + 4, first + 4, first + 4};
  const std::vector rows(ids.size() * 2, 0.5F);
  table.write(ids, std::array{runtime::RowStore::Write{{}, rows}}, /*counts=*/true);
}

// In an input, a safetensors file is two parts, so that the length of its header may change.

std::string takeSafetensors(std::string_view &bytes) {
  const std::string_view header = takePart(bytes);
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char *>(&length), sizeof length)
      .append(header)
      .append(takePart(bytes));
}

std::string partsOf(const std::filesystem::path &safetensors) {
  const std::string file = readFile(safetensors);
  std::uint64_t length = 0;
  std::memcpy(&length, file.data(), sizeof length);
  return join({file.substr(sizeof length, length), file.substr(sizeof length + length)});
}

void readManifest(std::string_view bytes) {
  static_cast<void>(checkpoint::parseManifest(bytes, "manifest"));
}

/// The input is a byte that says who loads and how, the manifest's text, and each shard.
void restore(std::string_view bytes) {
  if (bytes.empty()) return;
  const auto choice = static_cast<std::uint8_t>(bytes[0]);
  bytes.remove_prefix(1);
  Manifest manifest = checkpoint::parseManifest(kSeal.close(takePart(bytes)), "manifest");
  manifest.set_step(kStep);
  const auto store = checkpoint::openLocalStore(folder());
  store->remove(kStep);
  for (checkpoint::Shard &shard : *manifest.mutable_shards()) {
    if (bytes.empty()) break;
    const std::string file = takeSafetensors(bytes);
    asFile(file, store->locate(kStep, fileOf(shard)));
    checkpoint::Checksum checksum;
    checksum.add(std::as_bytes(std::span(file)));
    if (shard.bytes() == 0) shard.set_bytes(checksum.bytes());
    if (shard.checksum() == 0) shard.set_checksum(checksum.value());
  }
  Holder holder = start(kProcesses[choice / 2 % kProcesses.size()]);
  FakeCluster cluster;
  checkpoint::restore(manifest, *store, holder, holder.self.server ? nullptr : &cluster.group(),
                      /*weightsOnly=*/choice % 2 == 1);
  train(holder, 8);
}

/// What a job saves, without the checksums.
std::string checkpointOf(int job) {
  const auto store = checkpoint::openLocalStore(folder() / "seed");
  Manifest manifest;
  manifest.set_step(kStep);
  manifest.set_fingerprint(jobs()[job].job().fingerprint());
  manifest.set_async(jobs()[job].job().has_async());
  std::vector<std::string> parts(1);
  for (const Process &process : kProcesses) {
    if (process.job != job) continue;
    Holder holder = start(process);
    train(holder, process.self.index);
    if (holder.scopes.size() > 1) holder.scopes[1].var("g", DType::Float32, {2}).set({1.F, 2.F});
    FakeCluster cluster;
    checkpoint::Shard &shard = *manifest.add_shards();
    shard = checkpoint::Snapshot(holder, cluster).write(*store, kStep, [] {});
    shard.clear_bytes();
    shard.clear_checksum();
    parts.push_back(partsOf(store->locate(kStep, fileOf(shard))));
  }
  parts[0] = manifest.ShortDebugString();
  return join(parts);
}

const std::vector<std::string> kModel{"b", "t", "w"};

template <bool IsPretrained>
void readModel(std::string_view bytes) {
  const std::filesystem::path file = asFile(takeSafetensors(bytes));
  Holder holder = start(kProcesses[0]);
  if (IsPretrained) {
    runtime::loadPretrained(file, holder.scopes[0], kModel);
  } else {
    runtime::loadModel(file, holder.scopes[0], kModel);
  }
  train(holder, 8);
}

std::vector<Case> makeCases() {
  std::vector<std::string> checkpoints;
  for (int job = 0; job < std::ssize(jobs()); ++job) {
    const std::string saved = checkpointOf(job);
    for (std::size_t choice = 0; choice < 2 * std::size(kProcesses); ++choice)
      checkpoints.push_back(static_cast<char>(choice) + saved);
  }
  Holder holder = start(kProcesses[0]);
  train(holder, 0);
  runtime::saveModel(folder() / "seed", holder.scopes[0], kModel);
  const std::string model = partsOf(folder() / "seed" / runtime::kModelFile);
  return {{readManifest, {checkpoint::printManifest(parse<Manifest>("shards { devices: 1 }"))}},
          {restore, checkpoints},
          {readModel<false>, {model}},
          {readModel<true>, {model}}};
}

}  // namespace

void run(std::string_view bytes) {
  static const std::vector<Case> kCases = makeCases();
  runCase(kCases, bytes);
}

std::vector<std::string> seeds() { return seedsOf(makeCases()); }

}  // namespace fleet::fuzz
