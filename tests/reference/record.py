"""Records what PyTorch computes for Fleet's layers and optimizers.

Run it with a Python that has torch, numpy and safetensors. It rewrites layers.safetensors and
optimizers.safetensors beside it, whose keys are `<case>/<name>`.

Inputs are exact in float32. Results are computed in float64 and stored as float32. A case's random
values depend on its name alone, so adding a case leaves the others as they are.
"""

import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, optim
from torch.nn import functional
from torch.nn.utils import clip_grad_value_

Tensors = dict[str, Tensor]
Draw = Callable[[], Tensor]


def normal(*shape: int, scale: float = 1.0) -> Draw:
    return lambda: scale * torch.randn(shape)


def positive(*shape: int) -> Draw:
    return lambda: 0.5 + torch.rand(shape)


def probabilities(*shape: int) -> Draw:
    return lambda: torch.randn(shape).softmax(-1)


def column(*values: int) -> Draw:
    """Labels or ids as Paddle has them: int64 [N, 1]."""
    return lambda: torch.tensor(values).unsqueeze(1)


def draw(**sources: Draw) -> Tensors:
    tensors = {name: source() for name, source in sources.items()}
    return {name: t.double() if t.is_floating_point() else t for name, t in tensors.items()}


# Layers, in Paddle's conventions: fc weights are [in, out], images NCHW, filters OIHW, and losses
# unreduced [N, 1].


def layer(function: Callable[..., Tensor | Tensors], **sources: Draw) -> Callable[[], Tensors]:
    """A case that stores its arguments by name, the output `y` and whatever else is returned.

    If `y` is differentiable, it also stores a random `dy` and, for each float argument but labels
    and running statistics, `<name>@GRAD`: the gradient of sum(y * dy).
    """

    def record() -> Tensors:
        arguments = draw(**sources)
        variables = {
            name: tensor.requires_grad_()
            for name, tensor in arguments.items()
            if tensor.is_floating_point() and name not in ("label", "mean", "variance")
        }
        result = function(*arguments.values())
        outputs = result if isinstance(result, dict) else {"y": result}
        if outputs["y"].requires_grad:
            outputs |= draw(dy=normal(*outputs["y"].shape))
            outputs["y"].backward(outputs["dy"])
            outputs |= {f"{name}@GRAD": tensor.grad for name, tensor in variables.items()}
        return arguments | outputs

    return record


def conv2d(stride: int = 1, padding: int = 0, dilation: int = 1) -> Callable[..., Tensor]:
    return partial(functional.conv2d, stride=stride, padding=padding, dilation=dilation)


def max_pool(size: int, stride: int, padding: int = 0, ceil: bool = False) -> Callable[..., Tensor]:
    return lambda x: functional.max_pool2d(x, size, stride, padding, ceil_mode=ceil)


def avg_pool(
    size: int, stride: int, padding: int, exclusive: bool, ceil: bool = False
) -> Callable[..., Tensor]:
    return lambda x: functional.avg_pool2d(
        x, size, stride, padding, ceil_mode=ceil, count_include_pad=not exclusive
    )


def batch_norm_train(x: Tensor, w: Tensor, b: Tensor, mean: Tensor, variance: Tensor) -> Tensors:
    """Paddle's running variance takes the biased batch variance, and PyTorch's the unbiased one."""
    axes = [0, *range(2, x.dim())]
    return {
        "y": functional.batch_norm(x, None, None, w, b, training=True, eps=1e-5),
        "mean_out": 0.9 * mean + 0.1 * x.mean(axes),
        "variance_out": 0.9 * variance + 0.1 * x.var(axes, correction=0),
    }


