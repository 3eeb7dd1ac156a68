from fleet._core import TextFormat
from fleet.distributed import fleet
from fleet.distributed.fleet.base.topology import ParallelMode
from fleet.distributed.fleet.dataset import InMemoryDataset, QueueDataset
from fleet.distributed.parallel import (
    ParallelEnv,
    barrier,
    get_rank,
    get_world_size,
    is_available,
)
