#include "fleet/file_dataset.h"

#include <fstream>
#include <numeric>
#include <unordered_map>

#include "fleet/meeting.h"
#include "frontends/api/feeds.h"
#include "frontends/job/dataset_state.h"
#include "frontends/job/member.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/xxhash.h"
#include "runtime/base/fail.h"
#include "runtime/data/files/line_reader.h"
#include "runtime/distributed/cluster/exchange.h"

namespace fleet {
namespace frontend {
namespace {

using HashedFiles = std::vector<DatasetState::HashedFile>;

/// Hashes each file's real path, its size, its two ends and the command that reads it. Empty files
/// and pipes are left out.
HashedFiles hashFiles(const std::vector<std::filesystem::path> &files, const std::string &command) {
  constexpr std::uintmax_t kEndBytes = 4096;
  HashedFiles hashed;
  for (const std::filesystem::path &path : files) {
    std::error_code error;
    const std::uintmax_t size = std::filesystem::file_size(path, error);
    if (error || size == 0) continue;
    std::string text = fmt::format("{}\n{}\n{}\n", std::filesystem::canonical(path, error).string(),
                                   size, runtime::runsCommand(command) ? command : "");
    std::string end(std::min(size, kEndBytes), '\0');
    std::ifstream file(path, std::ios::binary);
    for (const std::uintmax_t offset : {std::uintmax_t{0}, size - end.size()}) {
      file.seekg(static_cast<std::streamoff>(offset)).read(end.data(), std::ssize(end));
      text += end;
    }
    hashed.push_back({path, llvm::xxh3_64bits(text)});
  }
  return hashed;
}

/// For each hash that any trainer gives, the trainers that give it.
std::unordered_map<std::uint64_t, std::vector<int>> gatherOwners(
    runtime::Group &trainers, std::span<const std::uint64_t> own) {
  const std::vector<std::size_t> bytes = runtime::gatherAll(trainers, own.size_bytes());
  std::vector<std::uint64_t> all(std::reduce(bytes.begin(), bytes.end()) / sizeof(std::uint64_t));
  if (all.empty()) return {};
  trainers.allGather(std::as_bytes(own), bytes, std::as_writable_bytes(std::span(all)));
  std::unordered_map<std::uint64_t, std::vector<int>> owners;
  auto hash = all.begin();
  for (int rank = 0; rank < trainers.size(); ++rank) {
    for (std::size_t i = 0; i < bytes[rank] / sizeof *hash; ++i) owners[*hash++].push_back(rank);
  }
  return owners;
}

std::vector<TextSlot> slotsFor(const std::vector<Variable> &inputs) {
  std::vector<TextSlot> slots;
  for (const Variable &input : inputs) {
    FeedOp feed = findFeed(*Access::graph(input), input.name());
    if (!feed) fail("a data set fills inputs, but '{}' is computed", input.name());
    if (llvm::is_contained(llvm::map_range(slots, std::mem_fn(&TextSlot::name)), input.name()))
      fail("set_use_var() lists '{}' twice", input.name());
    const Shape shape = declaredShapeOf(feed);
    if (shape.empty() || shape[0] != -1) fail("input '{}' has no batch dimension", input.name());
    slots.push_back(
        {input.name(), input.dtype(), {shape.begin() + 1, shape.end()}, feed.getRagged()});
  }
  return slots;
}

}  // namespace

const TextOptions &DatasetState::readyOptions() {
  if (inputs.empty()) fail("the data set has no slots; call set_use_var() first");
  options.slots = slotsFor(inputs);
  return options;
}

DatasetState::Loaded &DatasetState::memory() {
  if (!loaded) fail("the data set has no rows in memory; call load_into_memory() first");
  return *loaded;
}

std::vector<TextSlot> DatasetState::slots() {
  return isInMemory ? memory().rows.textSlots() : readyOptions().slots;
}

std::unique_ptr<runtime::BatchSource> DatasetState::open() {
  return isInMemory ? memory().rows.batches() : runtime::streamText(files, readyOptions());
}

void DatasetState::requireOwnFiles(runtime::Group &trainers) {
  if (trainers.size() == 1) return;
  HashedFiles own;
  if (!mayShareFiles) own = isInMemory ? memory().files : hashFiles(files, options.pipe_command);
  auto owners = gatherOwners(trainers, llvm::map_to_vector(own, std::mem_fn(&HashedFile::hash)));
  for (const auto &[path, hash] : own) {
    const std::vector<int> &ranks = owners[hash];
    if (ranks.front() == ranks.back()) continue;
    fail(
        "trainers {} and {} both list {}, and would train on its rows twice; give each a share "
        "with split_files(), or call set_shared_files(true) if that is meant",
        ranks.front(), ranks.back(), path.string());
  }
}

std::vector<std::string> commonToAll(runtime::Group &trainers, std::vector<std::string> names) {
  const auto hashOf = [](const std::string &name) { return llvm::xxh3_64bits(name); };
  auto owners = gatherOwners(trainers, llvm::map_to_vector(names, hashOf));
  std::erase_if(names, [&](const std::string &name) {
    return std::ssize(owners[hashOf(name)]) < trainers.size();
  });
  return names;
}

}  // namespace frontend

using frontend::Access;
using frontend::DatasetState;

DatasetBase::DatasetBase(bool inMemory) : state_(std::make_shared<DatasetState>()) {
  state_->isInMemory = inMemory;
}

void DatasetBase::set_use_var(const std::vector<Variable> &inputs) {
  state_->options.slots = frontend::slotsFor(inputs);
  state_->inputs = inputs;
  state_->hasMetSlots = false;
}

void DatasetBase::set_filelist(std::vector<std::filesystem::path> files) {
  state_->files = std::move(files);
}

void DatasetBase::set_batch_size(std::int64_t batch_size) {
  constexpr std::int64_t kMost = std::int64_t{1} << 24;
  if (batch_size < 1 || batch_size > kMost)
    fail("a batch has from 1 to {} rows, not {}", kMost, batch_size);
  state_->batchSize = batch_size;
}

void DatasetBase::set_thread(int thread_num) {
  if (thread_num < 1 || thread_num > runtime::kMostDevices)
    fail("a data set has from 1 to {} threads, not {}", runtime::kMostDevices, thread_num);
  state_->threads = thread_num;
}

void DatasetBase::set_pipe_command(std::string command) {
  state_->options.pipe_command = std::move(command);
}

void DatasetBase::set_format(TextFormat format, std::int64_t hash_size) {
  if (hash_size != 0 && format != TextFormat::Criteo) fail("only Criteo's format has a hash_size");
  state_->options.format = format;
  state_->options.hash_size = hash_size;
}

void DatasetBase::set_columns(std::string columns) { state_->options.columns = std::move(columns); }

void DatasetBase::set_optional_slots(std::vector<std::string> names) {
  state_->options.optional_slots = std::move(names);
  state_->hasMetSlots = false;
}

void DatasetBase::set_shared_files(bool allowed) { state_->mayShareFiles = allowed; }

void DatasetBase::set_max_bad_lines(std::int64_t limit) {
  state_->options.bad_lines = std::make_shared<BadLines>(limit);
}

std::int64_t DatasetBase::get_bad_lines() const {
  return state_->options.bad_lines ? state_->options.bad_lines->count() : 0;
}

void InMemoryDataset::load_into_memory() {
  DatasetState &state = Access::state(*this);
  state.loaded.reset();
  state.loaded.emplace(
      DatasetState::Loaded{runtime::Rows::load(state.files, state.readyOptions(), state.threads),
                           frontend::hashFiles(state.files, state.options.pipe_command)});
}

void InMemoryDataset::release_memory() { Access::state(*this).loaded.reset(); }

std::int64_t InMemoryDataset::get_memory_data_size() const {
  const DatasetState &state = Access::state(*this);
  return state.loaded ? state.loaded->rows.size() : 0;
}

void InMemoryDataset::local_shuffle(std::optional<std::uint64_t> seed) {
  DatasetState &state = Access::state(*this);
  state.memory().rows.shuffle(seed.value_or(++state.shuffles));
}

void InMemoryDataset::global_shuffle(std::optional<std::uint64_t> seed) {
  if (frontend::currentRole().worker_num() == 1) return local_shuffle(seed);
  DatasetState &state = Access::state(*this);
  runtime::Rows &rows = state.memory().rows;
  const auto shuffle = [&](runtime::Group &trainers) {
    rows.shuffleAmong(trainers, seed.value_or(++state.shuffles));
  };
  if (!has_job()) return frontend::meetTrainers("global_shuffle", shuffle);
  frontend::Member &member = frontend::memberAs(Role::Worker, "global_shuffle");
  if (member.session().meetDirectly(member.main(), shuffle)) return;
  fmt::print(stderr, "warning: a trainer has been lost, so each shuffles only its own rows\n");
  local_shuffle(seed);
}

}  // namespace fleet
