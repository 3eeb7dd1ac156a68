// Embeddings, ops on tensors with a LoD, and recurrent layers.

#include "fleet/sequence_layers.h"
#include "frontends/paddle/node.h"

namespace fleet::paddle {
namespace {

using layers::Variables;
using States = SmallVector<Expr, 2>;
/// One step of a cell. The first state is also its output.
using Recurrence = llvm::function_ref<States(Builder &, const Expr &x, const States &)>;

void convertLookup(Node &n) {
  const auto [size, attr] = n.parameter("W", 2);
  const Expr ids = n.value("Ids");
  Extents shape = ids.shape();
  if (n.op.type() == "lookup_table" && !shape.empty()) shape.pop_back();
  shape.push_back(size[1]);
  const int64_t padding = n.integer("padding_idx", -1);
  const Variable rows =
      layers::embedding(n.in("Ids"), size,
                        {.is_sparse = n.flag("is_sparse") && !product(shape).usesLength(),
                         .padding_idx = padding == -1 ? std::nullopt : std::optional(padding),
                         .param_attr = attr},
                        n.where);
  n.out(n.reshaped(n.layer.use(rows), shape));
}

void convertSequencePool(Node &n) {
  using enum layers::SequencePool;
  const std::map<std::string, layers::SequencePool> types = {{"SUM", Sum},     {"AVERAGE", Average},
                                                             {"SQRT", Sqrt},   {"MAX", Max},
                                                             {"FIRST", First}, {"LAST", Last}};
  const auto type = types.find(n.text("pooltype", "AVERAGE"));
  if (type == types.end() || n.number("pad_value", 0) != 0)
    n.refuse("pooltype '{}' with a pad_value of {} is not supported", n.text("pooltype"),
             n.number("pad_value", 0));
  const auto [x, mask] = n.sequences();
  n.out(poolSequences(n.layer.floats(x), n.layer.use(mask), type->second));
}

void convertSequenceConvolution(Node &n) {
  constexpr int kWidest = 256;
  const int width = n.axis("contextLength", 0);
  if (n.flag("paddingTrainable") || width < 1 || width > kWidest)
    n.refuse("it needs a context of 1 to {} positions, and no trainable padding", kWidest);
  const auto [input, mask] = n.sequences();
  const Expr x = n.layer.use(input, DType::Float32, 3, "sequences of vectors");
  const Expr present = n.layer.use(mask);
  const Expr words = n.b.select(n.b.spread(present, x.shape(), 2), x, 0.0);
  SmallVector<Value> context;
  for (int place = 0; place < width; ++place)
    context.push_back(
        n.b.take(words, n.b.iota(present.shape(), 1) + (n.axis("contextStart", 0) + 1.0 * place)));
  const Variable windows = n.layer.lend(n.b.concat(context, 2));
  n.outSequences(layers::matmul(windows, n.in("Filter"), {}, n.where), mask);
}

void convertSequenceSoftmax(Node &n) {
  const auto [input, mask] = n.sequences();
  const Expr present = n.layer.use(mask);
  const Expr x = n.layer.floats(input);
  const Expr scores =
      n.b.select(present, n.reshaped(x, present.shape()), std::numeric_limits<float>::lowest());
  n.outSequences(n.layer.lend(n.b.reshape(n.b.apply<SoftmaxOp>(scores), x.shape())), mask);
}

Expr shaped(Node &n, const Variable &variable, const Extents &shape) {
  const Expr value = n.layer.floats(variable);
  if (value.shape() != shape)
    n.refuse("it has an input of {} where {} is needed", describe(value.shape()), describe(shape));
  return value;
}

Expr activated(const Node &n, Builder &b, const Expr &x, StringRef attribute, StringRef fallback) {
  const std::string name = n.text(attribute, fallback);
  if (name == "sigmoid") return b.sigmoid(x);
  if (name == "tanh") return b.tanh(x);
  if (name == "relu") return b.apply<ReluOp>(x);
  if (name != "identity") n.refuse("its {} cannot be '{}'", attribute.str(), name);
  return x;
}

Expr times(Builder &b, Value x, Value weight, bool transposed = false) {
  return b.apply<MatmulOp>(x, weight, false, transposed);
}

/// Repeats `vector` for each row of `x`.
Expr perRow(Builder &b, Value vector, const Expr &x) { return broadcastTo(b, vector, x.shape()); }

/// Runs a recurrence over `x`. Returns the outputs [batch, length, size], and the last states.
layers::ScanResult recur(Node &n, const Expr &x, const States &first,
                         const layers::ScanOptions &options, Recurrence recurrence) {
  Variables initial;
  for (const Expr &state : first) initial.push_back(n.layer.lend(state));
  const auto step = [&](const Variables &inputs, const Variables &before) {
    Layer cell("cell", n.where);
    States states;
    for (const Variable &state : before) states.push_back(cell.use(state));
    Variables after;
    for (const Expr &state : recurrence(cell.b, cell.use(inputs[0]), states))
      after.push_back(cell.lend(state));
    cell.commit();
    return layers::ScanResult{{after[0]}, after};
  };
  return layers::scan({n.layer.lend(x)}, initial, step, options, n.where);
}

/// Paddle 1's layers, whose input is already projected to all the gates.
struct Projected {
  Projected(Node &n, int64_t gates)
      : n(n),
        given(n.sequences("Input")),
        size(n.parameter("Weight", 2).first[0]),
        x(n.layer.use(given.first, DType::Float32, 3, "sequences of vectors")),
        weight(n.floats("Weight")) {
    shaped(n, n.in("Weight"), {size, gates * size});
    shaped(n, given.first, {x.shape()[0], x.shape()[1], gates * size});
  }

