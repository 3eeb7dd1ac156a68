"""Which process of which job this is."""

from collections.abc import Sequence
from typing import Any

from fleet import _missing
from fleet._core import job as _job
from fleet._core.job import Role, RoleMakerBase

# These tell Gloo where to meet. Fleet's processes meet at the job's control service.
_GLOO_OPTIONS = {
    "init_gloo",
    "path",
    "http_ip_port",
    "hdfs_name",
    "hdfs_ugi",
    "init_timeout_seconds",
    "run_timeout_seconds",
}


def _require_gloo_options(kind: str, options: dict[str, Any]) -> None:
    for name in sorted(options.keys() - _GLOO_OPTIONS):
        raise TypeError(f"{kind} has no option '{name}'")


def _generate_role(self: RoleMakerBase) -> None:
    """The constructor has already read the role."""


def _without_underscore(self: RoleMakerBase, name: str) -> Any:
    """Paddle 2 has the role maker's methods with an underscore, and scripts call them so."""
    if name.startswith("_") and hasattr(type(self), name[1:]):
        return getattr(self, name[1:])
    raise _missing.attribute_error(type(self).__name__, name, dir(self))


class PaddleCloudRoleMaker(_job.PaddleCloudRoleMaker):
    """Reads the role from the environment, which by default also gives the mode."""

    generate_role = _generate_role
    __getattr__ = _without_underscore

    def __init__(self, is_collective: bool | None = None, **kwargs: Any) -> None:
        _require_gloo_options("PaddleCloudRoleMaker", kwargs)
        if is_collective is None:
            super().__init__()
        else:
            super().__init__(is_collective)
        self._is_collective = bool(is_collective)


class UserDefinedRoleMaker(_job.UserDefinedRoleMaker):
    generate_role = _generate_role
    __getattr__ = _without_underscore

    def __init__(
        self,
        is_collective: bool = False,
        init_gloo: bool = False,
        *,
        current_id: int = 0,
        role: Role | int = Role.WORKER,
        worker_num: int = 0,
        server_endpoints: Sequence[str] | None = None,
        worker_endpoints: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        _require_gloo_options("UserDefinedRoleMaker", kwargs)
        if is_collective and server_endpoints:
            raise ValueError("is_collective contradicts server_endpoints")
        super().__init__(
            current_id=current_id,
            role=Role(role),
            worker_num=worker_num,
            server_endpoints=server_endpoints or (),
            worker_endpoints=worker_endpoints or (),
        )
