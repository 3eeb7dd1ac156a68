// Layers over ids: embeddings, ragged lists and trees.

#include <fmt/ranges.h>

#include <numeric>

#include "fleet/lists.h"
#include "fleet/tree.h"
#include "frontends/layers/layer.h"
#include "frontends/layers/lists.h"
#include "ir/sources.h"

namespace fleet::layers {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

constexpr int64_t kPadding = -1;

Expr hashedTable(Layer &layer, const Shape &size, const EmbeddingOptions &options) {
  constexpr int kMostCounts = std::numeric_limits<uint16_t>::max();
  if (options.admit_after < 1 || options.admit_after > kMostCounts || options.max_bytes < 0) {
    layer.refuse("admit_after must be from 1 to {} and max_bytes 0 or more, but they are {} and {}",
                 kMostCounts, options.admit_after, options.max_bytes);
  }
  return layer.parameter(options.param_attr, "w", size, initializer::Xavier(),
                         Hashed{options.admit_after, options.max_bytes});
}

/// One of a tree's variables. Until it is set, it holds no node.
Expr treeTable(Layer &layer, const std::string &name, const Shape &shape) {
  if (llvm::is_contained(shape, -1))
    layer.refuse("'{}' cannot have shape {}", name, to_string(shape));
  const RankedTensorType type = tensorType(layer.extents(shape), layer.b.getI64Type());
  return layer.b.read(layer.variable(VarKind::Buffer, name, type, initializer::Constant(-1)));
}

Expr rowsOf(Layer &layer, const Expr &table, const Variable &ids) {
  Builder &b = layer.b;
  const Expr checked = checkedIndices(layer.use(ids, DType::Int64), table.shape()[0], ids.name());
  return b.apply<GatherOp>(table, b.reshape(checked, product(checked.shape())));
}

bool hasRowsOfLists(const Variable &input, const Where &where) {
  Layer layer("sequence_pool", where);
  const Expr x = layer.floats(input);
  return comesFromLists(x) && !paddedSourceOf(x);
}

}  // namespace

Variable ragged_data(const std::string &name, std::int64_t max_length, Where where) {
  Layer layer("ragged_data", where);
  if (name.empty() || max_length < 1)
    layer.refuse("an input needs a name, and a max_length of 1 or more");
  const Type type = tensorType(layer.extents({-1, max_length}), layer.b.getI64Type());
  return layer.finish(layer.b.apply<FeedOp>(type, name, /*ragged=*/true), name);
}

Variable embedding(const Variable &ids, const Shape &size, const EmbeddingOptions &options,
                   Where where) {
  Layer layer("embedding", where);
  Builder &b = layer.b;
  const Expr rows = layer.use(ids, DType::Int64);
  if (size.size() != 2) layer.refuse("the size must be {{rows, width}}, not {}", to_string(size));
  const bool isHashed = options.is_distributed;
  if (!isHashed && (options.admit_after != 1 || options.max_bytes != 0))
    layer.refuse("admit_after and max_bytes need is_distributed");
  if ((isHashed || options.is_sparse) && product(rows.shape()).usesOpen())
    layer.refuse("a sparse gradient needs as many ids for each sample; make '{}' with ragged_data",
                 ids.name());
  const Expr table = isHashed
                         ? hashedTable(layer, size, options)
                         : layer.parameter(options.param_attr, "w", size, initializer::Xavier());
  const Expr found = lookUpRows(layer, table, ids, options.is_sparse, options.padding_idx);
  Extents shape = rows.shape();
  const bool isList = shape.size() == 2 && !raggedSources(rows).empty();
  if (!shape.empty() && shape.back() == 1 && !isList) shape.pop_back();
  shape.push_back(size[1]);
  return layer.finish(b.reshape(found, shape));
}

