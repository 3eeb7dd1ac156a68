"""Runs a case in Paddle, Fleet or PyTorch, and gives its outputs and gradients as plain values."""

import functools
import importlib
import random
from types import ModuleType

import numpy as np
from case_inputs import StaticInputs, TorchInputs

HALVES = ("float16", "bfloat16")


class Watched:
    """A module that notes which of its functions are called, and which other names are read."""

    def __init__(self, module, path, reached):
        self._module, self._path, self._reached = module, path, reached

    def __getattr__(self, name):
        try:
            value = getattr(self._module, name)
        except AttributeError as missing:
            try:
                value = importlib.import_module(f"{self._module.__name__}.{name}")
            except ImportError:
                raise missing from None
        path = f"{self._path}.{name}"
        if isinstance(value, type) or not callable(value):
            self._reached.add(path)
            return Watched(value, path, self._reached) if isinstance(value, ModuleType) else value

        @functools.wraps(value)
        def call(*arguments, **options):
            self._reached.add(path)
            return value(*arguments, **options)

        return call


def map_leaves(function, tree):
    if isinstance(tree, dict):
        return {str(key): map_leaves(function, value) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [map_leaves(function, value) for value in tree]
    return function(tree)


def leaves_of(tree, kind):
    found = []
    map_leaves(lambda leaf: isinstance(leaf, kind) and found.append(leaf), tree)
    return found


def plain(leaf):
    if isinstance(leaf, np.generic):
        return leaf.item()
    if leaf is None or isinstance(leaf, bool | int | float | str):
        return leaf
    if not hasattr(leaf, "__array__"):
        raise TypeError(f"a case cannot return a {type(leaf).__name__}")
    return np.array(leaf)


def dtype_name(variable):
    name = str(variable.dtype).rpartition(".")[2]
    return {"FP32": "float32", "FP16": "float16", "BF16": "bfloat16"}.get(name, name.lower())


def is_float(variable):
    return "float" in dtype_name(variable)


def fill(tree, kind, arrays):
    """Puts the arrays in the places of the tensors. Half floats come as float32, and say so."""
    arrays = iter(arrays)

    def replace(leaf):
        if not isinstance(leaf, kind):
            return plain(leaf)
        if dtype_name(leaf) in HALVES:
            return {dtype_name(leaf): next(arrays)}
        return next(arrays)

    return map_leaves(replace, tree)


def objective(framework, outputs):
    """Weights each element by its own value, since fixed weights cannot have open sizes."""
    terms = [framework.sum(framework.cos(x + (0.5 + k))) for k, x in enumerate(outputs)]
    return sum(terms[1:], terms[0])


def seed_globals(t):
    random.seed(t.seed)
    np.random.seed(t.seed)


def run_static(case, paddle, wanted=None):
    """Returns the result and the names that were reached. `wanted` limits the gradients."""
    static, reached = paddle.static, set()
    paddle.enable_static()
    with (
        static.program_guard(static.Program(), static.Program()),
        paddle.utils.unique_name.guard(),
        static.scope_guard(static.Scope()),
    ):
        t = StaticInputs(case, paddle)
        seed_globals(t)
        tree = case.function(Watched(paddle, "paddle", reached), t)
        return evaluate(paddle, t, tree, wanted), reached


def evaluate(paddle, t, tree, wanted):
    static = paddle.static

    def widened(x):
        return paddle.cast(x, "float32") if dtype_name(x) in HALVES else x

    outputs = [widened(x) for x in leaves_of(tree, static.Variable)]
    if not outputs:
        return {"outputs": map_leaves(plain, tree), "gradients": {}}
    names = t.parameter_names()
    sources = {f"input {k}": x for k, x in enumerate(t.differentiated)}
    for parameter in static.default_main_program().all_parameters():
        k = names.index(parameter.name)
        is_trained = not parameter.stop_gradient if wanted is None else f"parameter {k}" in wanted
        if is_trained:
            sources[f"parameter {k}"] = parameter
    floats = [x for x in outputs if is_float(x)]
    if not floats or not t.case.gradients or t.case.random:
        sources = {}
    found = static.gradients([objective(paddle, floats)], list(sources.values())) if sources else []
    found = {key: widened(x) for key, x in zip(sources, found, strict=True) if x is not None}
    arrays = t.start(names).run(feed=t.feed, fetch_list=[*outputs, *found.values()])
    gradients = dict(zip(found, arrays[len(outputs) :], strict=True))
    for key in sources.keys() - found.keys():
        name = sources[key].name
        gradients[key] = np.zeros_like(t.feed[name] if name in t.feed else t.value(name), "float32")
    return {
        "outputs": fill(tree, static.Variable, arrays),
        "gradients": {key: gradients[key] for key in sources},
    }


def run_torch(case, torch):
    def widened(x):
        return x.float() if dtype_name(x) in HALVES else x

    t = TorchInputs(case, torch)
    seed_globals(t)
    torch.manual_seed(t.seed)
    tree = case.torch(torch, t)
    outputs = [widened(x) for x in leaves_of(tree, torch.Tensor)]
    floats, gradients = [x for x in outputs if is_float(x)], {}
    if case.gradients and not case.random and any(x.requires_grad for x in floats):
        objective(torch, floats).backward()
        for kind, sources in (("input", t.differentiated), ("parameter", t.parameters)):
            for k, x in enumerate(sources):
                if x.requires_grad:
                    gradient = torch.zeros_like(x) if x.grad is None else x.grad
                    gradients[f"{kind} {k}"] = widened(gradient).numpy()
    arrays = [x.detach().numpy() for x in outputs]
    return {"outputs": fill(tree, torch.Tensor, arrays), "gradients": gradients}
