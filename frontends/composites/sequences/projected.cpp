// Recurrent layers over lists whose rows already hold the input's part of each gate.

#include "fleet/sequence_layers.h"
#include "frontends/composites/sequences/list_parts.h"

namespace fleet::layers {
namespace {

/// The size of the state, after a check that `weight` and the rows have `gates` gates of it.
std::int64_t stateSizeOf(const Lists &in, const Variable &weight, std::int64_t gates) {
  const Shape shape = weight.shape();
  const Shape rows = in.values.shape();
  if (shape.size() != 2 || shape[1] != gates * shape[0] || rows.size() != 3 ||
      rows[2] != shape[1]) {
    refuse("each row of the input must have " + std::to_string(gates) +
           " times as many elements as the state, as the weight " + to_string(shape) + " has");
  }
  return shape[0];
}

Variables firstStates(const Variables &given, std::size_t count, const Lists &in,
                      std::int64_t size) {
  if (given.empty()) return Variables(count, full({in.values.sizes()[0], size}, 0));
  if (given.size() != count) refuse("give all the first states, or none");
  return given;
}

}  // namespace

std::vector<Variable> dynamic_lstm(const Variable &x, const Variable &weight, const Variable &bias,
                                   const std::vector<Variable> &initial, bool is_reverse,
                                   const Activation &gate, const Activation &cell,
                                   const Activation &candidate, Where where) {
  const Lists in = lists_of(x, where);
  const Variables both = compose("lstm", where, [&] {
    const std::int64_t size = stateSizeOf(in, weight, 4);
    const auto part = [&](const Variable &all, std::int64_t number) {
      return narrow(all, 1, number * size, (number + 1) * size);
    };
    const bool peeps = bias.shape() == Shape{1, 7 * size};
    const auto step = [&](const Variables &inputs, const Variables &states) {
      const Variable gates = inputs[0] + matmul(states[0], weight);
      const auto opening = [&](std::int64_t number, const Variable &seen) {
        return gate(peeps ? part(gates, number) + seen * part(bias, number + 3)
                          : part(gates, number));
      };
      const Variable admitted = candidate(part(gates, 0)) * opening(1, states[1]);
      const Variable next = admitted + states[1] * opening(2, states[1]);
      const Variable shown = opening(3, next);
      const Variables after = {shown * cell(next), next};
      return ScanResult{after, after};
    };
    const Variable rows = in.values + narrow(bias, 1, 0, 4 * size);
    const Variables first = firstStates(initial, 2, in, size);
    return scan({rows}, first, step, {lists::maskOf(in), is_reverse}).outputs;
  });
  return {rows_of({both[0], in.lengths}, where), rows_of({both[1], in.lengths}, where)};
}

Variable dynamic_gru(const Variable &x, const Variable &weight,
                     const std::vector<Variable> &initial, bool is_reverse, bool keeps,
                     const Activation &gate, const Activation &candidate, Where where) {
  const Lists in = lists_of(x, where);
  return lists::composeRows("gru", where, [&] {
    const std::int64_t size = stateSizeOf(in, weight, 3);
    const Variable blocks = reshape(weight, {3, size * size});
    const Variable ofGates = reshape(narrow(blocks, 0, 0, 2), {size, 2 * size});
    const Variable ofCandidate = reshape(narrow(blocks, 0, 2, 3), {size, size});
    const auto step = [&](const Variables &inputs, const Variables &states) {
      const Variable &hidden = states[0];
      const Variable recalled = matmul(hidden, ofGates);
      const Variable gates = gate(narrow(inputs[0], 1, 0, 2 * size) + recalled);
      const Variable kept = matmul(narrow(gates, 1, size, 2 * size) * hidden, ofCandidate);
      const Variable offered = candidate(narrow(inputs[0], 1, 2 * size, 3 * size) + kept);
      const Variable difference = offered - hidden;
      const Variable change = narrow(gates, 1, 0, size) * difference;
      const Variable next = keeps ? offered - change : hidden + change;
      return ScanResult{{next}, {next}};
    };
    const Variables first = firstStates(initial, 1, in, size);
    return Lists{scan({in.values}, first, step, {lists::maskOf(in), is_reverse}).outputs[0],
                 in.lengths};
  });
}

}  // namespace fleet::layers
