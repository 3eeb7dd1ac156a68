#include "fleet/tdm.h"
#include "choices.h"

#include "fleet/error.h"
#include "fleet/layers.h"

namespace fleet::models {
namespace {

layers::FcOptions named(const std::string &name, Act act = Act::None, int num_flatten_dims = 1) {
  return {act, num_flatten_dims, {.name = name + ".weight"}, ParamAttr{.name = name + ".bias"}};
}

Variable userOf(const TdmOptions &options) {
  return layers::fc(layers::data("input_emb", {options.input_width}), options.width,
                    named("trans.input_fc"));
}

/// Returns the logits [batch, nodes, 2] for nodes of one layer of the tree.
Variable logitsOf(const Variable &user, const Variable &nodes, std::size_t layer, const Tree &tree,
                  const TdmOptions &options) {
  const std::string suffix = "." + std::to_string(layer);
  const Variable vectors = layers::embedding(
      layers::reshape(nodes, {0, -1, 1}), {tree.nodes(), options.width},
      {.is_sparse = true,
       .is_distributed = options.is_distributed,
       .param_attr = {.name = "TDM_Tree_Emb", .initializer = initializer::Uniform(-0.1, 0.1)}});
  const Variable own = layers::fc(user, options.width, named("trans.layer_fc" + suffix, Act::Tanh));
  // A layer over the two vectors joined, with the user's half computed once for all nodes.
  const Variable ofUser = layers::fc(own, options.width, named("cls.user_fc" + suffix));
  layers::FcOptions unbiased = named("cls.node_fc" + suffix, Act::None, 2);
  unbiased.bias_attr.reset();
  const Variable hidden = layers::tanh(layers::fc(vectors, options.width, unbiased) +
                                       layers::reshape(ofUser, {0, 1, -1}));
  return layers::fc(hidden, 2, named("tdm.cls_fc", Act::None, 2));
}

using Scored = std::pair<float, std::int64_t>;

/// Writes the ids of the best candidates to `ids`. Entries beyond the candidates keep their values.
void writeBest(std::vector<Scored> &candidates, std::span<std::int64_t> ids) {
  const auto end = candidates.begin() + std::min(std::ssize(candidates), std::ssize(ids));
  std::ranges::partial_sort(candidates, end, std::greater());
  std::transform(candidates.begin(), end, ids.begin(),
                 [](const Scored &best) { return best.second; });
}

}  // namespace

Model tdm(const Tree &tree, const TdmOptions &options) {
  std::vector<std::int64_t> others = options.neg_samples_num_list;
  if (others.empty()) {
    for (const std::int64_t size : tree.layer_sizes)
      others.push_back(std::min(std::ssize(others) + 1, size - 1));
  }
  const Variable user = userOf(options);
  const Variable item = layers::data("item_label", {1}, DType::Int64);
  const auto [nodes, labels, mask] =
      layers::tdm_sampler(item, others, tree.layer_sizes, tree.items());

  std::vector<Variable> parts;
  for (std::int64_t first = 0; const std::int64_t count : others) {
    parts.push_back(logitsOf(user, layers::slice(nodes, 1, first, first + 1 + count), parts.size(),
                             tree, options));
    first += 1 + count;
  }
  const Variable losses = layers::softmax_with_cross_entropy(
      layers::reshape(layers::concat(parts, 1), {-1, 2}), layers::reshape(labels, {-1, 1}));
  const Variable weights = layers::cast(layers::reshape(mask, {-1, 1}), DType::Float32);
  return {.loss = layers::reduce_sum(losses * weights) / layers::reduce_sum(weights),
          .optimizer = optimizer::Adam(0.001, {.lazy_mode = true}),
          .reader = "values"};
}

TdmRetriever::TdmRetriever(const Tree &tree, std::int64_t beam, const TdmOptions &options,
                           const Scope &scope)
    : tree_(tree), executor_(CPUPlace(), {.scope = scope}) {
  if (beam < 1) throw Error("a beam has 1 or more nodes, not " + std::to_string(beam));
  for (std::size_t depth = 0; depth < tree.layer_sizes.size(); ++depth) {
    Layer &layer = layers_.emplace_back();
    const ProgramGuard guard(layer.program, {});
    const Variable user = userOf(options);
    // The root stands for padding too, and so has no children: the first layer is fed as it is.
    layer.width = depth == 0 ? tree.layer_sizes[0] : std::min(beam, tree.layer_sizes[depth - 1]);
    const Variable given = layers::data("nodes", {layer.width}, DType::Int64);
    const Variable nodes =
        depth == 0 ? given : layers::tdm_child(given, tree.nodes(), tree.children()).children;
    const Variable logits = logitsOf(user, nodes, depth, tree, options);
    layer.fetches = {nodes, layers::slice(logits, 2, 1, 2) - layers::slice(logits, 2, 0, 1)};
  }
}

Retrieval TdmRetriever::retrieve(const Tensor &users, std::int64_t k) {
  if (k < 1 || users.shape().size() != 2) {
    throw Error("retrieval needs a k of 1 or more and a matrix of users, not " + std::to_string(k) +
                " and " + to_string(users.shape()));
  }
  const std::int64_t count = users.shape()[0];
  const std::span<const std::int64_t> info = tree_.info.values<std::int64_t>();
  Retrieval found{Tensor(DType::Int64, {count, k})};
  std::vector<std::vector<Scored>> leaves(count);
  std::vector<std::vector<Scored>> inner(count);
  for (std::vector<Scored> &first : inner) {
    for (const std::int64_t node : tree_.layers.values<std::int64_t>().first(tree_.layer_sizes[0]))
      first.emplace_back(0, node);
  }

  for (const Layer &layer : layers_) {
    const Tensor beams(DType::Int64, {count, layer.width});
    for (std::int64_t user = 0; user < count; ++user) {
      writeBest(inner[user], beams.values<std::int64_t>().subspan(user * layer.width, layer.width));
      inner[user].clear();
    }
    const std::vector<Tensor> results =
        executor_.run(layer.program, {{"input_emb", users}, {"nodes", beams}}, layer.fetches);
    const std::span<const std::int64_t> nodes = results[0].values<std::int64_t>();
    const std::span<const float> scores = results[1].values<float>();
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (nodes[i] == 0) continue;
      ++found.scored_nodes;
      const std::size_t user = i / (nodes.size() / count);
      const std::int64_t *row = &info[nodes[i] * tree_.info.shape()[1]];
      const bool isLeaf = row[3] == 0;
      (isLeaf ? leaves : inner)[user].emplace_back(scores[i], isLeaf ? row[0] : nodes[i]);
    }
  }
  const std::span<std::int64_t> items = found.items.values<std::int64_t>();
  std::ranges::fill(items, -1);
  for (std::int64_t user = 0; user < count; ++user)
    writeBest(leaves[user], items.subspan(user * k, k));
  return found;
}

const Registration kTdmModel("tdm", [](const Options &options) {
  requireOnly("tdm", options, {"is_distributed"});
  if (options.tree_path.empty()) throw Error("--model tdm needs --tree_path");
  return tdm(load_tree(options.tree_path), {.is_distributed = options.is_distributed});
});

}  // namespace fleet::models
