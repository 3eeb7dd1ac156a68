#include "fleet/cell_layers.h"
#include "frontends/python/define.h"

namespace fleet::python {

template <>
inline constexpr std::string_view kWords<layers::CellKind> = "tanh relu lstm gru";

namespace {

using layers::Variables;

layers::RecurrentCell cellOf(layers::CellKind kind, const Variables &parameters) {
  return {kind, parameters.at(0), parameters.at(1), parameters.at(2), parameters.at(3)};
}

void defineCells(nb::module_ &m) {
  define(m, "step_cell",
         +[](layers::CellKind kind, const Variables &parameters, const Variable &x,
             const Variables &states,
             Where where) { return layers::step_cell(cellOf(kind, parameters), x, states, where); },
         {"kind", "parameters", "inputs", "states"});
  define(m, "scan_cell",
         +[](layers::CellKind kind, const Variables &parameters, const Variable &x,
             const Variables &states, const Maybe<Variable> &mask, bool isReverse, Where where) {
           const layers::ScanResult result =
               layers::scan_cell(cellOf(kind, parameters), x, states, {mask, isReverse}, where);
           return std::pair(result.outputs[0], result.states);
         },
         {"kind", "parameters", "inputs", "initial_states", "mask", "is_reverse"});
  define(m, "step_beams",
         +[](const Variable &scores, const Variable &isOver, const Variable &lengths,
             const Variable &logits, std::int64_t endToken, Where where) {
           const auto [next, tokens, parents] =
               layers::step_beams({scores, isOver, lengths}, logits, endToken, where);
           return Variables{next.scores, next.is_over, next.lengths, tokens, parents};
         },
         {"log_probs", "finished", "lengths", "logits", "end_token"});
}

const Definitions kCells("cells", defineCells);

}  // namespace
}  // namespace fleet::python
