"""Norms with given parameters. Paddle 2.6 lacks `group_norm` and `rms_norm`."""

from collections.abc import Sequence

from fleet._core import Variable, networks
from fleet.nn.functional._forms import Layout, Name, rank
from fleet.tensor._arguments import refuse, sizes_of


def normalize(
    x: Variable, p: float = 2, axis: int = 1, epsilon: float = 1e-12, name: Name = None
) -> Variable:
    return networks.normalize(x, p, axis, epsilon, name)


def batch_norm(
    x: Variable,
    running_mean: Variable,
    running_var: Variable,
    weight: Variable | None = None,
    bias: Variable | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: Name = None,
) -> Variable:
    layout = Layout("batch_norm", x, data_format)
    is_test = not training if use_global_stats is None else use_global_stats
    settings = running_mean, running_var, momentum, epsilon, is_test
    return layout.apply(networks.batch_norm, weight, bias, *settings, name=name)


def _last_dims(function: str, x: Variable, normalized_shape: int | Sequence[int]) -> int:
    shape = sizes_of(normalized_shape, function)
    if rank(function, x) < len(shape) or list(x.shape[-len(shape) :]) != shape:
        refuse(function, f"the input's shape must end with {shape}, but is {list(x.shape)}")
    return len(shape)


def layer_norm(
    x: Variable,
    normalized_shape: int | Sequence[int],
    weight: Variable | None = None,
    bias: Variable | None = None,
    epsilon: float = 1e-5,
    name: Name = None,
) -> Variable:
    dims = _last_dims("layer_norm", x, normalized_shape)
    return networks.layer_norm(x, dims, weight, bias, epsilon, name)


def rms_norm(
    x: Variable,
    normalized_shape: int | Sequence[int],
    weight: Variable | None = None,
    epsilon: float = 1e-5,
    name: Name = None,
) -> Variable:
    return networks.rms_norm(x, _last_dims("rms_norm", x, normalized_shape), weight, epsilon, name)


def group_norm(
    x: Variable,
    num_groups: int,
    epsilon: float = 1e-5,
    weight: Variable | None = None,
    bias: Variable | None = None,
    data_format: str = "NCHW",
    name: Name = None,
) -> Variable:
    layout = Layout("group_norm", x, data_format)
    return layout.apply(networks.group_norm, num_groups, weight, bias, epsilon, name=name)


def instance_norm(
    x: Variable,
    running_mean: Variable | None = None,
    running_var: Variable | None = None,
    weight: Variable | None = None,
    bias: Variable | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-5,
    data_format: str = "NCHW",
    name: Name = None,
) -> Variable:
    if running_mean is not None or running_var is not None or not use_input_stats:
        refuse("instance_norm", "Fleet keeps no running statistics for it")
    channels = Layout("instance_norm", x, data_format).channels
    return group_norm(x, channels, eps, weight, bias, data_format, name)


def local_response_norm(
    x: Variable,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    data_format: str = "NCHW",
    name: Name = None,
) -> Variable:
    layout = Layout("local_response_norm", x, data_format)
    return layout.apply(networks.local_response_norm, size, alpha, beta, k, name=name)
