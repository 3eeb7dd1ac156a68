// Clipping, regularizers and the optimizers' rules.

#include "passes/training/update.h"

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

/// Applies a rule to a parameter and its state: to all their rows, or to those of the gradient.
class Update {
 public:
  Update(Builder &builder, Gradient &gradient, Value rate, bool touchedRowsOnly)
      : b_(builder), parameter_(gradient.parameter) {
    if (isSparse(gradient) && (touchedRowsOnly || parameter_.getTable()))
      rows_ = b_.apply<SparseRowsOp>(gradient.value);
    load(parameter_);
    operands_.push_back(rows_ ? elementsOf(b_, gradient) : b_.dense(gradient.value));
    operands_.push_back(rate);
  }

  /// Leaves the rows whose dense gradient is all zeros as they are.
  void skipZeroRows() {
    const Expr gradient = (*this)[1];
    const Expr counts = b_.sum(b_.convert(compare(gradient, Predicate::Ne, 0), b_.getF32Type()), 1);
    changes_ = compare(b_.spread(counts, gradient.shape(), 1), Predicate::Gt, 0);
  }

  /// Adds state of the parameter's shape.
  void slot(StringRef name, double initial = 0) {
    const TableAttr table = parameter_.getTableAttr();
    if (!table) return load(declare(name, parameter_.getType(), initial));
    Builder declarations(findFunc(parameter_->getParentOp(), kStartup));
    declarations.loc = b_.loc;
    load(declarations.make<VarOp>(VarKind::State, nameOf(name), parameter_.getType(),
                                  mlir::FloatAttr(), mlir::DictionaryAttr(),
                                  TableAttr::filled(b_.getContext(), table.getOf(), initial)));
  }

  /// Adds a scalar that is `base` to the power of the update's number, counted from 1.
  void powerOf(StringRef name, double base) {
    const VarOp var = declare(name, tensorType({}, b_.getF32Type()), base);
    operands_.push_back(b_.read(var));
    powers_.emplace_back(var, operands_.back(), base);
  }

  template <typename Op>
  void apply(ArrayRef<std::pair<StringRef, double>> numbers = {}, StringRef flag = {}) {
    mlir::NamedAttrList attributes;
    for (const auto &[name, number] : numbers) attributes.set(name, b_.getF64FloatAttr(number));
    if (!flag.empty()) attributes.set(flag, b_.getUnitAttr());
    Op op = b_.make<Op>(operands_, attributes.getAttrs());
    store(op.getOutputs());
  }

  /// The parameter (0), its gradient (1), the rate (2), and then the state in the order of adding.
  Expr operator[](size_t index) const { return b_(operands_[index]); }

  /// Takes the new parameter, and then the new state of its shape.
  void store(ValueRange results) {
    for (auto [target, updated] : llvm::zip_equal(targets_, results)) {
      auto [var, old] = target;
      const Value kept = changes_ ? b_.select(changes_, b_(updated), b_(old)) : updated;
      b_.write(var, rows_ ? Value(b_.apply<ScatterOp>(kept, old, rows_)) : kept);
    }
    for (auto [var, old, base] : powers_) b_.write(var, b_(old) * base);
  }

 private:
  std::string nameOf(StringRef state) { return (parameter_.getName() + "_" + state + "_0").str(); }

  VarOp declare(StringRef name, Type type, double initial) {
    return declareState(b_, nameOf(name), type, initial);
  }

  void load(VarOp var) {
    const Value whole = b_.read(var);
    targets_.emplace_back(var, whole);
    operands_.push_back(rows_ ? b_.apply<GatherOp>(whole, rows_) : whole);
  }

  Builder &b_;
  VarOp parameter_;
  Value rows_, changes_;
  SmallVector<Value> operands_;
  SmallVector<std::pair<VarOp, Value>> targets_;
  SmallVector<std::tuple<VarOp, Value, double>> powers_;
};

void buildAdam(Update &update, Settings &s, double decay) {
  const double beta1 = s.number("beta1", Settings::kFraction, 0.9);
  const double beta2 = s.number("beta2", Settings::kFraction, 0.999);
  update.slot("moment1");
  update.slot("moment2");
  update.powerOf("beta1_pow_acc", beta1);
  update.powerOf("beta2_pow_acc", beta2);
  update.apply<AdamOp>({{"beta1", beta1},
                        {"beta2", beta2},
                        {"epsilon", s.number("epsilon", Settings::kNonNegative, 1e-8)},
                        {"decay", decay}});
}

Expr sumOfSquares(const Expr &x) {
  Builder &b = x.builder();
  // Servers share only the results of reductions, so a scalar goes through one too.
  const Expr elements = x.shape().empty() ? b.reshape(x, Extent(1)) : x;
  return b.sumAll(elements * elements);
}

/// Both sums come before their first use, so that servers exchange them in one round.
std::pair<Expr, Expr> normsOf(const Expr &x, const Expr &y) {
  const std::array squares = {sumOfSquares(x), sumOfSquares(y)};
  return {x.builder().sqrt(squares[0]), x.builder().sqrt(squares[1])};
}