Variable sequence_pool(const Variable &input, SequencePool pool_type, Where where) {
  if (hasRowsOfLists(input, where)) {
    const Lists lists = lists_of(input, where);
    Layer layer("sequence_pool", where);
    const Expr x = layer.floats(lists.values);
    const Extents places = {x.shape()[0], x.shape()[1]};
    const Expr ends = layer.b.spread(layer.use(lists.lengths), places, 1);
    return layer.finish(
        poolSequences(x, compare(layer.b.iota(places, 1), Predicate::Lt, ends), pool_type));
  }
  Layer layer("sequence_pool", where);
  Builder &b = layer.b;
  const Expr x = layer.floats(input);
  const SmallVector<FeedOp> sources = raggedSources(x);
  if (sources.size() != 1) {
    layer.refuse(
        "'{}' must come from one ragged_data input, which gives its lengths, but comes from {}",
        input.name(), sources.size());
  }
  const Expr ids = b(FeedOp(sources[0]).getResult());
  const Extents shape = x.shape();
  if (shape.size() < 2 || !llvm::equal(ArrayRef(shape).take_front(2), ids.shape()))
    layer.refuse("'{}' must begin with shape {}, but has {}", input.name(), describe(ids.shape()),
                 describe(shape));

  return layer.finish(poolSequences(x, compare(ids, Predicate::Ne, kPadding), pool_type));
}

TdmSamples tdm_sampler(const Variable &items, const std::vector<std::int64_t> &neg_samples_num_list,
                       const std::vector<std::int64_t> &layer_node_num_list,
                       std::int64_t leaf_node_num, bool output_positive, Where where) {
  Layer layer("tdm_sampler", where);
  Builder &b = layer.b;
  const std::vector<int64_t> &others = neg_samples_num_list;
  const std::vector<int64_t> &sizes = layer_node_num_list;
  const auto fits = [](int64_t drawn, int64_t size) {
    return drawn >= 0 && drawn < size && size >> 32 == 0;
  };
  if (sizes.empty() || !std::ranges::equal(others, sizes, fits) ||
      (!output_positive && std::ranges::max(others) == 0)) {
    layer.refuse("cannot draw [{}] other nodes from layers of [{}]", fmt::join(others, ", "),
                 fmt::join(sizes, ", "));
  }
  if (items.shape() != Shape{-1, 1})
    layer.refuse("'{}' must be [-1, 1], not {}", items.name(), to_string(items.shape()));
  const Expr paths =
      rowsOf(layer, treeTable(layer, kTreeTravel, {leaf_node_num, std::ssize(sizes)}), items);
  const Expr listed = treeTable(layer, kTreeLayer, {std::reduce(sizes.begin(), sizes.end()), 1});
  const Expr drawn = b.apply<TreeSampleOp>(paths, listed, layer.randomKey(), sizes, others);

  const auto isNode = [&](const Expr &x) {
    return b.convert(compare(x, Predicate::Ne, 0), b.getI64Type());
  };
  SmallVector<Value> negatives;
  SmallVector<Value> labels;
  int64_t position = 0;
  for (const int64_t count : others) {
    if (output_positive) labels.push_back(isNode(b.slice(drawn, 1, position, position + 1)));
    position += 1 + count;
    if (count == 0) continue;
    if (!output_positive) negatives.push_back(b.slice(drawn, 1, position - count, position));
    labels.push_back(layer.constant(0, {Dim::Batch, count}, DType::Int64));
  }
  const Expr nodes = output_positive ? drawn : b.concat(negatives, 1);
  return {layer.finish(nodes), layer.finish(b.concat(labels, 1)), layer.finish(isNode(nodes))};
}

TdmChildren tdm_child(const Variable &nodes, std::int64_t node_nums, std::int64_t child_nums,
                      Where where) {
  constexpr int64_t kFirstChild = 3;
  Layer layer("tdm_child", where);
  Builder &b = layer.b;
  if (child_nums < 1) layer.refuse("child_nums must be 1 or more, not {}", child_nums);
  const Expr info = treeTable(layer, kTreeInfo, {node_nums, kFirstChild + child_nums});
  const Expr parents = layer.use(nodes, DType::Int64);
  Extents shape = parents.shape();
  shape.push_back(child_nums);
  const Expr spread = b.spread(parents, shape, std::ssize(shape) - 1);
  const Expr listed = b.slice(rowsOf(layer, info, nodes), 1, kFirstChild, kFirstChild + child_nums);
  const Expr children = b.select(compare(spread, Predicate::Ne, 0), b.reshape(listed, shape), 0);
  const Expr below = b.apply<GatherOp>(info, b.reshape(children, product(shape)));
  const Expr grandchild = b.reshape(b.slice(below, 1, kFirstChild, kFirstChild + 1), shape);
  const Expr isChildless = b.convert(compare(grandchild, Predicate::Eq, 0), b.getI64Type());
  return {layer.finish(children),
          layer.finish(b.select(compare(children, Predicate::Ne, 0), isChildless, 0))};
}

}  // namespace fleet::layers

