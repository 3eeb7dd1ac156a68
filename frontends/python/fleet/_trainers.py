"""FleetX's trainers, whose `exe` is an executor like any other."""

from functools import cached_property

from fleet._core import CPUPlace, Executor, applications, programs
from fleet.static._executor import Executor as ScriptExecutor


def _for_scripts(native: Executor, place: CPUPlace | None) -> ScriptExecutor:
    executor = ScriptExecutor(place)
    programs.become(executor, native)
    executor._by_scope.clear()
    return executor


class CPUTrainer(applications.CPUTrainer):
    @cached_property
    def exe(self) -> ScriptExecutor:
        return _for_scripts(super().exe, CPUPlace())


class MultiGPUTrainer(applications.MultiGPUTrainer):
    @cached_property
    def exe(self) -> ScriptExecutor:
        return _for_scripts(super().exe, None)
