// The scan, and the recurrent layers on it.

#include <numbers>

#include "fleet/cell_layers.h"
#include "frontends/layers/layer.h"

namespace fleet::layers {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)
using Values = SmallVector<Value>;
using Step = llvm::function_ref<ScanValues(ValueRange inputs, ValueRange states)>;

/// A scan over dimension 1, which leaves masked positions out.
ScanValues scanSamples(Layer &layer, ValueRange inputs, ValueRange initial,
                       const ScanOptions &options, Step step) {
  Builder &b = layer.b;
  const Extent samples = shapeOf(inputs[0])[0];
  Builder::Loop loop{
      .steps = shapeOf(inputs[0])[1], .initial = initial, .reverse = options.is_reverse};
  for (const Value input : inputs) loop.sequences.push_back(swapFirstTwo(b, input));
  if (options.mask) loop.sequences.push_back(swapFirstTwo(b, layer.mask(options.mask, inputs[0])));

  ScanValues results = layer.scan(loop, [&](ValueRange states, ValueRange slices) {
    ScanValues yielded = step(slices.take_front(inputs.size()), states);
    for (const Value value : options.mask ? yielded.all() : yielded.stacked) {
      if (shapeOf(value).empty() || shapeOf(value)[0] != samples)
        layer.refuse("the step gives {}, which has no row for each sample",
                     describe(shapeOf(value)));
    }
    if (!options.mask) return yielded;
    const auto unmasked = [&](Value value, const Term &otherwise) {
      return b.select(b.expand(slices.back(), shapeOf(value), 0), b(value), otherwise);
    };
    for (auto [next, old] : llvm::zip_equal(yielded.carried, states)) {
      if (next.getType() == old.getType()) next = unmasked(next, b(old));
    }
    for (Value &output : yielded.stacked) output = unmasked(output, 0.0);
    return yielded;
  });
  for (Value &output : results.stacked) output = swapFirstTwo(b, output);
  return results;
}

/// Gate `number` of those that lie side by side in `gates`, each as wide as `state`.
Expr gateOf(const Expr &gates, Value state, int64_t number) {
  const int64_t size = typeOf(state).getDimSize(1);
  return gates.builder().slice(gates, 1, number * size, (number + 1) * size);
}

/// The states are the hidden one and the cell.
Values advanceLstm(const Expr &gates, ValueRange states) {
  Builder &b = gates.builder();
  const Expr admitted = b.sigmoid(gateOf(gates, states[0], 0));
  const Expr kept = b.sigmoid(gateOf(gates, states[0], 1)) * b(states[1]);
  const Expr cell = kept + admitted * b.tanh(gateOf(gates, states[0], 2));
  const Expr shown = b.sigmoid(gateOf(gates, states[0], 3));
  return {shown * b.tanh(cell), cell};
}

/// `recall` completes the state's part of the candidate, before the reset gate applies to it.
Values advanceGru(const Expr &fromInput, const Expr &fromState, Value state,
                  llvm::function_ref<Expr(const Expr &)> recall) {
  Builder &b = fromInput.builder();
  const auto opening = [&](int64_t number) {
    const Expr first = gateOf(fromInput, state, number);
    return b.sigmoid(first + gateOf(fromState, state, number));
  };
  const Expr reset = opening(0);
  const Expr update = opening(1);
  const Expr recalled = reset * recall(gateOf(fromState, state, 2));
  const Expr candidate = b.tanh(gateOf(fromInput, state, 2) + recalled);
  return {candidate + update * (b(state) - candidate)};
}

/// A cell that makes its own parameters.
class Cell {
 public:
  Cell(Layer &layer, const CellOptions &options, const Extent &size)
      : layer_(layer), b_(layer.b), options_(options), size_(size.constant()) {}

  Values lstm(Value x, ValueRange states) {
    const Expr fromInput = project("weight_ih", x, 4);
    const Expr products = fromInput + project("weight_hh", states[0], 4);
    return advanceLstm(biased("bias", products), states);
  }

