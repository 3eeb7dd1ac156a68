#include "passes/analysis/gradients.h"
#include "passes/analysis/loss.h"
#include "passes/training/update.h"

namespace fleet::passes {

#define GEN_PASS_DEF_AMP
#include "passes/passes.h.inc"

namespace {

enum class Color : std::uint8_t { Black, Gray, White };

/// The name by which the custom lists know an op. A gradient op goes by that of its forward op.
StringRef listName(Operation *op) {
  auto gradient = dyn_cast<GradientOfOp>(op);
  return gradient ? mlir::OperationName(gradient.getForwardName(), op->getContext()).stripDialect()
                  : op->getName().stripDialect();
}

/// The ops that a name in a custom list stands for. Where Paddle's name differs, it wins.
SmallVector<StringRef> opsNamed(StringRef name) {
  if (name == "mul" || name == "matmul_v2") return {"matmul"};
  if (name == "pool2d") return {"max_pool", "avg_pool"};
  if (name == "mean" || name == "sum" || name.starts_with("reduce_")) return {"reduce"};
  if (name == "lookup_table" || name == "lookup_table_v2") return {"gather"};
  if (name == "softmax_with_cross_entropy" || name == "cross_entropy") {
    return {"cross_entropy", "softmax_cross_entropy"};
  }
  if (name == "reshape2" || name == "transpose2") return {name.drop_back()};
  name.consume_front("elementwise_");
  return {name};
}

/// Gives the products operands and results of the half type, and rounds the activations between
/// them where they would reach memory.
class Caster {
 public:
  Caster(Type half, const llvm::StringMap<Color> &custom, ArrayRef<std::string> blackNames)
      : half_(half), custom_(custom), blackNames_(blackNames) {}

  void visit(Operation *op) {
    const Color color = colorOf(op);
    if (color == Color::Black) return;
    if (op->hasTrait<IsProduct>() && color == Color::White) return narrowProduct(op);
    const auto isLow = [&](Value value) { return low_.contains(value); };
    if (color == Color::Gray && llvm::none_of(op->getOperands(), isLow)) return;
    for (const Value result : op->getResults()) {
      if (!isPerSample(result.getType()) || !mlir::getElementTypeOrSelf(result).isF32()) continue;
      const auto users =
          llvm::count_if(result.getUsers(), [](Operation *user) { return !isa<NameOp>(user); });
      // A value with one user stays in a register.
      low_.insert(color == Color::White || users > 1 ? round(result) : result);
    }
  }

 private:
  Color colorOf(Operation *op) const {
    const auto isBlackListed = [&](Value value) {
      return llvm::any_of(value.getUsers(), [&](Operation *user) {
        auto name = dyn_cast<NameOp>(user);
        return name && llvm::is_contained(blackNames_, name.getLabel());
      });
    };
    const auto readsBlackListed = [&](Value value) {
      auto read = value.getDefiningOp<ReadOp>();
      return read && llvm::is_contained(blackNames_, read.getVar());
    };
    if (llvm::any_of(op->getOperands(), isBlackListed) ||
        llvm::any_of(op->getResults(), isBlackListed) ||
        llvm::any_of(op->getOperands(), readsBlackListed)) {
      return Color::Black;
    }
    if (const auto found = custom_.find(listName(op)); found != custom_.end()) return found->second;
    if (op->hasTrait<IsProduct>()) return Color::White;
    return op->hasTrait<HalfSafe>() ? Color::Gray : Color::Black;
  }

  Value narrow(Builder &b, Value x) {
    auto widened = x.getDefiningOp<CastOp>();
    if (widened && typeOf(widened.getInput()).getElementType() == half_) return widened.getInput();
    Value &cast = narrowed_[x];
    if (!cast) {
      const mlir::OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointAfterValue(x);
      cast = b.convert(x, half_);
      Operation *source = x.getDefiningOp() ? x.getDefiningOp() : x.getParentBlock()->getParentOp();
      Tags{.role = Tags::of(source).role}.applyTo(cast.getDefiningOp());
    }
    return cast;
  }

