"""Makes `paddle` and `fleetx` other names of this package, so that a script needs no edit."""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

_ALIASES = ("paddle", "fleetx")


def _alias_loaded_modules() -> None:
    """A first import binds a module in its package, where it could hide a function of its name."""
    for name, module in list(sys.modules.items()):
        package, dot, rest = name.partition(".")
        if package == "fleet":
            sys.modules.update({alias + dot + rest: module for alias in _ALIASES})


class _AliasImporter(MetaPathFinder, Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] not in _ALIASES:
            return None
        importlib.import_module(".".join(["fleet", *name.split(".")[1:]]))
        return ModuleSpec(name, self)

    def exec_module(self, module: ModuleType) -> None:
        """An import gives what `sys.modules` holds afterwards, so `module` is dropped."""
        _alias_loaded_modules()


def _put_first(variable: str, folder: Path) -> None:
    entries = os.environ[variable].split(os.pathsep) if os.environ.get(variable) else []
    if entries[:1] != [str(folder)]:
        os.environ[variable] = os.pathsep.join([str(folder), *entries])


def install() -> None:
    """Gives Fleet those names in this process, and in the Python processes that it starts."""
    for alias in _ALIASES:
        if hasattr(sys.modules.get(alias), "__path__") and sys.modules[alias].__name__ != "fleet":
            raise ImportError(f"the real {alias} has been imported, so Fleet cannot take its name")
    if not any(isinstance(finder, _AliasImporter) for finder in sys.meta_path):
        sys.meta_path.insert(0, _AliasImporter())
    _alias_loaded_modules()
    _put_first("PYTHONPATH", Path(__file__).with_name("path"))
    # A command such as `python reader.py` must find the Python that has Fleet.
    if sys.prefix != sys.base_prefix:
        _put_first("PATH", Path(sys.executable).parent)
