// Each op of a forward pass as nodes of ONNX's opset 17 or 18.

#include "frontends/onnx/writer.h"

namespace fleet::frontend {
namespace {

using Names = OnnxWriter::Names;
using Settings = OnnxWriter::Settings;

constexpr int kUsualOpset = 17;
/// It adds the bitwise ops, and scatters that keep the maximum.
constexpr int kLaterOpset = 18;

/// The ops that are one node with the same operands. ONNX's broadcasting covers those of rank 0.
const std::map<StringRef, std::string> kAlike = {
    {"add", "Add"},         {"sub", "Sub"},        {"mul", "Mul"},      {"div", "Div"},
    {"pow", "Pow"},         {"max", "Max"},        {"min", "Min"},      {"exp", "Exp"},
    {"log", "Log"},         {"sqrt", "Sqrt"},      {"tanh", "Tanh"},    {"erf", "Erf"},
    {"cos", "Cos"},         {"floor", "Floor"},    {"sign", "Sign"},    {"relu", "Relu"},
    {"sigmoid", "Sigmoid"}, {"sin", "Sin"},        {"atan", "Atan"},    {"assume", "Identity"},
    {"recall", "Identity"}, {"and", "BitwiseAnd"}, {"or", "BitwiseOr"}, {"xor", "BitwiseXor"}};

Shape listOf(ArrayRef<int64_t> values) { return {values.begin(), values.end()}; }

bool areCheckedBelow(Value indices, const Extent &limit) {
  while (auto reshape = indices.getDefiningOp<ReshapeOp>()) indices = reshape.getInput();
  auto check = indices.getDefiningOp<CheckIndicesOp>();
  return check && !check.getIgnore() && limit == check.getLimitAttr().getInt();
}

class OpWriter {
 public:
  explicit OpWriter(OnnxWriter &writer) : w_(writer) {}

  void writeAll(Block &block) {
    for (Operation &op : block) {
      if (isa<FeedOp, ReadOp, NameOp, YieldOp>(op)) continue;
      const std::string first =
          llvm::TypeSwitch<Operation *, std::string>(&op)
              .Case<ArrayOp, Conv2dGradInputOp, CumulateOp, FloorDivOp, LogSoftmaxOp, SoftmaxOp,
                    SortOp, SegmentOp, AttentionOp, AvgPoolOp, BatchNormOp, CastOp, CheckIndicesOp,
                    CompareOp, ConcatOp, ConstantOp, Conv2dOp, ExpandOp, ExtentOp, GatherOp, IfOp,
                    IotaOp, LayerNormOp, MatmulOp, MaxPoolOp, ReduceOp, ReshapeOp, ScanOp, SelectOp,
                    SliceOp, TakeOp, TransposeOp, WhileOp>([&](auto own) { return write(own); })
              .Default([&](Operation *other) { return writeAlike(other); });
      if (op.getNumResults() > 0) w_[op.getResult(0)] = first;
    }
  }

  std::set<std::string> unknown;

 private:
  Names namesOf(ValueRange values) {
    Names names;
    for (const Value value : values) names.push_back(w_[value]);
    return names;
  }

  std::string like(Operation *op, const std::string &type, Settings settings = {}) {
    return w_.node(type, namesOf(op->getOperands()), std::move(settings));
  }

  std::string writeAlike(Operation *op) {
    const auto alike = kAlike.find(op->getName().stripDialect());
    if (alike != kAlike.end()) return like(op, alike->second);
    unknown.insert(op->getName().getStringRef().str());
    return {};
  }

  /// The maximum of no elements.
  std::string least(DType dtype) {
    const int bits = static_cast<int>(8 * size_of(dtype));
    return w_.scalar(dtype == DType::Float32 ? -HUGE_VAL : -std::ldexp(1, bits - 1), dtype);
  }

  std::string expanded(const std::string &x, ArrayRef<Extent> shape) {
    return shape.empty() ? x : w_.node("Expand", {x, w_.sizes(shape)});
  }

  std::string converted(const std::string &x, DType dtype) {
    return w_.node("Cast", {x}, {{"to", int64_t{onnxTypeOf(dtype)}}});
  }

  std::string index(int64_t value) { return w_.scalar(static_cast<double>(value), DType::Int64); }

