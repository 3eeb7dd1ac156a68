"""Executors, and the scope that they use."""

import contextlib
import sys
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleet import _core, _flags, device
from fleet._core import (
    CPUPlace,
    CUDAPlace,
    Program,
    Scope,
    default_main_program,
    global_scope,
    program_guard,
    programs,
)
from fleet._lod_tensor import LoDTensor, lod_tensor
from fleet.io.generator_loader import with_started_loaders
from fleet.static._compiled import CompiledProgram
from fleet.static._program import persistables

Feed = Mapping[str, Any]

_KEPT_SCOPES = 4
_following: "weakref.WeakSet[Executor]" = weakref.WeakSet()


class Scalar(np.ndarray[Any, Any]):
    """A fetched scalar in Paddle 1's shape [1], which can also be formatted as a number."""

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class FetchHandler:
    """Subclass it to get the scope's values of `var_dict` periodically during a data set's pass."""

    def __init__(self, var_dict: Mapping[str, Any], period_secs: float = 60) -> None:
        self.var_dict, self.period_secs = var_dict, period_secs

    def handler(self, res_dict: dict[str, NDArray[Any] | None]) -> None:
        for key, value in res_dict.items():
            print(f"{key}: {value}")


@contextlib.contextmanager
def _reporting(handler: FetchHandler | None, scope: Scope) -> Iterator[None]:
    if handler is None:
        yield
        return
    done = threading.Event()

    def report() -> None:
        while not done.wait(handler.period_secs):
            found = {key: scope.find_var(x.name) for key, x in handler.var_dict.items()}
            handler.handler({key: None if x is None else np.array(x) for key, x in found.items()})

    thread = threading.Thread(target=report)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _place_of(place: CPUPlace | CUDAPlace | str | None) -> CPUPlace | CUDAPlace:
    if place is None:
        return device.default_place()
    if not isinstance(place, str):
        return place
    kind, _, number = place.partition(":")
    if place != "cpu" and (kind != "gpu" or not (number or "0").isdigit()):
        raise ValueError(f"a place is 'cpu', 'gpu' or like 'gpu:0', not {place!r}")
    return CPUPlace() if place == "cpu" else CUDAPlace(int(number) if number else None)


def _names_of(fetches: Any) -> list[str]:
    if isinstance(fetches, list | tuple):
        return [name for each in fetches for name in _names_of(each)]
    if not isinstance(name := getattr(fetches, "name", fetches), str):
        raise TypeError(f"fetch_list holds Variables or their names, not {fetches!r}")
    return [name]


def _joined(feeds: Sequence[Feed]) -> Feed:
    """One feed of the feeds of several places."""

    def join(parts: list[Any]) -> Any:
        if all(isinstance(part, list | tuple) for part in parts):
            return [sample for part in parts for sample in part]
        if not all(isinstance(part, LoDTensor) and part.lod() for part in parts):
            return np.concatenate(parts)
        lengths = [length for part in parts for length in part.recursive_sequence_lengths()[0]]
        return lod_tensor(np.concatenate(parts), [lengths])

    if not feeds or not all(isinstance(feed, Mapping) for feed in feeds):
        raise TypeError("a feed is a dict, or a list with a dict for each place")
    if len(feeds) == 1:
        return feeds[0]
    return {name: join([feed[name] for feed in feeds]) for name in feeds[0]}


def _padded_names(program: Program, name: str) -> list[str]:
    """The names of a LoD variable's padded lists and of their lengths."""
    names = [f"{name}@LISTS", f"{name}@LIST_LENGTHS"]
    if names[0] not in programs.results(program):
        with program_guard(program, Program()):
            programs.name_lists(program.var(name), names[0], names[1])
    return names


