from collections.abc import Sequence
from os import PathLike

from fleet import _core
from fleet._core import Executor, Program, Variable, load_persistables, save_persistables


def save_inference_model(
    dirname: str | PathLike[str],
    feeded_var_names: Sequence[str],
    target_vars: Sequence[Variable],
    executor: Executor,
    main_program: Program | None = None,
) -> None:
    _core.save_inference_model(dirname, feeded_var_names, target_vars, executor, main_program)


def load_inference_model(
    dirname: str | PathLike[str], executor: Executor
) -> tuple[Program, list[str], list[Variable]]:
    return _core.load_inference_model(dirname, executor)
