from collections.abc import Sequence

from fleet.distributed.fleet.base.role_maker import (
    PaddleCloudRoleMaker,
    Role,
    RoleMakerBase,
    UserDefinedRoleMaker,
)

GeneralRoleMaker = PaddleCloudRoleMaker


class UserDefinedCollectiveRoleMaker(UserDefinedRoleMaker):
    def __init__(self, current_id: int = 0, worker_endpoints: Sequence[str] | None = None) -> None:
        super().__init__(current_id=current_id, worker_endpoints=worker_endpoints)
