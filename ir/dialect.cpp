#include "ir/mesh.h"
#include "mlir/IR/DialectImplementation.h"

template <>
struct mlir::FieldParser<fleet::ir::Real> {
  static FailureOr<fleet::ir::Real> parse(AsmParser &parser) {
    fleet::ir::Real real;
    if (parser.parseFloat(real.value)) return failure();
    return real;
  }
};

// clang-format off
#include "ir/dialect.cpp.inc"
#include "ir/enum.cpp.inc"
#include "ir/op-interface.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/attrdef.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/typedef.cpp.inc"
// clang-format on

namespace fleet::ir {

using ErrorEmitter = llvm::function_ref<mlir::InFlightDiagnostic()>;

namespace {

bool areTexts(Attribute attribute) {
  const auto list = dyn_cast_or_null<mlir::ArrayAttr>(attribute);
  return list && llvm::all_of(list, llvm::IsaPred<mlir::StringAttr>);
}

bool areMeasures(Attribute attribute) {
  const auto list = dyn_cast<mlir::ArrayAttr>(attribute);
  return list && llvm::all_of(list, [](Attribute entry) {
           const auto measure = dyn_cast<mlir::DictionaryAttr>(entry);
           return measure && areTexts(measure.get("from")) &&
                  measure.getAs<mlir::StringAttr>("name") &&
                  measure.getAs<mlir::StringAttr>("kind");
         });
}

bool isReading(Attribute value) {
  const auto settings = dyn_cast<mlir::DictionaryAttr>(value);
  return settings && llvm::all_of(settings, [](mlir::NamedAttribute setting) {
           const auto number = dyn_cast<mlir::IntegerAttr>(setting.getValue());
           return llvm::is_contained({"seq_len", "max_length", "vocab_size", "batch_tokens"},
                                     setting.getName().getValue()) &&
                  number && number.getType().isSignlessInteger(64) && number.getInt() > 0;
         });
}

bool areCuts(Operation *op, Attribute value) {
  const auto list = dyn_cast<mlir::ArrayAttr>(value);
  const auto whole = op->getAttrOfType<mlir::TypeAttr>(kWholeAttr);
  const auto type = whole ? dyn_cast<RankedTensorType>(whole.getValue()) : nullptr;
  if (!isa<VarOp>(op) || !list || !type || !type.hasStaticShape() || !hasValidExtents(type))
    return false;
  Extent elements = type.getNumElements();
  for (const Attribute entry : list) {
    const auto cut = dyn_cast<CutAttr>(entry);
    GroupOp axis = cut ? findGroup(op, cut.getAxis()) : nullptr;
    if (!axis || !axis.getStride()) return false;
    const Extent others = Extent(cut.getOuter()) * cut.getInner();
    if (elements != others * cut.getExtent()) return false;
    elements = others * cut.getChunk();
  }
  return elements == cast<VarOp>(op).getType().getNumElements();
}

bool arePositive(Attribute value, size_t count) {
  const auto list = dyn_cast<mlir::DenseI64ArrayAttr>(value);
  return list && list.asArrayRef().size() == count &&
         llvm::all_of(list.asArrayRef(), [](int64_t number) { return number > 0; });
}

}  // namespace

void FleetDialect::initialize() {
  addTypes<SparseType>();
  addAttributes<CutAttr, MeshAttr, MeshAxisAttr, PayloadAttr, TableAttr, WindowAttr>();
  addProgramOps();
  addMathOps();
  addTensorOps();
  addIndexOps();
  addNetworkOps();
  addUpdateOps();
  addDistributedOps();
  addTableOps();
  addSequenceOps();
  addControlOps();
  addMeshOps();
}

LogicalResult FleetDialect::verifyOperationAttribute(Operation *op,
                                                     mlir::NamedAttribute attribute) {
  const StringRef name = attribute.getName().getValue();
  const auto text = dyn_cast<mlir::StringAttr>(attribute.getValue());
  const auto number = dyn_cast<mlir::IntegerAttr>(attribute.getValue());
  const bool isI64 = number && number.getType().isSignlessInteger(64);
  if (name == kVersionAttr && isI64 && (number.getInt() < 1 || number.getInt() > kTextVersion)) {
    return mlir::emitError(op->getLoc()) << "the program has version " << number.getInt()
                                         << ", but this Fleet reads versions 1 to " << kTextVersion;
  }
  const bool valid =
      llvm::StringSwitch<bool>(name)
          .Cases({kVersionAttr, kSeedAttr}, isI64)
          .Cases({kLossAttr, kAccuracyAttr, kAucAttr, kReaderAttr, kCountAttr, kOutputAttr,
                  kArchitectureAttr},
                 static_cast<bool>(text))
          .Cases({kClosingStepAttr, kHierarchicalAttr}, isa<mlir::UnitAttr>(attribute.getValue()))
          .Cases({kFeedsAttr, kFetchesAttr}, areTexts(attribute.getValue()))
          .Case(kMeasuresAttr, areMeasures(attribute.getValue()))
          .Case(kReadingAttr, isReading(attribute.getValue()))
          .Case(kMeshAttr,
                isa<MeshAttr>(attribute.getValue()) || meshOfVersion1(attribute.getValue()))
          .Case(kCutsAttr, name == kCutsAttr && areCuts(op, attribute.getValue()))
          .Case(kTargetAttr, isa<mlir::DictionaryAttr>(attribute.getValue()))
          .Case(kWholeAttr, op->hasAttr(kCutsAttr))
          .Case(kStageAttr, isI64 && number.getInt() >= 0)
          .Case(kHeadsAttr, arePositive(attribute.getValue(), 2))
          .Case(kAsyncAttr, isa<mlir::DictionaryAttr>(attribute.getValue()))
          .Case(kRoleAttr, text && symbolizeOpRole(text.getValue()))
          .Case(kServesAttr, isa<mlir::FlatSymbolRefAttr>(attribute.getValue()))
          .Default(false);
  if (valid) return success();
  return mlir::emitError(op->getLoc())
         << "unknown attribute or bad value: " << name << " = " << attribute.getValue();
}

LogicalResult SparseType::verify(ErrorEmitter emitError, RankedTensorType dense,
                                 StringRef capacity) {
  if (!dense.hasStaticShape() || dense.getRank() == 0 || !dense.getElementType().isF32() ||
      !hasValidExtents(dense)) {
    return emitError() << "a sparse gradient needs a static f32 table, not " << dense;
  }
  if (Extent::of(capacity) == 0 || Extent::of(capacity).str() != capacity) {
    return emitError() << "'" << capacity << "' is not a capacity such as '26*batch'";
  }
  return success();
}

SparseType SparseType::get(RankedTensorType dense, const Extent &capacity) {
  return get(dense.getContext(), dense, capacity.str());
}

Extent SparseType::getEntries() const { return Extent::of(getCapacity()); }

RankedTensorType SparseType::getRowsType() const {
  return tensorType({getEntries()}, mlir::IntegerType::get(getContext(), 64));
}

RankedTensorType SparseType::getValuesType() const {
  Extents shape = shapeOf(getDense());
  shape[0] = getEntries();
  return tensorType(shape, getDense().getElementType());
}

LogicalResult TableAttr::verify(ErrorEmitter emitError, StringRef /*of*/, Real mean, Real deviation,
                                bool /*normal*/, int64_t admit, int64_t maxBytes, bool /*remote*/) {
  constexpr int64_t kMostCounted = 65535;
  if (!std::isfinite(mean) || !std::isfinite(deviation) || deviation < 0)
    return emitError() << "a table needs a finite mean, and a deviation that is not negative";
  if (admit < 1 || admit > kMostCounted)
    return emitError() << "a table admits ids at a count from 1 to " << kMostCounted << ", not "
                       << admit;
  if (maxBytes < 0) return emitError() << "a table's max_bytes cannot be negative";
  return success();
}

LogicalResult CutAttr::verify(ErrorEmitter emitError, StringRef /*axis*/, int64_t outer,
                              int64_t extent, int64_t inner, int64_t chunk) {
  if (std::min({outer, extent, inner, chunk}) > 0) return success();
  return emitError() << "a cut needs positive sizes";
}

LogicalResult WindowAttr::verify(ErrorEmitter emitError, mlir::DenseI64ArrayAttr size,
                                 mlir::DenseI64ArrayAttr strides, mlir::DenseI64ArrayAttr padding,
                                 mlir::DenseI64ArrayAttr dilations, bool /*ceil*/,
                                 bool /*channelsLast*/, int64_t groups) {
  if (groups < 1) return emitError() << "a convolution needs at least one group, not " << groups;
  static constexpr int64_t kLargest = 1 << 16;
  const auto check = [&](StringRef name, ArrayRef<int64_t> pair, int64_t least) -> LogicalResult {
    const auto inRange = [&](int64_t value) { return value >= least && value <= kLargest; };
    if (pair.size() == 2 && llvm::all_of(pair, inRange)) return success();
    return emitError() << "a window's " << name << " must be two numbers from " << least << " to "
                       << kLargest << ", not [" << pair << "]";
  };
  return success(succeeded(check("size", size, 1)) && succeeded(check("strides", strides, 1)) &&
                 succeeded(check("padding", padding, 0)) &&
                 succeeded(check("dilations", dilations, 1)));
}

int64_t WindowAttr::getOutputSize(unsigned axis, int64_t inputSize) const {
  return getOutputExtent(axis, inputSize).constant();
}

Extent WindowAttr::getOutputExtent(unsigned axis, const Extent &inputSize) const {
  const int64_t stride = getStrides()[axis];
  const int64_t padding = getPadding()[axis];
  const Extent room = inputSize + (2 * padding - (getSize()[axis] - 1) * getDilations()[axis] - 1);
  if (room.isStatic() && room.constant() < 0) return 0;
  Extent whole = room.floorDivide(stride) + 1;
  if (!getCeil()) return whole;
  // A window that hangs over the end must still begin before the padding there.
  const Extent beginning = (inputSize + (padding + stride - 1)).floorDivide(stride);
  const Extent covering = (room + (stride - 1)).floorDivide(stride) + 1;
  return getSize()[axis] >= stride + padding ? covering : lesser(covering, beginning);
}

}  // namespace fleet::ir