  /// ONNX Runtime selects no booleans.
  std::string select(const std::string &condition, const std::string &x, const std::string &y,
                     DType dtype) {
    if (dtype != DType::Bool) return w_.node("Where", {condition, x, y});
    return w_.node(
        "Or", {w_.node("And", {condition, x}), w_.node("And", {w_.node("Not", {condition}), y})});
  }

  /// Whether each index lies in [0, `limit`).
  std::string isBelow(const std::string &indices, const Extent &limit) {
    return w_.node("And", {w_.node("GreaterOrEqual", {indices, index(0)}),
                           w_.node("Less", {indices, w_.size(limit)})});
  }

  /// What `pick` gives for the indices, and zeros for those that are not below `limit`.
  std::string picked(Value result, Value indices, const std::string &given, const Extent &limit,
                     llvm::function_ref<std::string(const std::string &)> pick) {
    if (areCheckedBelow(indices, limit)) return pick(given);
    const std::string isInside = isBelow(given, limit);
    const std::string found = pick(w_.node("Where", {isInside, given, index(0)}));
    const std::string isFound =
        w_.align(isInside, otherDims({}, typeOf(indices).getRank()), typeOf(result).getRank());
    return select(isFound, found, w_.scalar(0, dtypeOf(result)), dtypeOf(result));
  }

  static Settings windowOf(WindowAttr window, Value input, Value output) {
    Shape pads = listOf(window.getPadding());
    const bool isOpen = typeOf(input).isDynamicDim(2) || typeOf(input).isDynamicDim(3);
    for (const unsigned axis : {0, 1}) {
      int64_t beyond = pads[axis];
      if (window.getCeil() && isOpen) {
        beyond += window.getStrides()[axis] - 1;
      } else if (window.getCeil()) {
        const int64_t reach =
            (typeOf(output).getDimSize(2 + axis) - 1) * window.getStrides()[axis] +
            window.getSize()[axis];
        beyond = std::max(beyond, reach - pads[axis] - typeOf(input).getDimSize(2 + axis));
      }
      pads.push_back(beyond);
    }
    return {{"kernel_shape", listOf(window.getSize())},
            {"strides", listOf(window.getStrides())},
            {"pads", pads}};
  }

  std::string write(ConstantOp op) {
    return expanded(w_.scalar(op.getValue(), dtypeOf(op.getType())), shapeOf(op));
  }
  std::string write(ExtentOp op) {
    return converted(w_.size(Extent::of(op.getExtent())), dtypeOf(op.getType()));
  }
  std::string write(CastOp op) { return converted(w_[op.getInput()], dtypeOf(op.getType())); }
  std::string write(ReshapeOp op) { return w_.reshape(w_[op.getInput()], shapeOf(op)); }
  std::string write(TransposeOp op) {
    return like(op, "Transpose", {{"perm", listOf(op.getOrder())}});
  }
  std::string write(ConcatOp op) {
    return like(op, "Concat", {{"axis", op.getDimAttr().getInt()}});
  }

  std::string write(IotaOp op) {
    const int64_t dim = op.getDimAttr().getInt();
    const Extents shape = shapeOf(op);
    return expanded(w_.align(w_.count(shape[dim]), dim, shape.size()), shape);
  }

  std::string write(ExpandOp op) {
    const std::string aligned = w_.align(w_[op.getInput()], op.getDims(), op.getType().getRank());
    // Arithmetic broadcasts by itself, if its other operand has the whole shape.
    const auto broadcasts = [&](Operation *user) {
      return isa<AddOp, SubOp, MulOp, DivOp>(user) &&
             llvm::any_of(user->getOperands(), [&](Value other) {
               return other.getType() == op.getType() && !other.getDefiningOp<ExpandOp>();
             });
    };
    return llvm::all_of(op->getUsers(), broadcasts) ? aligned : expanded(aligned, shapeOf(op));
  }

  std::string write(SliceOp op) {
    return w_.node("Slice", {w_[op.getInput()], w_.sizes(op.getFrom()), w_.sizes(op.getTo()),
                             w_.integers({op.getDimAttr().getInt()})});
  }

  std::string write(SoftmaxOp op) { return like(op, "Softmax", {{"axis", op.getClassDim()}}); }
  std::string write(LogSoftmaxOp op) {
    return like(op, "LogSoftmax", {{"axis", op.getClassDim()}});
  }

  std::string write(ArrayOp op) {
    const Tensor values(dtypeOf(op.getType()), listOf(op.getType().getShape()));
    std::ranges::copy(std::as_bytes(std::span<const char>(op.getBytes())), values.bytes().begin());
    return w_.tensor(values);
  }

