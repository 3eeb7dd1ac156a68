// A tree's files and variables.

#include "fleet/tree.h"

#include "fleet/text_data.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"
#include "runtime/data/files/table_reader.h"
#include "runtime/data/files/text_fields.h"

namespace fleet {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTravelFile = "travel_list.npy";
constexpr std::string_view kInfoFile = "tree_info.npy";
constexpr std::string_view kLayerFile = "layer_list.txt";

Tensor loadMatrix(const fs::path &file) {
  Tensor stored = load_npy(file);
  if (stored.dtype() == DType::Float32 || stored.shape().size() != 2 || stored.numel() == 0) {
    fail("{} must be a matrix of integers, not {} {}", file.string(), to_string(stored.dtype()),
         to_string(stored.shape()));
  }
  if (stored.dtype() == DType::Int64) return stored;
  Tensor wide(DType::Int64, stored.shape());
  std::ranges::copy(stored.values<std::int32_t>(), wide.values<std::int64_t>().begin());
  return wide;
}

void loadLayers(const fs::path &file, Tree &tree) {
  std::vector<std::int64_t> nodes;
  runtime::LineReader lines(file);
  const auto any = [](std::string_view) { return true; };
  runtime::forEachRecord(
      lines, {.isKey = any, .isData = any}, nullptr, [&](runtime::Fields fields) {
        const std::size_t before = nodes.size();
        for (const std::string_view field : fields) {
          for (const std::string_view word : runtime::splitAtAnyOf(field, " \t,")) {
            const std::optional<std::int64_t> node = runtime::parseInteger(word);
            if (!node) fail("the node {} is not an integer", runtime::quote(word));
            nodes.push_back(*node);
          }
        }
        tree.layer_sizes.push_back(static_cast<std::int64_t>(nodes.size() - before));
      });
  tree.layers = Tensor({std::ssize(nodes), 1}, nodes);
}

void requireOneTree(const Tree &tree, const fs::path &folder) {
  const std::int64_t depth = std::ssize(tree.layer_sizes);
  if (tree.children() < 1 || tree.layers.numel() != tree.nodes() - 1 ||
      tree.travel.shape()[1] != depth) {
    fail(
        "in {}, {} lists {} nodes in {} layers, which does not fit the shapes {} of {} and {} of "
        "{}",
        folder.string(), kLayerFile, tree.layers.numel(), depth, to_string(tree.info.shape()),
        kInfoFile, to_string(tree.travel.shape()), kTravelFile);
  }
  std::vector<std::int64_t> layerOf(tree.nodes());  // Each node's layer, counting from 1.
  const std::int64_t *listed = tree.layers.values<std::int64_t>().data();
  for (std::int64_t layer = 1; layer <= depth; ++layer) {
    for (std::int64_t i = 0; i < tree.layer_sizes[layer - 1]; ++i) {
      const std::int64_t node = *listed++;
      if (node < 1 || node >= tree.nodes() || std::exchange(layerOf[node], layer) != 0) {
        fail("{} has node {} in layer {}, but must list each of 1 to {} once",
             (folder / kLayerFile).string(), node, layer, tree.nodes() - 1);
      }
    }
  }
  const auto requireIn = [&](std::int64_t node, std::int64_t layer, std::string_view file,
                             std::int64_t row) {
    if (node == 0 || (node > 0 && node < tree.nodes() && layerOf[node] == layer)) return;
    fail("row {} of {} has node {}, which is not in layer {}", row, (folder / file).string(), node,
         layer);
  };
  const std::span<const std::int64_t> paths = tree.travel.values<std::int64_t>();
  for (std::int64_t i = 0; i < std::ssize(paths); ++i)
    requireIn(paths[i], i % depth + 1, kTravelFile, i / depth);
  const std::span<const std::int64_t> info = tree.info.values<std::int64_t>();
  const std::int64_t columns = tree.info.shape()[1];
  for (std::int64_t i = 0; i < std::ssize(info); ++i) {
    if (i % columns >= 3) requireIn(info[i], layerOf[i / columns] + 1, kInfoFile, i / columns);
  }
}

void saveMatrix(const Tensor &matrix, const fs::path &file) {
  constexpr std::string_view kStart("\x93NUMPY\x01\x00\x76\x00",
                                    10);  // 118 bytes of header follow.
  const std::string fields =
      fmt::format("{{'descr': '<i8', 'fortran_order': False, 'shape': ({}, {}), }}",
                  matrix.shape()[0], matrix.shape()[1]);
  const std::string header = fields + std::string(117 - fields.size(), ' ') + '\n';
  const std::span<const std::byte> bytes = std::as_bytes(matrix.values<std::int64_t>());
  const std::string_view data(reinterpret_cast<const char *>(bytes.data()), bytes.size());
  writeFile(file, std::array<std::string_view, 3>{kStart, header, data});
}

}  // namespace

void Tree::set_in(Scope scope) const {
  for (const auto &[name, table] :
       {std::pair(kTreeTravel, &travel), {kTreeLayer, &layers}, {kTreeInfo, &info}}) {
    const Tensor *known = scope.find_var(name);
    if (known != nullptr && known->shape() != table->shape()) {
      fail("the program was built for another tree: its '{}' has shape {}, not {}", name,
           to_string(known->shape()), to_string(table->shape()));
    }
    scope.var(name, DType::Int64, table->shape()).set(*table);
  }
}

Tree load_tree(const fs::path &folder) {
  Tree tree{.travel = loadMatrix(folder / kTravelFile), .info = loadMatrix(folder / kInfoFile)};
  loadLayers(folder / kLayerFile, tree);
  requireOneTree(tree, folder);
  return tree;
}

void save_tree(const Tree &tree, const fs::path &folder) {
  requireOneTree(tree, folder);
  requireWritableDirectory(folder);
  saveMatrix(tree.travel, folder / kTravelFile);
  saveMatrix(tree.info, folder / kInfoFile);
  std::string text;
  std::span<const std::int64_t> rest = tree.layers.values<std::int64_t>();
  for (const std::int64_t size : tree.layer_sizes) {
    for (const std::int64_t node : rest.first(size)) text += std::to_string(node) + ',';
    text.back() = '\n';
    rest = rest.subspan(size);
  }
  writeFile(folder / kLayerFile, text);
}

}  // namespace fleet
