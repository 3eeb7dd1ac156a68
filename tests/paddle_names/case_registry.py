"""The decorator that makes a function a case, and the loading of the files of cases."""

import functools
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
ROOT = FOLDER.parent.parent


@dataclass
class Case:
    function: Callable
    names: tuple[str, ...]
    gradients: bool = True
    seed_parameters: bool = True
    random: bool = False
    deviation: str | None = None
    torch: Callable | None = None

    @property
    def name(self):
        return self.function.__name__

    @property
    def file(self):
        return Path(self.function.__code__.co_filename)


def case(*names, **options):
    """Each of `names` is a full name, or several names with spaces between them.

    A name without a dot is in the module of the name before it.
    """
    full = []
    for name in " ".join(names).split():
        full.append(name if "." in name else f"{full[-1].rpartition('.')[0]}.{name}")
    if ("deviation" in options) != ("torch" in options):
        raise TypeError("deviation= and torch= go together")
    return lambda function: Case(function, tuple(full), **options)


@functools.cache
def cases_of(file):
    specification = importlib.util.spec_from_file_location(f"cases_{file.stem}", file)
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return [value for value in vars(module).values() if isinstance(value, Case)]


def all_cases():
    return [own for file in sorted(FOLDER.glob("cases/*.py")) for own in cases_of(file)]
