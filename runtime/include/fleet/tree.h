#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "fleet/scope.h"

namespace fleet {

// The variables in which `layers::tdm_sampler` and `layers::tdm_child` expect a tree.
inline constexpr const char *kTreeTravel = "TDM_Tree_Travel";
inline constexpr const char *kTreeLayer = "TDM_Tree_Layer";
inline constexpr const char *kTreeInfo = "TDM_Tree_Info";

/// A tree whose leaves are items, for tree-based retrieval. Node 0 is the root, and also pads.
struct Tree {
  Tensor travel;  ///< int64 [items, layers]: each item's path below the root.
  Tensor layers;  ///< int64 [nodes - 1, 1]: the nodes of one layer after another.
  Tensor info;    ///< int64 [nodes, 3 + children]: a node's item, layer, parent and children.
  std::vector<std::int64_t> layer_sizes;

  [[nodiscard]] std::int64_t items() const { return travel.shape().at(0); }
  [[nodiscard]] std::int64_t nodes() const { return info.shape().at(0); }
  [[nodiscard]] std::int64_t children() const { return info.shape().at(1) - 3; }

  /// Copies the tree to its three variables in `scope`. Call it after the startup program, which
  /// clears them.
  void set_in(Scope scope) const;
};

/// Builds a balanced tree in which items with near `vectors`, float32 [items, width], share
/// parents.
[[nodiscard]] Tree build_tree(const Tensor &vectors, int children = 2);

/// Reads PaddleRec's `travel_list.npy`, `tree_info.npy` and `layer_list.txt`. Throws unless they
/// describe one tree.
[[nodiscard]] Tree load_tree(const std::filesystem::path &folder);
void save_tree(const Tree &tree, const std::filesystem::path &folder);

}  // namespace fleet
