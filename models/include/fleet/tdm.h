#pragma once

// Zhu et al., "Learning tree-based deep model for recommender systems", 2018. A classifier says of
// a node whether a user wants an item below it, so retrieval need only follow the best nodes down.

#include "fleet/executor.h"
#include "fleet/models.h"
#include "fleet/tree.h"

namespace fleet::models {

struct TdmOptions {
  std::int64_t input_width = 768;
  std::int64_t width = 64;  ///< The width of a node's vector, and of the hidden layers.
  /// The number of negative samples in each layer of the tree. By default it is 1, 2, 3 and so on,
  /// but at most the number of the layer's other nodes.
  std::vector<std::int64_t> neg_samples_num_list;
  bool is_distributed = false;
};

/// Inputs: the user's vector, `input_emb` [input_width], and the item, `item_label` [1]. The nodes'
/// vectors are `TDM_Tree_Emb`. Call `tree.set_in(scope)` after the startup program.
[[nodiscard]] Model tdm(const Tree &tree, const TdmOptions &options = {});

struct Retrieval {
  Tensor items;                   ///< int64 [users, k], best first, and -1 where fewer were found.
  std::int64_t scored_nodes = 0;  ///< The number of nodes scored, for all users together.
};

/// Finds items with the model that `scope` holds, whose tree must be set there.
class TdmRetriever {
 public:
  /// In each layer the retriever follows the `beam` best nodes. A beam as wide as the tree scores
  /// every node.
  TdmRetriever(const Tree &tree, std::int64_t beam, const TdmOptions &options = {},
               const Scope &scope = global_scope());

  /// Returns the `k` best items for each of `users`, which is [count, input_width].
  [[nodiscard]] Retrieval retrieve(const Tensor &users, std::int64_t k);

 private:
  /// Scores the children of `width` nodes for each user.
  struct Layer {
    Program program;
    std::int64_t width = 0;
    std::vector<Fetch> fetches;  ///< The children, and their scores.
  };

  Tree tree_;
  Executor executor_;
  std::vector<Layer> layers_;
};

}  // namespace fleet::models
