// Clipping, regularizers, and the variables that an optimizer reads and writes.

#include "passes/training/update.h"

#include "ir/optimizers/parameter_update.h"

namespace fleet::passes {
namespace {

bool isSparse(const Gradient &gradient) { return isa<SparseType>(gradient.value.getType()); }

/// The elements that the gradient stores.
Expr elementsOf(Builder &b, const Gradient &gradient) {
  return isSparse(gradient) ? b.apply<SparseValuesOp>(gradient.value) : b(gradient.value);
}

void setElements(Builder &b, Gradient &gradient, Value elements) {
  gradient.value =
      isSparse(gradient) ? b.apply<SparseReplaceOp>(gradient.value, elements) : elements;
}

/// The value of each setting for one parameter. A flag or a list of names is 1 if it holds.
llvm::StringMap<double> readSettings(const OptimizerDefinition &optimizer, Settings &given,
                                     StringRef parameter) {
  llvm::StringMap<double> values;
  for (const OptimizerSetting &setting : optimizer.settings) {
    double &value = values[setting.name];
    if (setting.type == OptimizerSetting::Type::Number) {
      value = given.number(setting.name, setting.range, setting.byDefault);
    } else if (setting.type == OptimizerSetting::Type::Flag) {
      value = given.flag(setting.name);
    } else if (given.has(setting.name)) {
      value = llvm::any_of(given.texts(setting.name),
                           [&](StringRef entry) { return setting.selects(entry, parameter); });
    }
  }
  return values;
}

/// Applies an optimizer to a parameter and its state: to all their rows, or to the gradient's.
class VariableUpdate final : public ParameterUpdate {
 public:
  VariableUpdate(Builder &builder, const OptimizerDefinition &optimizer, Settings &settings,
                 Gradient &gradient, Value rate)
      : ParameterUpdate(builder),
        optimizer_(optimizer),
        parameter_(gradient.parameter),
        settings_(readSettings(optimizer, settings, parameter_.getName())),
        isTable_(isSparse(gradient) || gradient.isLookedUp),
        rate_(rate) {
    const bool isLazy = optimizer.isAlwaysLazy || settings_.lookup(kLazyMode) != 0;
    if (isSparse(gradient) && (isLazy || optimizer.ignoresZeroGradient || parameter_.getTable()))
      rows_ = b.apply<SparseRowsOp>(gradient.value);
    load(parameter_);
    gradient_ = rows_ ? elementsOf(b, gradient) : b.dense(gradient.value);
    if (isLazy && !isSparse(gradient) && gradient.isLookedUp) skipZeroRows();
  }

  /// Builds the optimizer's arithmetic, and writes the results to the variables.
  void build() {
    optimizer_.update(*this);
    for (Target &target : targets_) {
      assert(target.updated && "an optimizer assigns to the parameter and to all its state");
      const Value kept =
          changes_ ? b.select(changes_, b(target.updated), b(target.whole)) : target.updated;
      const Value whole = rows_ ? b.apply<ScatterOp>(kept, target.whole, rows_) : kept;
      auto write = b.make<WriteOp>(target.var.getName(), whole);
      if (target.var == parameter_ && !optimizerOf(target.updated.getDefiningOp()))
        write->setAttr(kOptimizerAttr, b.getStringAttr(optimizer_.kind));
    }
    for (auto [var, old, base] : powers_) b.write(var, b(old) * base);
  }

  Expr parameter() const override { return b(targets_.front().old); }
  Expr gradient() const override { return b(gradient_); }
  bool isTable() const override { return isTable_; }
  Expr rate() const override { return b(rate_); }
  double number(StringRef setting) const override { return settings_.at(setting); }
  bool holds(StringRef setting) const override { return number(setting) != 0; }

  Expr state(StringRef name, double initial) override {
    const TableAttr table = parameter_.getTableAttr();
    if (!table) return load(declare(name, parameter_.getType(), initial));
    Builder declarations(findFunc(parameter_->getParentOp(), kStartup));
    declarations.loc = b.loc;
    return load(declarations.make<VarOp>(
        VarKind::State, nameOf(name), parameter_.getType(), mlir::FloatAttr(),
        mlir::DictionaryAttr(), TableAttr::filled(b.getContext(), table.getOf(), initial)));
  }

  Expr power(StringRef name, double base) override {
    const VarOp var = declare(name, tensorType({}, b.getF32Type()), base);
    const Expr old = b.read(var);
    powers_.emplace_back(var, old, base);
    return old;
  }

  void assign(Value old, Value updated) override {
    auto *target = llvm::find_if(targets_, [&](const Target &each) { return each.old == old; });
    assert(target != targets_.end() && "an optimizer assigns to the parameter or to its state");
    target->updated = updated;
  }

 private:
  /// The parameter, or state of its shape.
  struct Target {
    VarOp var;
    Value whole;         ///< All rows, before the step.
    Value old, updated;  ///< The rows that the optimizer sees, before and after the step.
  };

