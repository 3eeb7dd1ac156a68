"""Prints the products, convolutions and update of a workload's step, as floor.cpp reads them.

The shapes are recorded from the PyTorch model, on tensors without data.
"""

from collections import Counter

import numpy as np
import peer
import torch
from networks import CTR_TABLE, NETWORKS
from torch import Tensor
from torch_layers import TorchLayers
from workloads import WORKLOADS


class Recorder(TorchLayers):
    def __init__(self, weights: peer.Arrays) -> None:
        super().__init__(weights, "meta", channels_last=False)
        self.work: Counter[tuple[str | int, ...]] = Counter()

    def multiply(self, rows: int, inputs: int, outputs: int, batch: int = 1) -> None:
        """A product and both its gradients."""
        for shape in (rows, outputs, inputs), (rows, inputs, outputs), (inputs, outputs, rows):
            self.work["product", batch, *shape] += 1

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool) -> Tensor:
        y = super().linear(x, weight, bias, transposed)
        self.multiply(x.shape[:-1].numel(), x.shape[-1], y.shape[-1])
        return y

    def convolve(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, stride: int, padding: int
    ) -> Tensor:
        filters, _, size, _ = weight.shape
        for part in ["forward", "filter_gradient"] + ["image_gradient"] * x.requires_grad:
            self.work[part, *x.shape, filters, size, stride, padding] += 1
        return super().convolve(x, weight, bias, stride, padding)

    def lstm(self, x: Tensor) -> Tensor:
        """Only the products with the state go step by step. The first state is zero."""
        batch, length, features = x.shape
        gates, width = self.cell.weight_hh_l0.shape
        self.multiply(batch * length, features, gates)
        self.work["product", 1, batch, gates, width] += length - 1
        self.work["product", 1, batch, width, gates] += length - 1
        self.work["product", 1, width, gates, batch * (length - 1)] += 1
        return x.new_empty(batch, width).requires_grad_()

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, causal: bool) -> Tensor:
        batch, length, heads, features = queries.shape
        self.multiply(length, features, length, batch * heads)
        self.multiply(length, length, features, batch * heads)
        return queries


def main() -> None:
    args = peer.argument_parser(__doc__).parse_args()
    weights, (batch, *_) = peer.load(args.inputs)
    layers = Recorder(weights)
    NETWORKS[args.model](layers, {key: torch.from_numpy(x).to("meta") for key, x in batch.items()})

    sizes = {name: each.numel() for name, each in layers.named_parameters() if each.requires_grad}
    if CTR_TABLE in sizes:
        sizes[CTR_TABLE] = len(np.unique(batch["ids"])) * layers.weight(CTR_TABLE).shape[1]
    states = 1 if WORKLOADS[args.model].optimizer == "momentum" else 2
    layers.work["update", sum(sizes.values()), states] += 1
    for line, count in layers.work.items():
        print(count, *line)


if __name__ == "__main__":
    main()