  std::string write(FloorDivOp op) {
    const DType dtype = dtypeOf(op.getType());
    const std::string isZero = w_.node("Equal", {w_[op.getRhs()], w_.scalar(0, dtype)});
    const std::string divisor = w_.node("Where", {isZero, w_.scalar(1, dtype), w_[op.getRhs()]});
    const std::string whole =
        w_.node("Sub", {w_[op.getLhs()], w_.node("Mod", {w_[op.getLhs()], divisor})});
    return w_.node("Where", {isZero, w_.scalar(0, dtype), w_.node("Div", {whole, divisor})});
  }

  std::string combined(Cumulation kind, const std::string &x, const std::string &y) {
    if (kind == Cumulation::Product) return w_.node("Mul", {x, y});
    std::string larger = w_.node("Max", {x, y});
    if (kind == Cumulation::Max) return larger;
    // Two equal infinities have no difference.
    const std::string gap =
        w_.node("Where", {w_.node("Equal", {x, y}), w_.scalar(0, DType::Float32),
                          w_.node("Sub", {w_.node("Min", {x, y}), larger})});
    return w_.node("Add", {larger, w_.node("Softplus", {gap})});
  }

  /// ONNX has only running sums, so the other kinds are a Scan.
  std::string write(CumulateOp op) {
    const int64_t dim = op.getDimAttr().getInt();
    const int64_t direction = op.getReverse() ? 1 : 0;
    if (op.getKind() == Cumulation::Sum)
      return w_.node("CumSum", {w_[op.getInput()], index(dim)}, {{"reverse", direction}});
    // ONNX Runtime cannot scan an empty tensor, so each open size gets a spare place at its end.
    Extents padded = shapeOf(op);
    Shape pads(2 * padded.size());
    for (size_t axis = 0; axis < padded.size(); ++axis) {
      if (padded[axis].isStatic()) continue;
      padded[axis] = padded[axis] + 1;
      pads[padded.size() + axis] = 1;
    }
    Extents shape = padded;
    shape.erase(shape.begin() + dim);
    const Type type = tensorType(shape, op.getType().getElementType());
    const Names names = {w_.newName(), w_.newName(), w_.newName(), w_.newName()};
    const onnx::GraphProto body = w_.nested({{names[0], type}, {names[1], type}}, [&] {
      const std::string next = combined(op.getKind(), names[0], names[1]);
      w_.addOutput(w_.newName(), next, type);
      w_.addOutput(w_.newName(), next, type);
    });
    const std::string neutral =
        op.getKind() == Cumulation::Product ? w_.scalar(1, dtypeOf(type)) : least(dtypeOf(type));
    const std::string input = w_.node("Pad", {w_[op.getInput()], w_.integers(pads), neutral});
    w_.node("Scan", {expanded(neutral, shape), input},
            {{"body", body},
             {"num_scan_inputs", int64_t{1}},
             {"scan_input_axes", Shape{dim}},
             {"scan_output_axes", Shape{dim}},
             {"scan_input_directions", Shape{direction}},
             {"scan_output_directions", Shape{direction}}},
            {names[2], names[3]});
    return w_.node("Slice", {names[3], w_.integers(Shape(padded.size())), w_.sizes(shapeOf(op))});
  }

  std::string write(SortOp op) {
    const Names results = {w_.newName(), w_.newName()};
    w_.node("TopK", {w_[op.getInput()], w_.sizes(shapeOf(op).back())},
            {{"largest", int64_t{op.getDescending()}}}, results);
    return results[1];
  }

  /// A position outside goes to a spare place, which is then cut off.
  std::string write(SegmentOp op) {
    const bool adds = op.getKind() == Reduction::Sum;
    const DType dtype = dtypeOf(op.getType());
    const int64_t dim = op.getPositions().getType().getRank() - 1;
    Extents shape = shapeOf(op);
    const Extent size = std::exchange(shape[dim], shape[dim] + 1);
    const std::string given = w_[op.getPositions()];
    const std::string places =
        w_.align(w_.node("Where", {isBelow(given, size), given, w_.size(size)}),
                 otherDims({}, dim + 1), shape.size());
    const std::string all =
        w_.node("ScatterElements",
                {expanded(adds ? w_.scalar(0, dtype) : least(dtype), shape),
                 expanded(places, shapeOf(op.getValues())), w_[op.getValues()]},
                {{"axis", dim}, {"reduction", std::string(adds ? "add" : "max")}});
    return w_.node("Slice", {all, w_.integers({0}), w_.sizes(size), w_.integers({dim})});
  }

