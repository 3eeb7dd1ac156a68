from typing import Any

from fleet.static import (
    BuildStrategy,
    CompiledProgram,
    CPUPlace,
    CUDAPlace,
    Executor,
    Program,
    Scope,
    cpu_places,
    cuda_places,
    default_main_program,
)


class ParallelExecutor:
    """An executor with a program for all places. The job decides the number of trainers."""

    def __init__(
        self,
        use_cuda: bool,
        loss_name: str | None = None,
        main_program: Program | None = None,
        share_vars_from: "ParallelExecutor | None" = None,
        exec_strategy: object = None,
        build_strategy: BuildStrategy | None = None,
        num_trainers: int = 1,
        trainer_id: int = 0,
        scope: Scope | None = None,
    ) -> None:
        places: list[Any] = cuda_places() if use_cuda else cpu_places()
        self._program = CompiledProgram(main_program or default_main_program(), build_strategy)
        if loss_name is not None:
            self._program.with_data_parallel(loss_name, None, exec_strategy, places=places)
        if scope is None and share_vars_from is not None:
            scope = share_vars_from._executor._scope
        self._executor: Executor = Executor(CUDAPlace() if use_cuda else CPUPlace(), scope=scope)
        self.device_count = len(places)

    def run(
        self, fetch_list: Any, feed: Any = None, feed_dict: Any = None, return_numpy: bool = True
    ) -> list[Any]:
        feed = feed_dict if feed is None else feed
        return self._executor.run(self._program, feed, fetch_list, return_numpy=return_numpy)
