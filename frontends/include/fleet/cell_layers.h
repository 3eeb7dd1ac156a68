#pragma once

// Recurrent cells whose parameters are given, and one step of a search over a cell's outputs.

#include "fleet/sequence_layers.h"

namespace fleet::layers {

/// `Tanh` and `Relu` are Elman's cell with that activation. An LSTM has two states, the hidden one
/// and the cell, and the others have one.
enum class CellKind : std::uint8_t { Tanh, Relu, Lstm, Gru };

/// The gates' rows follow each other in PyTorch's order, which is Paddle's too.
struct RecurrentCell {
  CellKind kind;
  Variable input_weight;             ///< [gates × size, features]
  Variable hidden_weight;            ///< [gates × size, size]
  Variable input_bias, hidden_bias;  ///< [gates × size]
};

/// The states after `x` [batch, features]. The first is also the output. No `states` mean zeros.
Variables step_cell(const RecurrentCell &cell, const Variable &x, const Variables &states = {},
                    Where where = Where::current());
/// step_cell() for each position of `x` [batch, length, features]. There is one output.
ScanResult scan_cell(const RecurrentCell &cell, const Variable &x, const Variables &initial = {},
                     const ScanOptions &options = {}, Where where = Where::current());

/// The hypotheses of a beam search. Each field is [batch, beams].
struct BeamState {
  Variable scores;   ///< The logarithms of their probabilities.
  Variable is_over;  ///< Whether they have ended. Those go on with the end token, at no cost.
  Variable lengths;  ///< Their int64 numbers of tokens, up to and with the first end token.
};
struct BeamStep {
  BeamState next;
  Variable tokens, parents;  ///< What each hypothesis has added, and to which of those before.
};
/// Keeps the best continuations, by `logits` [batch, beams, classes].
BeamStep step_beams(const BeamState &now, const Variable &logits, std::int64_t end_token,
                    Where where = Where::current());

}  // namespace fleet::layers
