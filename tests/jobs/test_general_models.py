"""Examples that relate samples, or whose images change size, train in a job as in one process."""

import re
import sys

import pytest
from harness import BUILD, ROOT, SERVERS, TOLERANCE, distance, launcher, read, succeed, weights


def losses_in(log):
    return [float(loss) for loss in re.findall(r"loss (\S+)", log)]


@pytest.mark.parametrize("example", ["two_tower.py", "unet.py"])
def test_an_example_learns_and_its_jobs_equal_one_process(example, monkeypatch):
    if not (BUILD / "python").is_dir():
        pytest.skip("this build has no Python package")
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"))
    script = [sys.executable, ROOT / "examples" / "python" / example, "model"]
    losses = losses_in(succeed(*script))
    expected = weights()
    assert losses[-1] < losses[0] / 2
    # Three trainers have shares of different sizes.
    for mode in (3, 0), SERVERS:
        succeed(*launcher(mode), *script)
        assert distance(weights(), expected) < TOLERANCE
        assert losses_in(read("log/workerlog.1")) == pytest.approx(losses, abs=1e-4)
