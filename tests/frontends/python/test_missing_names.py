"""What Fleet says of a name that it lacks."""

import importlib
import re

import pytest
from harness import ROOT

import fleet  # noqa: F401 (the code under test uses it)


@pytest.mark.parametrize(
    ("code", "kind", "text"),
    [
        ("fleet.matmull", AttributeError, "no fleet.matmull; the nearest is fleet.matmul"),
        ("fleet.nn.Executor", AttributeError, "the nearest is fleet.static.Executor"),
        ("fleet.disable_static()", AttributeError, "dynamic mode, which is out of scope"),
        ("fleet.DataParallel", AttributeError, "out of scope; use distributed.fleet.distributed_"),
        ("from fleet import Model", ImportError, "dynamic mode"),
        ("from fleet.nn.functional import rellu", ImportError, "is fleet.nn.functional.relu"),
        ("import fleet.statik.nn", ModuleNotFoundError, "the nearest is fleet.static"),
        ("import fleet.jit", ModuleNotFoundError, "dynamic mode"),
        ("import fleet.matmul", ModuleNotFoundError, "write `from fleet import matmul`"),
    ],
)
def test_a_missing_name_says_so(code, kind, text):
    with pytest.raises(kind, match=re.escape(text)):
        exec(code)


def test_every_module_says_so():
    sources = ROOT / "frontends" / "python"
    # Importing these two would give Fleet the name `paddle` in this process.
    for file in set(sources.glob("fleet/**/*.py")) - set(sources.glob("fleet/as_paddle/path/*")):
        name = ".".join(file.relative_to(sources).with_suffix("").parts)
        module = importlib.import_module(name.removesuffix(".__init__"))
        assert not hasattr(module, "qqqq")
        with pytest.raises(AttributeError, match=rf"^Fleet has no {module.__name__}\.qqqq$"):
            _ = module.qqqq
