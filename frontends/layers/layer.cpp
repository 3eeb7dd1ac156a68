#include "frontends/layers/layer.h"

#include "llvm/Support/SaveAndRestore.h"
#include "mlir/IR/Verifier.h"
#include "passes/training/parameter_marks.h"

namespace fleet::frontend {
namespace {

/// Sizes stay far enough below 2⁶³ that the compiler's arithmetic on them cannot overflow.
constexpr int64_t kMostElements = int64_t{1} << 40;
/// Numbers reach the layers as doubles, which may have rounded any integer from here on.
constexpr double kExactIntegers = 0x1p53;

constexpr StringRef kPartStem = "part";

Block *openBlock(const Graph &graph) {
  if (graph.block == nullptr)
    throw CompileError("a program that is split into roles takes no layers");
  return graph.block;
}

Operation *lastOf(Block *block) { return block->empty() ? nullptr : &block->back(); }

/// The first setting that a layer gives for a variable that exists, and that is not the variable's.
/// Null if there is none.
const char *changedSetting(const Graph &graph, VarOp var, const ParamAttr &attr,
                           const Hashed &hashed) {
  if (attr.trainable && *attr.trainable != (var.getKind() == VarKind::Parameter))
    return "trainable";
  const double rate = var.getRateAttr() ? var.getRateAttr().getValueAsDouble() : 1;
  if (attr.learning_rate.value_or(rate) != rate) return "learning_rate";
  if (attr.regularizer &&
      toAttribute(var.getContext(), toRule(*attr.regularizer)) != var.getRegularizerAttr())
    return "regularizer";
  if (attr.need_clip == var->hasAttr(passes::kUnclippedAttr)) return "need_clip";
  // A program that was loaded from text has only the ops of its initializers.
  const auto first = graph.initializers.find(var.getName());
  if (attr.initializer && first != graph.initializers.end() && *attr.initializer != first->second)
    return "initializer";
  if (hashed.admit != Hashed().admit && hashed.admit != var.getTableAttr().getAdmit())
    return "admit_after";
  if (hashed.maxBytes != Hashed().maxBytes && hashed.maxBytes != var.getTableAttr().getMaxBytes())
    return "max_bytes";
  return nullptr;
}

}  // namespace

Layer::Layer(StringRef kind, const Where &where)
    : Layer(kind, where, Access::state(default_main_program()).graph) {}

Layer::Layer(StringRef kind, const Where &where, std::shared_ptr<Graph> graph)
    : whole_(composed() != nullptr && composed()->graph_ == graph ? composed() : nullptr),
      kind_(whole_ != nullptr ? whole_->kind_ : kind),
      where_(whole_ != nullptr ? whole_->where_ : where),
      graph_(std::move(graph)),
      namesBefore_(graph_->namesGiven()),
      name_(whole_ != nullptr ? whole_->name_ : graph_->uniqueName(kind)),
      b(openBlock(*graph_), graph_->locate(where_)) {
  FuncOp startup = findFunc(graph_->source(), kStartup);
  for (Block *block : {graph_->block, startup.getBody()}) marks_.emplace_back(block, lastOf(block));
  lastVar_ = startup->getPrevNode();
}

Layer::~Layer() {
  if (committed_) return;
  graph_->takeNamesBack(namesBefore_);
  for (auto [block, last] : marks_) {
    while (lastOf(block) != last) {
      block->back().walk([&](NameOp name) { graph_->removeName(name); });
      block->back().erase();
    }
  }
  Operation *startup = findFunc(graph_->source(), kStartup);
  while (startup->getPrevNode() != lastVar_) {
    auto var = cast<VarOp>(startup->getPrevNode());
    graph_->claims.remove(var.getName().str());
    var.erase();
  }
}

Expr Layer::mask(const std::optional<Variable> &given, Value sequences) {
  const Extents shape(ArrayRef(shapeOf(sequences)).take_front(2));
  if (!given) return constant(1, shape, DType::Bool);
  const Expr value = use(*given, DType::Bool);
  const auto fits = [](const Extent &own, const Extent &wanted) {
    return commonSize(own, wanted, false);
  };
  if (!llvm::all_of_zip(value.shape(), shape, fits))
    refuse("the mask '{}' must be {}, not {}", given->name(), describe(shape),
           describe(value.shape()));
  return fit(value, shape);
}

Expr Layer::constant(double value, ArrayRef<Extent> shape, DType dtype) {
  if (widened(dtype) != dtype) {
    if (dtype == DType::UInt8 && (value < 0 || value > std::numeric_limits<uint8_t>::max()))
      refuse("{} is not uint8; use a type that can hold it", value);
    return b.convert(constant(value, shape, widened(dtype)), elementType(b.getContext(), dtype));
  }
  const double limit = std::ldexp(1, static_cast<int>(8 * size_of(dtype)) - 1);
  const bool isInteger = value == std::floor(value) && value >= -limit && value < limit;
  if (dtype == DType::Bool ? value != 0 && value != 1 : dtype != DType::Float32 && !isInteger) {
    refuse("{} is not {}; use a type that can hold it", value, to_string(dtype));
  }
  if (dtype == DType::Int64 && std::abs(value) >= kExactIntegers)
    refuse("a constant integer must be below 2^53 to be exact, but is about {}; feed it", value);
  return b.constant(value, tensorType(shape, elementType(b.getContext(), dtype)));
}

Extents Layer::extents(const Shape &shape) const {
  Extents result;
  int64_t elements = 1;
  for (const int64_t size : shape) {
    if (size < 1 && size != -1) refuse("shape {} has a size below 1", to_string(shape));
    if (size > kMostElements / elements)
      refuse("shape {} has over 2^40 elements", to_string(shape));
    elements *= std::abs(size);
    result.push_back(size == -1 ? Extent(Dim::Batch) : Extent(size));
  }
  return result;
}

Extents Layer::bounded(Extents shape) const {
  double elements = 1;
  for (const Extent &size : shape) {
    const auto factors = llvm::make_second_range(size.terms());
    if (size == -1) {
      refuse("shape {} has a -1; take a size that only a step knows from shape(x), not x.shape",
             describe(shape));
    }
    if ((size * -1).isAtLeast(0)) refuse("shape {} has a size below 1", describe(shape));
    elements *= static_cast<double>(*llvm::max_element(factors));
  }
  if (elements > kMostElements) refuse("shape {} has over 2^40 elements", describe(shape));
  return shape;
}

int64_t Layer::dim(Value x, int64_t axis) const {
  const int64_t rank = typeOf(x).getRank();
  if (axis < -rank || axis >= rank)
    refuse("shape {} has no dimension {}", describe(shapeOf(x)), axis);
  return axis < 0 ? axis + rank : axis;
}

void Layer::verify(Operation *op) const {
  graph_->check(
      [&] { return success(succeeded(reinferTypes(op)) && succeeded(mlir::verify(op))); });
}

std::string Layer::nameOr(const std::string &name, StringRef stem) {
  return name.empty() ? graph_->uniqueName(name_ + "." + stem.str()) : name;
}

VarOp Layer::variable(VarKind kind, const std::string &name, RankedTensorType type,
                      const Initializer &first, const std::optional<Hashed> &hashed) {
  if (Operation *symbol = graph_->source().lookupSymbol(name)) {
    auto known = dyn_cast<VarOp>(symbol);
    if (!known) refuse("a variable cannot be named '{}'", name);
    if (known.getTable().has_value() != hashed.has_value())
      refuse("'{}' must be is_distributed in all layers that share it, or in none", name);
    if (known.getType() == type) return known;
    refuse("'{}' already has shape {}, and cannot be shared as {}", name,
           describe(shapeOf(known.getType())), describe(shapeOf(type)));
  }
  if (graph_->findName(name)) refuse("the program already has a variable '{}'", name);
  requireFitting(*this, first, type, name, hashed.has_value());
  FuncOp startup = findFunc(graph_->source(), kStartup);
  Builder init(startup);
  init.loc = b.loc;
  auto var = init.make<VarOp>(kind, name, type, mlir::FloatAttr(), mlir::DictionaryAttr());
  verify(var);
  graph_->initializers[name] = first;
  if (kind != VarKind::State && Graph::numbersFromZero() && name.starts_with(name_ + "."))
    graph_->claims.addParameter(name, placeOf(where_));
  if (hashed) {
    var.setTableAttr(describeRows(first, type, name, *hashed));
    return var;
  }
  init.setInsertionPointToEnd(startup.getBody());
  init.tags.serves = mlir::FlatSymbolRefAttr::get(var.getSymNameAttr());
  init.write(var, buildInitializer(init, first, type, name));
  return var;
}

Expr Layer::parameter(const ParamAttr &attr, StringRef stem, const Shape &shape,
                      const Initializer &fallback, const std::optional<Hashed> &hashed) {
  if (llvm::is_contained(shape, -1)) refuse("a parameter cannot have shape {}", to_string(shape));
  const double rate = attr.learning_rate.value_or(1);
  if (!std::isfinite(rate) || rate < 0) refuse("a parameter's learning_rate cannot be {}", rate);
  const std::string name = nameOr(attr.name, stem);
  if (attr.weight_norm) {
    if (hashed) refuse("'{}' is_distributed, and so can have no weight norm", name);
    return normedParameter(*this, attr, name, shape, fallback);
  }
  const bool isNew = graph_->source().lookupSymbol(name) == nullptr;
  VarOp var = variable(
      attr.trainable.value_or(true) ? VarKind::Parameter : VarKind::Buffer, name,
      tensorType(extents(shape), b.getF32Type()),
      attr.initializer.value_or(initializer::global(stem == "b").value_or(fallback)), hashed);
  if (isNew) {
    if (var.getKind() == VarKind::Buffer) graph_->frozen.insert(name);
    if (!attr.need_clip.value_or(true)) var->setAttr(passes::kUnclippedAttr, b.getUnitAttr());
    if (!attr.do_model_average) var->setAttr(passes::kUnaveragedAttr, b.getUnitAttr());
    if (rate != 1) var.setRateAttr(b.getF64FloatAttr(rate));
    if (attr.regularizer)
      var.setRegularizerAttr(toAttribute(b.getContext(), toRule(*attr.regularizer)));
  } else if (const char *setting = changedSetting(*graph_, var, attr, hashed.value_or(Hashed()))) {
    refuse(
        "'{}' is shared, and already has another value for {}; give its settings where it is first "
        "used, and here only its name or the same ones",
        name, setting);
  }
  (whole_ != nullptr ? *whole_ : *this).precision_.used.insert(b.getF32Type());
  return b.read(var);
}

Expr Layer::randomKey() {
  const VarOp counter = variable(VarKind::State, nameOr({}, "step"), tensorType({}, b.getI64Type()),
                                 initializer::Constant());
  const Expr step = b.read(counter);
  b.write(counter, step + 1.0);
  // The parts of a composed layer share its name.
  return b.apply<RandomKeyOp>(whole_ != nullptr ? VarOp(counter).getName() : StringRef(name_)) +
         step;
}

ScanValues Layer::scan(const Builder::Loop &loop,
                       llvm::function_ref<ScanValues(ValueRange, ValueRange)> step) {
  ScanOp op = b.scan(loop, [&](ValueRange carried, ValueRange slices) {
    const llvm::SaveAndRestore<Block *> inside(graph_->block, b.getBlock());
    const ScanValues yielded = step(carried, slices);
    for (auto [before, after] : llvm::zip_equal(carried, yielded.carried)) {
      if (before.getType() == after.getType()) continue;
      refuse("a state of {} {} cannot become {} {} in a step", to_string(dtypeOf(before)),
             describe(shapeOf(before)), to_string(dtypeOf(after)), describe(shapeOf(after)));
    }
    return yielded;
  });
  StringRef written;
  op.walk([&](WriteOp write) { written = write.getVar(); });
  if (!written.empty())
    refuse("a step cannot change '{}'; put dropout and batch norm before or after the scan",
           written.str());
  op.walk([&](ReadOp read) { read->moveBefore(op); });
  return op.getGathered();
}

Variable Layer::lend(Value value) {
  Layer own("step_input", where_, graph_);
  // A value of its own, so that its gradient can be stopped alone.
  return own.finish(ir::findName(value) ? own.b.apply<ReshapeOp>(value.getType(), value) : value);
}

Variable Layer::finish(Value value, const std::string &name) {
  const bool isPart = whole_ != nullptr && name.empty();
  const std::string label = nameOr(name, isPart ? kPartStem : "tmp");
  if (graph_->findName(label)) refuse("the program already has a variable '{}'", label);
  if (whole_ == nullptr) value = narrowed(value);
  // A result that is its input needs a value of its own, so that its gradient can be stopped.
  if (!isPart && ir::findName(value)) value = b.apply<ReshapeOp>(value.getType(), value);
  auto named = b.make<NameOp>(label, value, false, nullptr);
  graph_->addName(named);
  commit();
  if (isPart) whole_->parts_.insert(label);
  return Access::variable(graph_, label);
}

Layer *&Layer::composed() {
  thread_local Layer *layer = nullptr;
  return layer;
}

void Layer::forgetParts(ValueRange results) {
  for (const StringRef label : parts_.keys()) {
    NameOp name = graph_->findName(label);
    if (!name || name.getStopGradient() || name.getClipError()) continue;
    graph_->removeName(name);
    name.erase();
  }
  const auto [block, last] = marks_.front();
  for (Operation *op = lastOf(block); op != last;) {
    Operation *own = std::exchange(op, op->getPrevNode());
    const auto isResult = [&](Value value) { return llvm::is_contained(results, value); };
    if (own->getNumRegions() == 0 && mlir::isOpTriviallyDead(own) &&
        llvm::none_of(own->getResults(), isResult))
      own->erase();
  }
}

void Layer::commit() {
  const auto [block, last] = marks_.front();
  for (Operation &op :
       llvm::make_range(last ? std::next(last->getIterator()) : block->begin(), block->end()))
    verify(&op);
  committed_ = true;
  if (graph_->batchAsNumber.empty()) graph_->batchAsNumber = graph_->idleBatchAsNumber;
  graph_->touch();
}

}  // namespace fleet::frontend
