"""Saving programs and their variables, to files or as bytes."""

import tempfile
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fleet import _core, _pickles
from fleet._core import CPUPlace, Executor, Program, Variable, default_main_program, programs
from fleet.static._program import persistables, set_state_dict
from fleet.utils import unique_name

Place = str | PathLike[str]
Named = Variable | str | Sequence[Variable | str]

_PROGRAM, _WEIGHTS = "inference.mlir", "inference.safetensors"


def _listed(given: Named) -> list[Variable | str]:
    return [given] if isinstance(given, Variable | str) else list(given)


def save(program: Program, model_path: Place, protocol: int = 4) -> None:
    """The parameters and the optimizer's state, from the global scope to a folder."""
    _core.save_persistables(Executor(CPUPlace()), model_path, program)


def _paddle_files(model_path: Place) -> list[Path]:
    stem = str(model_path).removesuffix(".pdparams").removesuffix(".pdopt").removesuffix(".pdmodel")
    return [file for end in (".pdparams", ".pdopt") if (file := Path(stem + end)).is_file()]


def load_program_state(
    model_path: Place, var_list: Sequence[Any] | None = None
) -> dict[str, NDArray[Any]]:
    """The arrays of a save, Fleet's or Paddle's, or only those of `var_list`."""
    state: dict[str, NDArray[Any]] = {}
    own = [Path(model_path, f"{stem}.safetensors") for stem in ("model", "optimizer")]
    if own[0].is_file():
        for file in filter(Path.is_file, own):
            state |= programs.load_safetensors(file)
    elif files := _paddle_files(model_path):
        for file in files:
            state |= _pickles.load(file)
    else:
        raise ValueError(f"there is neither {own[0]} nor {model_path}.pdparams")
    if var_list is None:
        return state
    if missing := [each.name for each in var_list if each.name not in state]:
        raise ValueError(f"{model_path} lacks {missing}")
    return {each.name: state[each.name] for each in var_list}


def set_program_state(program: Program, state_dict: Mapping[str, Any]) -> None:
    set_state_dict(program, state_dict)


def load(
    program: Program,
    model_path: Place,
    executor: Executor | None = None,
    var_list: Sequence[Any] | None = None,
) -> None:
    """Loads a save, Fleet's or Paddle's. From Paddle's it takes only the variables of the model."""
    if var_list is None and (Path(model_path).is_dir() or not _paddle_files(model_path)):
        _core.load_persistables(executor or Executor(CPUPlace()), model_path, program)
        return
    if var_list is None:
        var_list = [each for each in persistables(program).values() if not each.belong_to_optimizer]
    scope = getattr(executor, "_scope", None)
    set_state_dict(program, load_program_state(model_path, var_list), scope)


def save_inference_model(
    path_prefix: Place,
    feed_vars: Named,
    fetch_vars: Named,
    executor: Executor,
    program: Program | None = None,
    *,
    clip_extra: bool = True,
    legacy_format: bool = False,
) -> None:
    """Writes a folder. The last two choose among Paddle's formats, and Fleet has one."""
    feeds, fetches = _listed(feed_vars), _listed(fetch_vars)
    _core.save_inference_model(path_prefix, feeds, fetches, executor, program)


def load_inference_model(
    path_prefix: Place | None,
    executor: Executor,
    *,
    model_filename: Any = None,
    params_filename: Any = None,
) -> list[Any]:
    """The program, its feeds' names and its fetches. With no path, the two names are bytes."""
    if path_prefix is None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, _PROGRAM).write_bytes(model_filename)
            Path(folder, _WEIGHTS).write_bytes(params_filename)
            return list(_core.load_inference_model(folder, executor))
    if model_filename is None or Path(path_prefix, _PROGRAM).exists():
        return list(_core.load_inference_model(path_prefix, executor))
    main, startup = Program(), Program()
    with _core.program_guard(main, startup), unique_name.guard():
        parameters = params_filename and Path(path_prefix, params_filename)
        model = _core.import_paddle(Path(path_prefix, model_filename), params_path=parameters)
    executor._run(startup, {}, [])  # type: ignore[attr-defined]
    return [main.clone(for_test=True), [x.name for x in model.inputs], model.outputs]


def serialize_program(feed_vars: Named, fetch_vars: Named, program: Program | None = None) -> bytes:
    """The text of the forward pass that computes the fetches, in test mode."""
    feeds, fetches = _listed(feed_vars), _listed(fetch_vars)
    return programs.inference_text(program or default_main_program(), feeds, fetches).encode()


def deserialize_program(data: bytes) -> Program:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, _PROGRAM).write_bytes(data)
        return Program.load(Path(folder, _PROGRAM), Program())


def normalize_program(program: Program, feed_vars: Named, fetch_vars: Named) -> Program:
    """The forward pass that computes the fetches, in test mode."""
    return deserialize_program(serialize_program(feed_vars, fetch_vars, program))


def serialize_persistables(
    feed_vars: Named, fetch_vars: Named, executor: Executor, program: Program | None = None
) -> bytes:
    """The variables that the fetches need, as a safetensors file."""
    with tempfile.TemporaryDirectory() as folder:
        save_inference_model(folder, feed_vars, fetch_vars, executor, program)
        return Path(folder, _WEIGHTS).read_bytes()


def deserialize_persistables(program: Program, data: bytes, executor: Executor) -> None:
    """Puts the variables of a program that `deserialize_program` gave in the executor's scope."""
    with tempfile.TemporaryDirectory() as folder:
        program.save(Path(folder, _PROGRAM))
        Path(folder, _WEIGHTS).write_bytes(data)
        _core.load_inference_model(folder, executor)


def save_to_file(path: Place, content: bytes) -> None:
    if not isinstance(content, bytes):
        raise ValueError(f"content must be bytes, not {type(content).__name__}")
    Path(path).write_bytes(content)


def load_from_file(path: Place) -> bytes:
    return Path(path).read_bytes()
