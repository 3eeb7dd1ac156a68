from fleet._core import InMemoryDataset, QueueDataset, TextFormat
from fleet.distributed import fleet, role_maker
