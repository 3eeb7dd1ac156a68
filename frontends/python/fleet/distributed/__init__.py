from fleet._core import InMemoryDataset, QueueDataset, TextFormat
from fleet._core.job import worker_index as get_rank
from fleet._core.job import worker_num as get_world_size
from fleet.distributed import fleet
