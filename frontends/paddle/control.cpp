// Branches and loops. Paddle's blocks assign to outer variables, where Fleet's regions give
// results.

#include "fleet/control_layers.h"
#include "fleet/creation_layers.h"
#include "fleet/indexing_layers.h"
#include "frontends/paddle/files/blocks.h"
#include "frontends/paddle/node.h"
#include "frontends/paddle/widened_zeros.h"
#include "llvm/Support/SaveAndRestore.h"

namespace fleet::paddle {
namespace {

using Knowns = std::map<std::string, Known>;
using Variables = std::vector<Variable>;

constexpr int kMostUnrolledRounds = 256;
/// A loop's body is converted at least twice, so nested ones multiply.
constexpr int kMostBodies = 2048;

/// Calls `build` with a node of the same op whose layer adds to the block that is open now.
template <typename Build>
auto inOpenBlock(const Node &n, const Build &build) {
  Node own(n.whole, n.op);
  auto result = build(own);
  own.layer.commit();
  return result;
}

Variable tensorNamed(const Node &n, const std::string &name) {
  if (knownAs(n.whole, name).mask) n.refuse("it cannot change '{}', which has a LoD", name);
  return inOpenBlock(n, [&](Node &own) { return own.named(name); });
}

bool hasValue(const Node &n, const std::string &name) {
  const Known known = knownAs(n.whole, name);
  const auto var = n.whole.declared.find(name);
  return known.variable || known.sizes || known.range ||
         (var != n.whole.declared.end() && isParameter(*var->second));
}

/// The value of a condition, if it follows from the shapes alone.
std::optional<bool> truthOf(const Variable &condition) {
  const std::optional<SizeList> known = layers::known_sizes(condition);
  if (!known || known->size() != 1 || !known->front().is_fixed()) return std::nullopt;
  return known->front() != 0;
}

/// Only the shape of a single element may differ.
bool areAlike(const Variable &x, const Variable &y) {
  return x.dtype() == y.dtype() &&
         (x.sizes() == y.sizes() || (product(x.sizes()) == 1 && product(y.sizes()) == 1));
}

std::string typeText(const Variable &x) {
  return fmt::format("{} {}", to_string(x.dtype()), to_string(x.sizes()));
}

/// Converts the op's body into the block that is open now.
void convertBody(const Node &n) {
  n.ignore({"sub_block", "X", "Input", "is_scalar_condition"});
  const std::optional<int> body = bodyOf(n.op);
  if (!body) n.refuse("it has no body");
  if (n.whole.loops > 0 && ++n.whole.bodies > kMostBodies)
    n.refuse("the model's loops are too many, or nest too deep");
  for (const OpDesc &op : n.whole.program.blocks(*body).ops()) convertOp(n.whole, op);
}

/// Does the same for a body that is sure to run once, and forgets its local variables.
void inlineBody(const Node &n) {
  Knowns outer = n.whole.known;
  convertBody(n);
  for (const std::string &name : n.outputs("Out")) outer[name] = knownAs(n.whole, name);
  n.whole.known = std::move(outer);
}

Variable zerosFor(const Node &n, Filler filler, const SizeList &sizes, DType dtype) {
  const Variable zeros = layers::full(sizes, 0, dtype, n.where);
  if (filler == Filler::Zero && product(sizes) != 1)
    markWidenedZero(Access::graph(zeros)->findName(zeros.name()).getValue());
  return zeros;
}

/// Returns false unless `spare` is a filler or has no value, and `real` has one.
bool fillLike(const Node &n, Known &spare, const Known &real) {
  if (!real.variable || (spare.variable && spare.filler == Filler::None)) return false;
  const Filler filler = spare.variable ? spare.filler : Filler::NoValue;
  spare = {.variable = zerosFor(n, filler, real.variable->sizes(), real.variable->dtype()),
           .filler = filler};
  return true;
}

/// Gives two alternatives one type, by putting zeros in the place of a filler.
void reconcile(const Node &n, const std::string &name, Known &one, Known &other) {
  if (one.variable && other.variable && areAlike(*one.variable, *other.variable)) return;
  if (fillLike(n, one, other) || fillLike(n, other, one)) return;
  if (!one.variable || !other.variable) n.refuse("nothing computes '{}'", name);
  n.refuse("'{}' is {} in one branch and {} in the other, where Fleet needs one type and shape",
           name, typeText(*one.variable), typeText(*other.variable));
}

Known alternative(const Node &n, const std::string &name) {
  const Known known = knownAs(n.whole, name);
  if (known.array) n.refuse("it changes the array '{}' only under a condition", name);
  if (!hasValue(n, name)) return {};
  return {.variable = tensorNamed(n, name), .filler = known.filler};
}

/// An `if` is two of these ops, for the condition and for its opposite.
void convertConditionalBlock(Node &n) {
  if (!n.flag("is_scalar_condition")) n.refuse("its condition must be one boolean");
  n.ignore({"sub_block", "Input"});
  const Variable condition = n.in("Cond");
  if (const std::optional<bool> holds = truthOf(condition)) return *holds ? inlineBody(n) : void();
  const std::vector<std::string> names = n.outputs("Out");
  std::vector<Known> before;
  before.reserve(names.size());
  for (const std::string &name : names) before.push_back(alternative(n, name));
  std::vector<Known> after;
  const auto taken = [&] {
    const llvm::SaveAndRestore<Knowns> outer(n.whole.known);
    convertBody(n);
    Variables results;
    for (const auto &[name, old] : llvm::zip_equal(names, before)) {
      Known copy = old;  // The other branch makes its own zeros, if it needs any.
      reconcile(n, name, copy, after.emplace_back(alternative(n, name)));
      results.push_back(after.back().variable.value_or(condition));
    }
    return results;
  };
  const auto skipped = [&] {
    Variables results;
    for (const auto &[name, old, now] : llvm::zip_equal(names, before, after)) {
      reconcile(n, name, old, now);
      results.push_back(old.variable.value_or(condition));
    }
    return results;
  };
  const Variables results = layers::cond_all(condition, taken, skipped, n.where);
  for (const auto &[name, result, old, now] : llvm::zip_equal(names, results, before, after))
    n.whole.known[name] = {.variable = result, .filler = std::min(old.filler, now.filler)};
}

/// Takes the result of the branch that has run.
void convertSelectInput(Node &n) {
  const std::vector<std::string> names = n.inputs("X");
  if (names.size() != 2) n.refuse("it needs two alternatives, not {}", names.size());
  const Variable mask = layers::reshape(n.in("Mask"), {}, n.where);
  if (const std::optional<bool> holds = truthOf(mask)) return n.outAlias(names[*holds ? 1 : 0]);
  Known no = alternative(n, names[0]);
  Known yes = alternative(n, names[1]);
  reconcile(n, n.output("Out"), no, yes);
  const Variable second = yes.variable.value_or(mask);
  n.out(layers::where({layers::cast(mask, DType::Bool, n.where), n.where}, second,
                      no.variable.value_or(mask)));
  n.whole.known[n.output("Out")].filler = std::min(no.filler, yes.filler);
}

/// Whether a zero in the shape of `next` could take the place of `x`, as in a running sum. Branches
/// may pass it on.
bool isOnlyAddedTo(Value x, Value next, bool isZero) {
  return llvm::all_of(x.getUses(), [&](mlir::OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<ReshapeOp, ExpandOp, CastOp>(user))
      return isOnlyAddedTo(user->getResult(0), next, isZero);
    if (isZero && isa<YieldOp>(user) && isa<IfOp>(user->getParentOp()))
      return isOnlyAddedTo(user->getParentOp()->getResult(use.getOperandNumber()), next, isZero);
    return isa<NameOp>(user) ||
           (isZero && isa<AddOp>(user) && user->getResult(0).getType() == next.getType());
  });
}

/// A `while`. A first conversion of its body, which is then taken out again, shows the types of its
/// variables and the room that its arrays need.
class Loop {
 public:
  explicit Loop(Node &n) : n_(n), condition_(n.input("Condition")) {
    const std::vector<std::string> names = n.outputs("Out");
    if (!llvm::is_contained(names, condition_)) n.refuse("its body never changes its condition");
    for (const std::string &name : names) {
      const Known known = knownAs(n.whole, name);
      if (known.array) {
        lists_.push_back({name, *known.array});
      } else if (name != condition_) {
        tensors_.push_back({name, alternative(n, name)});
      }
    }
  }