  std::string write(Conv2dGradInputOp op) {
    const WindowAttr window = op.getWindow();
    Settings settings = windowOf(window, op, op.getGradient());
    Shape extra;
    for (const unsigned axis : {0U, 1U}) {
      const Extent reached = (shapeOf(op.getGradient())[2 + axis] - 1) * window.getStrides()[axis] +
                             ((window.getSize()[axis] - 1) * window.getDilations()[axis] + 1 -
                              2 * window.getPadding()[axis]);
      extra.push_back((shapeOf(op)[2 + axis] - reached).constant());
    }
    settings.insert(settings.end(), {{"dilations", listOf(window.getDilations())},
                                     {"group", window.getGroups()},
                                     {"output_padding", extra}});
    return like(op, "ConvTranspose", settings);
  }

  std::string write(ReduceOp op) {
    const Shape axes = listOf(op.getDims());
    std::string x = w_[op.getInput()];
    if (op.getKind() == Reduction::Max) {
      return w_.opset() < kLaterOpset
                 ? like(op, "ReduceMax", {{"axes", axes}, {"keepdims", int64_t{0}}})
                 : w_.node("ReduceMax", {x, w_.integers(axes)}, {{"keepdims", int64_t{0}}});
    }
    if (dtypeOf(op.getType()) == DType::Float32)
      return w_.node("ReduceSum", {x, w_.integers(axes)}, {{"keepdims", int64_t{0}}});
    // ONNX Runtime's ReduceSum rounds integers above 2^53, and its running sums do not.
    // A zero in front gives an empty axis a last running sum.
    Shape pads(2 * typeOf(op.getInput()).getRank());
    for (const int64_t axis : axes) pads[axis] = 1;
    x = w_.node("Pad", {x, w_.integers(pads)});
    for (const int64_t axis : llvm::reverse(axes))
      x = w_.node("Gather", {w_.node("CumSum", {x, index(axis)}), index(-1)}, {{"axis", axis}});
    return x;
  }

  std::string write(MatmulOp op) {
    if (op.isOfStacks()) {
      Shape order = listOf(otherDims({}, op.getType().getRank()));
      std::swap(order.back(), order[order.size() - 2]);
      const auto turned = [&](Value x, bool turns) {
        return turns ? w_.node("Transpose", {w_[x]}, {{"perm", order}}) : w_[x];
      };
      return w_.node("MatMul", {turned(op.getLhs(), op.getTransposeLhs()),
                                turned(op.getRhs(), op.getTransposeRhs())});
    }
    return like(
        op, "Gemm",
        {{"transA", int64_t{op.getTransposeLhs()}}, {"transB", int64_t{op.getTransposeRhs()}}});
  }

  std::string write(CompareOp op) {
    constexpr std::array kTypes = {"Equal",       "Equal",   "Less",
                                   "LessOrEqual", "Greater", "GreaterOrEqual"};
    const std::string holds = like(op, kTypes.at(static_cast<size_t>(op.getPredicate())));
    return op.getPredicate() == Predicate::Ne ? w_.node("Not", {holds}) : holds;
  }

  std::string write(SelectOp op) {
    return select(w_[op.getCondition()], w_[op.getLhs()], w_[op.getRhs()], dtypeOf(op.getType()));
  }

  /// ONNX has no assertion, but its Gather fails on an index that the data lacks. The indices
  /// themselves would not do, since negative ones count from the end.
  std::string write(CheckIndicesOp op) {
    std::string given = w_[op.getInput()];
    std::string passes = isBelow(given, op.getLimitAttr().getInt());
    if (op.getIgnore()) {
      const std::string isIgnored =
          w_.node("Equal", {given, w_.tensor(Tensor({}, Shape{op.getIgnoreAttr().getInt()}))});
      passes = w_.node("Or", {passes, isIgnored});
      given = w_.node("Where", {isIgnored, index(-1), given});
    }
    const std::string faults = converted(w_.node("Not", {passes}), DType::Int64);
    const std::string zeros = w_.node("Gather", {w_.integers({0}), faults});
    w_.describeLast(fmt::format("{} must be from 0 to {}", op.getWhat().str(), op.getLimit() - 1));
    return w_.node("Add", {given, zeros});
  }

