from fleet.distributed import InMemoryDataset, QueueDataset


class DatasetFactory:
    def create_dataset(
        self, datafeed_class: str = "QueueDataset"
    ) -> QueueDataset | InMemoryDataset:
        if datafeed_class not in ("QueueDataset", "InMemoryDataset"):
            raise ValueError(f"there is no data set '{datafeed_class}'")
        return QueueDataset() if datafeed_class == "QueueDataset" else InMemoryDataset()
