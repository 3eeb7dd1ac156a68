"""The twin of a random case: its model and its optimizer in PyTorch, in float64."""

import cases
import torch
from torch.nn import functional


class Ops:
    tanh, sigmoid, gelu = map(staticmethod, (torch.tanh, torch.sigmoid, functional.gelu))
    sum, mean = staticmethod(torch.sum), staticmethod(torch.mean)
    sin, cumsum, einsum = map(staticmethod, (torch.sin, torch.cumsum, torch.einsum))
    where, roll, softmax = map(staticmethod, (torch.where, torch.roll, torch.softmax))
    permute, take_along = staticmethod(torch.permute), staticmethod(torch.take_along_dim)

    def __init__(self, variables, samples):
        self.variables, self.samples, self.weight = variables, samples, None

    def input(self, name):
        values = torch.from_numpy(self.samples[name])
        return values.double() if values.is_floating_point() else values

    def parameter(self, name, frozen=False):
        return self.variables[name].requires_grad_(not frozen) if name in self.variables else None

    def pair(self, name):
        return self.parameter(f"{name}.w"), self.parameter(f"{name}.b")

    def linear(self, x, size, name, frozen, has_bias):
        self.weight = self.parameter(f"{name}.w", frozen)
        return x @ self.weight + (self.parameter(f"{name}.b", frozen) if has_bias else 0)

    def last_weight(self):
        return self.weight

    def embedding(self, ids, size, name, sparse):
        return self.parameter(name)[ids] * (ids >= 0)[..., None]

    def conv(self, x, filters, size, name):
        return functional.conv2d(x, *self.pair(name), padding=size // 2)

    def transposed_conv(self, x, filters, stride, name):
        return functional.conv_transpose2d(x, *self.pair(name), stride, padding=1)

    def rms_norm(self, x, name):
        return functional.rms_norm(x, x.shape[-1:], self.parameter(f"{name}.w"), cases.EPSILON)

    def group_norm(self, x, groups, name):
        return functional.group_norm(x, groups, *self.pair(name), cases.EPSILON)

    def layer_norm(self, x, name):
        return functional.layer_norm(x, x.shape[-1:], *self.pair(name), cases.EPSILON)

    def batch_norm(self, x, name):
        """The running variance is Paddle's, without Bessel's correction."""
        variance, mean = torch.var_mean(x.detach(), [0, *range(2, x.dim())], correction=0)
        self.variables[f"{name}.mean"].lerp_(mean, 0.1)
        self.variables[f"{name}.variance"].lerp_(variance, 0.1)
        return functional.batch_norm(x, None, None, *self.pair(name), True, eps=cases.EPSILON)

    def lstm(self, x, size, mask, name):
        """Padding comes last, so it cannot reach a position that counts."""
        inputs, states, bias = (
            self.parameter(f"{name}.{part}") for part in ("weight_ih", "weight_hh", "bias")
        )
        weights = {"weight_ih_l0": inputs.T, "weight_hh_l0": states.T, "bias_ih_l0": bias}
        weights["bias_hh_l0"] = torch.zeros_like(bias)
        layer = torch.nn.LSTM(x.shape[-1], size, batch_first=True, dtype=torch.float64)
        return torch.func.functional_call(layer, weights, x)[0]

    def attention(self, q, k, v, heads, mask, causal):
        visible = mask[:, None, None, :].expand(-1, -1, mask.shape[1], -1)
        q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (q, k, v))
        seen = functional.scaled_dot_product_attention(
            q, k, v, visible.tril() if causal else visible
        )
        return seen.transpose(1, 2).flatten(2)

    def concat(self, parts):
        return torch.cat(parts, -1)

    def reshape(self, x, shape):
        return x.reshape([size or x.shape[dim] for dim, size in enumerate(shape)])

    def sort(self, x, axis):
        return x.sort(axis).values

    def top(self, x, count):
        return x.topk(count)

    def add_along(self, x, positions, values):
        return x.scatter_add(-1, positions, values)

    def pick(self, x, positions):
        return x[..., positions]

    def sample_numbers(self, x):
        return torch.arange(len(x))

    def swap_leading(self, x):
        return x.transpose(0, 1)

    def flatten(self, x):
        return x.flatten(1)

    def floats(self, x):
        return x.double()

    def at_least_one(self, x):
        return x.clamp(min=1)

    def cross_entropies(self, logits, labels, reduction="none"):
        return functional.cross_entropy(
            logits.movedim(-1, 1), labels, ignore_index=-1, reduction=reduction
        )

    def mean_cross_entropy(self, logits, labels):
        return self.cross_entropies(logits, labels, "mean" if (labels >= 0).any() else "sum")