  Values gru(Value x, ValueRange states) {
    const Expr fromInput = biased("bias", project("weight_ih", x, 3));
    return advanceGru(fromInput, project("weight_hh", states[0], 3), states[0],
                      [&](const Expr &part) { return biased("bias_hh", part); });
  }

 private:
  Expr parameter(const std::string &part, const Shape &shape) {
    const double limit = 1 / std::sqrt(size_);
    const std::string &stem = options_.name.empty() ? layer_.name() : options_.name;
    return layer_.parameter({.name = stem + "." + part, .initializer = options_.initializer}, "w",
                            shape, initializer::Uniform(-limit, limit));
  }

  Expr project(const std::string &part, Value x, int64_t gates) {
    return b_.apply<MatmulOp>(x, parameter(part, {typeOf(x).getDimSize(1), gates * size_}), false,
                              false);
  }

  Expr biased(const std::string &part, const Expr &x) {
    return x + b_.expand(parameter(part, {x.shape()[1].constant()}), x.shape(), 1);
  }

  Layer &layer_;
  Builder &b_;
  const CellOptions &options_;
  int64_t size_;
};

/// The input and the states of one step, as `Cell` takes them.
Values matrices(Layer &layer, const Variables &variables) {
  Values values;
  for (const Variable &variable : variables) {
    const Expr value = layer.use(variable, DType::Float32, 2, "[batch, features]");
    values.push_back(value);
    const bool fits = value.shape()[0] == shapeOf(values[0])[0] && value.shape()[1].isStatic() &&
                      (values.size() < 3 || value.getType() == values[1].getType());
    if (!fits)
      layer.refuse("'{}' cannot be {} beside an input of {}", variable.name(),
                   describe(value.shape()), describe(shapeOf(values[0])));
  }
  return values;
}

/// A cell whose parameters are given.
class GivenCell {
 public:
  /// Refuses parameters and states that do not fit `samples` rows of `features`.
  GivenCell(Layer &layer, const RecurrentCell &cell, const Extent &samples, const Extent &features,
            const Variables &states)
      : layer_(layer), cell_(cell) {
    const bool isLstm = cell.kind == CellKind::Lstm;
    const Extent size = layer.use(cell.hidden_weight, DType::Float32, 2, "a matrix").shape()[1];
    const int64_t others = cell.kind == CellKind::Gru ? 3 : 1;
    const Extent gates = size * (isLstm ? 4 : others);
    if (cell.input_weight.shape().size() == 2 && features != cell.input_weight.shape()[1]) {
      layer.refuse("the cell takes {} features, but the input has {}", cell.input_weight.shape()[1],
                   features.str());
    }
    shaped(cell.input_weight, {gates, features});
    shaped(cell.hidden_weight, {gates, size});
    shaped(cell.input_bias, {gates});
    shaped(cell.hidden_bias, {gates});
    const size_t count = isLstm ? 2 : 1;
    if (states.empty()) first.assign(count, layer.constant(0, {samples, size}, DType::Float32));
    for (const Variable &state : states) first.push_back(shaped(state, {samples, size}));
    if (first.size() != count)
      layer.refuse("the cell has {} state(s), not {}", count, first.size());
  }

  /// The input's part of the gates, for a matrix of any number of rows.
  Expr admit(Value rows) { return affine(rows, cell_.input_weight, cell_.input_bias); }

  Values advance(const Expr &fromInput, ValueRange states) {
    const Expr fromState = affine(states[0], cell_.hidden_weight, cell_.hidden_bias);
    if (cell_.kind == CellKind::Gru)
      return advanceGru(fromInput, fromState, states[0], std::identity());
    const Expr gates = fromInput + fromState;
    if (cell_.kind == CellKind::Lstm) return advanceLstm(gates, states);
    return {activate(layer_, gates, cell_.kind == CellKind::Relu ? Act::Relu : Act::Tanh)};
  }

