"""A program for several devices."""

from collections.abc import Sequence

from fleet import _core
from fleet._core import CPUPlace, CUDAPlace, Program
from fleet._core.strategies import BuildStrategy


def _check(build_strategy: BuildStrategy | None) -> None:
    if not isinstance(build_strategy, BuildStrategy | None):
        raise TypeError(f"build_strategy must be a BuildStrategy, not {build_strategy!r}")


class CompiledProgram:
    """The compiler makes the choices of both strategies itself, and the result is the same."""

    def __init__(
        self, program_or_graph: Program, build_strategy: BuildStrategy | None = None
    ) -> None:
        if not isinstance(program_or_graph, Program):
            raise TypeError(f"a CompiledProgram is made of a Program, not {program_or_graph!r}")
        _check(build_strategy)
        self._program, self._compiled = program_or_graph, _core.CompiledProgram(program_or_graph)

    def with_data_parallel(
        self,
        loss_name: str | None = None,
        build_strategy: BuildStrategy | None = None,
        exec_strategy: object = None,
        share_vars_from: "CompiledProgram | None" = None,
        places: int | Sequence[CPUPlace | CUDAPlace] | None = None,
    ) -> "CompiledProgram":
        """Shares each batch among the places, by default all. All programs share the scope.

        A program for testing, which has `share_vars_from` and no loss, stays on one device.
        """
        _check(build_strategy)
        if loss_name is not None:
            self._program.var(loss_name)
        if loss_name is not None or share_vars_from is None:
            count = len(places) if isinstance(places, Sequence) else places or 0
            self._compiled = self._compiled.on_places(count)
        return self
