#include <fmt/ranges.h>

#include <atomic>

#include "fleet/control_layers.h"
#include "frontends/layers/layer.h"
#include "llvm/Support/SaveAndRestore.h"
#include "runtime/core/host_functions.h"

namespace fleet::layers {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

std::string describeTyped(Value value) {
  return fmt::format("{} {}", to_string(dtypeOf(value)), describe(shapeOf(value)));
}

Expr useCondition(Layer &layer, const Variable &pred) {
  const Expr condition = layer.use(pred, DType::Bool);
  if (product(condition.shape()) != 1)
    layer.refuse("'{}' must be one boolean, not {}", pred.name(), describe(condition.shape()));
  return layer.b.reshape(condition, {});
}

/// `value` with the type of `model`, from which only a single element's shape may differ. Null if
/// it has another.
Value matched(Builder &b, Value value, Value model) {
  if (value.getType() == model.getType()) return value;
  const bool areSingle = product(shapeOf(value)) == 1 && product(shapeOf(model)) == 1;
  return areSingle && dtypeOf(value) == dtypeOf(model) ? b.reshape(value, shapeOf(model)) : Value();
}

bool hasHalves(ValueRange values) {
  return llvm::any_of(values, [](Value value) { return isHalf(value); });
}

SmallVector<Value> useEach(Layer &layer, const std::vector<Variable> &variables) {
  return llvm::map_to_vector(variables,
                             [&](const Variable &x) -> Value { return layer.useStored(x); });
}

std::vector<Variable> lendEach(Layer &layer, ValueRange values) {
  std::vector<Variable> variables;
  for (const Value value : values) variables.push_back(layer.lend(value));
  return variables;
}

std::vector<Variable> finishEach(Layer &layer, ValueRange values) {
  std::vector<Variable> variables;
  for (const Value value : values) variables.push_back(layer.finish(layer.exactly(value)));
  if (values.empty()) layer.commit();
  return variables;
}

/// Moves the reads in the region of `op` before it, and refuses a write.
void closeRegion(Layer &layer, Operation *op, StringRef what) {
  StringRef written;
  op->walk([&](WriteOp write) { written = write.getVar(); });
  if (!written.empty()) {
    layer.refuse(
        "{} cannot change '{}'; put dropout, batch norm and assignments before or after it",
        what.str(), written.str());
  }
  op->walk([&](ReadOp read) { read->moveBefore(op); });
}

template <typename T>
std::string firstElements(const Tensor &tensor, std::int64_t most) {
  const std::span<T> all = tensor.values<T>();
  const std::size_t shown = most < 0 ? all.size() : std::min<std::size_t>(most, all.size());
  return fmt::format("[{}{}]", fmt::join(all.first(shown), " "), shown < all.size() ? " ..." : "");
}

void addPrint(const Variable &x, const std::string &name, const PrintOptions &options,
              Where where) {
  const auto show = [name, options, count = std::make_shared<std::atomic<std::int64_t>>()](
                        const std::vector<Tensor> &inputs, const std::vector<Tensor> &) {
    if (options.first_n >= 0 && (*count)++ >= options.first_n) return;
    const Tensor &given = inputs.front();
    const Tensor wide = given.to(widened(given.dtype()));
    std::vector<std::string> words;
    if (!options.message.empty()) words.push_back(options.message);
    if (options.name) words.push_back(name);
    if (options.type) words.emplace_back(to_string(given.dtype()));
    if (options.shape) words.push_back(to_string(given.shape()));
    if (wide.dtype() == DType::Float32)
      words.push_back(firstElements<float>(wide, options.summarize));
    if (wide.dtype() == DType::Int32)
      words.push_back(firstElements<std::int32_t>(wide, options.summarize));
    if (wide.dtype() == DType::Int64)
      words.push_back(firstElements<std::int64_t>(wide, options.summarize));
    if (wide.dtype() == DType::Bool) words.push_back(firstElements<bool>(wide, options.summarize));
    fmt::print("{}\n", fmt::join(words, " "));
    std::fflush(stdout);
  };
  host_call("Print", show, {x}, {}, where);
}

}  // namespace

std::vector<Variable> cond_all(const Variable &pred,
                               const std::function<std::vector<Variable>()> &true_fn,
                               const std::function<std::vector<Variable>()> &false_fn,
                               Where where) {
  Layer layer("cond", where);
  Builder &b = layer.b;
  const auto build = [&](const std::function<std::vector<Variable>()> &function) {
    const llvm::SaveAndRestore<mlir::Block *> inside(layer.graph().block, b.getBlock());
    return useEach(layer, function());
  };
  SmallVector<Value> first;
  const auto buildSecond = [&] {
    SmallVector<Value> second = build(false_fn);
    if (second.size() != first.size()) {
      layer.refuse("the branches must give equally many results, but give {} and {}", first.size(),
                   second.size());
    }
    for (auto [model, value] : llvm::zip_equal(first, second)) {
      const Value same = matched(b, value, model);
      if (!same) {
        layer.refuse("the branches must give one type and shape, but give {} and {}",
                     describeTyped(model), describeTyped(value));
      }
      value = same;
    }
    return second;
  };
  IfOp op =
      b.branch(useCondition(layer, pred), [&] { return first = build(true_fn); }, buildSecond);
  return finishEach(layer, op.getOutputs());
}