  Values first;  ///< The states that were given, or else zeros.

 private:
  Expr shaped(const Variable &variable, const Extents &shape) {
    const Expr value = layer_.floats(variable);
    if (value.shape() != shape) {
      layer_.refuse("'{}' must be {}, not {}", variable.name(), describe(shape),
                    describe(value.shape()));
    }
    return value;
  }

  Expr affine(Value rows, const Variable &weight, const Variable &bias) {
    const Expr products = layer_.b.apply<MatmulOp>(rows, layer_.use(weight), false, true);
    return products + layer_.b.expand(layer_.use(bias), products.shape(), 1);
  }

  Layer &layer_;
  const RecurrentCell &cell_;
};

void requireSequences(Layer &layer, const Variable &input, const Extents &shape,
                      const Extents &first) {
  if (shape.size() < 2 || shape[1].uses(Dim::Batch) || shape[0] != first[0] || shape[1] != first[1])
    layer.refuse("'{}' must be [batch, length, ...], like every input, but is {}", input.name(),
                 describe(shape));
}

RnnResult recur(StringRef kind, Values (Cell::*rule)(Value, ValueRange), size_t states,
                const Variable &input, int64_t size, const RnnOptions &options,
                const Where &where) {
  Layer layer(kind, where);
  const Expr x = layer.use(input, DType::Float32, 3, "[batch, length, features]");
  requireSequences(layer, input, x.shape(), x.shape());
  if (size < 1 || !x.shape()[2].isStatic())
    layer.refuse("cannot make {} units from {} features", size, x.shape()[2].str());
  const Values zeros(states, layer.constant(0, {x.shape()[0], size}, DType::Float32));
  const ScanValues results =
      scanSamples(layer, x, zeros, {options.mask, options.is_reverse},
                  [&](ValueRange inputs, ValueRange before) {
                    const Values after = (Cell(layer, options.cell, size).*rule)(inputs[0], before);
                    return ScanValues{.carried = after, .stacked = {after[0]}};
                  });
  return {layer.finish(results.stacked[0]), layer.finish(results.carried[0])};
}

}  // namespace

ScanResult scan(const Variables &inputs, const Variables &initial,
                const std::function<ScanResult(const Variables &, const Variables &)> &step,
                const ScanOptions &options, Where where) {
  Layer layer("scan", where);
  if (inputs.empty()) layer.refuse("there must be an input");
  const auto valuesOf = [&](const Variables &variables) {
    return Values(
        llvm::map_range(variables, [&](const Variable &each) -> Value { return layer.use(each); }));
  };
  const auto lendAll = [&](ValueRange values) {
    Variables variables;
    for (const Value value : values) variables.push_back(layer.lend(value));
    return variables;
  };
  const Values sequences = valuesOf(inputs);
  for (auto [input, value] : llvm::zip_equal(inputs, sequences))
    requireSequences(layer, input, shapeOf(value), shapeOf(sequences[0]));

  const ScanValues results = scanSamples(
      layer, sequences, valuesOf(initial), options, [&](ValueRange slices, ValueRange states) {
        const Variables here = lendAll(slices);
        const ScanResult next = step(here, lendAll(states));
        if (next.states.size() != initial.size() || next.states.size() + next.outputs.size() == 0)
          layer.refuse("the step must give a result, and {} state(s), but gives {}", initial.size(),
                       next.states.size());
        return ScanValues{.carried = valuesOf(next.states), .stacked = valuesOf(next.outputs)};
      });
  ScanResult all;
  for (const Value output : results.stacked) all.outputs.push_back(layer.finish(output));
  for (const Value state : results.carried) all.states.push_back(layer.finish(state));
  return all;
}

