#include "runtime/saving/model_file.h"

#include <numeric>

#include "runtime/base/files.h"
#include "runtime/base/storage.h"
#include "runtime/data/files/safetensors_stream.h"
#include "runtime/plan/holding.h"
#include "runtime/server/geo_table.h"
#include "runtime/tables/steps.h"

namespace fleet::runtime {
namespace {

namespace fs = std::filesystem;

using plan::kIdsSuffix;

/// Makes writing a tensor of floats throw at an element whose magnitude has these bits, or more.
void refuseFrom(std::uint32_t least, StreamedTensor &tensor, const std::string &name) {
  if (tensor.dtype != DType::Float32) return;
  tensor.write = [write = std::move(tensor.write), least, name](const ByteSink &sink) {
    write([&](std::span<const std::byte> part) {
      std::uint32_t most = 0;
      for (const std::uint32_t bits :
           std::span(reinterpret_cast<const std::uint32_t *>(part.data()), part.size() / 4))
        most = std::max(most, bits & 0x7fffffff);
      if (most >= least) fail("parameter '{}' is not finite", name);
      sink(part);
    });
  };
}

constexpr std::uint32_t kInfinityBits = 0x7f800000;

void addTable(const std::string &name, RowStore &table, std::vector<StreamedTensor> &tensors) {
  const auto ids = std::make_shared<std::vector<std::int64_t>>(table.ids());
  const auto writeRows = [&table, ids](const ByteSink &sink) {
    const std::size_t page = std::max<std::int64_t>(kPageElements / table.width(), 1);
    for (std::size_t first = 0; first < ids->size(); first += page)
      sink(table.get(Ids(*ids).subspan(first, std::min(page, ids->size() - first))).bytes());
  };
  tensors.push_back({name, DType::Float32, {std::ssize(*ids), table.width()}, writeRows});
  if (!table.isHashed()) return;
  tensors.push_back(
      {name + kIdsSuffix, DType::Int64, {std::ssize(*ids)}, [ids](const ByteSink &sink) {
         sink(std::as_bytes(std::span(*ids)));
       }});
}

fs::path weightsIn(const fs::path &path) {
  if (!fs::is_directory(path)) return path;
  for (const char *other : {"model.safetensors.index.json", "pytorch_model.bin"}) {
    if (fs::exists(path / kModelFile) || !fs::exists(path / other)) continue;
    fail("{} has {}, but Fleet reads one {}; save the model with a max_shard_size above its size",
         path.string(), other, kModelFile);
  }
  return path / kModelFile;
}

/// The shape of the variable that a server's block is part of.
Shape wholeShapeOf(const Tensor &block, const Shards &shards) {
  Shape shape = block.shape();
  if (!shape.empty()) shape[0] = shards.blocks().back().end();
  return shape;
}

class SavedModel {
 public:
  explicit SavedModel(const fs::path &path) : reader_(weightsIn(path)) {}

  [[nodiscard]] const SafetensorsReader &reader() const { return reader_; }

  /// Fills `part` with the elements from `first` on of the saved tensor `name`, whose shape is
  /// `whole`.
  void fill(const std::string &name, const Shape &whole, std::int64_t first, const Tensor &part) {
    if (reader_.entries().contains(name + kIdsSuffix))
      fail("{} has '{}' as an is_distributed table, but here it is not one", file(), name);
    reader_.read(find(name, part.dtype(), whole), first, part);
    Storage::of(part)->noteEdit();
  }

  /// Gives the variable `name` the tensor `saved`, unless servers hold its rows.
  void fill(const std::string &saved, Scope &scope, const std::string &name) {
    if (scope.find_table(name) == nullptr) {
      const Tensor &variable = variableIn(scope, name);
      fill(saved, variable.shape(), 0, variable);
    } else if (RowStore &table = tableIn(scope, name);
               dynamic_cast<HashTable *>(&table) != nullptr) {
      fill(saved, table, [](std::int64_t) { return true; });
    }
  }

  void fill(const std::string &saved, Scope &scope, const plan::Job &job,
            const plan::Block &block) {
    const Shards shards(job, block.variable());
    if (shards.isHashed()) {
      return fill(saved, tableIn(scope, block.variable()),
                  [&](std::int64_t id) { return shards.isOn(block.server(), id); });
    }
    const Tensor &own = variableIn(scope, block.name());
    fill(saved, wholeShapeOf(own, shards), block.begin() * block.width(), own);
  }

