"""Scripts that import `paddle` and `fleetx`, run with no edit."""

import sys
from pathlib import Path

import pytest
from harness import ALL_REDUCE, launcher, read, run, succeed

AS_PADDLE = [sys.executable, "-m", "fleet.as_paddle"]
SAME_MODULES = """
import subprocess, sys
import paddle.nn.functional as F
import paddle.distributed.fleet.base.role_maker as role_maker
from fleetx.applications import Resnet50
import paddle, fleetx, fleet, helper

assert paddle is fleetx is fleet is helper.paddle
assert F is fleet.nn.functional and F.__name__ == "fleet.nn.functional"
assert role_maker is sys.modules["fleet.distributed.fleet.base.role_maker"]
assert Resnet50 is fleet.applications.Resnet50
subprocess.run("python -c 'import paddle; print(paddle.__name__)'", shell=True, check=True)
print(__name__, *sys.argv[1:])
"""


@pytest.fixture
def script(monkeypatch):
    Path("installed/paddle").mkdir(parents=True)
    Path("installed/paddle/__init__.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(Path("installed").resolve()), prepend=":")
    Path("helper.py").write_text("import paddle")
    Path("train.py").write_text(SAME_MODULES)
    return "train.py"


@pytest.mark.parametrize("words", [["train.py"], ["-m", "train"], ["python3", "train.py"]])
def test_a_script_its_modules_and_its_children_get_fleet(script, words):
    assert succeed(*AS_PADDLE, *words, "-m", "1").split() == ["fleet", "__main__", "-m", "1"]


def test_each_process_of_a_job_gets_fleet(script):
    succeed(*launcher(ALL_REDUCE), "--as_paddle", script)
    assert read("log/workerlog.1").split() == ["fleet", "__main__"]


def test_the_real_paddle_is_not_replaced_once_imported(script):
    result = run(sys.executable, "-c", "import paddle, fleet.as_paddle as own; own.install()")
    assert "the real paddle has been imported" in result.stderr


def test_a_missing_module_is_explained_under_the_alias():
    result = run(*AS_PADDLE, "-c", "import paddle.jit")
    assert result.returncode == 1
    assert "Fleet has no fleet.jit: it belongs to Paddle's dynamic mode" in result.stderr
