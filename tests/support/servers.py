"""Jobs of server_probe.cpp, and its model in NumPy."""

import numpy as np
import pytest
from harness import BUILD, Job, assert_all_succeed, strategy

SERVER_PROBE = BUILD / "tests" / "server-probe"


def a_sync(settings=""):
    return f"a_sync: true a_sync_configs {{ {settings} }} "


STRATEGIES = {
    "sync": "",
    "hybrid": "hybrid: true",
    "half_async": a_sync("half_async: true"),
    "async": a_sync(),
    "bounded": a_sync("max_staleness: 1"),
    "geo": a_sync("k_steps: 3"),
}


def start(job, text, setup, *trainers, server="init_server run_server"):
    """Starts each process with `setup` and a strategy; trainers then run their startup."""
    strategy(text)
    calls = [server] * (len(job.names) - len(trainers)) + [f"startup {own}" for own in trainers]
    for name, own in zip(job.names, calls, strict=True):
        job.start(name, [SERVER_PROBE, *f"strategy:strategy {setup} minimize {own}".split()])


def attempt(servers, text, setup, *trainers, **options):
    with Job((len(trainers), servers)) as job:
        start(job, text, setup, *trainers, **options)
        return job.wait()


def printed(results):
    """Each trainer's lines of numbers."""
    assert_all_succeed(results)
    return [
        [[number(word) for word in line.split()] for line in result.stdout.splitlines()]
        for name, result in results.items()
        if name.startswith("trainer")
    ]


def number(word):
    return int(word) if word.lstrip("-").isdigit() else float(word)


def play(*arguments, **options):
    return printed(attempt(*arguments, **options))


def first_weights():
    """The ten rows of two, and then `w`."""
    return np.full(21, 0.25)


def gradient(weights, ids, y):
    uses = np.append(np.repeat(np.bincount(ids, minlength=10), 2), 1)
    return (uses @ weights - y) * uses


# A row that has had a gradient gets one in every later step, so lazy momentum is the plain one.
SAMPLES = [([1, 2], 1), ([1, 2, 7], -1), ([7, 2, 1], 2), ([2, 1, 7], 0)]
PROBE = "test:1,2,7:0"


def steps(samples):
    return " ".join(f"step:{','.join(map(str, ids))}:{y}" for ids, y in samples)


def predicted(samples, forgets_at=None):
    """What PROBE prints after steps with the probe's momentum."""
    weights, velocity = first_weights(), 0
    for number, (ids, y) in enumerate(samples):
        velocity = (0 if number == forgets_at else 0.5 * velocity) + gradient(weights, ids, y)
        weights = weights - 0.1 * velocity
    return pytest.approx(weights[[2, 3, 4, 5, 14, 15, 20]].sum(), abs=1e-5)
