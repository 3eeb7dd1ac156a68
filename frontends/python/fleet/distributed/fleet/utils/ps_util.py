"""Inference on a trainer whose tables are on servers."""

import sys
from os import PathLike
from typing import TYPE_CHECKING

import fleet
from fleet._core import Program, Variable, default_main_program, default_startup_program
from fleet._core import job as _job
from fleet.distributed.fleet import _calls

if TYPE_CHECKING:
    from fleet.static import Executor


class DistributedInfer:
    """Keeps a copy of the program as it is now, so make it before `minimize`."""

    def __init__(
        self, main_program: Program | None = None, startup_program: Program | None = None
    ) -> None:
        self.origin_main_program = (main_program or default_main_program()).clone()
        self.origin_startup_program = startup_program or default_startup_program()

    def init_distributed_infer_env(
        self,
        exe: "Executor",
        loss: Variable,
        role_maker: _job.RoleMakerBase | None = None,
        dirname: str | PathLike[str] | None = None,
    ) -> None:
        """Unless the process has a job, starts one that serves the model saved in `dirname`.

        A server serves until the trainers have left, and then exits.
        """
        if _job.has_job():
            return
        _calls.init(role_maker)
        # The update is what puts the parameters on the servers. It never runs.
        optimizer = _calls.distributed_optimizer(fleet.optimizer.SGD(0.0))
        optimizer.minimize(loss, self.origin_startup_program)
        if _job.is_server():
            _job.init_server()
            _job.run_server()
            sys.exit(0)
        exe.run(self.origin_startup_program)
        _job.init_worker()
        if dirname is not None:
            _calls.load_inference_model(dirname)

    def get_dist_infer_program(self) -> Program:
        """Any program that a trainer runs looks its rows up on the servers."""
        return self.origin_main_program