def batch_norm_test(x: Tensor, w: Tensor, b: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    return functional.batch_norm(x, mean, variance, w, b, training=False, eps=1e-5)


def batch_norm_inputs(*shape: int) -> dict[str, Draw]:
    c = shape[1]
    return {
        "x": lambda: 1 + 2 * torch.randn(shape),
        "w": positive(c),
        "b": normal(c),
        "mean": normal(c),
        "variance": positive(c),
    }


def embedding(ids: Tensor, w: Tensor, padding_idx: int = -1) -> Tensor:
    """[N, 1] ids give [N, width]. Paddle returns zeros for padding; PyTorch returns the row."""
    return functional.embedding(ids.squeeze(1), w) * (ids != padding_idx)


def cross_entropy(x: Tensor, label: Tensor) -> Tensor:
    return functional.nll_loss(x.log(), label.squeeze(1), reduction="none").unsqueeze(1)


def softmax_with_cross_entropy(x: Tensor, label: Tensor) -> Tensor:
    target = label if label.is_floating_point() else label.squeeze(1)
    return functional.cross_entropy(x, target, reduction="none").unsqueeze(1)


def accuracy(x: Tensor, label: Tensor, k: int) -> Tensor:
    return (x.topk(k).indices == label).any(1).double().mean().reshape(1)


LABELS = column(2, 0, 4, 1, 2, 3)
LABELS_ONE_IGNORED = column(2, 0, -100, 1, 2, 4)
IDS = column(3, 0, 2, 3, 6, 2, 3)
MANY_LABELS = column(*[0, 1, 2, 3, 4] * 4)

# One case to a line or two reads better than one argument to a line.
# fmt: off
LAYERS = {
    "fc": layer(lambda x, w, b: x @ w + b, x=normal(4, 7), w=normal(7, 5), b=normal(5)),
    "fc_two_inputs": layer(lambda x, x2, w, w2, b: x @ w + x2.flatten(1) @ w2 + b,
        x=normal(4, 7), x2=normal(4, 2, 3), w=normal(7, 5), w2=normal(6, 5), b=normal(5)),
    "fc_flatten_2": layer(lambda x, w, b: x.flatten(2) @ w + b,
        x=normal(4, 3, 2, 3), w=normal(6, 5), b=normal(5)),

    "conv2d": layer(conv2d(), x=normal(2, 3, 7, 6), w=normal(4, 3, 3, 3), b=normal(4)),
    "conv2d_stride_2_pad_1": layer(conv2d(stride=2, padding=1),
        x=normal(2, 3, 8, 7), w=normal(4, 3, 3, 3)),
    "conv2d_dilation_2": layer(conv2d(dilation=2), x=normal(2, 3, 8, 7), w=normal(4, 3, 3, 3)),
    "conv2d_1x1_stride_2": layer(conv2d(stride=2), x=normal(2, 3, 8, 7), w=normal(4, 3, 1, 1)),
    "conv2d_one_channel": layer(conv2d(), x=normal(2, 1, 9, 8), w=normal(4, 1, 5, 5), b=normal(4)),
    "conv2d_16_to_24_pad_1": layer(conv2d(padding=1),
        x=normal(2, 16, 6, 6), w=normal(24, 16, 3, 3, scale=0.1)),

    "max_pool_2_stride_2": layer(max_pool(2, 2), x=normal(2, 3, 6, 7)),
    "max_pool_3_stride_2_pad_1": layer(max_pool(3, 2, padding=1), x=normal(2, 3, 6, 7)),
    "max_pool_3_stride_2_ceil": layer(max_pool(3, 2, ceil=True), x=normal(2, 3, 6, 7)),
    "avg_pool_3_stride_2_pad_1": layer(avg_pool(3, 2, 1, exclusive=True), x=normal(2, 3, 6, 7)),
    "avg_pool_3_stride_2_pad_1_inclusive": layer(avg_pool(3, 2, 1, exclusive=False),
        x=normal(2, 3, 6, 7)),
    "avg_pool_3_stride_2_ceil": layer(avg_pool(3, 2, 0, exclusive=True, ceil=True),
        x=normal(2, 3, 6, 7)),
    "avg_pool_3_stride_2_pad_1_ceil_inclusive": layer(avg_pool(3, 2, 1, exclusive=False, ceil=True),
        x=normal(2, 3, 6, 7)),
    "global_avg_pool": layer(lambda x: x.mean((2, 3), keepdim=True), x=normal(2, 3, 4, 5)),
    "global_max_pool": layer(lambda x: x.amax((2, 3), keepdim=True), x=normal(2, 3, 4, 5)),

    "batch_norm": layer(batch_norm_train, **batch_norm_inputs(4, 3, 4, 5)),
    "batch_norm_2d": layer(batch_norm_train, **batch_norm_inputs(6, 5)),
    "batch_norm_test": layer(batch_norm_test, **batch_norm_inputs(4, 3, 4, 5)),

    "embedding": layer(embedding, ids=IDS, w=normal(8, 4)),
    "embedding_padding_2": layer(partial(embedding, padding_idx=2), ids=IDS, w=normal(8, 4)),
    "concat_axis_1": layer(lambda x, x2: torch.cat([x, x2], 1), x=normal(4, 3), x2=normal(4, 5)),
    "concat_channels": layer(lambda x, x2: torch.cat([x, x2], 1),
        x=normal(2, 3, 4, 5), x2=normal(2, 2, 4, 5)),

    "relu": layer(torch.relu, x=normal(4, 19)),
    "leaky_relu": layer(lambda x: functional.leaky_relu(x, 0.02), x=normal(4, 19)),
    "sigmoid": layer(torch.sigmoid, x=normal(4, 19, scale=4)),
    "tanh": layer(torch.tanh, x=normal(4, 19, scale=3)),

    "add": layer(torch.add, x=normal(4, 3, 5), w=normal(5)),
    "sub": layer(torch.sub, x=normal(4, 3, 5), w=normal(3, 1)),
    "mul": layer(torch.mul, x=normal(4, 1, 5), x2=normal(4, 3, 1)),
    "div": layer(torch.div, x=normal(4, 3, 5), x2=positive(4, 1, 1)),

    "matmul": layer(lambda x, w: x @ w, x=normal(4, 7), w=normal(7, 5)),
    "matmul_transpose_x": layer(lambda x, w: x.T @ w, x=normal(7, 4), w=normal(7, 5)),
    "matmul_transpose_y": layer(lambda x, w: x @ w.T, x=normal(4, 7), w=normal(5, 7)),
    "matmul_transpose_both": layer(lambda x, w: x.T @ w.T, x=normal(7, 4), w=normal(5, 7)),

    "softmax": layer(lambda x: x.softmax(-1), x=normal(4, 19, scale=3)),
    "log_softmax": layer(lambda x: x.log_softmax(-1), x=normal(4, 19, scale=3)),
    "cross_entropy": layer(cross_entropy, x=probabilities(6, 5), label=LABELS_ONE_IGNORED),
    "softmax_with_cross_entropy": layer(softmax_with_cross_entropy,
        x=normal(6, 5, scale=3), label=LABELS),
    "softmax_with_cross_entropy_ignored": layer(softmax_with_cross_entropy,
        x=normal(6, 5, scale=3), label=LABELS_ONE_IGNORED),
    "softmax_with_cross_entropy_soft": layer(softmax_with_cross_entropy,
        x=normal(6, 5, scale=3), label=probabilities(6, 5)),

    "mean": layer(lambda x: x.mean().reshape(1), x=normal(4, 3, 5)),
    "accuracy_top_1": layer(partial(accuracy, k=1), x=probabilities(20, 5), label=MANY_LABELS),
    "accuracy_top_3": layer(partial(accuracy, k=3), x=probabilities(20, 5), label=MANY_LABELS),
}
# fmt: on


# Optimizers. A case takes five steps from `w` [6, 5] and `b` [5] with the gradients `w@GRAD`
# [5, 6, 5] and `b@GRAD` [5, 5], and stores the results as `w_out` and `b_out`.

STEPS = 5
RATE = 0.1

Update = Callable[[], object]  # Takes one step, on the parameters' `grad`.
Rule = Callable[[list[Tensor]], Update]


def torch_rule(kind: Callable[..., optim.Optimizer], **options: float) -> Rule:
    """An optimizer whose formula is the same in PyTorch and Paddle."""
    return lambda parameters: kind(parameters, lr=RATE, **options).step


def rmsprop(momentum: float = 0, centered: bool = False) -> Rule:
    """Paddle adds epsilon under the root; torch.optim.RMSprop adds it outside."""
    rho, epsilon = 0.95, 1e-6

    def rule(parameters: list[Tensor]) -> Update:
        states = [p.new_zeros(3, *p.shape) for p in parameters]

        def update() -> None:
            for p, (square, mean, velocity) in zip(parameters, states, strict=True):
                square.lerp_(p.grad**2, 1 - rho)
                mean.lerp_(p.grad, 1 - rho)
                spread = square - mean**2 if centered else square
                velocity.mul_(momentum).add_(RATE * p.grad / (spread + epsilon).sqrt())
                p.sub_(velocity)

        return update

    return rule


def l1(parameters: list[Tensor], coefficient: float) -> None:
    """PyTorch has no L1 decay."""
    for p in parameters:
        p.grad += coefficient * p.sign()


def clip_by_global_norm(parameters: list[Tensor], limit: float) -> None:
    """Paddle divides by max(norm, limit); clip_grad_norm_ divides by norm + 1e-6."""
    norm = torch.cat([p.grad.flatten() for p in parameters]).norm()
    for p in parameters:
        p.grad *= limit / norm.clamp(min=limit)


def clip_by_norm(parameters: list[Tensor], limit: float) -> None:
    for p in parameters:
        clip_by_global_norm([p], limit)


def gradients(*shape: int) -> Draw:
    """Small on even steps and large on odd ones, so that clipping acts on some steps only."""
    scales = [1.0 if step % 2 else 0.1 for step in range(STEPS)]
    return lambda: torch.stack([scale * torch.randn(shape) for scale in scales])


def optimizer(rule: Rule, *edits: Callable[[list[Tensor]], object]) -> Callable[[], Tensors]:
    """A case in which `edits` change the gradients before each update."""

    def record() -> Tensors:
        given = draw(w=normal(6, 5), b=normal(5))
        given |= draw(**{f"{name}@GRAD": gradients(*p.shape) for name, p in given.items()})
        w, b = given["w"].clone(), given["b"].clone()
        update = rule([w, b])
        for step in range(STEPS):
            w.grad, b.grad = given["w@GRAD"][step].clone(), given["b@GRAD"][step].clone()
            for edit in edits:
                edit([w, b])
            update()
        return given | {"w_out": w, "b_out": b}

    return record


def ftrl(l1: float = 0, l2: float = 0, power: float = 0.5) -> Rule:
    """Algorithm 1 of McMahan et al., with a beta of 0. PyTorch has none."""

    def rule(parameters: list[Tensor]) -> Update:
        states = [(p, torch.zeros_like(p), torch.zeros_like(p)) for p in parameters]

        def update() -> None:
            for p, z, n in states:
                assert p.grad is not None
                z += p.grad - ((n + p.grad**2) ** power - n**power) / RATE * p
                n += p.grad**2
                p.copy_((z.abs() > l1) * (z.sign() * l1 - z) / (n**power / RATE + 2 * l2))

        return update

    return rule


def lazy_adam() -> Tensors:
    """Has no `b`. At step s, `w@GRAD[s, i]` is a gradient of row `ids[s, i]`: [5, 4, 5] and [5, 4].

    Only the rows of a step are updated, with the global step count. torch.optim.SparseAdam does so
    too, but does not scale epsilon by the bias correction.
    """
    beta1, beta2, epsilon = 0.9, 0.999, 1e-8
    ids = torch.tensor([[0, 2, 2, 5], [1, 1, 1, 0], [5, 3, 2, 3], [0, 0, 5, 5], [2, 1, 3, 0]])
    given = draw(w=normal(6, 5), **{"w@GRAD": gradients(4, 5)})
    w = given["w"].clone()
    m, v = torch.zeros_like(w), torch.zeros_like(w)
    for t, (step_ids, values) in enumerate(zip(ids, given["w@GRAD"], strict=True), start=1):
        rows = step_ids.unique()
        g = torch.zeros_like(w).index_add_(0, step_ids, values)[rows]
        m[rows] = beta1 * m[rows] + (1 - beta1) * g
        v[rows] = beta2 * v[rows] + (1 - beta2) * g**2
        w[rows] -= RATE * m[rows] / (1 - beta1**t) / ((v[rows] / (1 - beta2**t)).sqrt() + epsilon)
    return given | {"ids": ids, "w_out": w}


MOMENTUM = torch_rule(optim.SGD, momentum=0.9)

# The learning rate is RATE throughout. Options not given here have Paddle's defaults.
OPTIMIZERS = {
    "sgd": optimizer(torch_rule(optim.SGD)),
    "momentum": optimizer(MOMENTUM),
    "nesterov": optimizer(torch_rule(optim.SGD, momentum=0.9, nesterov=True)),
    "adam": optimizer(torch_rule(optim.Adam)),
    "adamw": optimizer(torch_rule(optim.AdamW, weight_decay=0.01)),
    "adagrad": optimizer(torch_rule(optim.Adagrad, eps=1e-6)),
    "adadelta": optimizer(torch_rule(optim.Adadelta, rho=0.95)),
    "adadelta_settings": optimizer(torch_rule(optim.Adadelta, rho=0.5, eps=0.1)),
    "rmsprop": optimizer(rmsprop()),
    "rmsprop_momentum": optimizer(rmsprop(momentum=0.9)),
    "rmsprop_centered": optimizer(rmsprop(centered=True)),
    "adamax": optimizer(torch_rule(optim.Adamax)),
    "decayed_adagrad": optimizer(torch_rule(optim.RMSprop, alpha=0.95, eps=1e-6)),
    "ftrl": optimizer(ftrl()),
    "ftrl_settings": optimizer(ftrl(l1=0.3, l2=0.2, power=0.7)),
    "lazy_adam": lazy_adam,
    "momentum_l1": optimizer(MOMENTUM, partial(l1, coefficient=0.05)),
    "momentum_l2": optimizer(torch_rule(optim.SGD, momentum=0.9, weight_decay=0.05)),
    "momentum_clip_value": optimizer(MOMENTUM, partial(clip_grad_value_, clip_value=0.5)),
    "momentum_clip_norm": optimizer(MOMENTUM, partial(clip_by_norm, limit=1.0)),
    "momentum_clip_global_norm": optimizer(MOMENTUM, partial(clip_by_global_norm, limit=1.0)),
}


def save(cases: dict[str, Callable[[], Tensors]], file_name: str) -> None:
    tensors = {}
    for case, record in cases.items():
        torch.manual_seed(zlib.crc32(case.encode()))
        for name, tensor in record().items():
            stored = tensor.float() if tensor.is_floating_point() else tensor
            tensors[f"{case}/{name}"] = stored.detach().contiguous()
    save_file(tensors, Path(__file__).with_name(file_name), {"torch": torch.__version__})


if __name__ == "__main__":
    save(LAYERS, "layers.safetensors")
    save(OPTIMIZERS, "optimizers.safetensors")
