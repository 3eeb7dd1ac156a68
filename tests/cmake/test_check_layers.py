"""The build fails if folders of the source tree include from each other in a circle."""

from pathlib import Path

from harness import ROOT, run


def check(includes):
    for folder, other in includes.items():
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, "part.h").write_text(f'#include "{other}/part.h"\n')
    return run("cmake", f"-DROOT={Path.cwd()}", "-P", ROOT / "cmake" / "CheckLayers.cmake")


def test_a_circle_of_includes_is_named():
    layers = {"runtime/job": "runtime/server", "runtime/server": "runtime/core"}
    assert check(layers | {"runtime/core": "runtime/base"}).returncode == 0
    result = check(layers | {"runtime/core": "runtime/job"})
    assert result.returncode != 0
    assert "runtime/core/part.h includes from runtime/job" in result.stderr
