"""The layers of networks.py in PyTorch."""

import torch
from networks import is_statistic
from peer import Arrays
from torch import Tensor, nn
from torch.nn import functional
from workloads import NORM_EPSILON, NORM_MOMENTUM


def attribute(name: str) -> str:
    return name.replace(".", "_")


def placed(array: Tensor, device: str, channels_last: bool) -> Tensor:
    """A copy on the device, with images and filters in the chosen layout."""
    layout = torch.channels_last if channels_last and array.ndim == 4 else torch.contiguous_format
    return array.to(device, memory_format=layout, copy=True)


def lstm_of(weights: Arrays) -> nn.Module:
    """Takes the cell's weights. As a module, it runs on oneDNN's or cuDNN's fused kernel."""
    own = {
        f"{part}_l0": torch.from_numpy(weights.pop(f"lstm.{part}").T)
        for part in ("weight_ih", "weight_hh")
    }
    bias = torch.from_numpy(weights.pop("lstm.bias"))
    cell = nn.LSTM(own["weight_ih_l0"].shape[1], own["weight_hh_l0"].shape[1], batch_first=True)
    cell.load_state_dict(own | {"bias_ih_l0": bias, "bias_hh_l0": torch.zeros_like(bias)})
    cell.bias_hh_l0.requires_grad_(False)  # Fleet has one bias.
    return cell


class TorchLayers(nn.Module):
    def __init__(self, weights: Arrays, device: str, channels_last: bool) -> None:
        """Empties `weights`, so that they are not in memory twice."""
        super().__init__()
        if "lstm.bias" in weights:
            self.cell = lstm_of(weights).to(device)
        for name in list(weights):
            tensor = placed(torch.from_numpy(weights.pop(name)), device, channels_last)
            if is_statistic(name):
                self.register_buffer(attribute(name), tensor)
            else:
                self.register_parameter(attribute(name), nn.Parameter(tensor))

    def weight(self, name: str) -> Tensor:
        return getattr(self, attribute(name))

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None, transposed: bool) -> Tensor:
        return functional.linear(x, weight if transposed else weight.T, bias)

    def convolve(
        self, x: Tensor, weight: Tensor, bias: Tensor | None, stride: int, padding: int
    ) -> Tensor:
        return functional.conv2d(
            x, weight, bias, stride, padding, groups=x.shape[1] // weight.shape[1]
        )

    def batch_norm(self, x: Tensor, scale: str, shift: str, mean: str, variance: str) -> Tensor:
        own = [self.weight(name) for name in (mean, variance, scale, shift)]
        return functional.batch_norm(x, *own, True, 1 - NORM_MOMENTUM, NORM_EPSILON)

    def layer_norm(self, x: Tensor, scale: Tensor, shift: Tensor, epsilon: float) -> Tensor:
        return functional.layer_norm(x, scale.shape, scale, shift, epsilon)

    def max_pool(self, x: Tensor, size: int, stride: int, padding: int) -> Tensor:
        return functional.max_pool2d(x, size, stride, padding)

    def average(self, x: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(x, 1).flatten(1)

    def flatten(self, x: Tensor) -> Tensor:
        return x.flatten(1)

    def pixels(self, x: Tensor) -> Tensor:
        return x.flatten(2).transpose(1, 2)

    def rows(self, table: Tensor, ids: Tensor) -> Tensor:
        return functional.embedding(ids, table)

    def sparse_rows(self, table: Tensor, ids: Tensor) -> Tensor:
        return functional.embedding(ids, table, sparse=True)

    def lstm(self, x: Tensor) -> Tensor:
        _, (hidden, _) = self.cell(x)
        return hidden[0]

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, causal: bool) -> Tensor:
        by_head = [x.transpose(1, 2) for x in (queries, keys, values)]
        return functional.scaled_dot_product_attention(*by_head, is_causal=causal).transpose(1, 2)

    def concat(self, left: Tensor, right: Tensor) -> Tensor:
        return torch.cat([left, right], 1)

    def thirds(self, x: Tensor) -> list[Tensor]:
        return list(x.chunk(3, -1))

    def relu(self, x: Tensor) -> Tensor:
        return x.relu_()

    def tanh(self, x: Tensor) -> Tensor:
        return x.tanh()

    def gelu(self, x: Tensor, approximate: bool) -> Tensor:
        return functional.gelu(x, approximate="tanh" if approximate else "none")

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(logits, labels)
