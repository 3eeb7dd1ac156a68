#include "runtime/executor/model_file.h"

#include "fleet/safetensors.h"
#include "runtime/data/safetensors_writer.h"
#include "runtime/files.h"
#include "runtime/server/geo_table.h"
#include "runtime/tables/steps.h"

namespace fleet::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kModelFile = "model.safetensors";
constexpr const char *kIdsSuffix = "@IDS";
constexpr std::int64_t kPageElements = std::int64_t{1} << 22;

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
         sink(protocol::bytesOf(*ids));
       }});
}

class SavedModel {
 public:
  explicit SavedModel(const fs::path &path)
      : file_(fs::is_directory(path) ? path / kModelFile : path),
        tensors_(load_safetensors(file_)) {}

  /// Null, with a warning, if the model has no such tensor.
  [[nodiscard]] const Tensor *find(const std::string &name, DType dtype, const Shape &shape) const {
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) {
      fmt::print(stderr, "warning: {} has no '{}', which keeps its initial value\n", file_.string(),
                 name);
      return nullptr;
    }
    const Tensor &tensor = found->second;
    if (tensor.dtype() != dtype || tensor.shape() != shape) {
      fail("{} has '{}' as {} {}, but the program needs {} {}", file_.string(), name,
           to_string(tensor.dtype()), to_string(tensor.shape()), to_string(dtype),
           to_string(shape));
    }
    return &tensor;
  }

  /// Rows that were saved without ids have their positions as those.
  void fill(const std::string &name, RowStore &table,
            const std::function<bool(std::int64_t)> &holds) const {
    const auto saved = tensors_.find(name);
    const bool hasRows = saved != tensors_.end() && !saved->second.shape().empty();
    const std::int64_t count = hasRows ? saved->second.shape()[0] : 0;
    const Tensor *rows = find(name, DType::Float32, {count, table.width()});
    if (rows == nullptr) return;
    const std::string idsName = name + kIdsSuffix;
    const Tensor *ids = tensors_.contains(idsName) ? find(idsName, DType::Int64, {count}) : nullptr;
    for (std::int64_t row = 0; row < count; ++row) {
      const std::int64_t id = ids ? ids->values<std::int64_t>()[row] : row;
      const RowStore::Write values{
          {}, rows->values<float>().subspan(row * table.width(), table.width())};
      if (holds(id)) table.write({&id, 1}, {&values, 1}, /*counts=*/false);
    }
  }

 private:
  fs::path file_;
  std::map<std::string, Tensor> tensors_;
};

}  // namespace

void requireSavable(const fs::path &directory) {
  requireWritableDirectory(directory);
  const fs::path file = directory / kModelFile;
  if (fs::is_directory(file)) fail("cannot write {}: it is a folder", file.string());
}

void saveModel(const fs::path &directory, Scope scope, std::span<const std::string> names) {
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
  writeSafetensors(directory / kModelFile, std::move(tensors));
}

void loadModel(const fs::path &path, Scope scope, std::span<const std::string> names) {
  const SavedModel model(path);
  for (const std::string &name : names) {
    if (scope.find_table(name) != nullptr) {
      model.fill(name, tableIn(scope, name), [](std::int64_t) { return true; });
      continue;
    }
    Tensor &variable = variableIn(scope, name);
    if (const Tensor *saved = model.find(name, variable.dtype(), variable.shape()))
      variable.set(*saved);
  }
}

void loadBlocks(const fs::path &path, Scope scope, const plan::Job &job, int server) {
  const SavedModel model(path);
  for (const plan::Block &block : job.blocks()) {
    if (block.server() != server) continue;
    const Shards shards(job, block.variable());
    if (shards.isHashed()) {
      model.fill(block.variable(), tableIn(scope, block.variable()),
                 [&](std::int64_t id) { return shards.isOn(server, id); });
      continue;
    }
    const Tensor &own = variableIn(scope, block.name());
    Shape shape = own.shape();
    if (!shape.empty()) shape[0] = shards.blocks().back().end();
    if (const Tensor *whole = model.find(block.variable(), DType::Float32, shape))
      std::ranges::copy(partOf(*whole, block), own.values<float>().begin());
  }
}

}  // namespace fleet::runtime
