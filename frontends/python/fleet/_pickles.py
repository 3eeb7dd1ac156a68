"""`save` and `load` of state dicts, in the format of Paddle's .pdparams files."""

import pickle
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np

from fleet._core import Program, ScopeVariable, Variable, global_scope
from fleet._lod_tensor import LoDTensor
from fleet._reading import reading

File = str | PathLike[str] | IO[bytes]

_ALLOWED = {
    "_codecs": ("encode",),
    "builtins": ("bytearray", "bytes", "complex", "frozenset", "range", "set", "slice", "tuple"),
    "collections": ("OrderedDict",),
    "numpy": ("_frombuffer", "_reconstruct", "dtype", "ndarray", "scalar"),
}
_NAME_TABLE = "StructuredToParameterName@@"
_OTHER_FILES = {
    b"PK\3\4": "a zip archive, as PyTorch and NumPy write",
    b"\x1f\x8b": "compressed with gzip",
    b"<": "a web page",
    b"version https://git-lfs": "a pointer of Git LFS",
}


class _PlainUnpickler(pickle.Unpickler):
    """Reads arrays and containers, and runs no code that a file names."""

    def find_class(self, module: str, name: str) -> Any:
        module = "builtins" if module == "__builtin__" else module  # Protocol 2 has this name.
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


def _widened(value: Any) -> Any:
    """Paddle stores a tensor of bfloat16 as its bits."""
    if isinstance(value, np.ndarray) and value.dtype == np.uint16:
        return np.array(value.astype(np.uint32) << 16, np.uint32).view(np.float32)
    return value


def _unnamed(value: Any) -> Any:
    """Paddle saves a tensor as its name and its array, unless the file is just one state dict."""
    if isinstance(value, tuple) and list(map(type, value)) == [str, np.ndarray]:
        return _widened(value[1])
    if isinstance(value, dict):
        return type(value)((key, _unnamed(each)) for key, each in value.items())
    return type(value)(map(_unnamed, value)) if type(value) in (list, tuple) else value


def _load_program(path: str | PathLike[str], start: bytes) -> Program:
    for mark, what in _OTHER_FILES.items():
        if start.startswith(mark):
            raise ValueError(f"{path} is {what}, not a saved state or program")
    if not start or b"\0" in start:
        what = "of another format" if start else "empty"
        raise ValueError(f"{path} is {what}; load reads what save writes, with protocol 2 or later")
    return Program.load(path, Program())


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
            if not (start := file.peek(1)).startswith(pickle.PROTO):
                return _load_program(path, start)
            return load(file, keep_name_table=keep_name_table)
    with reading(getattr(path, "name", "the stream")):
        loaded = _unnamed(_PlainUnpickler(path, encoding="latin1").load())
        if not isinstance(loaded, dict):
            return loaded
        # Paddle cuts an array of over 1 GB into parts.
        for name, parts in loaded.pop("UnpackBigParamInfor@@", {}).items():
            flat = np.concatenate([loaded.pop(key) for key in parts["slices"]])
            loaded[name] = flat.reshape(parts["OriginShape"])
        for name in loaded.get(_NAME_TABLE, {}).keys() & loaded.keys():
            loaded[name] = _widened(loaded[name])
    if not keep_name_table:
        loaded.pop(_NAME_TABLE, None)
    return loaded