  /// Leaves the rows whose dense gradient is all zeros as they are.
  void skipZeroRows() {
    const Expr counts = b.sum(b.toFloats(compare(gradient(), Predicate::Ne, 0)), 1);
    changes_ = compare(b.spread(counts, gradient().shape(), 1), Predicate::Gt, 0);
  }

  std::string nameOf(StringRef state) { return (parameter_.getName() + "_" + state + "_0").str(); }

  VarOp declare(StringRef name, Type type, double initial) {
    return declareState(b, nameOf(name), type, initial);
  }

  Expr load(VarOp var) {
    const Expr whole = b.read(var);
    const Expr old = rows_ ? b.apply<GatherOp>(whole, rows_) : whole;
    targets_.push_back({var, whole, old});
    return old;
  }

  const OptimizerDefinition &optimizer_;
  VarOp parameter_;
  llvm::StringMap<double> settings_;
  bool isTable_;
  Value rate_, gradient_;
  Value rows_;     ///< The numbers of the rows to update. Null if all rows are updated.
  Value changes_;  ///< A mask of the elements that may change. Null if all may.
  SmallVector<Target> targets_;
  SmallVector<std::tuple<VarOp, Value, double>> powers_;
};

}  // namespace

VarOp declareState(Builder &b, const llvm::Twine &name, Type type, double initial) {
  FuncOp startup =
      findFunc(mlir::SymbolTable::getNearestSymbolTable(b.getBlock()->getParentOp()), kStartup);
  Builder init(startup);
  init.loc = b.loc;
  auto var = init.make<VarOp>(VarKind::State, name.str(), cast<RankedTensorType>(type),
                              mlir::FloatAttr(), mlir::DictionaryAttr());
  init.tags = b.tags;
  init.setInsertionPointToEnd(startup.getBody());
  init.write(var, init.constant(initial, type));
  return var;
}

void mergeRows(Builder &b, Gradient &gradient) {
  if (isSparse(gradient)) gradient.value = b.apply<SparseMergeOp>(gradient.value);
}

void clipByValue(Builder &b, Settings &clip, llvm::MutableArrayRef<Gradient> gradients) {
  const double most = clip.number("max", kFinite);
  const double least = clip.number("min", kFinite, -most);
  if (least > most) clip.reject("needs 'min' to be at most 'max'");
  for (Gradient &gradient : gradients) {
    gradient.select(b);
    if (least > 0 || most < 0) gradient.value = b.dense(gradient.value);
    setElements(b, gradient, minimum(maximum(elementsOf(b, gradient), least), most));
  }
}

void clipByNorm(Builder &b, Settings &clip, bool isGlobal,
                llvm::MutableArrayRef<Gradient> gradients, OpRole role) {
  const Location loc = b.loc;
  // All norms come before their first use, so that servers exchange them in one round.
  const double limit = clip.number("clip_norm", kPositive);
  SmallVector<Expr> squares;
  for (Gradient gradient : gradients) {
    gradient.select(b, role);
    if (role != OpRole::Optimize) mergeRows(b, gradient);
    squares.push_back(sumOfSquares(elementsOf(b, gradient)));
  }
  const auto factorFor = [&](const Expr &square) { return limit / maximum(b.sqrt(square), limit); };
  Value shared;
  if (isGlobal && !squares.empty()) {
    b.loc = loc;
    b.tags = {.role = role};
    Expr total = squares.front();
    for (const Expr &square : llvm::drop_begin(squares)) total = total + square;
    shared = factorFor(total);
  }
  for (auto [gradient, square] : llvm::zip_equal(gradients, squares)) {
    gradient.select(b, role);
    const Expr factor = shared ? b(shared) : factorFor(square);
    setElements(b, gradient, elementsOf(b, gradient) * factor);
  }
}

void buildRegularizer(Builder &b, Settings &regularizer, Gradient &gradient) {
  const bool isL1 = regularizer.kind({"l1", "l2"}) == "l1";
  const double coefficient = regularizer.number("coeff", kNonNegative);
  if (coefficient == 0) return;
  Expr weights = b.read(gradient.parameter);
  if (gradient.parameter.getTable() && isSparse(gradient)) {
    weights = b.apply<GatherOp>(weights, b.apply<SparseRowsOp>(gradient.value));
  } else {
    gradient.value = b.dense(gradient.value);
  }
  const Expr penalty = coefficient * (isL1 ? b.apply<SignOp>(weights) : weights);
  setElements(b, gradient, elementsOf(b, gradient) + penalty);
}

void buildUpdate(Builder &b, Settings &optimizer, Gradient &gradient, Value rate) {
  const StringRef kind =
      optimizer.kind(llvm::to_vector_of<StringRef>(llvm::make_first_range(optimizers())));
  VariableUpdate(b, *findOptimizer(kind), optimizer, gradient, rate).build();
}

}  // namespace fleet::passes
