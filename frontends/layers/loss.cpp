// Losses and metrics.

#include "frontends/layers/layer.h"

namespace fleet::layers {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// Labels that a script has made for its stated batch size are those of the batch.
Expr forSamplesOf(Layer &layer, const Expr &label, const Expr &input) {
  Extents shape = label.shape();
  if (shape.empty() || input.shape().empty() || !shape[0].isStatic() || shape[0] == 1 ||
      !input.shape()[0].uses(Dim::Batch))
    return label;
  shape[0] = input.shape()[0];
  return layer.fit(label, shape);
}

Expr sameShape(Layer &layer, const Variable &label, const Expr &input) {
  const Expr value = forSamplesOf(layer, layer.floats(label), input);
  if (value.shape() != input.shape() || input.shape().empty()) {
    layer.refuse("predictions of shape {} need labels of that shape, not {}",
                 describe(input.shape()), describe(value.shape()));
  }
  return value;
}

/// `label`, with -1 for `ignore`. The classes may be open, as when they are the batch's samples.
Expr checkedLabels(Layer &layer, const Variable &label, const Extent &classes,
                   std::optional<int64_t> ignore) {
  Builder &b = layer.b;
  const Expr given = layer.use(label, DType::Int64);
  if (classes.isStatic()) {
    return b.apply<CheckIndicesOp>(label.name(), given, classes.constant(),
                                   ignore ? b.getI64IntegerAttr(*ignore) : nullptr);
  }
  if (!ignore) return checkedIndices(given, classes, label.name());
  const Expr counts = compare(given, Predicate::Ne, static_cast<double>(*ignore));
  return b.select(counts, checkedIndices(b.select(counts, given, 0.0), classes, label.name()),
                  -1.0);
}

/// Applies `Op` to the scores and to labels that are checked at each step.
template <typename Op>
Value labelled(Layer &layer, const Variable &input, const Variable &label,
               std::optional<int64_t> ignore, ArrayRef<mlir::NamedAttribute> attributes = {}) {
  Builder &b = layer.b;
  const Expr scores = layer.floats(input);
  Expr checked = checkedLabels(layer, label, scores.shape()[layer.dim(scores, -1)], ignore);
  checked = forSamplesOf(layer, checked, scores);
  const Extents shape = checked.shape();
  const bool isBare = shape.size() > 1 && shape.size() + 1 == scores.shape().size();
  Extents column = shape;
  column.push_back(1);
  if (isBare) checked = b.reshape(checked, column);
  const Value result = layer.infer<Op>({scores, checked}, attributes);
  return isBare ? b.reshape(result, shape) : result;
}

/// -Σ label × log p over the classes, which keep a dimension of 1.
Expr softLoss(const Expr &label, const Expr &logProbability) {
  Builder &b = label.builder();
  Extents shape = label.shape();
  shape.back() = 1;
  return b.reshape(-b.sum(label * logProbability, std::ssize(shape) - 1), shape);
}

Expr softLabels(Layer &layer, const Variable &label, const Expr &input,
                const CrossEntropyOptions &options) {
  if (options.ignore_index != CrossEntropyOptions().ignore_index)
    layer.refuse("soft labels have no ignore_index; give such a sample a label of zeros");
  return sameShape(layer, label, input);
}

}  // namespace

Variable cross_entropy(const Variable &input, const Variable &label,
                       const CrossEntropyOptions &options, Where where) {
  Layer layer("cross_entropy", where);
  if (!options.soft_label) {
    return layer.finish(labelled<CrossEntropyOp>(layer, input, label, options.ignore_index));
  }
  const Expr probability = layer.floats(input);
  // A class with no probability and no share of the label adds nothing, rather than NaN.
  const Expr positive = maximum(probability, std::numeric_limits<float>::min());
  return layer.finish(
      softLoss(softLabels(layer, label, probability, options), layer.b.log(positive)));
}

Variable softmax_with_cross_entropy(const Variable &logits, const Variable &label,
                                    const CrossEntropyOptions &options, Where where) {
  Layer layer("softmax_with_cross_entropy", where);
  if (!options.soft_label) {
    return layer.finish(
        labelled<SoftmaxCrossEntropyOp>(layer, logits, label, options.ignore_index));
  }
  const Expr scores = layer.floats(logits);
  // Likewise a class that is masked with a logit of minus infinity.
  const Expr finite =
      maximum(layer.b.apply<LogSoftmaxOp>(scores), std::numeric_limits<float>::lowest());
  return layer.finish(softLoss(softLabels(layer, label, scores, options), finite));
}

Variable square_error_cost(const Variable &input, const Variable &label, Where where) {
  Layer layer("square_error_cost", where);
  const Expr prediction = layer.floats(input);
  const Expr error = prediction - sameShape(layer, label, prediction);
  return layer.finish(error * error);
}

Variable binary_cross_entropy(const Variable &input, const Variable &label, Where where) {
  constexpr double kLeastLogarithm = -100;
  constexpr double kSteepest = 1e12;
  Layer layer("binary_cross_entropy", where);
  Builder &b = layer.b;
  const Expr p = layer.floats(input);
  const Expr y = sameShape(layer, label, p);
  // Paddle and PyTorch bound the logarithm and its slope apart.
  const auto logarithm = [&](const Expr &x) {
    const Expr sloped = b.log(x + 1 / kSteepest);
    const Variable correction = layer.lend(maximum(b.log(x), kLeastLogarithm) - sloped);
    correction.set_stop_gradient(true);
    return sloped + layer.use(correction);
  };
  const Expr ofOnes = y * logarithm(p);
  const Expr ofZeros = logarithm(1.0 - p);
  return layer.finish((y - 1.0) * ofZeros - ofOnes);
}

Variable in_top_k(const Variable &input, const Variable &label, std::int64_t k, Where where) {
  Layer layer("in_top_k", where);
  if (k < 1) layer.refuse("k must be 1 or more, not {}", k);
  const mlir::NamedAttribute best("k", layer.b.getI64IntegerAttr(k));
  return layer.finish(labelled<InTopKOp>(layer, input, label, -1, best));
}

Variable accuracy(const Variable &input, const Variable &label, std::int64_t k, Where where) {
  Layer layer("accuracy", where);
  if (k < 1) layer.refuse("k must be 1 or more, not {}", k);
  const mlir::NamedAttribute best("k", layer.b.getI64IntegerAttr(k));
  const Value hits = labelled<InTopKOp>(layer, input, label, std::nullopt, best);
  return layer.finish(meanOver(layer.b, hits, otherDims({}, typeOf(hits).getRank())));
}

}  // namespace fleet::layers
