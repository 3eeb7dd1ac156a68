"""Trains a workload as a static graph of Paddle 2.6, and reports as fleet-train does.

Its executor flushes denormals by itself.
"""

import itertools
from typing import Any

import numpy as np
import paddle
import peer
from networks import NETWORKS, Tensor, is_statistic
from paddle import nn, static
from paddle.nn import functional
from workloads import MOMENTUM, NORM_EPSILON, NORM_MOMENTUM, WEIGHT_DECAY, WORKLOADS


class PaddleLayers:
    """Adds to the default program. The variables are zero until they are set from `weights`."""

    def __init__(self, weights: peer.Arrays) -> None:
        self.values = weights
        self.made: dict[str, Tensor] = {}

    def attribute(self, name: str, **options: Any) -> Any:
        return paddle.ParamAttr(name, nn.initializer.Constant(0), **options)

    def weight(self, name: str) -> Tensor:
        if name not in self.made:
            attribute = self.attribute(name, trainable=not is_statistic(name))
            shape = self.values[name].shape
            self.made[name] = static.create_parameter(shape, "float32", attr=attribute)
            self.made[name].stop_gradient = is_statistic(name)
        return self.made[name]

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool) -> Tensor:
        y = paddle.matmul(x, weight, transpose_y=transposed)
        return y if bias is None else y + bias

    def convolve(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, stride: int, padding: int
    ) -> Tensor:
        return functional.conv2d(
            x, weight, bias, stride, padding, groups=x.shape[1] // weight.shape[1]
        )

    def batch_norm(self, x: Tensor, scale: str, shift: str, mean: str, variance: str) -> Tensor:
        own = [self.weight(name) for name in (mean, variance, scale, shift)]
        return functional.batch_norm(x, *own, True, NORM_MOMENTUM, NORM_EPSILON)

    def layer_norm(self, x: Tensor, scale: Tensor, shift: Tensor, epsilon: float) -> Tensor:
        return functional.layer_norm(x, x.shape[-1], scale, shift, epsilon)

    def max_pool(self, x: Tensor, size: int, stride: int, padding: int) -> Tensor:
        return functional.max_pool2d(x, size, stride, padding)

    def average(self, x: Tensor) -> Tensor:
        return functional.avg_pool2d(x, x.shape[2:]).flatten(1)

    def flatten(self, x: Tensor) -> Tensor:
        return x.flatten(1)

    def pixels(self, x: Tensor) -> Tensor:
        return x.flatten(2).transpose([0, 2, 1])

    def rows(self, table: Tensor, ids: Tensor) -> Tensor:
        return functional.embedding(ids, table)

    def sparse_rows(self, table: Tensor, ids: Tensor) -> Tensor:
        return functional.embedding(ids, table, sparse=True)

    def lstm(self, x: Tensor) -> Tensor:
        for name in ("lstm.weight_ih", "lstm.weight_hh"):
            self.values[name] = np.ascontiguousarray(self.values[name].T)
        cell = nn.LSTM(
            x.shape[2],
            self.values["lstm.weight_hh"].shape[1],
            weight_ih_attr=self.attribute("lstm.weight_ih"),
            weight_hh_attr=self.attribute("lstm.weight_hh"),
            bias_ih_attr=self.attribute("lstm.bias"),
            bias_hh_attr=self.attribute("lstm.spare_bias", learning_rate=0.0),  # Fleet has one.
        )
        _, (hidden, _) = cell(x)
        return hidden[0]

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, causal: bool) -> Tensor:
        _, length, _, features = queries.shape
        queries, keys, values = [x.transpose([0, 2, 1, 3]) for x in (queries, keys, values)]
        scores = paddle.matmul(queries * features**-0.5, keys, transpose_y=True)
        if causal:
            scores += paddle.full([length, length], -1e9).triu(1)
        return paddle.matmul(functional.softmax(scores), values).transpose([0, 2, 1, 3])

    def concat(self, left: Tensor, right: Tensor) -> Tensor:
        return paddle.concat([left, right], 1)

    def thirds(self, x: Tensor) -> list[Tensor]:
        return list(x.split(3, -1))

    def relu(self, x: Tensor) -> Tensor:
        return functional.relu(x)

    def tanh(self, x: Tensor) -> Tensor:
        return x.tanh()

    def gelu(self, x: Tensor, approximate: bool) -> Tensor:
        return functional.gelu(x, approximate)

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(logits, labels)


def optimizer_of(name: str) -> Any:
    kind, rate = WORKLOADS[name].optimizer, WORKLOADS[name].learning_rate
    if kind == "momentum":
        return paddle.optimizer.Momentum(rate, MOMENTUM)
    if kind == "adamw":
        return paddle.optimizer.AdamW(rate, weight_decay=WEIGHT_DECAY)
    return paddle.optimizer.Adam(rate, lazy_mode=True)


def main() -> None:
    parser = peer.timed_argument_parser(__doc__)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--onednn", action="store_true", help="for the convolutions")
    args = parser.parse_args()
    paddle.enable_static()
    paddle.base.core.set_num_threads(args.threads)
    weights, batches = peer.load(args.inputs)

    def set_up() -> peer.Step:
        inputs = {key: static.data(key, x.shape, x.dtype) for key, x in batches[0].items()}
        loss = NETWORKS[args.model](PaddleLayers(weights), inputs)
        optimizer_of(args.model).minimize(loss)
        # In training, its other ops on oneDNN are no faster, or fail, or give wrong gradients.
        for op in static.default_main_program().global_block().ops:
            if args.onednn and op.type in ("conv2d", "conv2d_grad"):
                op._set_attr("use_mkldnn", True)
        place = paddle.CPUPlace()
        executor = static.Executor(place)
        executor.run(static.default_startup_program())
        for name in list(weights):
            static.global_scope().find_var(name).get_tensor().set(weights.pop(name), place)
        feeds = itertools.cycle(batches)
        return lambda: executor.run(feed=next(feeds), fetch_list=[loss])[0].item()

    peer.report(args.metrics, peer.train(set_up, args.iterations, args.skip_batch_num))


if __name__ == "__main__":
    main()