Variable cond(const Variable &pred, const std::function<Variable()> &true_fn,
              const std::function<Variable()> &false_fn, Where where) {
  return cond_all(
             pred, [&] { return std::vector{true_fn()}; }, [&] { return std::vector{false_fn()}; },
             where)
      .front();
}

std::vector<Variable> while_loop(
    const std::function<Variable(const std::vector<Variable> &)> &cond,
    const std::function<std::vector<Variable>(const std::vector<Variable> &)> &body,
    const std::vector<Variable> &loop_vars, Where where) {
  Layer layer("while_loop", where);
  Builder &b = layer.b;
  if (loop_vars.empty()) layer.refuse("loop_vars must have a variable");
  const SmallVector<Value> initial = useEach(layer, loop_vars);
  WhileOp op = b.repeat(initial, useCondition(layer, cond(loop_vars)), [&](ValueRange carried) {
    const llvm::SaveAndRestore<mlir::Block *> inside(layer.graph().block, b.getBlock());
    SmallVector<Value> next = useEach(layer, body(lendEach(layer, carried)));
    if (next.size() != carried.size())
      layer.refuse("the body must give {} variables, but gives {}", carried.size(), next.size());
    for (auto [before, after] : llvm::zip_equal(carried, next)) {
      const Value same = matched(b, after, before);
      if (!same) {
        layer.refuse("a loop variable of {} cannot become {} in the body", describeTyped(before),
                     describeTyped(after));
      }
      after = same;
    }
    const Value again = useCondition(layer, cond(lendEach(layer, next)));
    next.push_back(again);
    return next;
  });
  closeRegion(layer, op, "the body");
  return finishEach(layer, op.getOutputs());
}

std::vector<Variable> custom_gradient(const std::vector<Variable> &results,
                                      const std::vector<Variable> &inputs,
                                      const GradientFunction &backward, Where where) {
  Layer layer("custom_gradient", where);
  Builder &b = layer.b;
  SmallVector<Value> values = useEach(layer, results);
  const SmallVector<Value> sources = useEach(layer, inputs);
  if (hasHalves(values) || hasHalves(sources))
    layer.refuse<DTypeError>(
        "half floats cannot have a gradient of their own; cast them to float32");
  const auto hasGradient = [](Value value) { return dtypeOf(value) == DType::Float32; };
  const SmallVector<Value> floats = llvm::filter_to_vector(values, hasGradient);
  auto op = b.make<CustomGradientOp>(ValueRange(floats).getTypes(), floats,
                                     llvm::filter_to_vector(sources, hasGradient));
  {
    const mlir::OpBuilder::InsertionGuard guard(b);
    const llvm::SaveAndRestore<mlir::Block *> inside(layer.graph().block,
                                                     b.createBlock(&op.getRegion()));
    std::vector<std::optional<Variable>> given(values.size());
    for (auto [value, gradient] : llvm::zip_equal(values, given)) {
      if (hasGradient(value))
        gradient = layer.lend(op.getBody()->addArgument(value.getType(), b.loc));
    }
    const std::vector<std::optional<Variable>> found = backward(given);
    if (found.size() != inputs.size())
      layer.refuse("there are {} inputs, but the backward function gives {} gradients",
                   inputs.size(), found.size());
    SmallVector<Value> yielded;
    for (auto [source, gradient] : llvm::zip_equal(sources, found)) {
      if (!hasGradient(source)) continue;
      const Value own = gradient ? layer.useStored(*gradient) : b.constant(0, source.getType());
      if (!yielded.emplace_back(matched(b, own, source))) {
        layer.refuse("an input of {} cannot have a gradient of {}", describeTyped(source),
                     describeTyped(own));
      }
    }
    b.make<YieldOp>(yielded);
  }
  closeRegion(layer, op, "the backward function");
  unsigned next = 0;
  for (Value &value : values) {
    if (hasGradient(value)) value = op.getResult(next++);
  }
  return finishEach(layer, values);
}

std::vector<Variable> host_call(const std::string &name, HostFunction function,
                                const std::vector<Variable> &inputs,
                                const std::vector<Variable> &like, Where where) {
  Layer layer("host_call", where);
  const SmallVector<Value> models = useEach(layer, like);
  if (hasHalves(models))
    layer.refuse<DTypeError>("a function cannot give half floats; cast its float32 results");
  auto op =
      layer.b.make<CallOp>(ValueRange(models).getTypes(), name,
                           runtime::addHostFunction(std::move(function)), useEach(layer, inputs));
  // The call has no derivative, and a result's own flag can be cleared.
  for (const Value result : op.getOutputs())
    layer.graph().addName(layer.b.make<NameOp>(layer.nameOr({}, "result"), result, true, nullptr));
  return finishEach(layer, op.getOutputs());
}

Variable print(const Variable &x, const PrintOptions &options, Where where) {
  if (options.forward) addPrint(x, x.name(), options, where);
  if (!options.backward || x.dtype() != DType::Float32) {
    Layer layer("print", where);
    return layer.finish(layer.useStored(x));
  }
  const auto showGradient = [&](const std::vector<std::optional<Variable>> &gradients) {
    if (const std::optional<Variable> &gradient = gradients.front())
      addPrint(*gradient, gradientName(x.name()), options, where);
    return gradients;
  };
  return custom_gradient({x}, {x}, showGradient, where).front();
}

}  // namespace fleet::layers
