// Finding the largest elements, and the best sequences.

#include "fleet/cell_layers.h"
#include "frontends/layers/layer.h"

namespace fleet {

using namespace frontend;  // NOLINT(google-build-using-namespace)

namespace {

/// Up to here positions are compared as floats, which is exact and faster.
constexpr int64_t kMostPositions = int64_t{1} << 24;
constexpr double kBeyondPositions = 0x1p62;
constexpr int64_t kMostBeams = 64;
/// The score of a hypothesis that cannot be. Sums of it stay finite.
constexpr double kImpossible = -1e30;

}  // namespace

Best frontend::largest(const Expr &x) {
  Builder &b = x.builder();
  const Extents shape = x.shape();
  const int64_t last = std::ssize(shape) - 1;
  const Expr most = b.reduce(Reduction::Max, x, last);
  // A row of NaN has no element below its maximum, and so gives its first.
  const Expr isLess = compare(x, Predicate::Lt, b.spread(most, shape, last));
  const Extent &size = shape[last];
  const bool fitsFloats = size.isLength() || (size.isStatic() && size.constant() <= kMostPositions);
  const Expr positions = fitsFloats ? b.toFloats(b.iota(shape, last)) : b.iota(shape, last);
  const Expr order = b.select(isLess, -kBeyondPositions, -positions);
  const Expr first = -b.reduce(Reduction::Max, order, last);
  return {most, fitsFloats ? b.toIndices(first) : first};
}

Best frontend::largest(const Expr &x, int64_t count) {
  Builder &b = x.builder();
  Extents shape = x.shape();
  shape.back() = count;
  const Expr positions =
      b.apply<SortOp>(tensorType(shape, b.getI64Type()), asWideNumbers(x), /*descending=*/true);
  return {b.take(x, positions), positions};
}

namespace layers {
namespace {

/// The hypotheses of a search, each [batch, beam, ...].
struct Hypotheses {
  static constexpr size_t kFields = 4;

