"""What Fleet says of a name that it lacks, in every module of the package."""

import difflib
import dis
import sys
from collections.abc import Iterable, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import FrameType, ModuleType
from typing import Any

_STATIC = "build a program with static.data, and run it with static.Executor"
_TRAIN = "call an optimizer's minimize, and run the program with static.Executor"
_FETCH = "fetch the variable with Executor.run"
_GRADIENTS = "use static.gradients"
_ARRAYS = "carry a tensor of the final size through the loop, and fill it with static.setitem"
_JOB = "use distributed.fleet.distributed_optimizer"

# The names of the dynamic mode, each with what takes its place.
_DYNAMIC = {
    **dict.fromkeys(("disable_static", "dygraph", "enable_dygraph", "enable_imperative"), _STATIC),
    **dict.fromkeys(("Model", "backward", "callbacks", "hapi", "clear_gradient"), _TRAIN),
    **dict.fromkeys(("numpy", "item", "tolist"), _FETCH),
    **dict.fromkeys(("autograd", "grad", "gradient", "register_hook"), _GRADIENTS),
    **dict.fromkeys(("DataParallel", "distributed_model", "distributed_scaler"), _JOB),
    **dict.fromkeys(("meta_parallel", "init_parallel_env"), _JOB),
    **dict.fromkeys(("GradScaler", "auto_cast"), "set DistributedStrategy.amp"),
    **dict.fromkeys(("jit", "to_static"), _STATIC + "; static.save_inference_model saves it"),
}

# Names whose nearest relative has another spelling.
_INSTEAD = {
    "DistributeTranspiler": _JOB,
    "spawn": "start the processes with fleetrun",
    "launch": "start the processes with fleetrun",
    "HDFSClient": "use utils.Downloader, or give Checkpoints a URI",
    "save_one_table": "use save_persistables, which can save a part of the model",
    "save_dense_params": "use save_persistables, which can save a part of the model",
    "load_one_table": "use load_model or init_from",
    **dict.fromkeys(("create_array", "array_write", "array_read", "array_length"), _ARRAYS),
    "amp": "set DistributedStrategy.amp",
    "all_gather": "ops that relate samples see those of all trainers by themselves",
    **dict.fromkeys(("nonzero", "unique", "bincount"), "no shape can depend on the data"),
    "onnx": "use fleet.export_onnx",
    "profiler": "set FLEET_PROFILE, or give static.Executor the option `profile`",
}


def _public_modules() -> list[tuple[str, ModuleType]]:
    """Those that have been imported, the outermost first, and those for older scripts last."""
    found = [
        (name, module)
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] == "fleet" and "._" not in name
    ]
    old = ("fleet.base", "fleet.fluid", "fleet.incubate", "fleet.common_ops_import")
    return sorted(found, key=lambda own: (own[0].startswith(old), own[0].count("."), own[0]))


def _advice(name: str, neighbours: Iterable[str], owner: str) -> str:
    if name in _DYNAMIC:
        return f": it belongs to Paddle's dynamic mode, which is out of scope; {_DYNAMIC[name]}"
    if name in _INSTEAD:
        return f"; {_INSTEAD[name]}"
    for path, module in _public_modules():
        if name in _own_names(module):
            return f"; the nearest is {path}.{name}"
    known = {each.lower(): each for each in neighbours if not each.startswith("_")}
    close = difflib.get_close_matches(name.lower(), known, n=1)
    return f"; the nearest is {owner}.{known[close[0]]}" if close else ""


def _own_names(module: ModuleType) -> list[str]:
    """Without what the module has imported from other packages."""

    def is_own(value: object) -> bool:
        is_module = isinstance(value, ModuleType)
        home = getattr(value, "__name__" if is_module else "__module__", None) or "fleet"
        return str(home).partition(".")[0] == "fleet"

    return [name for name, value in list(vars(module).items()) if is_own(value)]


def _message(owner: str, name: str, neighbours: Iterable[str]) -> str:
    advice = "" if name.startswith("_") else _advice(name, neighbours, owner)
    return f"Fleet has no {owner}.{name}{advice}"


def attribute_error(owner: str, name: str, neighbours: Iterable[str]) -> AttributeError:
    """For the `__getattr__` of `owner`, such as "Variable", whose attributes are `neighbours`."""
    # With a name and no object, Python adds no suggestion of its own.
    return AttributeError(_message(owner, name, neighbours), name=name)


def _is_importing_from(frame: FrameType) -> bool:
    return frame.f_code.co_code[frame.f_lasti] == dis.opmap["IMPORT_FROM"]


class _Module(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(f"module '{self.__name__}' has no attribute '{name}'")
        error = attribute_error(self.__name__, name, _own_names(self))
        # `from module import name` would replace the text of an AttributeError. It needs one to
        # find a submodule that is still being imported.
        if _is_importing_from(sys._getframe(1)) and f"{self.__name__}.{name}" not in sys.modules:
            raise ImportError(str(error))
        raise error


class _Loader(SourceFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Module(spec.name)


class _Finder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith("fleet."):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None:
            package, _, last = name.rpartition(".")
            message = _message(package, last, _own_names(sys.modules[package]))
            if last in vars(sys.modules[package]):
                message = f"{name} is no module in Fleet; write `from {package} import {last}`"
            raise ModuleNotFoundError(message, name=name)
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


def install() -> None:
    """Covers the modules that have been imported, and those that will be."""
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "fleet" and type(module) is ModuleType:
            module.__class__ = _Module
    sys.meta_path.insert(0, _Finder())
