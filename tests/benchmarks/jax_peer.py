"""Trains a workload in JAX, and reports as fleet-train does.

The whole step is one jitted function that donates its state. XLA takes a thread for each CPU that
the process may use, and flushes denormals by itself.
"""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import peer
from jax import Array, lax
from networks import CTR_TABLE, NETWORKS, Batch, is_statistic
from workloads import (
    BETA1,
    BETA2,
    EPSILON,
    MOMENTUM,
    NORM_EPSILON,
    NORM_MOMENTUM,
    WEIGHT_DECAY,
    WORKLOADS,
    Workload,
)

Weights = dict[str, Array]
# Each trained weight with its optimizer's state after it, the statistics, and the steps taken.
State = tuple[dict[str, list[Array]], Weights, Array]


class JaxLayers:
    """Images are NHWC and filters HWIO. Products are in `dtype`; norms and losses in float32."""

    def __init__(self, weights: Weights, statistics: Weights, dtype: Any) -> None:
        self.weights, self.statistics, self.dtype = weights, dict(statistics), dtype

    def weight(self, name: str) -> Array:
        return self.weights[name]

    def linear(self, x: Array, weight: Array, bias: Array | None, transposed: bool) -> Array:
        rows = x.reshape(-1, x.shape[-1]).astype(self.dtype)
        y = jnp.tensordot(rows, weight.astype(self.dtype), (1, int(transposed)))
        return (y if bias is None else y + bias.astype(self.dtype)).reshape(*x.shape[:-1], -1)

    def convolve(
        self, x: Array, weight: Array, bias: Array | None, stride: int, padding: int
    ) -> Array:
        y = lax.conv_general_dilated(
            x.astype(self.dtype),
            weight.astype(self.dtype),
            (stride, stride),
            [(padding, padding)] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=x.shape[3] // weight.shape[2],
        )
        return y if bias is None else y + bias.astype(self.dtype)

    def batch_norm(self, x: Array, scale: str, shift: str, mean: str, variance: str) -> Array:
        wide = x.astype(jnp.float32)
        found = {mean: wide.mean((0, 1, 2)), variance: wide.var((0, 1, 2))}
        for name, value in found.items():
            self.statistics[name] += (1 - NORM_MOMENTUM) * (value - self.statistics[name])
        factor = self.weights[scale] * lax.rsqrt(found[variance] + NORM_EPSILON)
        return ((wide - found[mean]) * factor + self.weights[shift]).astype(x.dtype)

    def layer_norm(self, x: Array, scale: Array, shift: Array, epsilon: float) -> Array:
        return jax.nn.standardize(x.astype(jnp.float32), epsilon=epsilon) * scale + shift

    def max_pool(self, x: Array, size: int, stride: int, padding: int) -> Array:
        batch, height, width, channels = x.shape
        if size == stride and padding == 0:  # Its gradient is faster than a window's.
            return x.reshape(batch, height // size, size, width // size, size, channels).max((2, 4))
        pads = [(0, 0), (padding, padding), (padding, padding), (0, 0)]
        window, strides = (1, size, size, 1), (1, stride, stride, 1)
        return lax.reduce_window(x, -jnp.inf, lax.max, window, strides, pads)

    def average(self, x: Array) -> Array:
        return x.mean((1, 2))

    def flatten(self, x: Array) -> Array:
        return x.transpose(0, 3, 1, 2).reshape(len(x), -1)

    def pixels(self, x: Array) -> Array:
        return x.reshape(len(x), -1, x.shape[-1])

    def rows(self, table: Array, ids: Array) -> Array:
        return table[ids]

    def sparse_rows(self, table: Array, ids: Array) -> Array:
        """`lazy_step` has already cut the table down to the batch's rows."""
        return table[ids]

    def lstm(self, x: Array) -> Array:
        recurrent = self.weights["lstm.weight_hh"].astype(self.dtype)

        def advance(state: tuple[Array, Array], given: Array) -> tuple[tuple[Array, Array], None]:
            hidden, memory = state
            gates = (given + self.linear(hidden, recurrent, None, False)).astype(jnp.float32)
            admit, keep, candidate, emit = jnp.split(gates, 4, 1)
            memory = jax.nn.sigmoid(keep) * memory + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
            return (jax.nn.sigmoid(emit) * jnp.tanh(memory), memory), None

        weight, bias = self.weights["lstm.weight_ih"], self.weights["lstm.bias"]
        zeros = jnp.zeros((len(x), len(recurrent)))
        inputs = self.linear(x.swapaxes(0, 1), weight, bias, False)
        (hidden, _), _ = lax.scan(advance, (zeros, zeros), inputs)
        return hidden

    def attend(self, queries: Array, keys: Array, values: Array, causal: bool) -> Array:
        return jax.nn.dot_product_attention(queries, keys, values, is_causal=causal)

    def concat(self, left: Array, right: Array) -> Array:
        return jnp.concatenate([left, right], 1)

    def thirds(self, x: Array) -> list[Array]:
        return list(jnp.split(x, 3, -1))

    def relu(self, x: Array) -> Array:
        return jax.nn.relu(x)

    def tanh(self, x: Array) -> Array:
        return jnp.tanh(x)

    def gelu(self, x: Array, approximate: bool) -> Array:
        return jax.nn.gelu(x, approximate)

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        wide = logits.astype(jnp.float32)
        return (jax.nn.logsumexp(wide, 1) - wide[jnp.arange(len(wide)), labels]).mean()


def updated(workload: Workload, own: list[Array], gradient: Array, steps: Array) -> list[Array]:
    rate = workload.learning_rate
    if workload.optimizer == "momentum":
        weight, velocity = own
        velocity = MOMENTUM * velocity + gradient
        return [weight - rate * velocity, velocity]
    weight, mean, square = own
    mean = BETA1 * mean + (1 - BETA1) * gradient
    square = BETA2 * square + (1 - BETA2) * gradient**2
    if workload.optimizer == "adamw":
        weight *= 1 - rate * WEIGHT_DECAY
    spread = jnp.sqrt(square * (1 / (1 - BETA2**steps))) + EPSILON
    return [weight - rate / (1 - BETA1**steps) * mean / spread, mean, square]


def dense_step(name: str, dtype: Any, state: State, batch: Batch) -> tuple[State, Array]:
    trained, statistics, steps = state

    def loss_of(weights: Weights) -> tuple[Array, Weights]:
        layers = JaxLayers(weights, statistics, dtype)
        return NETWORKS[name](layers, batch), layers.statistics

    weights = {key: own[0] for key, own in trained.items()}
    (loss, moved), gradients = jax.value_and_grad(loss_of, has_aux=True)(weights)
    after = {
        key: updated(WORKLOADS[name], own, gradients[key], steps + 1)
        for key, own in trained.items()
    }
    return (after, moved, steps + 1), loss


def lazy_step(name: str, dtype: Any, state: State, batch: Batch) -> tuple[State, Array]:
    """Takes the batch's rows out of the table and its state, trains them, and puts them back."""
    trained, statistics, steps = state
    whole, ids = trained[CTR_TABLE], batch["ids"]
    used, places = jnp.unique(ids, return_inverse=True, size=ids.size, fill_value=len(whole[0]))
    part = trained | {CTR_TABLE: [x.at[used].get(mode="clip") for x in whole]}
    (after, statistics, steps), loss = dense_step(
        name, dtype, (part, statistics, steps), batch | {"ids": places.reshape(ids.shape)}
    )
    after[CTR_TABLE] = [
        x.at[used].set(rows, mode="drop") for x, rows in zip(whole, after[CTR_TABLE], strict=True)
    ]
    return (after, statistics, steps), loss


class Training:
    def __init__(
        self, name: str, weights: peer.Arrays, batches: list[peer.Arrays], amp: bool
    ) -> None:
        """Empties `weights`, so that they are not in memory twice."""
        step = lazy_step if CTR_TABLE in weights else dense_step
        dtype = jnp.bfloat16 if amp else jnp.float32
        self.compiled = jax.jit(functools.partial(step, name, dtype), donate_argnums=0)
        states = 1 if WORKLOADS[name].optimizer == "momentum" else 2
        self.state: State = ({}, {}, jnp.zeros(()))
        for key in list(weights):
            x = weights.pop(key)
            x = jnp.array(x.transpose(2, 3, 1, 0) if x.ndim == 4 else x)
            if is_statistic(key):
                self.state[1][key] = x
            else:
                self.state[0][key] = [x, *[jnp.zeros_like(x) for _ in range(states)]]
        ready = [
            {key: jnp.array(x.transpose(0, 2, 3, 1) if x.ndim == 4 else x) for key, x in b.items()}
            for b in batches
        ]
        self.batches = itertools.cycle(ready)

    def step(self) -> Array:
        self.state, loss = self.compiled(self.state, next(self.batches))
        return loss


def main() -> None:
    parser = peer.timed_argument_parser(__doc__)
    parser.add_argument("--amp", action="store_true", help="multiply in bfloat16")
    args = parser.parse_args()
    weights, batches = peer.load(args.inputs)

    def set_up() -> peer.Step:
        return Training(args.model, weights, batches, args.amp).step

    peer.report(args.metrics, peer.train(set_up, args.iterations, args.skip_batch_num))


if __name__ == "__main__":
    main()
