"""Data sets, samplers, and the loader that makes batches of NumPy arrays from them."""

from fleet.io.dataloader.batch_sampler import BatchSampler, DistributedBatchSampler
from fleet.io.dataloader.dataset import (
    ChainDataset,
    ComposeDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    random_split,
)
from fleet.io.dataloader.sampler import (
    RandomSampler,
    Sampler,
    SequenceSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
from fleet.io.dataloader.worker import get_worker_info
from fleet.io.reader import DataLoader