  /// Throws if the body does not fit a loop, and then leaves the program as it was.
  void rehearse() {
    Node trial(n_.whole, n_.op);  // It is never committed.
    const llvm::SaveAndRestore<Knowns> outer(n_.whole.known);
    const llvm::SaveAndRestore<int> depth(n_.whole.loops, n_.whole.loops + 1);
    const Value begins = trial.layer.use(trial.named(condition_), DType::Bool);
    ir::Block &body =
        trial.b.make<WhileOp>(mlir::TypeRange(), ValueRange(), begins).getRegion().emplaceBlock();
    const llvm::SaveAndRestore<ir::Block *> inside(trial.layer.graph().block, &body);
    Layer inner("while", n_.where);  // Unlike the trial, it sees the body's values.
    std::map<std::string, std::pair<Value, Value>> carried;  // The first value, and the argument.
    const auto carry = [&](const std::string &name, const Variable &first) {
      const Value value = inner.use(first);
      const Value argument = body.addArgument(value.getType(), trial.b.loc);
      carried[name] = {value, argument};
      return inner.lend(argument);
    };
    for (const Carried &tensor : tensors_) {
      if (const std::optional<Variable> &first = tensor.first.variable)
        n_.whole.known[tensor.name] = {.variable = carry(tensor.name, *first),
                                       .filler = tensor.first.filler};
    }
    for (const List &list : lists_) {
      TensorArray &array = n_.whole.known[list.name].array.emplace();
      array.stack = firstStack(list);
      array.count = carry(list.name, layers::size_value(Access::size(lengthOf(list)), n_.where));
    }
    convertBody(n_);

    Counters counters;
    const auto consider = [&](const std::string &name, const Variable &next) {
      if (const auto found = carried.find(name); found != carried.end())
        counters.consider(found->second.first, found->second.second, inner.use(next));
    };
    for (Carried &tensor : tensors_) {
      const Variable next = tensorNamed(n_, tensor.name);
      consider(tensor.name, next);
      const auto found = carried.find(tensor.name);
      settleType(tensor, next, found == carried.end() ? Value() : found->second.second, inner);
    }
    for (const List &list : lists_) consider(list.name, stateOf(list).second);
    const std::optional<Rounds> rounds =
        counters.rounds(begins, inner.use(tensorNamed(n_, condition_), DType::Bool));
    for (List &list : lists_) settleRoom(list, counters, rounds);
  }