class Executor(_core.Executor):
    """Runs programs in `scope`, or else in whichever scope is the global one."""

    def __init__(
        self,
        place: CPUPlace | CUDAPlace | str | None = None,
        *,
        scope: Scope | None = None,
        allow_tf32: bool = False,
        check_nan_inf: bool | None = None,
        dump_ir: str | PathLike[str] | None = None,
        profile: str | PathLike[str] | None = None,
    ) -> None:
        self.place = _place_of(place)
        super().__init__(
            self.place,
            scope=scope,
            allow_tf32=allow_tf32,
            check_nan_inf=_flags.checks_nan_inf() if check_nan_inf is None else check_nan_inf,
            dump_ir=dump_ir,
            profile=profile,
        )
        self._scope = scope or global_scope()
        # Each scope has its own compiled programs. The scope that was used last comes last.
        self._by_scope: list[tuple[Scope, _core.Executor]] = []
        self._is_closed = False
        self._in(self._scope)
        if scope is None:
            _following.add(self)

    def _in(self, scope: Scope | None) -> Any:
        """The native executor for `scope`, whose private methods are not in the stubs."""
        if self._is_closed:
            raise RuntimeError("this executor has been closed")
        if scope is None:
            return self
        known = next((own for each, own in self._by_scope if each == scope), None)
        executor = known or programs.in_scope(self, scope)
        others = [entry for entry in self._by_scope if entry[0] != scope]
        self._by_scope = [*others[1 - _KEPT_SCOPES :], (scope, executor)]
        return executor

    def _move_to(self, scope: Scope) -> None:
        self._in(self._scope)
        programs.become(self, self._in(scope))
        self._scope = scope

    def close(self) -> None:
        """The executor runs nothing more."""
        self._is_closed, self._by_scope = True, []
        _following.discard(self)

    def run(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Feed | Sequence[Feed] | None = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        use_prune: bool = False,
    ) -> list[Any]:
        """Takes a step. A parameter or another variable of the scope is fetched after the step.

        The program is always compiled only once. With `use_prune`, it must not be minimized.
        """
        executor, program = self._in(scope), program or default_main_program()
        source = program._program if isinstance(program, CompiledProgram) else program
        if not isinstance(source, Program):
            raise TypeError(f"program must be a Program or a CompiledProgram, not {program!r}")
        if use_prune and any(each.belong_to_optimizer for each in persistables(source).values()):
            raise ValueError("use_prune cannot leave an update out; run clone(for_test=True)")
        feed = with_started_loaders(source, feed)
        if feed is not None and not isinstance(feed, Mapping):
            feed = _joined(feed)
        names = [] if fetch_list is None else _names_of(fetch_list)
        kinds = [programs.fetch_kind(source, name) for name in names]
        computed: list[str] = []
        for name, kind in zip(names, kinds, strict=True):
            if kind != "stored":
                computed += _padded_names(source, name) if kind == "lists" else [name]
        target = program._compiled if isinstance(program, CompiledProgram) else program
        arrays = iter(executor._run(target, dict(feed or {}), computed))
        results = [
            np.array((scope or self._scope).var(name)) if kind == "stored" else _take(arrays, kind)
            for name, kind in zip(names, kinds, strict=True)
        ]
        if return_numpy:
            return [np.asarray(x) if isinstance(x, LoDTensor) else x for x in results]
        return [x if isinstance(x, LoDTensor) else lod_tensor(x) for x in results]

    def _pass(self, trains: bool, given: dict[str, Any]) -> int:
        program, scope, fetches = given["program"], given["scope"], given["fetch_list"]
        executor = self._in(scope)
        if given["dataset"] is not None and sys.modules.get("paddle") is sys.modules["fleet"]:
            given["dataset"].set_shared_files(True)  # An unedited script cannot ask for it.
        run = executor._train_from_dataset if trains else executor._infer_from_dataset
        with _reporting(given["fetch_handler"], scope or self._scope):
            rows: int = run(
                program._program if isinstance(program, CompiledProgram) else program,
                given["dataset"],
                debug=bool(given["debug"]),
                fetch_list=None if fetches is None else _names_of(fetches),
                **{key: given[key] for key in ("thread", "fetch_info", "print_period")},
                **{key: given.get(key) for key in ("loop", "test_dataset")},
            )
        return rows

    def train_from_dataset(
        self,
        program: Program | CompiledProgram | None = None,
        dataset: _core.DatasetBase | None = None,
        scope: Scope | None = None,
        thread: int = 0,
        debug: bool | None = False,
        fetch_list: Any = None,
        fetch_info: Sequence[str] | None = None,
        print_period: int = 100,
        fetch_handler: FetchHandler | None = None,
        *,
        loop: _core.TrainingLoop | None = None,
        test_dataset: _core.DatasetBase | None = None,
    ) -> int:
        """Takes a step for each batch of the data set, and returns this trainer's rows."""
        return self._pass(True, locals())

    def infer_from_dataset(
        self,
        program: Program | CompiledProgram | None = None,
        dataset: _core.DatasetBase | None = None,
        scope: Scope | None = None,
        thread: int = 0,
        debug: bool | None = False,
        fetch_list: Any = None,
        fetch_info: Sequence[str] | None = None,
        print_period: int = 100,
        fetch_handler: FetchHandler | None = None,
    ) -> int:
        """Runs the forward pass in test mode on each batch."""
        return self._pass(False, locals())


def _take(arrays: Iterator[NDArray[Any]], kind: str) -> NDArray[Any] | LoDTensor:
    array = next(arrays)
    if kind != "lists":
        return array.reshape(1).view(Scalar) if kind == "vector" else array
    lengths = next(arrays)
    return lod_tensor(array[np.arange(array.shape[1]) < lengths[:, None]], [lengths.tolist()])


def _switch_scope(scope: Scope) -> None:
    programs.set_global_scope(scope)
    for executor in list(_following):
        executor._move_to(scope)


@contextlib.contextmanager
def scope_guard(scope: Scope) -> Iterator[None]:
    """Makes `scope` the global scope of the process, also for the executors that exist."""
    before = global_scope()
    _switch_scope(scope)
    try:
        yield
    finally:
        _switch_scope(before)