LstmState lstm_unit(const Variable &x, const LstmState &state, const CellOptions &options,
                    Where where) {
  Layer layer("lstm_unit", where);
  const Values given = matrices(layer, {x, state.hidden, state.cell});
  const Values next =
      Cell(layer, options, shapeOf(given[1])[1]).lstm(given[0], ArrayRef(given).drop_front());
  return {layer.finish(next[0]), layer.finish(next[1])};
}

Variable gru_unit(const Variable &x, const Variable &hidden, const CellOptions &options,
                  Where where) {
  Layer layer("gru_unit", where);
  const Values given = matrices(layer, {x, hidden});
  return layer.finish(Cell(layer, options, shapeOf(given[1])[1]).gru(given[0], given[1])[0]);
}

RnnResult lstm(const Variable &input, std::int64_t size, const RnnOptions &options, Where where) {
  return recur("lstm", &Cell::lstm, 2, input, size, options, where);
}

RnnResult gru(const Variable &input, std::int64_t size, const RnnOptions &options, Where where) {
  return recur("gru", &Cell::gru, 1, input, size, options, where);
}

Variables step_cell(const RecurrentCell &cell, const Variable &x, const Variables &states,
                    Where where) {
  Layer layer("cell", where);
  const Expr input = layer.use(x, DType::Float32, 2, "[batch, features]");
  GivenCell given(layer, cell, input.shape()[0], input.shape()[1], states);
  Variables next;
  for (const Value state : given.advance(given.admit(input), given.first))
    next.push_back(layer.finish(state));
  return next;
}

ScanResult scan_cell(const RecurrentCell &cell, const Variable &x, const Variables &initial,
                     const ScanOptions &options, Where where) {
  Layer layer("rnn", where);
  Builder &b = layer.b;
  const Expr input = layer.use(x, DType::Float32, 3, "[batch, length, features]");
  const Extents shape = input.shape();
  requireSequences(layer, x, shape, shape);
  GivenCell given(layer, cell, shape[0], shape[2], initial);
  // One product for all positions is faster than one in each step.
  const Expr rows = given.admit(b.reshape(input, {shape[0] * shape[1], shape[2]}));
  const Expr admitted = b.reshape(rows, {shape[0], shape[1], rows.shape()[1]});
  const ScanValues results =
      scanSamples(layer, admitted, given.first, options, [&](ValueRange inputs, ValueRange before) {
        const Values after = given.advance(b(inputs[0]), before);
        return ScanValues{.carried = after, .stacked = {after[0]}};
      });
  ScanResult all{.outputs = {layer.finish(results.stacked[0])}};
  for (const Value state : results.carried) all.states.push_back(layer.finish(state));
  return all;
}

Variable add_position_encoding(const Variable &x, const std::optional<Variable> &first,
                               Where where) {
  constexpr double kLongestWave = 10'000;
  Layer layer("add_position_encoding", where);
  Builder &b = layer.b;
  const Expr input = layer.use(x, DType::Float32, 3, "[batch, length, features]");
  const Extents shape = {input.shape()[1], input.shape()[2]};
  if (!shape[1].isStatic() || shape[1].constant() % 2 != 0)
    layer.refuse("the features must be even, not {}", shape[1].str());
  const double half = static_cast<double>(shape[1].constant()) / 2;
  Expr position = b.iota(shape, 0);
  if (first) position = position + layer.use(*first, DType::Int64, 0, "a scalar");
  const Expr feature = b.toFloats(b.iota(shape, 1));
  const Expr isSine = compare(feature, Predicate::Lt, half);
  const Expr frequency =
      b.exp(b.select(isSine, feature, feature - half) * (-std::log(kLongestWave) / half));
  const Expr angle = b.toFloats(position) * frequency;
  const Expr waves = b.apply<CosOp>(angle - b.select(isSine, std::numbers::pi / 2, 0.0));
  return layer.finish(input + b.spread(waves, input.shape(), 0));
}

}  // namespace fleet::layers