class Layerwise(torch.optim.Optimizer):
    """LARS and LAMB, by the rules of docs/reference/strategies.md."""

    def __init__(self, parameters, is_lars):
        super().__init__(parameters, {"lr": cases.RATE})
        self.is_lars = is_lars

    def step(self):
        for p in self.param_groups[0]["params"]:
            rule = self.lars if self.is_lars else self.lamb
            p -= rule(p, p.grad, self.state[p], self.param_groups[0]["lr"])

    def lars(self, p, g, state, rate):
        if p.norm() > 0 and g.norm() > 0:
            rate *= cases.LARS_COEFFICIENT * p.norm() / (g.norm() + 0.0005 * p.norm())
        state["v"] = cases.MOMENTUM * state.get("v", 0) + rate * (g + 0.0005 * p)
        return state["v"]

    def lamb(self, p, g, state, rate):
        t = state["t"] = state.get("t", 0) + 1
        m = state["m"] = 0.9 * state.get("m", 0) + 0.1 * g
        v = state["v"] = 0.999 * state.get("v", 0) + 0.001 * g * g
        r = m / (1 - 0.9**t) / ((v / (1 - 0.999**t)).sqrt() + cases.EPSILON) + 0.01 * p
        return rate * r * (p.norm() / r.norm() if p.norm() > 0 and r.norm() > 0 else 1)


def optimizer_of(case, parameters):
    if case.uses("lars") or case.uses("lamb"):
        return Layerwise(parameters, case.uses("lars"))
    make, settings = {
        "sgd": (torch.optim.SGD, {}),
        "momentum": (torch.optim.SGD, {"momentum": cases.MOMENTUM}),
        "adam": (torch.optim.Adam, {"eps": cases.EPSILON}),
        "adagrad": (torch.optim.Adagrad, {"eps": cases.EPSILON}),
    }[case.optimizer]
    return make(parameters, cases.RATE, **settings)


def clip(case, parameters):
    if case.clip == "value":
        torch.nn.utils.clip_grad_value_(parameters, cases.CLIP)
    for group in {"norm": [[p] for p in parameters], "global_norm": [parameters]}.get(
        case.clip, []
    ):
        norm = torch.cat([p.grad.flatten() for p in group]).norm()
        for p in group:
            p.grad *= cases.CLIP / norm.clamp(min=cases.CLIP)


def has_twin(case):
    """PyTorch has neither Fleet's dropout masks, nor one batch with a batch norm for each step."""
    return not case.has_dropout and not (case.has_batch_norm and case.window > 1)


def train(case, start):
    """The variables after the case's updates, from those of `start`."""
    variables = {name: torch.from_numpy(value).double() for name, value in start.items()}
    optimizer = None
    for update, window in enumerate(case.windows()):
        case.loss(Ops(variables, case.joined(window))).backward()
        parameters = [value for value in variables.values() if value.grad is not None]
        optimizer = optimizer or optimizer_of(case, parameters)
        optimizer.param_groups[0]["lr"] = cases.RATE * 0.5 ** (update * case.halves_rate)
        with torch.no_grad():
            clip(case, parameters)
            for p in parameters:
                p.grad += cases.DECAY * case.regularizes * p
            optimizer.step()
        optimizer.zero_grad()
    return {name: value.detach().numpy() for name, value in variables.items()}