  void build() {
    const llvm::SaveAndRestore<int> depth(n_.whole.loops, n_.whole.loops + 1);
    Variables first = {tensorNamed(n_, condition_)};
    for (const Carried &tensor : tensors_) {
      const std::optional<Variable> &given = tensor.first.variable;
      first.push_back(given ? *given
                            : zerosFor(n_, tensor.first.filler, tensor.sizes, tensor.dtype));
    }
    for (const List &list : lists_) {
      first.push_back(withRoom(list));
      first.push_back(layers::size_value(Access::size(lengthOf(list)), n_.where));
    }
    const auto round = [&](const Variables &carried) {
      const llvm::SaveAndRestore<Knowns> outer(n_.whole.known);
      bind(carried);
      convertBody(n_);
      Variables next = {tensorNamed(n_, condition_)};
      for (const Carried &tensor : tensors_) next.push_back(tensorNamed(n_, tensor.name));
      for (const List &list : lists_) {
        const auto [stack, count] = stateOf(list);
        next.insert(next.end(), {stack, count});
      }
      return next;
    };
    bind(layers::while_loop([](const Variables &all) { return all[0]; }, round, first, n_.where));
    for (const List &list : lists_) {
      if (list.isFull) n_.whole.known[list.name] = {.array = {{.stack = stateOf(list).first}}};
    }
  }

 private:
  struct Carried {
    std::string name;
    Known first;  ///< Without a variable, it begins as zeros of the following type.
    SizeList sizes;
    DType dtype = DType::Float32;
  };

  struct List {
    std::string name;
    TensorArray first;
    SizeList sizes;  ///< Those of a stack with room for all that the loop writes.
    DType dtype = DType::Float32;
    bool isFull = false;  ///< Whether the loop fills that room in every step.
  };

  [[nodiscard]] Extent lengthOf(const List &list) const {
    if (list.first.count)
      n_.refuse("it changes the array '{}', whose length depends on another loop", list.name);
    return list.first.stack ? Access::extent(list.first.stack->sizes()[0])
                            : std::ssize(list.first.items);
  }

