"""The package is that of the build folder. Each test has programs of its own."""

import sys

import pytest
from harness import BUILD

PACKAGE = BUILD / "python"
sys.path.insert(0, str(PACKAGE))
# A build without FLEET_PYTHON has nothing to test here.
collect_ignore_glob = [] if PACKAGE.is_dir() else ["*"]


@pytest.fixture(autouse=True)
def own_programs(isolate, monkeypatch):
    from fleet import static, utils

    monkeypatch.setenv("PYTHONPATH", str(PACKAGE))
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin:{BUILD / 'bin'}", prepend=":")
    with static.program_guard(static.Program(), static.Program()), utils.unique_name.guard():
        yield


@pytest.fixture
def scope():
    from fleet import static

    return static.Scope()


@pytest.fixture
def executor(scope):
    import fleet

    return fleet.static.Executor(fleet.CPUPlace(1), scope=scope)