namespace fleet::frontend {

SmallVector<FeedOp> raggedSources(Value value) {
  const auto keepsPadding = [](Value own) {
    auto reduce = own.getDefiningOp<ReduceOp>();
    return !isRowsOfLists(own.getDefiningOp()) &&
           (!reduce || !llvm::is_contained(reduce.getDims(), 1));
  };
  SmallVector<FeedOp> sources;
  for (const Value source : sourcesOf(value, keepsPadding)) {
    if (auto feed = source.getDefiningOp<FeedOp>(); feed && feed.getRagged() && keepsPadding(feed))
      sources.push_back(feed);
  }
  return sources;
}

FeedOp paddedSourceOf(Value value) {
  const SmallVector<FeedOp> sources = raggedSources(value);
  const Extents shape = shapeOf(value);
  const bool fits = sources.size() == 1 && shape.size() >= 2 &&
                    llvm::equal(ArrayRef(shape).take_front(2), shapeOf(sources[0]->getResult(0)));
  return fits ? sources[0] : nullptr;
}

Expr lookUpRows(Layer &layer, const Expr &table, const Variable &ids, bool isSparse,
                std::optional<int64_t> padding) {
  constexpr int64_t kNoRow = -1;
  Builder &b = layer.b;
  Expr rows = layer.positions(ids);
  auto read = table.getDefiningOp<ReadOp>();
  const bool isHashed = read && findVariable(layer.graph(), read.getVar()).getTable();
  const int64_t height = table.shape()[0].constant();
  if (padding && (*padding < (isHashed ? 0 : -height) || *padding >= height))
    layer.refuse("padding_idx {} is not a row of a table of {}", *padding, height);
  if (padding && *padding < 0) *padding += height;
  if (isHashed || !raggedSources(rows).empty()) {
    if (padding)
      rows = b.select(compare(rows, Predicate::Eq, static_cast<double>(*padding)), kNoRow, rows);
    padding = kNoRow;
  }
  if (!isHashed) {
    rows = b.apply<CheckIndicesOp>(ids.name(), rows, height,
                                   padding ? b.getI64IntegerAttr(*padding) : mlir::IntegerAttr());
  }
  Extents shape = rows.shape();
  const Expr list = b.reshape(rows, product(shape));
  const bool isNumbers = !isNarrow(table) && dtypeOf(table) != DType::Bool;
  const Expr found =
      isNumbers ? b.apply<GatherOp>(table, list, isSparse || isHashed) : b.take(table, list);
  shape.push_back(table.shape()[1]);
  return b.reshape(found, shape);
}

Expr poolSequences(const Expr &x, const Expr &mask, layers::SequencePool type) {
  using enum layers::SequencePool;
  Builder &b = x.builder();
  const Expr present = b.toFloats(mask);
  Expr taken = present;
  if (type == First)
    taken = b.select(compare(b.iota(mask.shape(), 1), Predicate::Eq, 0), present, 0);
  if (type == Last) taken = present - b.take(present, b.iota(mask.shape(), 1) + 1);
  const Expr counts = compare(b.expand(taken, x.shape(), {0, 1}), Predicate::Gt, 0);
  const auto countLike = [&](const Expr &pooled) {
    return b.expand(b.sum(present, 1), pooled.shape(), 0);
  };
  if (type == Max) {
    const Expr most =
        b.reduce(Reduction::Max, b.select(counts, x, std::numeric_limits<float>::lowest()), 1);
    return b.select(compare(countLike(most), Predicate::Gt, 0), most, 0);
  }
  const Expr sum = b.sum(b.select(counts, x, 0), 1);
  if (type == Average) return sum / maximum(countLike(sum), 1);
  return type == Sqrt ? sum / b.sqrt(maximum(countLike(sum), 1)) : sum;
}

}  // namespace fleet::frontend