  Expr scores, last, isOver, tokens;
};

/// The best continuations, each [batch, beam]. `parents` are the hypotheses that they continue.
struct Continuations {
  Expr scores, last, isOver, parents;
};

/// `logits` is [batch × beam, classes].
Continuations continueBest(const Expr &scores, const Expr &wasOver, const Expr &logits,
                           const BeamSearchOptions &options) {
  Builder &b = logits.builder();
  const Extents beams = scores.shape();
  const int64_t classes = logits.shape()[1].constant();
  const Extents choices = {beams[0], beams[1], classes};
  const auto end = static_cast<double>(options.end_token);

  // One that is over goes on with the end token, at no cost.
  const Expr idling = b.select(compare(b.iota(choices, 2), Predicate::Eq, end), 0.0, kImpossible);
  const Expr gains = b.select(b.spread(wasOver, choices, 2), idling,
                              b.reshape(b.apply<LogSoftmaxOp>(logits), choices));
  const Expr totals = b.spread(scores, choices, 2) + gains;
  const Best best = largest(b.reshape(totals, {beams[0], beams[1] * classes}), options.beam_size);

  const Expr parents = b.apply<FloorDivOp>(
      best.positions, b.constant(static_cast<double>(classes), tensorType({}, b.getI64Type())));
  const Expr last = best.positions - parents * static_cast<double>(classes);
  return {best.values, last, compare(last, Predicate::Eq, end), parents};
}

/// The best continuations, and the hypothesis that each continues.
std::pair<Hypotheses, Expr> advance(const Hypotheses &now, const Expr &logits, const Expr &position,
                                    const BeamSearchOptions &options) {
  Builder &b = logits.builder();
  const auto [scores, last, isOver, parents] =
      continueBest(now.scores, now.isOver, logits, options);
  const Extents shape = now.tokens.shape();
  const Expr tokens =
      b.select(compare(b.iota(shape, 2), Predicate::Eq, position),
               b.spread(b.select(isOver, -1.0, last), shape, 2), b.take(now.tokens, parents));
  return {{scores, last, isOver, tokens}, parents};
}

/// Gives each hypothesis the state of the one that it continues.
Value follow(const Expr &state, const Expr &parents) {
  Builder &b = state.builder();
  Extents beams = parents.shape();
  llvm::append_range(beams, llvm::drop_begin(state.shape()));
  return b.reshape(b.take(b.reshape(state, beams), parents), state.shape());
}

}  // namespace

TopK topk(const Variable &x, std::int64_t k, Where where) {
  Layer layer("topk", where);
  const Expr input = layer.use(x);
  const Extent size = input.shape()[layer.dim(input, -1)];
  if (k < 1 || (k - size).isAtLeast(1))
    layer.refuse("cannot take the {} largest of {}", k, size.str());
  const Best best = largest(input, k);
  return {layer.finish(best.values), layer.finish(best.positions)};
}

BeamStep step_beams(const BeamState &now, const Variable &logits, std::int64_t end_token,
                    Where where) {
  Layer layer("beam_search", where);
  Builder &b = layer.b;
  const Expr choices = layer.use(logits, DType::Float32, 3, "[batch, beams, classes]");
  const Extents shape = choices.shape();
  const Expr scores = layer.floats(now.scores);
  const Expr wasOver = layer.mask(now.is_over, choices);
  const Expr lengths = layer.use(now.lengths, DType::Int64);
  if (scores.shape() != wasOver.shape() || lengths.shape() != wasOver.shape())
    layer.refuse("the scores and the lengths must be {}", describe(wasOver.shape()));
  if (!(shape[1] * shape[2]).isStatic() || end_token < 0 || end_token >= shape[2].constant()) {
    layer.refuse(
        "logits of {} need a fixed number of beams, and the end token {} among their classes",
        describe(shape), end_token);
  }
  const Continuations best =
      continueBest(scores, wasOver, b.reshape(choices, {shape[0] * shape[1], shape[2]}),
                   {.beam_size = shape[1].constant(), .end_token = end_token});
  const Expr grown = b.take(b.select(wasOver, lengths, lengths + 1.0), best.parents);
  return {{layer.finish(best.scores), layer.finish(best.isOver), layer.finish(grown)},
          layer.finish(best.last),
          layer.finish(best.parents)};
}

Variable argsort(const Variable &x, int axis, bool descending, const std::optional<Size> &count,
                 Where where) {
  Layer layer("argsort", where);
  const Expr input = layer.use(x);
  const int64_t dim = layer.dim(input, axis);
  const int64_t last = layer.dim(input, -1);
  const Expr rows = moveDim(asWideNumbers(input), dim, last);
  Extents shape = rows.shape();
  const Extent wanted = count ? Access::extent(*count) : shape.back();
  if ((wanted * -1).isAtLeast(0) || (wanted - shape.back()).isAtLeast(1))
    layer.refuse("cannot take the first {} of {} positions", wanted.str(), shape.back().str());
  shape.back() = wanted;
  const Type type = tensorType(shape, layer.b.getI64Type());
  return layer.finish(moveDim(layer.b.apply<SortOp>(type, rows, descending), last, dim));
}

Beams beam_search(const Variables &initial, const DecoderStep &step,
                  const BeamSearchOptions &options, Where where) {
  Layer layer("beam_search", where);
  Builder &b = layer.b;
  if (options.beam_size < 1 || options.beam_size > kMostBeams || options.max_length < 1 ||
      options.max_length > kLongest) {
    layer.refuse(
        "beam_size must be from 1 to {} and max_length from 1 to {}, but they are {} and {}",
        kMostBeams, kLongest, options.beam_size, options.max_length);
  }
  const Extents beams = {Dim::Batch, options.beam_size};
  const Extents shape = {Dim::Batch, options.beam_size, options.max_length};
  const Extent rows = product(beams);
  Builder::Loop loop{
      .steps = options.max_length,
      .initial = {b.select(compare(b.iota(beams, 1), Predicate::Eq, 0.0), 0.0, kImpossible),
                  layer.constant(static_cast<double>(options.start_token), beams, DType::Int64),
                  layer.constant(0, beams, DType::Bool), layer.constant(-1, shape, DType::Int64)},
      .sequences = {b.iota({options.max_length}, 0)}};
  for (const Variable &state : initial) {
    const Expr value = layer.use(state);
    if (value.shape().empty() || value.shape()[0] != Dim::Batch)
      layer.refuse("state '{}' needs a row for each sample, but is {}", state.name(),
                   describe(value.shape()));
    loop.initial.push_back(repeatSamples(b, value, options.beam_size));
  }

  const ScanValues found = layer.scan(loop, [&](ValueRange carried, ValueRange slices) {
    const Hypotheses now{b(carried[0]), b(carried[1]), b(carried[2]), b(carried[3])};
    const Variable ids = layer.lend(b.reshape(now.last, {rows, 1}));
    const Variable position = layer.lend(slices[0]);
    Variables states;
    for (const Value state : carried.drop_front(Hypotheses::kFields))
      states.push_back(layer.lend(state));
    const ScanResult result = step(ids, position, states);
    if (result.outputs.size() != 1 || result.states.size() != states.size())
      layer.refuse("the step must give the logits and {} state(s)", states.size());
    const Expr logits = layer.use(result.outputs[0], DType::Float32, 2, "a matrix");
    const int64_t classes = logits.shape()[1].constant();
    if (logits.shape()[0] != rows || options.end_token < 0 || options.end_token >= classes ||
        classes * options.beam_size > kMostPositions) {
      layer.refuse(
          "the logits must be [{}, classes], with the end token {} among at most {} classes, not "
          "{}",
          rows.str(), options.end_token, kMostPositions / options.beam_size,
          describe(logits.shape()));
    }
    const auto [next, parents] = advance(now, logits, b(slices[0]), options);
    ScanValues yielded{.carried = {next.scores, next.last, next.isOver, next.tokens}};
    for (const Variable &state : result.states) {
      const Expr value = layer.use(state);
      const bool fits = value.getType() == carried[yielded.carried.size()].getType();
      yielded.carried.push_back(fits ? follow(value, parents) : Value(value));
    }
    return yielded;
  });

  const Expr tokens = b(found.carried[3]);
  const Expr lengths =
      b.sum(b.toFloats(compare(tokens, Predicate::Ge, 0.0)), 2) + b.toFloats(found.carried[2]);
  const Expr ranked = b(found.carried[0]) * b.exp(b.log(lengths) * -options.length_penalty);
  const Expr order = largest(ranked, options.beam_size).positions;
  return {layer.finish(b.take(tokens, order)), layer.finish(b.take(found.carried[0], order))};
}

}  // namespace layers
}  // namespace fleet
