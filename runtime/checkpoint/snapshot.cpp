#include "runtime/checkpoint/snapshot.h"

#include "runtime/base/host_name.h"
#include "runtime/checkpoint/checksum.h"
#include "runtime/saving/model_file.h"
#include "runtime/server/geo_table.h"
#include "runtime/tables/steps.h"

namespace fleet::checkpoint {
namespace {

constexpr std::size_t kPageBytes = std::size_t{4} << 20;

std::string hashOf(const Tensor &tensor) {
  return fmt::format("{:016x}", XXH3_64bits(tensor.bytes().data(), tensor.bytes().size()));
}

StreamedTensor fieldOf(const std::shared_ptr<runtime::FrozenRows> &rows, std::string name,
                       DType dtype, std::size_t offset, std::int64_t width) {
  return {std::move(name), dtype, {rows->size(), width}, [=](const ByteSink &sink) {
            rows->stream(offset, width * size_of(dtype), sink);
          }};
}

}  // namespace

Snapshot::Snapshot(Holder &holder, runtime::Cluster &cluster) {
  shard_.set_host(runtime::hostName());
  shard_.set_server(holder.self.server);
  shard_.set_index(holder.self.index);
  shard_.set_devices(static_cast<int>(holder.scopes.size()));
  holder.job.has_mesh() ? addParts(holder, cluster) : addVariables(holder, cluster);
  addTables(holder);
  for (const auto &[name, text] : shard_.is_base() ? holder.files : ModelFiles()) {
    (*shard_.mutable_files())[name] = std::ssize(text);
    tensors_.push_back(
        {kFilePrefix + name, DType::Bool, {std::ssize(text)}, [text = text](const ByteSink &sink) {
           sink(std::as_bytes(std::span(text)));
         }});
  }
}

void Snapshot::add(const plan::Holding &holding, int device, StreamedTensor tensor) {
  Piece &piece = *shard_.add_pieces();
  *piece.mutable_holding() = holding;
  piece.mutable_holding()->set_local(tensor.name);
  if (isHashed(holding)) piece.mutable_holding()->set_count(tensor.shape[0]);
  piece.set_device(device);
  if (holding.kind() == plan::Holding::PARAMETER) runtime::requireFinite(tensor, holding.name());
  tensors_.push_back(std::move(tensor));
}

void Snapshot::addVariables(Holder &holder, runtime::Cluster &cluster) {
  std::vector<const plan::Holding *> held;
  for (const plan::Holding &holding : holder.all) {
    if (holder.holds(holding) && !isHashed(holding)) held.push_back(&holding);
  }
  const bool hasTwins = !holder.self.server && holder.job.trainers() * holder.scopes.size() > 1;
  const auto firstOf = [&](const plan::Holding *holding) -> const Tensor & {
    return runtime::variableIn(holder.scopes[0], holding->local());
  };
  std::string own;
  for (const plan::Holding *holding : held) own += hasTwins ? hashOf(firstOf(holding)) : "";
  std::string base;
  if (!holder.self.server) {
    runtime::Share first = cluster.share("checkpoint/hashes", runtime::Audience::Trainers, own)[0];
    shard_.set_is_base(first.from == holder.self);
    base = std::move(first.value);
  }

  const std::size_t length = held.empty() ? 0 : own.size() / held.size();
  for (std::size_t index = 0; index < held.size(); ++index) {
    const plan::Holding &holding = *held[index];
    const std::string_view common = std::string_view(base).substr(index * length, length);
    const std::string_view first = std::string_view(own).substr(index * length, length);
    if (shard_.server() || shard_.is_base() || first != common)
      add(holding, 0, streamed(holding.local(), firstOf(&holding).clone()));
    for (int device = 1; device < std::ssize(holder.scopes); ++device) {
      // A device that has yet to take a step will start from the first device's value, or a term of
      // 0.
      const Tensor *found = holder.scopes[device].find_var(holding.local());
      Tensor value = found != nullptr ? *found : firstOf(&holding);
      if (found == nullptr && holding.term()) value = Tensor(value.dtype(), value.shape());
      if (hashOf(value) != common)
        add(holding, device,
            streamed(fmt::format("{}@{}", holding.local(), device), value.clone()));
    }
  }
}

void Snapshot::addParts(Holder &holder, runtime::Cluster &cluster) {
  constexpr std::size_t kLength = 16;
  const auto valueOf = [&](const plan::Holding &holding) -> const Tensor & {
    return runtime::variableIn(holder.scopes[0], holding.local());
  };
  std::string own;
  for (const plan::Holding &holding : holder.all)
    own += holder.holds(holding) ? hashOf(valueOf(holding)) : std::string(kLength, ' ');
  const std::vector<runtime::Share> all =
      cluster.share("checkpoint/hashes", runtime::Audience::Trainers, own);
  shard_.set_is_base(holder.self.index == 0);
  for (std::size_t index = 0; index < holder.all.size(); ++index) {
    const plan::Holding &holding = holder.all[index];
    if (!holder.holds(holding)) continue;
    const int first = firstHolderLike(holding, holder.job, holder.self.index);
    if (first == holder.self.index ||
        own.compare(index * kLength, kLength, all.at(first).value, index * kLength, kLength) != 0)
      add(holding, 0, streamed(holding.local(), valueOf(holding).clone()));
  }
}

void Snapshot::addTables(Holder &holder) {
  std::map<std::string, std::shared_ptr<runtime::FrozenRows>> frozen;
  for (const plan::Holding &column : holder.all) {
    if (!holder.holds(column) || !isHashed(column)) continue;
    if (!isGeoState(column) && !shard_.server() && !shard_.is_base()) continue;
    runtime::HashTable &table = runtime::ownRowsIn(holder.scopes[0], column.table());
    std::shared_ptr<runtime::FrozenRows> &rows = frozen[column.table()];
    if (!rows) {
      const auto [now, usage] = table.freeze();
      rows = now;
      const std::string &name = column.table();
      const std::vector hand = {static_cast<std::int64_t>(usage.hand)};
      tensors_.insert(tensors_.end(),
                      {fieldOf(rows, name + plan::kIdsSuffix, DType::Int64, 0, 1),
                       streamed(name + kWaitingSuffix,
                                Tensor({std::ssize(usage.waiting) / 2, 2}, usage.waiting)),
                       streamed(name + kRecentSuffix, Tensor({rows->size()}, usage.isRecent)),
                       streamed(name + kHandSuffix, Tensor({}, hand))});
    }
    add(column, 0,
        fieldOf(rows, column.name(), DType::Float32, table.offsetOf(column.local()),
                table.width()));
  }
}

Shard Snapshot::write(Store &store, std::int64_t step, const std::function<void()> &watch) && {
  if (tensors_.empty()) return shard_;
  Checksum checksum;
  store.write(step, fileOf(shard_), [&](const ByteSink &sink) {
    streamSafetensors(fileOf(shard_), std::move(tensors_), [&](std::span<const std::byte> rest) {
      while (!rest.empty()) {
        watch();
        const std::span page = rest.first(std::min(rest.size(), kPageBytes));
        checksum.add(page);
        sink(page);
        rest = rest.subspan(page.size());
      }
    });
  });
  shard_.set_bytes(checksum.bytes());
  shard_.set_checksum(checksum.value());
  return shard_;
}

}  // namespace fleet::checkpoint