  /// The rows of a table whose ids come and go are found through the list of those.
  std::string write(GatherOp op) {
    std::string rows = w_[op.getRows()];
    int64_t count = typeOf(op.getTable()).getDimSize(0);
    Operation *read = op.getTable().getDefiningOp();
    if (const auto ids =
            read ? read->getAttrOfType<mlir::DenseI64ArrayAttr>(kOnnxIdsAttr) : nullptr) {
      count = ids.size();
      rows =
          w_.node("LabelEncoder", {rows},
                  {{"keys_int64s", listOf(ids)}, {"values_int64s", listOf(otherDims({}, count))}});
    }
    return picked(op, op.getRows(), rows, count, [&](const std::string &inside) {
      return w_.node("Gather", {w_[op.getTable()], inside});
    });
  }

  std::string write(TakeOp op) {
    const int64_t dim = op.getPositions().getType().getRank() - 1;
    return picked(op, op.getPositions(), w_[op.getPositions()], shapeOf(op.getInput())[dim],
                  [&](const std::string &inside) {
                    return w_.node(
                        "GatherND",
                        {w_[op.getInput()], w_.align(inside, otherDims({}, dim + 1), dim + 2)},
                        {{"batch_dims", dim}});
                  });
  }

  std::string write(Conv2dOp op) {
    Settings settings = windowOf(op.getWindow(), op.getInput(), op);
    settings.emplace_back("dilations", listOf(op.getWindow().getDilations()));
    settings.emplace_back("group", op.getWindow().getGroups());
    return like(op, "Conv", settings);
  }

  std::string write(MaxPoolOp op) {
    return like(op, "MaxPool", windowOf(op.getWindow(), op.getInput(), op.getOutput()));
  }

  std::string write(AvgPoolOp op) {
    Settings settings = windowOf(op.getWindow(), op.getInput(), op);
    if (!op.getInclusive()) return like(op, "AveragePool", settings);
    // The padding counts, but not what a last window hangs over it.
    const int64_t rows = op.getWindow().getPadding()[0];
    const int64_t columns = op.getWindow().getPadding()[1];
    auto &pads = std::get<Shape>(settings.back().second);
    pads = {0, 0, pads[2] - rows, pads[3] - columns};
    const std::string margins = w_.integers({0, 0, rows, columns, 0, 0, rows, columns});
    return w_.node("AveragePool", {w_.node("Pad", {w_[op.getInput()], margins})}, settings);
  }

  std::string write(BatchNormOp op) {
    return like(op, "BatchNormalization", {{"epsilon", static_cast<float>(op.getEpsilon())}});
  }

  std::string write(LayerNormOp op) {
    return like(op, "LayerNormalization", {{"epsilon", static_cast<float>(op.getEpsilon())}});
  }

  std::string write(AttentionOp op) {
    const int64_t heads = op.getHeadsAttr().getInt();
    const int64_t width = typeOf(op.getQueries()).getDimSize(2) / heads;
    const auto byHead = [&](Value x, const Shape &order) {
      return w_.node("Transpose", {w_.node("Reshape", {w_[x], w_.integers({0, 0, heads, width})})},
                     {{"perm", order}});
    };
    const auto number = [&](double value) { return w_.scalar(value, DType::Float32); };
    std::string isSeen = w_.align(w_[op.getMask()], {0, 3}, 4);
    if (op.getCausal()) {
      const std::string own = w_.align(w_.count(shapeOf(op.getQueries())[1]), 0, 2);
      isSeen = w_.node("And",
                       {isSeen, w_.node("LessOrEqual", {w_.count(shapeOf(op.getKeys())[1]), own})});
    }
    const std::string products = w_.node(
        "MatMul", {byHead(op.getQueries(), {0, 2, 1, 3}), byHead(op.getKeys(), {0, 2, 3, 1})});
    const std::string scores = w_.node("Mul", {products, number(1 / std::sqrt(width))});
    const std::string shares =
        w_.node("Softmax",
                {w_.node("Where", {isSeen, scores, number(std::numeric_limits<float>::lowest())})});
    const std::string mixed = w_.node("MatMul", {w_.node("Where", {isSeen, shares, number(0)}),
                                                 byHead(op.getValues(), {0, 2, 1, 3})});
    return w_.node("Reshape", {w_.node("Transpose", {mixed}, {{"perm", Shape{0, 2, 1, 3}}}),
                               w_.integers({0, 0, heads * width})});
  }