  /// Fills a hash table with the saved rows whose ids `holds` accepts. Rows that were saved without
  /// ids take their positions as ids.
  void fill(const std::string &name, RowStore &store,
            const std::function<bool(std::int64_t)> &holds) {
    auto &table = dynamic_cast<HashTable &>(store);
    const auto saved = reader_.entries().find(name);
    const bool hasRows = saved != reader_.entries().end() && !saved->second.shape.empty();
    const std::int64_t count = hasRows ? saved->second.shape[0] : 0;
    const std::int64_t width = table.width();
    const Entry &rows = find(name, DType::Float32, {count, width});
    const std::string idsName = name + kIdsSuffix;
    const Entry *listed =
        reader_.entries().contains(idsName) ? &find(idsName, DType::Int64, {count}) : nullptr;

    table.clear();
    std::int64_t held = 0;
    const std::int64_t page = std::max<std::int64_t>(kPageElements / width, 1);
    for (std::int64_t first = 0; first < count; first += page) {
      const Tensor idPage(DType::Int64, {std::min(page, count - first)});
      const Tensor rowPage(DType::Float32, {idPage.numel(), width});
      const std::span<std::int64_t> ids = idPage.values<std::int64_t>();
      std::iota(ids.begin(), ids.end(), first);
      if (listed != nullptr) reader_.read(*listed, first, idPage);
      reader_.read(rows, first * width, rowPage);
      std::ranges::replace_if(ids, std::not_fn(holds), kNoId);
      held += std::ssize(ids) - std::ranges::count(ids, kNoId);
      table.set(ids, rowPage);
    }
    if (table.size() < held) {
      fail(
          "{} has {} rows of '{}' for this process, but only {} are distinct and fit its max_bytes",
          file(), held, name, table.size());
    }
  }

 private:
  using Entry = SafetensorsReader::Entry;

  [[nodiscard]] std::string file() const { return reader_.path(); }

  [[nodiscard]] const Entry &find(const std::string &name, DType dtype, const Shape &shape) const {
    const auto found = reader_.entries().find(name);
    if (found == reader_.entries().end()) fail("{} lacks '{}'", file(), name);
    const Entry &entry = found->second;
    if (entry.dtype != widened(dtype) || entry.shape != shape) {
      fail("{} has '{}' as {} {}, but the program needs {} {}", file(), name,
           to_string(entry.dtype), to_string(entry.shape), to_string(dtype), to_string(shape));
    }
    return entry;
  }

  SafetensorsReader reader_;
};

}  // namespace

void requireFinite(StreamedTensor &tensor, const std::string &name) {
  refuseFrom(kInfinityBits, tensor, name);
}

void requireSavable(const fs::path &directory) {
  requireWritableDirectory(directory);
  const fs::path file = directory / kModelFile;
  if (fs::is_directory(file)) fail("cannot write {}: it is a folder", file.string());
}

void saveModel(const fs::path &directory, Scope scope, std::span<const std::string> names,
               std::string_view file) {
  requireSavable(directory);
  std::vector<StreamedTensor> tensors;
  for (const std::string &name : names) {
    if (scope.find_table(name) != nullptr) {
      RowStore &table = tableIn(scope, name);
      auto *copy = dynamic_cast<GeoTable *>(&table);
      addTable(name, copy ? copy->remote() : table, tensors);
    } else {
      tensors.push_back(streamed(name, variableIn(scope, name)));
    }
  }
  // A fixed mask may hold infinities.
  for (StreamedTensor &tensor : tensors) refuseFrom(kInfinityBits + 1, tensor, tensor.name);
  writeSafetensors(directory / file, std::move(tensors));
}

void loadModel(const fs::path &path, Scope scope, std::span<const std::string> names) {
  SavedModel model(path);
  for (const std::string &name : names) model.fill(name, scope, name);
}

void loadBlocks(const fs::path &path, Scope scope, const plan::Job &job, int server,
                bool pretrained) {
  SavedModel model(path);
  for (const plan::Block &block : job.blocks()) {
    if (block.server() == server &&
        (!pretrained || model.reader().entries().contains(block.variable())))
      model.fill(block.variable(), scope, job, block);
  }
}

PretrainedLoad loadPretrained(const fs::path &path, Scope scope, std::span<const std::string> names,
                              const PretrainedOptions &options) {
  SavedModel model(path);
  WeightMatcher matcher(model.reader(), options);
  for (const std::string &name : names) {
    if (scope.find_table(name) != nullptr) {
      matcher.match(name, DType::Float32, {-1, tableIn(scope, name).width()});
    } else {
      const Tensor &variable = variableIn(scope, name);
      matcher.match(name, variable.dtype(), variable.shape());
    }
  }
  matcher.requireWholeFits();
  for (const auto &[name, saved] : matcher.sources()) model.fill(saved, scope, name);
  return {matcher.summary(), matcher.keepsEmbeddings()};
}

void loadPretrainedBlocks(const fs::path &path, Scope scope, const plan::Job &job, int server,
                          const PretrainedOptions &options) {
  SavedModel model(path);
  WeightMatcher matcher(model.reader(), options);
  for (const plan::Block &block : job.blocks()) {
    if (block.server() != server) continue;
    const std::string &name = block.variable();
    if (const Shards shards(job, name); shards.isHashed()) {
      matcher.match(name, DType::Float32, {-1, tableIn(scope, name).width()});
    } else {
      const Tensor &own = variableIn(scope, block.name());
      matcher.match(name, own.dtype(), wholeShapeOf(own, shards));
    }
  }
  matcher.requirePartFits();
  for (const plan::Block &block : job.blocks()) {
    const auto source = matcher.sources().find(block.variable());
    if (block.server() == server && source != matcher.sources().end())
      model.fill(source->second, scope, job, block);
  }
}

}  // namespace fleet::runtime
