"""Every test runs in a folder of its own, outside any job, with one kernel cache for all.

Its processes see no GPU, unless it has the mark `gpu` or asks for the stand-ins.
"""

import os

import pytest

pytest.register_assert_rewrite("harness")

from harness import (  # noqa: E402
    JOBS,
    MNIST,
    MODES,
    STANDINS,
    TEST_DEVICE,
    TRAIN,
    smoothed,
    succeed,
    write_idx,
)


@pytest.fixture(autouse=True)
def isolate(request, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("PADDLE_", "POD_IP", "TRAINING_ROLE", "FLAGS_", "FLEET_TERMINAL")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("FLEET_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "kernels"))
    if not request.node.get_closest_marker("gpu") or TEST_DEVICE == "CPU":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    elif TEST_DEVICE == "GPU":
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible.split(",")[0])
        monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
        monkeypatch.setenv("NCCL_NET", "Socket")
    else:
        use_standins(monkeypatch)


def use_standins(monkeypatch):
    if not STANDINS.is_dir():
        pytest.skip("this build has no CUDA, and so no stand-ins")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STANDINS))
    monkeypatch.setenv("FLEET_STANDIN_GPUS", "12")  # Up to four trainers can divide them.


@pytest.fixture
def standins(isolate, monkeypatch):
    """The stand-ins for NVIDIA's libraries, which record their calls in `calls.PID`."""
    use_standins(monkeypatch)
    monkeypatch.setenv("FLEET_STANDIN_LOG", "calls")


@pytest.fixture
def device(request):
    return request.param


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """A folder of IDX files: 120 samples to train on and 50 to test on."""
    folder = tmp_path_factory.mktemp("digits")
    write_idx(folder, 50, split="t10k")
    return write_idx(folder, 120)


@pytest.fixture(scope="session")
def mnist(digits):
    """The flags that train mnist on those with Momentum."""
    return [*MNIST, "--data_path", digits]


@pytest.fixture(scope="session")
def smooth_program(tmp_path_factory):
    """mnist, smoothed."""
    text = smoothed(succeed(TRAIN, *MNIST, "--emit_program", "/dev/stdout"))
    file = tmp_path_factory.mktemp("smooth") / "smooth.mlir"
    file.write_text(text)
    return file


@pytest.fixture(scope="session")
def smooth(smooth_program, digits):
    return ["--program", smooth_program, "--data_path", digits]


@pytest.fixture(params=MODES.values(), ids=MODES)
def mode(request):
    return request.param


@pytest.fixture(params=JOBS.values(), ids=JOBS)
def distributed(request):
    """A mode of several processes."""
    return request.param
