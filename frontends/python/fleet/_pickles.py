"""`save` and `load` of state dicts, in the format of Paddle's .pdparams files."""

import pickle
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np

from fleet._core import Program, ScopeVariable, Variable, global_scope
from fleet._lod_tensor import LoDTensor

File = str | PathLike[str] | IO[bytes]

_ALLOWED = {
    "_codecs": ("encode",),
    "builtins": ("bytearray", "complex", "frozenset", "range", "set", "slice", "tuple"),
    "collections": ("OrderedDict",),
    "numpy": ("_frombuffer", "_reconstruct", "dtype", "ndarray", "scalar"),
}


class _PlainUnpickler(pickle.Unpickler):
    """Reads arrays and containers, and runs no code that a file names."""

    def find_class(self, module: str, name: str) -> Any:
        # Paddle writes a tensor as the evaluation of a name that stands for its array.
        if (module, name) == ("builtins", "eval"):
            return lambda key, values: values[key]
        is_core = module.startswith(("numpy.core.", "numpy._core."))
        if name not in _ALLOWED.get("numpy" if is_core else module, ()):
            raise ValueError(f"a saved state holds arrays and plain values, not {module}.{name}")
        return super().find_class(module, name)


def _plain(value: Any) -> Any:
    if isinstance(value, Variable):
        value = global_scope().var(value.name)
    if isinstance(value, ScopeVariable | LoDTensor):
        return np.array(value)
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return type(value)(map(_plain, value)) if type(value) in (list, tuple) else value


def save(obj: Any, path: File, protocol: int = 4) -> None:
    """Saves a state dict, or other containers of variables, arrays and numbers, or a program."""
    if not isinstance(path, str | PathLike):
        pickle.dump(_plain(obj), path, protocol)
        return
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(obj, Program):
        obj.save(path)
    else:
        Path(path).write_bytes(pickle.dumps(_plain(obj), protocol))


def load(path: File, *, return_numpy: bool = True, keep_name_table: bool = False) -> Any:
    """Reads what `save` wrote, here or in Paddle. Tensors are always NumPy's arrays."""
    if isinstance(path, str | PathLike):
        with Path(path).open("rb") as file:
            if file.peek(1)[:1] != pickle.PROTO:
                return Program.load(path, Program())
            return load(file, keep_name_table=keep_name_table)
    loaded = _PlainUnpickler(path, encoding="latin1").load()
    if isinstance(loaded, dict):
        # Paddle cuts an array of over 1 GB into parts.
        for name, parts in loaded.pop("UnpackBigParamInfor@@", {}).items():
            flat = np.concatenate([loaded.pop(key) for key in parts["slices"]])
            loaded[name] = flat.reshape(parts["OriginShape"])
        if not keep_name_table:
            loaded.pop("StructuredToParameterName@@", None)
    return loaded
