"""The check of the layers keeps the runtime's code for x86 in one folder."""

from pathlib import Path

import pytest
from harness import ROOT, run


def check(folder, line):
    Path(folder).mkdir(parents=True)
    Path(folder, "file.cpp").write_text(line + "\n")
    return run("cmake", f"-DROOT={Path.cwd()}", "-P", ROOT / "cmake" / "CheckLayers.cmake")


@pytest.mark.parametrize(
    "line",
    [
        "#include <immintrin.h>",
        "void wait() { _mm_pause(); }",
        "void wait() { __builtin_ia32_pause(); }",
        'void wait() { asm volatile("pause"); }',
        "__m256 sums;",
        '[[gnu::target("sse4.2")]] int sum();',
        '__attribute__((target("avx2"))) int sum();',
        'FLEET_CLONES("avx2") int sum();',
        "#ifdef __x86_64__",
    ],
)
def test_code_for_x86_is_refused_outside_its_folder(line):
    assert check("runtime/x86", line).returncode == 0
    result = check("runtime/tables", line)
    assert result.returncode != 0
    assert "runtime/tables/file.cpp has code for x86" in result.stderr
