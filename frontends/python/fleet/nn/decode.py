"""Decoding with a cell, for a fixed number of steps."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fleet import tensor
from fleet._core import Variable, cells, layers
from fleet.nn import functional
from fleet.nn.layer.layers import wrong
from fleet.nn.layer.rnn import choose_rows, swap_first_two
from fleet.utils import flatten, map_structure, pack_sequence_as


class Decoder:
    """What `dynamic_decode` runs."""

    def initialize(self, inits: Any) -> tuple[Any, Any, Variable]:
        """The first inputs, the first states, and which sequences have finished."""
        raise NotImplementedError(f"{type(self).__name__} has no method `initialize`")

    def step(self, time: Variable, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs, the next states, the next inputs, and which sequences have finished."""
        raise NotImplementedError(f"{type(self).__name__} has no method `step`")

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        """The results, from outputs whose first dimension is the steps."""
        return outputs, final_states

    @property
    def tracks_own_finished(self) -> bool:
        """Whether steps reorder the sequences, so that the states must hold their `lengths`."""
        return False


class BeamSearchDecoder(Decoder):
    """Keeps the `beam_size` best hypotheses of each sample.

    `embedding_fn` turns ids into the cell's inputs, and `output_fn` its outputs into logits.
    """

    class OutputWrapper(NamedTuple):
        scores: Variable
        predicted_ids: Variable
        parent_ids: Variable

    class StateWrapper(NamedTuple):
        cell_states: Any
        log_probs: Variable
        finished: Variable
        lengths: Variable

    _IMPOSSIBLE = -1e9

    def __init__(
        self,
        cell: Any,
        start_token: int,
        end_token: int,
        beam_size: int,
        embedding_fn: Callable[[Variable], Any] | None = None,
        output_fn: Callable[[Any], Variable] | None = None,
    ) -> None:
        self.cell, self.embedding_fn, self.output_fn = cell, embedding_fn, output_fn
        self.start_token, self.end_token, self.beam_size = start_token, end_token, beam_size

    @staticmethod
    def tile_beam_merge_with_batch(x: Variable, beam_size: int) -> Variable:
        """`x` with each sample `beam_size` times in a row, as the cell sees the hypotheses."""
        return tensor.repeat_interleave(x, beam_size, 0)

    def _split(self, x: Variable) -> Variable:
        return tensor.unflatten(x, 0, [-1, self.beam_size])

    def _embedded(self, ids: Variable) -> Any:
        return ids if self.embedding_fn is None else self.embedding_fn(ids)

    def initialize(self, inits: Any) -> tuple[Any, Any, Variable]:
        shape = [tensor.shape(flatten(inits)[0])[0], self.beam_size]
        ids, finished = tensor.full(shape, self.start_token, "int64"), tensor.zeros(shape, "bool")
        states = self.StateWrapper(
            map_structure(
                lambda x: self._split(self.tile_beam_merge_with_batch(x, self.beam_size)), inits
            ),
            # The hypotheses start out equal, so only the first may go on.
            layers.where(layers.positions(ids, 1) == 0, 0.0, self._IMPOSSIBLE),
            finished,
            tensor.zeros(shape, "int64"),
        )
        return self._embedded(ids), states, finished

    def step(self, time: Variable, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, ...]:
        rows = map_structure(lambda x: tensor.flatten(x, 0, 1), (inputs, states.cell_states))
        outputs, after = map_structure(self._split, self.cell(*rows, **kwargs))
        logits = outputs if self.output_fn is None else self.output_fn(outputs)
        scores, finished, lengths, ids, parents = cells.step_beams(
            states.log_probs, states.finished, states.lengths, logits, self.end_token
        )
        after = map_structure(lambda x: layers.take(x, parents), after)
        return (
            self.OutputWrapper(scores, ids, parents),
            self.StateWrapper(after, scores, finished, lengths),
            self._embedded(ids),
            finished,
        )

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        return functional.gather_tree(outputs.predicted_ids, outputs.parent_ids), final_states

    @property
    def tracks_own_finished(self) -> bool:
        return True


def dynamic_decode(
    decoder: Decoder,
    inits: Any = None,
    max_step_num: int | None = None,
    output_time_major: bool = False,
    impute_finished: bool = False,
    is_test: bool = False,
    return_length: bool = False,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Takes `max_step_num` + 1 steps, also after all sequences have finished.

    `is_test` saves memory in Paddle. Fleet keeps a step's values only if a gradient needs them.
    """
    if max_step_num is None:
        raise wrong("dynamic_decode needs a max_step_num, since Fleet always takes all steps")
    inputs, states, finished = decoder.initialize(inits)
    start = (
        tensor.zeros([1], "int64"),
        inputs,
        states,
        finished,
        tensor.zeros_like(finished, "int64"),
    )
    form = None

    def step(
        _: Sequence[Variable], carried: Sequence[Variable]
    ) -> tuple[list[Variable], list[Variable]]:
        nonlocal form
        time, inputs, before, was_over, lengths = pack_sequence_as(start, carried)
        form, after, inputs, is_over = decoder.step(time, inputs, before, **kwargs)
        if decoder.tracks_own_finished:
            lengths = getattr(after, "lengths", lengths)
        else:
            is_over = tensor.logical_or(is_over, was_over)
            lengths = tensor.where(was_over, lengths, lengths + 1)
            if impute_finished:
                after = map_structure(
                    lambda new, old: choose_rows(was_over, old, new), after, before
                )
        return flatten(form), flatten((time + 1, inputs, after, is_over, lengths))

    steps = tensor.zeros([tensor.shape(finished)[0], max_step_num + 1])
    stacked, last = layers.scan([steps], flatten(start), step)
    _, _, states, _, lengths = pack_sequence_as(start, last)
    outputs = pack_sequence_as(form, map(swap_first_two, stacked))
    outputs, states = decoder.finalize(outputs, states, lengths)
    if not output_time_major:
        outputs = map_structure(swap_first_two, outputs)
    return (outputs, states, lengths) if return_length else (outputs, states)