/// `ratio` if both norms are positive, and otherwise 1.
Expr trust(const Expr &ratio, const Expr &first, const Expr &second) {
  return ratio.builder().select(compare(minimum(first, second), Predicate::Eq, 0.0), 1.0, ratio);
}

double decayUnless(Settings &s, llvm::function_ref<bool(StringRef)> excludes) {
  const double decay = s.number("weight_decay", Settings::kNonNegative);
  return llvm::any_of(s.texts("exclude_from_weight_decay"), excludes) ? 0 : decay;
}

// You et al., "Large batch training of convolutional networks", 2017.
void buildLars(Update &update, Settings &s, StringRef name) {
  const double decay = decayUnless(s, [&](StringRef part) { return name.contains(part); });
  const double coefficient = s.number("lars_coeff", Settings::kPositive);
  const double epsilon = s.number("epsilon", Settings::kNonNegative);
  update.slot("velocity");
  const Expr p = update[0];
  Expr g = update[1];
  Expr rate = update[2];
  if (decay > 0) {
    const auto [pNorm, gNorm] = normsOf(p, g);
    const Expr denominator = gNorm + decay * pNorm + epsilon;
    rate = rate * trust(coefficient * pNorm / denominator, pNorm, gNorm);
    g = g + decay * p;
  }
  const Expr kept = s.number("momentum", Settings::kFraction) * update[3];
  const Expr velocity = kept + rate * g;
  update.store({p - velocity, velocity});
}

// You et al., "Large batch optimization for deep learning", 2020.
void buildLamb(Update &update, Settings &s, StringRef name) {
  const double decay = decayUnless(s, [&](StringRef end) { return name.ends_with(end); });
  const double beta1 = s.number("beta1", Settings::kFraction, 0.9);
  const double beta2 = s.number("beta2", Settings::kFraction, 0.999);
  update.slot("moment1");
  update.slot("moment2");
  update.powerOf("beta1_pow_acc", beta1);
  update.powerOf("beta2_pow_acc", beta2);
  const Expr p = update[0];
  const Expr g = update[1];
  const Expr m = beta1 * update[3] + (1 - beta1) * g;
  const Expr v = beta2 * update[4] + (1 - beta2) * g * g;
  const Expr spread =
      p.builder().sqrt(v / (1.0 - update[6])) + s.number("epsilon", Settings::kPositive, 1e-8);
  const Expr direction = m / (1.0 - update[5]) / spread + decay * p;
  const auto [pNorm, norm] = normsOf(p, direction);
  update.store({p - update[2] * trust(pNorm / norm, pNorm, norm) * direction, m, v});
}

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
  const double most = clip.number("max", Settings::kAny);
  const double least = clip.number("min", Settings::kAny, -most);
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
  const double limit = clip.number("clip_norm", Settings::kPositive);
  SmallVector<Expr> squares;
  for (Gradient gradient : gradients) {
    gradient.select(b, role);
    if (role != OpRole::Optimize) mergeRows(b, gradient);
    squares.push_back(sumOfSquares(elementsOf(b, gradient)));
  }
  const auto factorFor = [&](const Expr &square) { return limit / maximum(b.sqrt(square), limit); };
  Value shared;
  if (isGlobal) {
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
  const double coefficient = regularizer.number("coeff", Settings::kNonNegative);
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

void buildUpdate(Builder &b, Settings &s, Gradient &gradient, Value rate) {
  const StringRef kind =
      s.kind({"sgd", "momentum", "adam", "adamw", "adagrad", "rmsprop", "lars", "lamb"});
  const bool isAdam = kind == "adam" || kind == "adamw";
  // A zero gradient changes nothing under SGD and Adagrad.
  Update update(b, gradient, rate,
                isAdam ? s.flag("lazy_mode") : kind == "sgd" || kind == "adagrad");
  if (isAdam && s.flag("lazy_mode") && !isSparse(gradient) && gradient.isLookedUp)
    update.skipZeroRows();
  if (kind == "sgd") {
    update.apply<SgdOp>();
  } else if (kind == "momentum") {
    update.slot("velocity");
    update.apply<MomentumOp>({{"momentum", s.number("momentum", Settings::kFraction)}},
                             s.flag("use_nesterov") ? "nesterov" : "");
  } else if (isAdam) {
    buildAdam(update, s,
              kind == "adam" ? 0 : s.number("weight_decay", Settings::kNonNegative, 0.01));
  } else if (kind == "lars") {
    buildLars(update, s, gradient.parameter.getName());
  } else if (kind == "lamb") {
    buildLamb(update, s, gradient.parameter.getName());
  } else if (kind == "adagrad") {
    update.slot("moment", s.number("initial_accumulator_value", Settings::kNonNegative, 0));
    update.apply<AdagradOp>({{"epsilon", s.number("epsilon", Settings::kPositive, 1e-6)}});
  } else {
    for (const StringRef name : {"momentum", "mean_square", "mean_grad"}) update.slot(name);
    update.apply<RmsPropOp>({{"rho", s.number("rho", Settings::kFraction, 0.95)},
                             {"epsilon", s.number("epsilon", Settings::kPositive, 1e-6)},
                             {"momentum", s.number("momentum", Settings::kFraction, 0)}},
                            s.flag("centered") ? "centered" : "");
  }
}

}  // namespace fleet::passes
