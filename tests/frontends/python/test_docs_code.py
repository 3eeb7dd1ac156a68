"""The code in the guide, and in some other pages, works as it is printed.

A page shows a command that needs a cluster, a GPU or a download in a block of `text`.
"""

import re
import sys
from pathlib import Path

import pytest
from exchange import unpack
from harness import BUILD, OPT, ROOT, read, run, succeed

DOCS = ROOT / "docs"
GUIDE = sorted(f"guide/{page.name}" for page in (DOCS / "guide").glob("*.md"))
REFERENCE = [
    "reference/paddle.md",
    "reference/python.md",
    "reference/exchange.md",
    "reference/python-data.md",
    "reference/jobs.md",
]


def blocks_of(page, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", read(DOCS / page), re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in GUIDE + REFERENCE if page != "guide/installing.md"]
)
def test_the_docs_code_runs(page):
    """A block of Python that begins with a file's name becomes that file. Other blocks run."""
    blocks = blocks_of(page, "python|sh")
    assert blocks
    Path("build").symlink_to(BUILD)
    unpack("convolutions", "paddle_model")
    for language, text in blocks:
        if language == "sh":
            result = run("sh", "-ec", text)
        elif name := re.match(r"# (\w+\.py)\n", text):
            Path(name[1]).write_text(text)
            continue
        else:
            result = run(sys.executable, "-c", text)
        assert result.returncode == 0, text + result.stderr


def test_the_guides_cpp_is_quoted_from_examples_that_the_build_compiles():
    examples = [" ".join(read(file).split()) for file in (ROOT / "examples").rglob("*.cpp")]
    quotes = [" ".join(text.split()) for page in GUIDE for _, text in blocks_of(page, "cpp")]
    assert quotes
    assert [quote for quote in quotes if not any(quote in each for each in examples)] == []


def test_the_guides_ir_is_what_its_commands_print():
    """Each line of a block of IR is in the output of the commands before it, up to any `...`."""
    printed = ""
    for language, text in blocks_of("guide/compiler.md", "python|sh|mlir"):
        if language == "python" and text.startswith("# line.py"):
            Path("line.py").write_text(text)
        elif language == "sh" and "fleet-opt" in text:
            printed = succeed("sh", "-ec", text)
        elif language == "mlir":
            pieces = [piece.strip() for piece in re.split(r"\n|\.\.\.", text)]
            assert re.search(".*".join(map(re.escape, filter(None, pieces))), printed, re.S), text


def test_the_architectures_program_gets_an_all_reduce():
    ((_, text),) = blocks_of("internals/architecture.md", "mlir")
    Path("linear.mlir").write_text(text)
    assert "fleet.all_reduce" in succeed(OPT, "linear.mlir", "--fleet-minimize=trainers=2")
