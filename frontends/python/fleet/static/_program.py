"""What Paddle's programs and blocks tell of their variables."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fleet import _methods, _missing
from fleet._core import (
    Program,
    Scope,
    ScopeVariable,
    Variable,
    default_main_program,
    global_scope,
    initializers,
    layers,
    programs,
    tensors,
)
from fleet._stated_size import as_open
from fleet.distributed.fleet.base.distributed_strategy import TRAINER_OPTIONS


@dataclass(frozen=True)
class Persistable:
    """A variable whose value is in a scope, and that no layer has returned."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    is_parameter: bool
    belong_to_optimizer: bool
    persistable = True

    def get_value(self, scope: Scope | None = None) -> ScopeVariable:
        return (scope or global_scope()).var(self.name)

    def set_value(self, value: Any, scope: Scope | None = None) -> None:
        self.get_value(scope).set(value)


def persistables(program: Program) -> dict[str, Persistable]:
    return {
        name: Persistable(name, tuple(shape), dtype, is_trained, is_state)
        for name, shape, dtype, is_trained, is_state in programs.variables(program)
    }


class Block:
    """A program's variables by their names."""

    idx = 0

    def __init__(self, program: Program) -> None:
        self.program = program

    @property
    def vars(self) -> dict[str, Any]:
        results = {name: self.program.var(name) for name in programs.results(self.program)}
        parameters = {each.name: each for each in self.all_parameters()}
        return persistables(self.program) | results | parameters

    def var(self, name: str) -> Any:
        if name in programs.results(self.program):
            return self.program.var(name)
        return self.vars[name] if self.has_var(name) else self.program.var(name)

    def has_var(self, name: str) -> bool:
        return name in programs.results(self.program) or name in persistables(self.program)

    def create_var(
        self,
        name: str | None = None,
        shape: Sequence[int | None] = (1,),
        dtype: DTypeLike = "float32",
        persistable: bool = False,
        stop_gradient: bool = False,
    ) -> Variable:
        """Zeros, until `assign` or `py_func` gives it a value. An open size is the batch."""
        sizes = [-1 if size is None else size for size in shape] if persistable else as_open(shape)
        if self.program != default_main_program():
            raise ValueError("create_var adds to the default main program; use program_guard")
        if persistable:
            made = tensors.create_variable(sizes, dtype, initializers.Constant(0.0), name)
        else:
            made = layers.fill_constant(sizes, dtype, 0)
        made.stop_gradient = stop_gradient
        return made

    def all_parameters(self) -> list[Any]:
        return list(self.program.all_parameters())

    def iter_parameters(self) -> Iterator[Any]:
        return iter(self.all_parameters())

    def __str__(self) -> str:
        return str(self.program)


def block(program: Program, index: int) -> Block:
    return [Block(program)][index]


def list_vars(program: Program) -> Iterator[Any]:
    return iter(Block(program).vars.values())


def state_dict(
    program: Program, mode: str = "all", scope: Scope | None = None
) -> dict[str, ScopeVariable]:
    """The model's variables, the optimizer's, or both. It leaves out tables."""
    if mode not in ("all", "param", "opt"):
        raise ValueError(f"mode must be 'param', 'opt' or 'all', not {mode!r}")
    scope, state = scope or global_scope(), {}
    for name, each in persistables(program).items():
        if mode not in ("all", "opt" if each.belong_to_optimizer else "param"):
            continue
        if (value := scope.find_var(name)) is not None:
            state[name] = value
        elif not each.belong_to_optimizer and scope.find_table(name) is None:
            raise ValueError(f"'{name}' is not in the scope; run the startup program first")
    return state


def set_state_dict(
    program: Program, state_dict: Mapping[str, Any], scope: Scope | None = None
) -> None:
    """Sets the variables that both have. Nothing is set if one of them has another shape."""
    known, scope = persistables(program), scope or global_scope()
    names = dict(state_dict.get("StructuredToParameterName@@", {}))
    values = {names.get(key, key): each for key, each in state_dict.items() if key[-2:] != "@@"}
    if unused := sorted(values.keys() - known.keys()):
        warnings.warn(f"the program has no variables {unused}, which are skipped", stacklevel=4)
    arrays = {name: np.asarray(values[name]) for name in values.keys() & known.keys()}
    for name, array in arrays.items():
        shape = known[name].shape
        if array.shape != shape and not array.size == np.prod(shape) == 1:
            raise ValueError(f"'{name}' has shape {list(shape)}, not {list(array.shape)}")
    for name, array in arrays.items():
        own = array.astype(known[name].dtype, casting="same_kind")
        scope.var(name).set(own.reshape(known[name].shape))


METHODS: dict[str, Callable[..., Any]] = {
    "block": block,
    "current_block": Block,
    "global_block": Block,
    "list_vars": list_vars,
    "set_state_dict": set_state_dict,
    "state_dict": state_dict,
}
PROPERTIES: dict[str, Callable[[Program], Any]] = {
    "_fleet_opt": lambda _: TRAINER_OPTIONS,
    "blocks": lambda program: [Block(program)],
    "num_blocks": lambda _: 1,
}
_methods.PROPERTIES["lod_level"] = lambda x: int(programs.has_lod(x))


def attribute(program: Program, name: str) -> Any:
    """`Program.__getattr__`."""
    if name in METHODS:
        return partial(METHODS[name], program)
    if name in PROPERTIES:
        return PROPERTIES[name](program)
    raise _missing.attribute_error("Program", name, [*dir(Program), *METHODS, *PROPERTIES])


def declared_before(
    name: str, shape: Sequence[int | None], dtype: DTypeLike, lod_level: int, max_length: int | None
) -> Variable | None:
    """The input of the default main program that has this name, if it was declared so."""
    program = default_main_program()
    if not programs.is_input(program, name):
        return None
    known = program.var(name)
    sizes = [max_length] if max_length else [-1 if size is None else size for size in shape[1:]]
    has_lod = lod_level > 0 and max_length is None
    is_same = list(known.shape[1:]) == sizes and known.dtype == np.dtype(dtype).name
    return known if is_same and programs.has_lod(known) == has_lod else None
