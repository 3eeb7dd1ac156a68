#pragma once

// Layers over sequences, which are [batch, length, ...]. A `mask` is bool [batch, length], and
// false at padding. docs/reference/sequences.md shows them at work.

#include "fleet/layers.h"

namespace fleet::layers {

using Variables = std::vector<Variable>;

//===-- Recurrence --------------------------------------------------------------------------===//

struct ScanResult {
  /// The outputs of one position or, from `scan`, of all positions as [batch, length, ...].
  Variables outputs;
  Variables states;  ///< The states after that position or, from `scan`, after the last position.
};
struct ScanOptions {
  /// Where the mask is false, the states stay and the outputs are zeros.
  std::optional<Variable> mask;
  bool is_reverse = false;
};
/// Runs `step` for each position of `inputs`, from the states `initial`. `step` is called once, to
/// build the loop's body. The body may use any earlier variable and make parameters, but has no
/// dropout or batch norm.
ScanResult scan(
    const Variables &inputs, const Variables &initial,
    const std::function<ScanResult(const Variables &inputs, const Variables &states)> &step,
    const ScanOptions &options = {}, Where where = Where::current());

/// The parameters of a cell. Its gates lie side by side, in PyTorch's order.
struct CellOptions {
  /// The prefix of the parameters' names: `NAME.weight_ih` [features, gates], `NAME.weight_hh`,
  /// `NAME.bias` and, for a GRU's candidate, `NAME.bias_hh`. Cells with the same name share their
  /// parameters.
  std::string name;
  std::optional<Initializer> initializer;  ///< By default uniform, up to 1 / √size.
};

struct LstmState {
  Variable hidden, cell;
};
/// One step of an LSTM with no peepholes. `x` and both states are matrices.
LstmState lstm_unit(const Variable &x, const LstmState &state, const CellOptions &options = {},
                    Where where = Where::current());
/// One step of a GRU, whose reset gate applies after the product, as in cuDNN.
Variable gru_unit(const Variable &x, const Variable &hidden, const CellOptions &options = {},
                  Where where = Where::current());

struct RnnOptions {
  std::optional<Variable> mask;
  bool is_reverse = false;
  CellOptions cell;
};
struct RnnResult {
  Variable output;  ///< [batch, length, size]
  Variable last;    ///< [batch, size]: the hidden state after the last unmasked position, or zeros.
};
/// lstm() and gru() start from states of zeros. `input` is [batch, length, features].
RnnResult lstm(const Variable &input, std::int64_t size, const RnnOptions &options = {},
               Where where = Where::current());
RnnResult gru(const Variable &input, std::int64_t size, const RnnOptions &options = {},
              Where where = Where::current());

//===-- Attention ---------------------------------------------------------------------------===//

struct AttentionOptions {
  std::int64_t num_heads = 1;
  std::optional<Variable> mask;  ///< The mask of the keys. A query that sees no key gives zeros.
  bool causal = false;           ///< A query sees no key after its own position.
  double dropout_rate = 0;       ///< The dropout on the attention weights, in training.
};
/// softmax(queries × keysᵀ / √d) × values for each head of d features, in memory that grows with
/// the length and not with its square. The queries, keys and values are [batch, length, features].
Variable scaled_dot_product_attention(const Variable &queries, const Variable &keys,
                                      const Variable &values, const AttentionOptions &options = {},
                                      Where where = Where::current());

/// Adds the Transformer's sines and then its cosines to `x` [batch, length, features]. Positions
/// count from `first`, an int64 scalar, or else from 0.
Variable add_position_encoding(const Variable &x, const std::optional<Variable> &first = {},
                               Where where = Where::current());

//===-- Alignment and decoding --------------------------------------------------------------===//

struct CtcOptions {
  std::int64_t blank = 0;
  std::optional<Variable> mask;  ///< The mask of the logits' positions.
  /// A label that is too long for its logits has no loss and no gradient, and does not stop the
  /// step.
  bool zero_infinity = false;
};
/// Each sample's loss, [batch, 1], from logits [batch, length, classes] and int64 labels padded
/// with -1. A label needs a frame for each id, and one between repeats.
Variable ctc_loss(const Variable &logits, const Variable &label, const CtcOptions &options = {},
                  Where where = Where::current());
/// The best class of each position, without repeats and blanks: int64 [batch, length], padded with
/// -1.
Variable ctc_greedy_decoder(const Variable &logits, const CtcOptions &options = {},
                            Where where = Where::current());

struct BeamSearchOptions {
  std::int64_t beam_size = 4;
  std::int64_t max_length = 64;  ///< The search always takes this many steps.
  std::int64_t start_token = 0;
  std::int64_t end_token = 0;
  /// At the end, each hypothesis's score is divided by its length raised to this power.
  double length_penalty = 0;
};
struct Beams {
  Variable ids;     ///< [batch, beam_size, max_length], best first, with -1 from the end token on.
  Variable scores;  ///< [batch, beam_size]: the logarithms of the hypotheses' probabilities.
};
/// One step of a decoder. It returns the logits [batch × beam_size, classes], as its only output,
/// and the new states. `ids` are the last tokens, [batch × beam_size, 1], and `position` is an
/// int64 scalar that counts from 0.
using DecoderStep = std::function<ScanResult(const Variable &ids, const Variable &position,
                                             const Variables &states)>;
/// Decodes with `step`, and keeps the best hypotheses of each sample. The `initial` states have a
/// row for each sample. Whatever else the step uses for a sample needs `repeat_samples`.
Beams beam_search(const Variables &initial, const DecoderStep &step,
                  const BeamSearchOptions &options = {}, Where where = Where::current());

}  // namespace fleet::layers
