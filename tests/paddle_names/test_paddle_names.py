"""Each case gives on Fleet what was recorded from Paddle, and uses the names that it lists."""

import sys

import pytest
import table
from case_registry import ROOT, all_cases
from case_results import coarsest_type, compare, load
from case_running import run_static
from harness import BUILD


@pytest.fixture
def fleet(monkeypatch):
    if not (BUILD / "python").is_dir():
        pytest.skip("this build has no Python package")
    monkeypatch.syspath_prepend(BUILD / "python")
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"))
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin:{BUILD / 'bin'}", prepend=":")
    return __import__("fleet")


@pytest.mark.parametrize("case", all_cases(), ids=lambda case: f"{case.file.stem}.{case.name}")
def test_case(case, fleet):
    expected = load(case.file).get(case.name)
    assert expected, f"{case.name} has no recording; see tests/paddle_names/README.md"
    if case.deviation:
        assert case.deviation in (ROOT / "docs/reference/paddle.md").read_text()
    actual, reached = run_static(case, fleet, expected["gradients"])
    assert not set(case.names) - reached, "the case lists names that it does not use"
    compare(actual["outputs"], expected["outputs"], "outputs")
    precision = coarsest_type(expected["outputs"])
    compare(actual["gradients"], expected["gradients"], "gradients", precision)


def test_the_page_of_names_is_current():
    assert table.left_out_names() <= set(table.NAMES.read_text().split())
    assert table.PAGE.read_text() == table.page(), "run tests/paddle_names/table.py"