  Expr initial(StringRef slot) {
    const Extents shape = {x.shape()[0], size};
    return n.has(slot) ? shaped(n, n.in(slot), shape) : n.layer.constant(0, shape, DType::Float32);
  }
  /// Slices the last dimension of `all`. `begin` and `end` count in units of the hidden size.
  Expr part(Builder &b, Value all, int64_t begin, int64_t end) const {
    return b.slice(all, typeOf(all).getRank() - 1, begin * size, end * size);
  }
  void run(const States &first, Recurrence recurrence) {
    const auto result = recur(n, x, first, {given.second, n.flag("is_reverse")}, recurrence);
    n.outSequences(result.outputs[0], given.second, "Hidden");
  }

  Node &n;
  std::pair<Variable, Variable> given;
  int64_t size;
  Expr x, weight;
};

void convertLstm(Node &n) {
  Projected lstm(n, 4);
  const bool peeps = n.flag("use_peepholes", true);
  const Expr bias = shaped(n, n.in("Bias"), {1, (peeps ? 7 : 4) * lstm.size});
  lstm.x = lstm.x + perRow(n.b, lstm.part(n.b, bias, 0, 4), lstm.x);
  lstm.run({lstm.initial("H0"), lstm.initial("C0")},
           [&](Builder &b, const Expr &x, const States &states) {
             const Expr gates = x + times(b, states[0], lstm.weight);
             const auto gate = [&](int64_t number, const Expr &cell) {
               Expr sum = lstm.part(b, gates, number, number + 1);
               if (peeps)
                 sum = sum + cell * perRow(b, lstm.part(b, bias, number + 3, number + 4), cell);
               return activated(n, b, sum, "gate_activation", "sigmoid");
             };
             const Expr candidate =
                 activated(n, b, lstm.part(b, gates, 0, 1), "candidate_activation", "tanh");
             const Expr admitted = candidate * gate(1, states[1]);
             const Expr cell = admitted + states[1] * gate(2, states[1]);
             const Expr shown = gate(3, cell);
             return States{shown * activated(n, b, cell, "cell_activation", "tanh"), cell};
           });
}

void convertGru(Node &n) {
  Projected gru(n, 3);
  const int64_t size = gru.size;
  if (n.has("Bias")) gru.x = gru.x + perRow(n.b, shaped(n, n.in("Bias"), {1, 3 * size}), gru.x);
  // The weight's memory holds one matrix after the other.
  const Expr blocks = n.b.reshape(gru.weight, {3, size * size});
  const Expr ofGates = n.b.reshape(n.b.slice(blocks, 0, 0, 2), {size, 2 * size});
  const Expr ofCandidate = n.b.reshape(n.b.slice(blocks, 0, 2, 3), {size, size});
  gru.run({gru.initial("H0")}, [&](Builder &b, const Expr &x, const States &states) {
    const Expr &hidden = states[0];
    const Expr recalled = times(b, hidden, ofGates);
    const Expr gates =
        activated(n, b, gru.part(b, x, 0, 2) + recalled, "gate_activation", "sigmoid");
    const Expr kept = times(b, gru.part(b, gates, 1, 2) * hidden, ofCandidate);
    const Expr candidate = activated(n, b, gru.part(b, x, 2, 3) + kept, "activation", "tanh");
    const Expr change = candidate - hidden;
    const Expr updated = gru.part(b, gates, 0, 1) * change;
    return States{n.flag("origin_mode") ? candidate - updated : hidden + updated};
  });
}

States stepOfRnn(StringRef mode, const Expr &fromInput, const Expr &fromState,
                 const States &states) {
  Builder &b = fromInput.builder();
  const int64_t size = states[0].shape()[1].constant();
  const auto part = [&](const Expr &all, int64_t number) {
    return b.slice(all, 1, number * size, (number + 1) * size);
  };
  const Expr sum = fromInput + fromState;
  if (mode == "RNN_TANH") return {b.tanh(sum)};
  if (mode == "RNN_RELU") return {b.apply<ReluOp>(sum)};
  const Expr first = b.sigmoid(part(sum, 0));
  const Expr second = b.sigmoid(part(sum, 1));
  if (mode == "GRU") {
    const Expr recalled = first * part(fromState, 2);
    const Expr candidate = b.tanh(part(fromInput, 2) + recalled);
    return {candidate + second * (states[0] - candidate)};
  }
  const Expr admitted = first * b.tanh(part(sum, 2));
  const Expr cell = admitted + second * states[1];
  const Expr shown = b.sigmoid(part(sum, 3));
  return {shown * b.tanh(cell), cell};
}

/// Converts Paddle 2's recurrent layers. The input has the length as its first dimension, and the
/// weight list has all cells' weights before all their biases.
void convertRnn(Node &n) {
  const std::map<std::string, int64_t> modes = {
      {"LSTM", 4}, {"GRU", 3}, {"RNN_TANH", 1}, {"RNN_RELU", 1}};
  const std::string mode = n.text("mode");
  const Variables weights = n.all("WeightList");
  const Variables before = n.all("PreState");
  const int64_t directions = n.flag("is_bidirec") ? 2 : 1;
  const int64_t cells = n.axis("num_layers", 1) * directions;
  if (!modes.contains(mode) || std::ssize(weights) != 4 * cells ||
      before.size() != (mode == "LSTM" ? 2U : 1U))
    n.refuse("mode '{}' does not go with {} weights and {} state(s)", mode, weights.size(),
             before.size());
  n.ignore({"input_size"});
  const double dropout = n.number("dropout_prob", 0);
  const int64_t size = n.axis("hidden_size", 0);
  const int64_t gates = modes.at(mode) * size;
  Expr x =
      swapFirstTwo(n.b, n.layer.use(n.in("Input"), DType::Float32, 3, "[length, batch, features]"));
  const Extents places = {x.shape()[0], x.shape()[1]};
  std::optional<Variable> mask;
  if (n.has("SequenceLength")) {
    const Expr lengths = n.reshaped(n.layer.use(n.in("SequenceLength"), DType::Int64), {places[0]});
    mask =
        n.layer.lend(compare(n.b.iota(places, 1), Predicate::Lt, n.b.spread(lengths, places, 1)));
  }

  std::vector<Variables> after(before.size());
  Variables outputs;
  for (int64_t cell = 0; cell < cells; ++cell) {
    const auto own = [&](int64_t number, const Extents &shape) {
      return shaped(n, weights[number / 2 * 2 * cells + 2 * cell + number % 2], shape);
    };
    const Expr rows = n.b.reshape(x, {places[0] * places[1], x.shape()[2]});
    const Expr projected = n.b.reshape(times(n.b, rows, own(0, {gates, x.shape()[2]}), true),
                                       {places[0], places[1], gates});
    const Expr ofState = own(1, {gates, size});
    const Expr stateBias = own(3, {gates});
    States first;
    for (const Variable &all : before)
      first.push_back(
          n.b.reshape(n.b.slice(shaped(n, all, {cells, places[0], size}), 0, cell, cell + 1),
                      {places[0], size}));
    const auto result = recur(
        n, projected + perRow(n.b, own(2, {gates}), projected), first,
        {mask, cell % directions == 1}, [&](Builder &b, const Expr &input, const States &states) {
          const Expr recalled = times(b, states[0], ofState, true);
          return stepOfRnn(mode, input, recalled + perRow(b, stateBias, recalled), states);
        });
    for (auto [kept, state] : llvm::zip_equal(after, result.states)) kept.push_back(state);
    outputs.push_back(result.outputs[0]);
    if (std::ssize(outputs) < directions) continue;
    const Variable joined = layers::concat(std::exchange(outputs, {}), 2, n.where);
    const double rate = cell + 1 < cells && n.whole.loops == 0 ? dropout : 0;
    x = n.layer.use(rate == 0 ? joined
                              : layers::dropout(joined, rate, {.upscale_in_train = true}, n.where));
  }
  n.out(swapFirstTwo(n.b, x));
  for (const auto [index, states] : llvm::enumerate(after))
    n.out(layers::stack(states, 0, n.where), "State", index);
}

void convertSequenceMask(Node &n) {
  const Extents given = n.extents("maxlen", {"MaxLenTensor"});
  const Extent width = given.empty() ? n.axis("maxlen", -1) : given[0];
  if (width == -1) n.refuse("it needs a maxlen");
  const Expr lengths = n.layer.use(n.in(), DType::Int64);
  Extents shape = lengths.shape();
  const int64_t last = std::ssize(shape);
  shape.push_back(width);
  const Expr places = n.b.iota(n.layer.bounded(shape), last);
  const Variable mask =
      n.layer.lend(compare(places, Predicate::Lt, n.b.spread(lengths, shape, last)));
  n.out(layers::cast(mask, n.dtype("out_dtype", DType::Int64), n.where), "Y");
}

}  // namespace

void addSequences(Converters &converters) {
  converters["sequence_mask"] = convertSequenceMask;
  converters["lookup_table"] = converters["lookup_table_v2"] = convertLookup;
  converters["sequence_pool"] = convertSequencePool;
  converters["sequence_conv"] = convertSequenceConvolution;
  converters["sequence_softmax"] = convertSequenceSoftmax;
  converters["lstm"] = convertLstm;
  converters["gru"] = convertGru;
  converters["rnn"] = convertRnn;
}

}  // namespace fleet::paddle