  [[nodiscard]] std::optional<Variable> firstStack(const List &list) const {
    if (lengthOf(list) == 0) return std::nullopt;
    return inOpenBlock(n_, [&](Node &own) { return stackOf(own, list.first); });
  }

  /// The stack and the count that an array has now.
  [[nodiscard]] std::pair<Variable, Variable> stateOf(const List &list) const {
    const std::optional<TensorArray> array = knownAs(n_.whole, list.name).array;
    if (!array || !array->stack || !array->count)
      n_.refuse("its body can only write into the array '{}', not replace it", list.name);
    return {*array->stack, *array->count};
  }

  void settleType(Carried &tensor, const Variable &next, Value argument, Layer &inner) const {
    std::optional<Variable> &first = tensor.first.variable;
    if (first && areAlike(*first, next)) return;
    if (first && !isOnlyAddedTo(argument, inner.use(next), tensor.first.filler != Filler::None)) {
      n_.refuse("a round turns '{}' from {} into {}, where Fleet needs one type and shape",
                tensor.name, typeText(*first), typeText(next));
    }
    tensor = {tensor.name, {.filler = tensor.first.filler}, next.sizes(), next.dtype()};
  }

  void settleRoom(List &list, const Counters &counters, const std::optional<Rounds> &rounds) const {
    if (!rounds) {
      n_.refuse("the array '{}' has no known size, since no counter limits the rounds", list.name);
    }
    const Variable stack = stateOf(list).first;
    Extent room = lengthOf(list);
    list.isFull = rounds->isExact;
    for (const Linear &end : knownAs(n_.whole, list.name).array.value_or(TensorArray()).ends) {
      const std::optional<Extent> last = counters.inRound(end, rounds->most - 1);
      const std::optional<Extent> unrun = counters.inRound(end, -1);
      if (!last || !unrun)
        n_.refuse("it writes into the array '{}' where no rising counter says", list.name);
      room = room + *last - lesser(room, *last);
      list.isFull &= rounds->most.isAtLeast(1) || (lengthOf(list) - *unrun).isAtLeast(0);
    }
    list.sizes = stack.sizes();
    list.sizes[0] = Access::size(room);
    list.dtype = stack.dtype();
  }

  [[nodiscard]] Variable withRoom(const List &list) const {
    SizeList rest = list.sizes;
    rest[0] = rest[0] - Access::size(lengthOf(list));
    const std::optional<Variable> first = firstStack(list);
    if (first && rest[0] == 0) return *first;
    const Variable zeros = layers::full(rest, 0, list.dtype, n_.where);
    return first ? layers::concat({*first, zeros}, 0, n_.where) : zeros;
  }

  void bind(const Variables &values) {
    auto value = values.begin();
    n_.whole.known[condition_] = {.variable = *value++};
    for (const Carried &tensor : tensors_) n_.whole.known[tensor.name] = {.variable = *value++};
    for (const List &list : lists_) {
      n_.whole.known[list.name] = {.array = {{.stack = value[0], .count = value[1]}}};
      value += 2;
    }
  }

  Node &n_;
  std::string condition_;
  std::vector<Carried> tensors_;
  std::vector<List> lists_;
};

/// A round that is sure to run need not fit a loop, since it can go before the loop. That serves a
/// variable that takes its shape in the first round, and unrolls a loop whose shapes keep changing.
void convertWhile(Node &n) {
  n.ignore({"sub_block", "X"});
  std::optional<std::string> obstacle;
  for (int round = 0;; ++round) {
    const std::optional<bool> runs = truthOf(tensorNamed(n, n.input("Condition")));
    if (runs == false) return;
    if (round < 2) {
      std::optional<Loop> loop;
      try {
        loop.emplace(n).rehearse();
      } catch (const CompileError &error) {
        obstacle = error.what();
        loop.reset();
      }
      if (loop) return loop->build();
    }
    if (!runs || round == kMostUnrolledRounds) throw CompileError(obstacle.value_or(""));
    const llvm::SaveAndRestore<int> depth(n.whole.loops, n.whole.loops + 1);
    inlineBody(n);
  }
}

}  // namespace

void addControl(Converters &converters) {
  converters["while"] = convertWhile;
  converters["conditional_block"] = convertConditionalBlock;
  converters["select_input"] = convertSelectInput;
}

}  // namespace fleet::paddle