  void writeBody(Block &body) {
    writeAll(body);
    for (const Value result : body.back().getOperands()) w_.addOutput(w_.newName(), result);
  }

  Names nameResults(Operation *op) {
    for (const Value result : op->getResults()) w_[result] = w_.newName();
    return namesOf(op->getResults());
  }

  std::string write(IfOp op) {
    const auto branch = [&](mlir::Region &region) {
      return w_.nested({}, [&] { writeBody(region.front()); });
    };
    return w_.node(
        "If", {w_[op.getCondition()]},
        {{"then_branch", branch(op.getThenRegion())}, {"else_branch", branch(op.getElseRegion())}},
        nameResults(op));
  }

  std::string write(WhileOp op) {
    mlir::Builder b(op.getContext());
    std::vector<std::pair<std::string, Type>> inputs = {
        {w_.newName(), tensorType({}, b.getI64Type())},
        {w_.newName(), op.getCondition().getType()}};
    for (const Value carried : op.getBody()->getArguments())
      inputs.emplace_back(w_[carried] = w_.newName(), carried.getType());
    const onnx::GraphProto body = w_.nested(inputs, [&] {
      writeAll(*op.getBody());
      w_.addOutput(w_.newName(), op.getBody()->back().getOperands().back());
      for (const Value next : op.getNext()) w_.addOutput(w_.newName(), next);
    });
    Names operands = {"", w_[op.getCondition()]};  // No count limits the rounds.
    llvm::append_range(operands, namesOf(op.getInitial()));
    return w_.node("Loop", operands, {{"body", body}}, nameResults(op));
  }

  std::string write(ScanOp op) {
    if (op.getSums() > 0) return writeAlike(op);
    const Extent steps = Extent::of(op.getSteps());
    mlir::Builder b(op.getContext());
    const std::string step = w_.newName();
    const Value goesOn = op.getBody()->addArgument(tensorType({}, b.getI1Type()), op.getLoc());
    std::vector<std::pair<std::string, Type>> inputs = {
        {step, tensorType({}, b.getI64Type())}, {w_[goesOn] = w_.newName(), goesOn.getType()}};
    for (const Value carried : op.getCarriedArguments())
      inputs.emplace_back(w_[carried] = w_.newName(), carried.getType());
    const onnx::GraphProto body = w_.nested(inputs, [&] {
      const std::string position =
          op.getReverse() ? w_.node("Sub", {w_.size(steps + -1), step}) : step;
      for (const auto [slice, sequence] : llvm::zip(op.getSliceArguments(), op.getSequences()))
        w_[slice] = w_.node("Gather", {w_[sequence], position});
      w_.addOutput(w_.newName(), goesOn);
      writeBody(*op.getBody());
    });
    Names operands = {w_.size(steps), w_.scalar(1, DType::Bool)};
    llvm::append_range(operands, namesOf(op.getInitial()));
    w_.node("Loop", operands, {{"body", body}}, nameResults(op));
    for (const Value stacked : op.getReverse() ? op.getGathered().stacked : SmallVector<Value>()) {
      const std::string back = w_.integers({-1});
      w_[stacked] =
          w_.node("Slice", {w_[stacked], back, w_.integers({std::numeric_limits<int64_t>::min()}),
                            w_.integers({0}), back});
    }
    return w_[op.getResult(0)];
  }

  OnnxWriter &w_;
};

}  // namespace

std::set<std::string> writeOps(OnnxWriter &writer, Block &block) {
  OpWriter ops(writer);
  ops.writeAll(block);
  return ops.unknown;
}

int opsetFor(ModuleOp program) {
  int opset = kUsualOpset;
  program.walk([&](Operation *op) {
    auto segment = dyn_cast<SegmentOp>(op);
    if ((segment && segment.getKind() == Reduction::Max) || isa<AndOp, OrOp, XorOp>(op))
      opset = kLaterOpset;
  });
  return opset;
}

bool isWrittenWhole(Operation *op) {
  return !isa<Composite>(op) ||
         isa<BatchNormOp, ConcatOp, LayerNormOp, LogSoftmaxOp, SoftmaxOp>(op) ||
         kAlike.contains(op->getName().stripDialect());
}

}  // namespace fleet::frontend
