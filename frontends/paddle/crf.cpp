// Conditional random fields over chains of tags.

#include "fleet/compose.h"
#include "fleet/sequence_layers.h"
#include "fleet/statistics_layers.h"
#include "frontends/paddle/node.h"

namespace fleet::paddle {
namespace {

/// The inputs of both ops, from a LoD or from padded tensors with their lengths.
struct Chains {
  Variable emissions;  ///< [batch, length, tags]
  Variable mask;
  Variable isFirst;  ///< [batch, length, 1]
  /// The scores of beginning and of ending with each tag, and [from, to] of each pair of tags.
  Variable starts, ends, moves;
  std::optional<Variable> labels;  ///< [batch, length], with 0 for the padding.

  /// [batch, from, to]: the scores of going on from paths with these `scores` [batch, tags].
  [[nodiscard]] Variable extended(const Variable &scores) const {
    return layers::unsqueeze(scores, 2) + moves;
  }
};

Chains chainsOf(Node &n) {
  const bool isPadded = n.has("Length");
  const auto padded = [&] {
    const Expr x = n.layer.use(n.in("Emission"), DType::Float32, 3, "[batch, length, tags]");
    const Extents places = {x.shape()[0], x.shape()[1]};
    const Expr lengths = n.reshaped(n.layer.use(n.in("Length"), DType::Int64), {places[0]});
    const Expr mask = compare(n.b.iota(places, 1), Predicate::Lt, n.b.spread(lengths, places, 1));
    return std::pair(n.in("Emission"), n.layer.lend(mask));
  };
  const auto [emissions, mask] = isPadded ? padded() : n.sequences("Emission");
  const Extents shape = n.layer.use(emissions, DType::Float32, 3, "sequences of scores").shape();
  const Expr table = n.floats("Transition");
  if (!shape[2].isStatic() || table.shape() != Extents{shape[2] + 2, shape[2]})
    n.refuse("{} tags cannot have transitions of {}", shape[2].str(), describe(table.shape()));
  const auto rows = [&](int64_t begin, int64_t end) {
    return n.layer.lend(n.b.slice(table, 0, begin, end));
  };
  Chains chains{emissions,
                mask,
                n.layer.lend(compare(n.b.iota({shape[0], shape[1], 1}, 1), Predicate::Eq, 0.0)),
                rows(0, 1),
                rows(1, 2),
                rows(2, shape[2].constant() + 2)};
  if (n.has("Label")) {
    const Variable given = isPadded ? n.in("Label") : n.sequences("Label").first;
    const Expr labels = n.reshaped(n.layer.use(given, DType::Int64), {shape[0], shape[1]});
    chains.labels = n.layer.lend(
        checkedIndices(n.b.select(n.layer.use(mask), labels, 0.0), shape[2], n.inputs("Label")[0]));
  }
  return chains;
}

Variable zerosForTags(const Chains &chains) {
  const SizeList sizes = chains.emissions.sizes();
  return layers::full({sizes[0], sizes[2]}, 0);
}

/// [batch, 1]: how unlikely the labels are, as a negative logarithm. An empty chain gives 0.
Variable costOfLabels(const Chains &chains, const Variable &labels) {
  const layers::ReduceOptions overTags{{1}, /*keep_dim=*/true};
  // The states are the scores of all paths that end in each tag, and the last label as one-hot.
  const auto step = [&](const layers::Variables &inputs, const layers::Variables &states) {
    const auto scored = [&](const Variable &later) {
      return layers::where(inputs[1], chains.starts, later) + inputs[0];
    };
    const Variable all = scored(layers::log_sum_exp(chains.extended(states[0]), {{1}}));
    const Variable own = scored(layers::matmul(states[1], chains.moves)) * inputs[2];
    return layers::ScanResult{{layers::reduce_sum(own, overTags)}, {all, inputs[2]}};
  };
  const Variable tags = layers::iota(chains.emissions.sizes(), 2);
  const Variable chosen =
      layers::cast(layers::equal(tags, layers::unsqueeze(labels, 2)), DType::Float32);
  const layers::ScanResult result =
      layers::scan({chains.emissions, chains.isFirst, chosen},
                   {zerosForTags(chains), zerosForTags(chains)}, step, {chains.mask});
  const Variable own = layers::reduce_sum(result.outputs[0], {{1}}) +
                       layers::reduce_sum(result.states[1] * chains.ends, overTags);
  const Variable all = layers::log_sum_exp(result.states[0] + chains.ends, overTags);
  return layers::where(layers::reduce_any(chains.mask, overTags), all - own, 0.0);
}

/// [batch, length]: the likeliest tags, by Viterbi's method.
Variable bestTags(const Chains &chains) {
  const auto forward = [&](const layers::Variables &inputs, const layers::Variables &states) {
    const Variable paths = chains.extended(states[0]);
    const Variable best = layers::where(inputs[1], chains.starts, layers::reduce_max(paths, {{1}}));
    return layers::ScanResult{{layers::argmax(paths, 1)}, {best + inputs[0]}};
  };
  const layers::ScanResult found = layers::scan({chains.emissions, chains.isFirst},
                                                {zerosForTags(chains)}, forward, {chains.mask});
  const auto back = [](const layers::Variables &inputs, const layers::Variables &states) {
    return layers::ScanResult{
        states, {layers::gather_along(inputs[0], states[0], 1, layers::Bounds::Skip)}};
  };
  const Variable last = layers::unsqueeze(layers::argmax(found.states[0] + chains.ends, 1), 1);
  const layers::ScanResult path =
      layers::scan(found.outputs, {last}, back, {chains.mask, /*is_reverse=*/true});
  return layers::squeeze(path.outputs[0], {2});
}

}  // namespace

void addCrf(Converters &converters) {
  converters["linear_chain_crf"] = [](Node &n) {
    const Chains chains = chainsOf(n);
    if (!chains.labels) n.refuse("it lacks an input Label");
    const Variable labels = *chains.labels;
    n.out(
        layers::compose("linear_chain_crf", n.where, [&] { return costOfLabels(chains, labels); }),
        "LogLikelihood");
  };
  // With labels, the result says which of the best tags equal them.
  converters["crf_decoding"] = [](Node &n) {
    const Chains chains = chainsOf(n);
    const Variable path = layers::compose("crf_decoding", n.where, [&] {
      Variable tags = bestTags(chains);
      if (!chains.labels) return tags;
      return layers::cast(layers::bitwise_and(layers::equal(tags, *chains.labels), chains.mask),
                          DType::Int64);
    });
    n.has("Length")
        ? n.out(path, "ViterbiPath")
        : n.outSequences(layers::unsqueeze(path, 2, n.where), chains.mask, "ViterbiPath");
  };
}

}  // namespace fleet::paddle
