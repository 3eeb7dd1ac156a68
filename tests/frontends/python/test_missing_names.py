"""What Fleet says of a name that it lacks."""

import importlib
import pkgutil
import re

import pytest

import fleet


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
    for found in pkgutil.walk_packages(fleet.__path__, "fleet."):
        module = importlib.import_module(found.name)
        assert not hasattr(module, "qqqq")
        with pytest.raises(AttributeError, match=rf"^Fleet has no {module.__name__}\.qqqq$"):
            _ = module.qqqq
