"""A first size that a script states as a number."""

import copy
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import ALL_REDUCE, ALONE, TOLERANCE, distance, run, succeed, weights
from inline_models import command

import fleet
from fleet import static


def test_the_shape_shows_it_and_arithmetic_uses_it(executor):
    x = static.data("x", [2, 3])
    y = fleet.concat([x, x]) * 2
    assert (x.shape, y.shape, x.T.shape) == ((2, 3), (4, 3), (3, 2))
    assert len(fleet.unstack(y)) == 4
    assert copy.deepcopy(y.shape) == (4, 3)
    values = np.arange(6, dtype="float32").reshape(2, 3)
    results = [x / x.shape[0], x[: x.shape[0]], x[x.shape[0] - 1], sum(row for row in x)]
    found = executor.run(feed={"x": values}, fetch_list=results)
    for own, expected in zip(found, [values / 2, values, values[1], values.sum(0)], strict=True):
        np.testing.assert_array_equal(own, expected)


def test_as_a_size_it_is_the_batch_of_each_step(executor):
    x = static.data("x", [4, 2, 3])
    batch = x.shape[0]
    results = [x.reshape([batch, -1]), x.reshape([batch * 2, -1]), fleet.zeros([batch, 5])]
    found = executor.run(feed={"x": np.ones((3, 2, 3), "float32")}, fetch_list=results)
    assert [each.shape for each in found] == [(3, 6), (6, 3), (3, 5)]


def test_it_shows_only_in_what_comes_from_inputs_that_state_it():
    stated, unstated = static.data("stated", [8, 3]), static.data("open", [None, 3])
    assert [(stated * 2).shape, (unstated * 2).shape] == [(8, 3), (-1, 3)]


def test_it_serves_wherever_an_int_does():
    batch = static.data("x", [4, 3]).shape[0]
    assert isinstance(batch, int)
    assert (f"{batch:02}", str(batch), batch % 3, 1.0 / batch, batch**2) == ("04", "4", 1, 0.25, 16)
    assert [2 * batch - 1, -batch, batch // 3, 8 // batch, batch - batch] == [7, -4, 1, 2, 0]
    assert np.zeros((batch, 2)).shape == (4, 2)
    assert np.array([batch, 3]).dtype == np.int64
    assert list(range(batch)) == [0, 1, 2, 3]


def test_labels_may_count_up_to_a_stated_size(executor):
    x = static.data("x", [4, 4])
    losses = [fleet.nn.functional.cross_entropy(x, fleet.arange(n)) for n in (4, x.shape[0])]
    found = executor.run(feed={"x": np.eye(4, dtype="float32")}, fetch_list=losses)
    np.testing.assert_allclose(found, np.log(3 + np.e) - 1, rtol=1e-6)


def with_stated_share(body, mode):
    """The command of a job in which each trainer states its share of the six samples."""
    model = f"def model(x):\n    z, batch = fleet.static.nn.fc(x, 5), x.shape[0]\n    return {body}"
    words = command(model, {}, mode)
    script = Path("train.py")
    script.write_text(script.read_text().replace("[None, ", "[6 // fleet.worker_num(), "))
    return words


def test_in_a_job_it_is_the_batch_of_all_trainers():
    body = "(z - z.sum(0) / batch) * z[batch - 1] + (z[: batch // 2] * z[batch // 2 :]).mean()"
    succeed(*with_stated_share(body, ALONE))
    expected = weights()
    succeed(*with_stated_share(body, ALL_REDUCE))
    assert distance(weights(), expected) < TOLERANCE


MERGED = """import numpy as np, fleet
from fleet import static
fleet.init()
z = static.nn.fc(static.data("x", [4, 3]), 4)
strategy, batch = fleet.DistributedStrategy(), z.shape[0]
strategy.gradient_merge, strategy.gradient_merge_configs = True, dict(k_steps=2)
{before}
fleet.distributed_optimizer(fleet.optimizer.SGD(0.1), strategy).minimize(z.mean())
{after}
executor = static.Executor(fleet.CPUPlace(1))
executor.run(fleet.startup_program)
for _ in range(2):
    executor.run(feed=dict(x=np.ones((batch, 3), "float32")), fetch_list=[y])
"""


def merged(before="", after=""):
    Path("merged.py").write_text(MERGED.format(before=before, after=after))
    return sys.executable, "merged.py"


@pytest.mark.parametrize(
    ("use", "line"),
    [
        ({"before": "y = z * (1.0 / batch)"}, 7),
        ({"before": "y = z / max(batch, 6)"}, 7),
        ({"before": "y = z * (batch % 3)"}, 7),
        ({"after": "y = fleet.scale(z, batch)"}, 9),
    ],
)
def test_a_batch_in_parts_refuses_it_as_a_plain_number(use, line):
    result = run(*merged(**use))
    assert result.returncode != 0
    assert f"merged.py:{line}: this uses the stated batch size as a plain number" in result.stderr


def test_checks_and_feeds_are_no_such_use():
    checks = "assert z.shape == (4, 4) and batch % 2 == 0 and batch > 1"
    like = "y = z + static.default_main_program().current_block().create_var(shape=z.shape)"
    succeed(*merged(checks, like))