  /// Makes the present users of `value` take the f32 form of what `make` gives.
  Value widenUses(Value value, llvm::function_ref<Value(Builder &)> make) {
    const SmallVector<mlir::OpOperand *> uses(llvm::make_pointer_range(value.getUses()));
    Builder b(value.getDefiningOp());
    b.setInsertionPointAfterValue(value);
    const Value wide = b.convert(make(b), b.getF32Type());
    for (mlir::OpOperand *use : uses) use->set(wide);
    return wide;
  }

  Value round(Value value) {
    return widenUses(value, [&](Builder &b) { return b.convert(value, half_); });
  }

  void narrowProduct(Operation *op) {
    Builder b(op);
    for (mlir::OpOperand &operand : op->getOpOperands()) operand.set(narrow(b, operand.get()));
    if (isa<Conv2dGradFilterOp>(op)) return;  // A filter's gradient is always summed in f32.
    Value result = op->getResult(0);
    result.setType(tensorType(shapeOf(result), half_));
    low_.insert(widenUses(result, [&](Builder &) { return result; }));
  }

  Type half_;
  const llvm::StringMap<Color> &custom_;
  ArrayRef<std::string> blackNames_;
  DenseSet<Value> low_;  ///< Values of f32 that come from a product, through gray ops alone.
  DenseMap<Value, Value> narrowed_;
};

/// Zero, or NaN if an element is not finite. The probe is linear, so trainers can sum their probes.
Expr probe(const Expr &x) { return x.builder().sumAll(x * 0.0); }

struct Amp : impl::AmpBase<Amp> {
  using AmpBase::AmpBase;

  void runOnOperation() override {
    if (failed(apply())) signalPassFailure();
  }

  LogicalResult apply() {
    FuncOp main = mainAt(getOperation(), Stage::Differentiated, getArgument()).value_or(nullptr);
    MinimizeOp minimize = main ? findMinimize(getOperation()).value_or(nullptr) : nullptr;
    if (!minimize) return failure();
    NameOp seed = findLabel(*main.getBody(), kSeedGradient);
    if (!seed || findLabel(*main.getBody(), kOverflow)) {
      return mlir::emitError(main.getLoc(),
                             "amp needs the result of fleet-autodiff, and applies once");
    }
    llvm::StringMap<Color> custom;
    if (failed(checkNumbers()) || failed(readLists(main, custom))) return failure();

    SmallVector<Operation *> ops;
    main.walk<mlir::WalkOrder::PreOrder>([&](Operation *op) { ops.push_back(op); });
    Builder b(minimize);
    Caster caster(dtype == "float16" ? Type(b.getF16Type()) : b.getBF16Type(), custom, blackNames);
    for (Operation *op : ops) caster.visit(op);
    guardBuffers(main);

    b.tags = {.role = OpRole::Backward};
    const VarOp scaleVar = declareState(b, kLossScaleVar, seed.getValue().getType(), initialScale);
    Value scale;
    changeSeed(seed,
               [&](Builder &at, Value one) { return at(one) * at(scale = at.read(scaleVar)); });
    if (NameOp unit = findLabel(*main.getBody(), kErrorUnit)) {
      changeSeed(unit, [&](Builder &at, Value one) { return at(one) * at.read(scaleVar); });
    }
    const Expr overflow = unscale(b, scale);
    b.make<NameOp>(kOverflow, overflow, false, nullptr);
    if (dynamicScale) adaptScale(b, scaleVar, b(scale), compare(overflow, Predicate::Eq, 0.0));
    eraseDeadOps(main);
    return success();
  }

