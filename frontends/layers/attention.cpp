// Attention, by the fused op where that applies and otherwise by products.

#include <cmath>

#include "fleet/sequence_layers.h"
#include "frontends/layers/layer.h"

namespace fleet::layers {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// The most features of a head that `fleet.attention` takes.
constexpr int64_t kWidestFusedHead = 256;

/// The three operands are [batch, positions, features], and `mask` is [batch, keys].
Expr fusedAttention(Layer &layer, SmallVector<Value> operands, Value mask, int64_t heads,
                    bool causal, double dropout) {
  Builder &b = layer.b;
  operands.push_back(mask);
  operands.push_back(dropout > 0 ? layer.randomKey() : b.apply<RandomKeyOp>(layer.name()));
  mlir::NamedAttrList settings;
  settings.set("heads", b.getI64IntegerAttr(heads));
  settings.set("dropout", b.getF64FloatAttr(dropout));
  if (causal) settings.set("causal", b.getUnitAttr());
  return b(layer.infer<AttentionOp>(operands, settings.getAttrs(), 2).getOutput());
}

/// Gives each head of `x` [batch, positions, heads, features] to a run of `heads`.
Expr repeatHeads(const Expr &x, const Extent &heads) {
  Builder &b = x.builder();
  const Extents shape = x.shape();
  if (shape[2] == heads) return x;
  const Extents runs = {shape[0], shape[1], shape[2], heads.constant() / shape[2].constant(),
                        shape[3]};
  return b.reshape(b.spread(x, runs, 3), {shape[0], shape[1], heads, shape[3]});
}

/// The three operands and the result are [batch, positions, heads, features]. `mask` may be null.
Expr attentionByProducts(Layer &layer, const Expr &queries, const Expr &keys, const Expr &values,
                         Value mask, bool causal, double dropout) {
  Builder &b = layer.b;
  const Expr byHead = moveDim(queries, 2, 1);
  Expr scores = multiplyStacks(layer, byHead, moveDim(keys, 2, 1), false, true);
  const Extents pairs = scores.shape();
  std::optional<Expr> isSeen;
  if (mask && dtypeOf(mask) == DType::Bool) isSeen = layer.broadcast(mask, pairs);
  if (mask && !isSeen) scores = scores + layer.broadcast(mask, pairs);
  const bool maySeeNone = isSeen.has_value();
  if (causal) {
    const Expr own = b.iota(pairs, 2);
    const Expr isEarlier = compare(own, Predicate::Ge, b.iota(pairs, 3));
    isSeen = isSeen ? both(*isSeen, isEarlier) : isEarlier;
  }
  if (isSeen) scores = b.select(*isSeen, scores, std::numeric_limits<float>::lowest());
  Expr weights = softmaxAlong(scores, 3);
  if (isSeen && maySeeNone) weights = b.select(*isSeen, weights, 0.0);
  if (dropout > 0) weights = dropOut(layer, weights, dropout, /*upscales=*/true);
  return moveDim(multiplyStacks(layer, weights, moveDim(values, 2, 1)), 1, 2);
}

}  // namespace

Variable scaled_dot_product_attention(const Variable &queries, const Variable &keys,
                                      const Variable &values, const AttentionOptions &options,
                                      Where where) {
  Layer layer("attention", where);
  SmallVector<Value> operands;
  for (const Variable &each : {queries, keys, values})
    operands.push_back(layer.use(each, DType::Float32, 3, "[batch, length, features]"));
  const Expr mask = layer.mask(options.mask, operands[1]);
  return layer.finish(fusedAttention(layer, operands, mask, options.num_heads, options.causal,
                                     options.dropout_rate));
}

Variable attend(const Variable &queries, const Variable &keys, const Variable &values,
                const std::optional<Variable> &mask, bool causal, double dropout_rate,
                std::optional<double> scale, Where where) {
  Layer layer("attention", where);
  Builder &b = layer.b;
  const auto use = [&](const Variable &x) {
    return layer.use(x, DType::Float32, 4, "[batch, positions, heads, features]");
  };
  Expr q = use(queries);
  Expr k = use(keys);
  Expr v = use(values);
  const Extents ofQueries = q.shape();
  const Extents ofKeys = k.shape();
  const Extent &heads = ofQueries[2];
  const Extent valueWidth = v.shape()[3];
  if (!(heads * ofQueries[3] * ofKeys[2]).isStatic() ||
      heads.constant() % ofKeys[2].constant() != 0) {
    layer.refuse(
        "the keys' heads must divide the queries', and both be fixed, but the shapes are {} and {}",
        describe(ofKeys), describe(ofQueries));
  }
  if (!std::isgreaterequal(dropout_rate, 0) || dropout_rate >= 1)
    layer.refuse("dropout must be at least 0 and below 1, not {}", dropout_rate);
  k = repeatHeads(layer.fit(k, {ofQueries[0], ofKeys[1], ofKeys[2], ofQueries[3]}), heads);
  v = repeatHeads(layer.fit(v, {ofQueries[0], ofKeys[1], ofKeys[2], valueWidth}), heads);
  const Value given = mask ? layer.useStored(*mask) : Value();
  const bool hasBias = given && dtypeOf(given) != DType::Bool;
  const Value bias = mask && hasBias ? layer.floats(*mask) : given;

  const int64_t width = ofQueries[3].constant();
  const double usual = 1 / std::sqrt(static_cast<double>(width));
  Extents ofMask = given ? shapeOf(given) : Extents();
  ofMask.insert(ofMask.begin(), 4 - std::min<size_t>(ofMask.size(), 4), 1);
  if (hasBias || ofMask[1] * ofMask[2] != 1 || ofMask.size() > 4 || valueWidth != width ||
      width > kWidestFusedHead)
    return layer.finish(
        attentionByProducts(layer, q * scale.value_or(usual), k, v, bias, causal, dropout_rate));

  if (scale && *scale != usual) q = q * (*scale / usual);
  const Extents ofEachKey = {ofQueries[0], ofKeys[1]};
  const Expr isSeen = given ? layer.broadcast(b.reshape(given, {ofMask[0], ofMask[3]}), ofEachKey)
                            : layer.constant(1, ofEachKey, DType::Bool);
  SmallVector<Value> operands;
  for (const Expr &x : {q, k, v})
    operands.push_back(b.reshape(x, {x.shape()[0], x.shape()[1], heads * width}));
  return layer.finish(b.reshape(
      fusedAttention(layer, operands, isSeen, heads.constant(), causal, dropout_rate), ofQueries));
}

}  // namespace fleet::layers
