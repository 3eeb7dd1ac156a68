"""Times single operations, forward and backward, in Fleet and in eager PyTorch.

Each framework runs in a process of its own, in turns. Both compute the result and the gradients of
all float inputs, which must agree. As inside a model, nothing is fed or fetched: Fleet reads and
writes variables, and PyTorch its own tensors.
"""

import argparse
import importlib
import pickle
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from measuring import BUILD, execute, hardware, in_turns, python_of, table_row
from operations import OPERATIONS, Inputs, Operation, Positions

Arrays = list[Any]
Step = Callable[[], Arrays]
SECONDS = 0.3  # Of steps, for each figure of a round.
SIZES = ("small", "large")


def draw(inputs: Inputs, seed: int) -> Arrays:
    random = np.random.default_rng(seed)
    return [
        random.integers(0, each.limit, each.shape)
        if isinstance(each, Positions)
        else random.standard_normal(each, np.float32)
        for each in inputs
    ]


def step_in_fleet(operation: Operation, arrays: Arrays, threads: int) -> Step:
    fleet = importlib.import_module("fleet")
    static, main, startup = fleet.static, fleet.static.Program(), fleet.static.Program()

    def keep(like: Any) -> Any:
        return static.create_global_var(like.shape, 0, like.dtype, persistable=True)

    with static.program_guard(main, startup):
        inputs = [
            static.create_parameter(x.shape, x.dtype) if x.dtype == "float32" else keep(x)
            for x in arrays
        ]
        y = operation.in_fleet(fleet, *inputs)
        upstream = keep(y)
        floats = [x for x in inputs if x.dtype == "float32"]
        values = [y, *static.gradients([y], floats, [upstream])]
        results = [fleet.assign(value, keep(value)) for value in values]
    executor, scope = static.Executor(fleet.CPUPlace(threads)), static.Scope()
    executor.run(startup, scope=scope)
    for x, array in zip([*inputs, upstream], arrays + draw([tuple(y.shape)], seed=1), strict=True):
        scope.var(x.name).get_tensor().set(array)
    tensors = [scope.var(result.name).get_tensor() for result in results]
    return lambda: executor.run(main, scope=scope) + tensors


def step_in_torch(operation: Operation, arrays: Arrays, threads: int) -> Step:
    torch = importlib.import_module("torch")
    torch.set_num_threads(threads)
    function = operation.in_torch or operation.in_fleet
    inputs = [torch.from_numpy(array) for array in arrays]
    floats = [x.requires_grad_() for x in inputs if x.is_floating_point()]
    upstream = torch.from_numpy(*draw([tuple(function(torch, *inputs).shape)], seed=1))

    def step() -> Arrays:
        y = function(torch, *inputs)
        return [y.detach(), *torch.autograd.grad(y, floats, upstream)]

    return step


def measure(step: Step) -> tuple[float, Arrays]:
    """The median time of a step, and an even sample of the elements of each result."""
    flat = [np.asarray(result).ravel() for result in step()]
    sample = [values[:: len(values) // 1000 | 1].copy() for values in flat]
    times: list[float] = []
    while len(times) < 5 or sum(times) < SECONDS:
        began = time.perf_counter()
        step()
        times.append(time.perf_counter() - began)
    return statistics.median(times), sample


def measure_all(args: argparse.Namespace) -> None:
    prepare = {"fleet": step_in_fleet, "torch": step_in_torch}[args.framework]
    figures = {}
    for name in args.operations:
        for size in SIZES:
            arrays = draw(getattr(OPERATIONS[name], size), seed=0)
            times, sample = measure(prepare(OPERATIONS[name], arrays, args.threads))
            figures[name, size] = times, [values.tolist() for values in sample]
    Path("figures").write_bytes(pickle.dumps(figures))


def compare(args: argparse.Namespace) -> None:
    pythons = {"fleet": sys.executable, "torch": str(python_of("torch"))}
    times, samples = defaultdict(list), {}
    with tempfile.TemporaryDirectory() as folder:
        for _, framework in in_turns(list(pythons), args.rounds):
            command = [pythons[framework], str(Path(__file__).resolve()), *sys.argv[1:]]
            variables = {"PYTHONPATH": str(BUILD / "python")}
            execute([*command, "--framework", framework], Path(folder), variables)
            for case, figures in pickle.loads(Path(folder, "figures").read_bytes()).items():
                times[framework, *case].append(figures[0])
                samples[framework, *case] = figures[1]

    print(f"{hardware()}, {args.threads} threads\n")
    columns = [
        f"{size}: {what}" for size in SIZES for what in ("Fleet, ms", "PyTorch, ms", "ratio")
    ]
    print(table_row(["Operation", *columns]), table_row(["---", *["---:"] * 6]), sep="\n")
    for name in args.operations:
        cells = [name]
        for size in SIZES:
            for own, peer in zip(*(samples[each, name, size] for each in pythons), strict=True):
                tolerance = 1e-4 * np.abs(peer).max()
                np.testing.assert_allclose(own, peer, 0, tolerance, err_msg=f"{name}, {size}")
            own, peer = (1000 * statistics.median(times[each, name, size]) for each in pythons)
            cells += [f"{own:.3g}", f"{peer:.3g}", f"{own / peer:.2f}"]
        print(table_row(cells))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operations", nargs="+", choices=OPERATIONS, default=list(OPERATIONS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--framework", choices=["fleet", "torch"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    (measure_all if arguments.framework else compare)(arguments)