  LogicalResult checkNumbers() {
    const Location loc = getOperation().getLoc();
    if (dtype != "bfloat16" && dtype != "float16") {
      return mlir::emitError(loc, "amp's dtype must be bfloat16 or float16, not '") << dtype << "'";
    }
    const bool valid = initialScale > 0 && std::isfinite(static_cast<float>(initialScale)) &&
                       incrEvery > 0 && decrEvery > 0 && incrRatio > 1 && decrRatio > 0 &&
                       decrRatio < 1;
    if (valid) return success();
    return mlir::emitError(
        loc,
        "amp needs a positive init_loss_scaling, incr_every_n_steps and "
        "decr_every_n_nan_or_inf, an incr_ratio above 1 and a decr_ratio below 1");
  }

  LogicalResult readLists(FuncOp main, llvm::StringMap<Color> &custom) {
    for (const auto &[color, list] : {std::pair(Color::White, ArrayRef<std::string>(white)),
                                      std::pair(Color::Black, ArrayRef<std::string>(black))}) {
      for (const std::string &name : list) {
        for (const StringRef op : opsNamed(name)) {
          if (!getContext().isOperationRegistered("fleet." + op.str())) {
            return mlir::emitError(main.getLoc(), "amp's custom list names '")
                   << name << "', which is not an op";
          }
          if (custom.try_emplace(op, color).first->second != color) {
            return mlir::emitError(main.getLoc(), "amp's custom white and black lists both name '")
                   << name << "'";
          }
        }
      }
    }
    for (const std::string &name : blackNames) {
      if (findLabel(*main.getBody(), name) || findVar(main, name)) continue;
      return mlir::emitError(main.getLoc(), "amp's custom_black_varnames has '")
             << name << "', which is not a variable";
    }
    return success();
  }

  /// An activation that overflows must not stay in a running mean for ever.
  static void guardBuffers(FuncOp main) {
    main.walk([](WriteOp write) {
      if (findVar(write, write.getVar()).getKind() != VarKind::Buffer ||
          !mlir::getElementTypeOrSelf(write.getValue()).isF32()) {
        return;
      }
      Builder b(write);
      guardWrite(write, compare(b(write.getValue()) * 0.0, Predicate::Eq, 0.0));
    });
  }

  /// Divides the gradients by the scale, and returns the sum of their probes.
  static Expr unscale(Builder &b, Value scale) {
    std::optional<Expr> overflow;
    for (GradOp gradient : b.getBlock()->getOps<GradOp>()) {
      Builder at(gradient);
      gradient.getValueMutable().set(
          changeElements(at, gradient.getValue(), [&](const Expr &scaled) {
            const Expr elements = scaled / at(scale);
            const Expr own = b(probe(elements));
            overflow = overflow ? *overflow + own : own;
            return elements;
          }));
    }
    return *overflow;
  }

  void adaptScale(Builder &b, VarOp scaleVar, const Expr &scale, Value finite) {
    const Type integer = tensorType({}, b.getI64Type());
    // Counts a streak, and says whether it has reached `length`.
    const auto streak = [&](StringRef name, bool ofFinite, double length) {
      const VarOp var = declareState(b, name, integer, 0);
      const Expr longer = b.read(var) + 1.0;
      const Expr count = ofFinite ? b.select(finite, longer, 0.0) : b.select(finite, 0.0, longer);
      const Expr reached = compare(count, Predicate::Ge, length);
      b.write(var, b.select(reached, 0.0, count));
      return reached;
    };
    const Expr grows = streak("num_good_steps_0", true, incrEvery);
    const Expr shrinks = streak("num_bad_steps_0", false, decrEvery);
    const Expr larger = scale * incrRatio.getValue();
    const Expr bounded = b.select(compare(larger * 0.0, Predicate::Eq, 0.0), larger, scale);
    const Expr smaller = maximum(scale * decrRatio.getValue(), 1.0);
    const Expr ifNotLarger = b.select(shrinks, smaller, scale);
    b.write(scaleVar, b.select(grows, bounded, ifNotLarger));
  }
};

}  // namespace
}  // namespace fleet::passes
