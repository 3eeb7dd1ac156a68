"""Saving and loading, with Paddle 1's arguments. A save is a folder with Fleet's own file names."""

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from fleet import _core, static
from fleet._core import Parameter, Program, Variable, default_main_program, programs
from fleet.fluid.reader import DataLoader, PyReader
from fleet.reader import (
    batch,
    buffered,
    cache,
    chain,
    compose,
    firstn,
    map_readers,
    shuffle,
    xmap_readers,
)
from fleet.static import Executor, load, load_program_state, save, set_program_state
from fleet.static._program import persistables as _persistables

_Place = str | PathLike[str]


def is_parameter(var: Any) -> bool:
    return isinstance(var, Parameter)


def is_persistable(var: Any) -> bool:
    return bool(var.persistable)


def save_persistables(
    executor: Executor,
    dirname: _Place,
    main_program: Program | None = None,
    filename: str | None = None,
) -> None:
    """`filename` names a folder inside `dirname`."""
    _core.save_persistables(
        executor, Path(dirname, filename) if filename else dirname, main_program
    )


def load_persistables(
    executor: Executor,
    dirname: _Place,
    main_program: Program | None = None,
    filename: str | None = None,
) -> None:
    _core.load_persistables(
        executor, Path(dirname, filename) if filename else dirname, main_program
    )


def _chosen(
    program: Program | None, given: Sequence[Any] | None, predicate: Callable[[Any], bool] | None
) -> list[Any]:
    if given is not None:
        return list(given)
    program = program or default_main_program()
    stored = _persistables(program)
    return list(filter(predicate, (x for x in program.list_vars() if x.name in stored)))


def save_vars(
    executor: Executor,
    dirname: _Place,
    main_program: Program | None = None,
    vars: Sequence[Any] | None = None,
    predicate: Callable[[Any], bool] | None = None,
    filename: str | None = None,
) -> None:
    """Saves this process's values of `vars`, or of the variables that `predicate` accepts."""
    folder = Path(dirname, filename or "")
    folder.mkdir(parents=True, exist_ok=True)
    names = [x.name for x in _chosen(main_program, vars, predicate)]
    arrays = {name: np.array(executor._scope.var(name)) for name in names}
    programs.save_safetensors(folder / "model.safetensors", arrays)


def load_vars(
    executor: Executor,
    dirname: _Place,
    main_program: Program | None = None,
    vars: Sequence[Any] | None = None,
    predicate: Callable[[Any], bool] | None = None,
    filename: str | None = None,
) -> None:
    state = load_program_state(
        Path(dirname, filename or ""), _chosen(main_program, vars, predicate)
    )
    for name, array in state.items():
        executor._scope.var(name).set(array)


def save_params(
    executor: Executor,
    dirname: _Place,
    main_program: Program | None = None,
    filename: str | None = None,
) -> None:
    save_vars(executor, dirname, main_program, None, is_parameter, filename)


def load_params(
    executor: Executor,
    dirname: _Place,
    main_program: Program | None = None,
    filename: str | None = None,
) -> None:
    load_vars(executor, dirname, main_program, None, is_parameter, filename)


def save_inference_model(
    dirname: _Place,
    feeded_var_names: str | Sequence[str],
    target_vars: Variable | Sequence[Variable],
    executor: Executor,
    main_program: Program | None = None,
    model_filename: str | None = None,
    params_filename: str | None = None,
    export_for_deployment: bool = True,
    program_only: bool = False,
) -> list[str]:
    """Returns the targets' names. With a `model_filename`, the model is a folder of that name."""
    if program_only:
        raise ValueError("Fleet saves a model with its weights; see static.serialize_program")
    targets = [target_vars] if isinstance(target_vars, Variable) else target_vars
    folder = Path(dirname, model_filename) if model_filename else dirname
    static.save_inference_model(folder, feeded_var_names, targets, executor, main_program)
    return [x.name for x in targets]


def load_inference_model(
    dirname: _Place,
    executor: Executor,
    model_filename: str | None = None,
    params_filename: str | None = None,
) -> list[Any]:
    if model_filename and Path(dirname, model_filename).is_dir():
        return static.load_inference_model(Path(dirname, model_filename), executor)
    model_filename = model_filename or (params_filename and "__model__")
    return static.load_inference_model(
        dirname, executor, model_filename=model_filename, params_filename=params_filename
    )
