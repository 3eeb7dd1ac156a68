"""Data sets, samplers and loaders."""

import numpy as np
from case_registry import case


def squares(paddle, count):
    class Squares(paddle.io.Dataset):
        def __getitem__(self, index):
            return np.full(2, index * index, "float32"), index

        def __len__(self):
            return count

    return Squares()


def stream(paddle, start, stop):
    """Each worker has every n-th sample."""

    class Stream(paddle.io.IterableDataset):
        def __iter__(self):
            info = paddle.io.get_worker_info()
            first, step = (info.id, info.num_workers) if info else (0, 1)
            for index in range(start + first, stop, step):
                yield [np.array([index]), np.array([step], "int32")]

    return Stream()


def samples(dataset):
    return [dataset[index] for index in range(len(dataset))]


def each(iterable):
    """`list` would ask for a length."""
    return [item for item in iterable]  # noqa: C416


@case("paddle.io.Dataset IterableDataset ChainDataset ComposeDataset ConcatDataset Subset")
def datasets(paddle, t):
    io, three, four = paddle.io, squares(paddle, 3), squares(paddle, 4)
    joined = io.ConcatDataset([three, four])
    return [
        each(io.ChainDataset([stream(paddle, 0, 2), stream(paddle, 5, 7)])),
        samples(io.ComposeDataset([three, io.Subset(four, [3, 0, 2])])),
        [samples(joined), joined[-1], joined[-5], joined.cumulative_sizes],
    ]


@case("paddle.io.TensorDataset random_split SubsetRandomSampler")
def random_parts(paddle, t):
    arrays = [np.arange(6, dtype="float32").reshape(3, 2), np.arange(3)]
    with t.eager_in_paddle():
        rows = paddle.io.TensorDataset(arrays if t.on_fleet else [*map(paddle.to_tensor, arrays)])
        parts = paddle.io.random_split(squares(paddle, 40), [25, 15])
        split = [sample[1] for part in parts for sample in samples(part)]
        sampler = paddle.io.SubsetRandomSampler(list(range(10, 70, 2)))
        order = [int(index) for index in sampler]
        return [
            [[np.array(field) for field in sample] for sample in samples(rows)],
            [[len(part) for part in parts], sorted(split), split == sorted(split)],
            [len(sampler), sorted(order), order == sorted(order)],
        ]


@case("paddle.io.Sampler SequenceSampler RandomSampler WeightedRandomSampler BatchSampler")
def samplers(paddle, t):
    io, seven = paddle.io, squares(paddle, 7)

    class Backwards(io.Sampler):
        def __iter__(self):
            return reversed(range(len(self)))

        def __len__(self):
            return len(self.data_source)

    weights = np.array([0.1, 0.0, 3.0, 1.0, 2.0])
    made = [
        io.SequenceSampler(seven),
        io.RandomSampler(seven),
        io.RandomSampler(seven, True, 10),
        io.RandomSampler(seven, generator=iter([4, 2, 6])),
        io.WeightedRandomSampler(weights, 12),
        io.WeightedRandomSampler(weights, 3, False),
        io.BatchSampler(seven, batch_size=3, shuffle=True),
        io.BatchSampler(sampler=Backwards(seven), batch_size=3, drop_last=True),
    ]
    return [[len(sampler), list(sampler)] for sampler in made]


@case("paddle.io.DistributedBatchSampler")
def shares_of_replicas(paddle, t):
    results = [list(paddle.io.DistributedBatchSampler(squares(paddle, 5), 2))]
    for count, shuffle, drop_last in ((17, False, False), (17, True, True), (1, True, False)):
        for rank in range(3):
            dataset = squares(paddle, count)
            sampler = paddle.io.DistributedBatchSampler(dataset, 4, 3, rank, shuffle, drop_last)
            results.append([len(sampler), list(sampler), list(sampler)])
            sampler.set_epoch(7)
            results.append(list(sampler))
    return results


@case("paddle.io.DataLoader")
def loaders(paddle, t):
    load, five, place = paddle.io.DataLoader, squares(paddle, 5), paddle.CPUPlace()
    inputs = [paddle.static.data("x", [None, 2]), paddle.static.data("y", [None], "int64")]
    nested = [{"a": [np.ones(2, "int32") * k, 0.5 * k], "b": f"name {k}"} for k in range(3)]
    made = [
        load(five, batch_size=2, shuffle=True),
        load(five, inputs, place, False, batch_size=2, drop_last=True),
        load(five, batch_sampler=paddle.io.BatchSampler(five, batch_size=3), num_workers=2),
        load(five, batch_size=3, collate_fn=lambda batch: (sum(x for x, _ in batch), len(batch))),
        load([(np.ones((2, 2), "float32"), np.arange(2))], batch_size=None),
        load(nested, batch_size=2, use_buffer_reader=False),
    ]
    return [[len(loader), each(loader())] for loader in made]


@case("paddle.io.get_worker_info")
def workers(paddle, t):
    return [
        each(paddle.io.DataLoader(stream(paddle, 0, 9), batch_size=2, **options))
        for options in ({}, {"num_workers": 2}, {"num_workers": 2, "drop_last": True})
    ]


@case("paddle.io.DataLoader")
def loaders_feed_programs(paddle, t):
    static, place, five = paddle.static, paddle.CPUPlace(), squares(paddle, 5)
    inputs = [static.data("x", [None, 2]), static.data("y", [None, 1], "int64")]
    total = inputs[0] + inputs[1].astype("float32")
    executor = t.start()
    make = (paddle.io if t.on_fleet else paddle.base.reader).DataLoader.from_generator
    rows = [(x, np.array([y])) for x, y in samples(five)]
    pairs = paddle.batch(lambda: rows, 2)
    loaders = [
        paddle.io.DataLoader(rows, inputs, place, return_list=False, batch_size=3),
        make(inputs, 2).set_sample_generator(lambda: samples(five), 2, False, place),
        make(inputs, 2).set_sample_list_generator(pairs, place),
        make(inputs, 2).set_batch_generator(paddle.io.DataLoader(rows, batch_size=4), place),
    ]
    results = [executor.run(feed=feed, fetch_list=[total]) for own in loaders for feed in own()]
    results += each(make(inputs, 2, return_list=True).set_sample_list_generator(pairs, place))
    with static.program_guard(program := static.Program()):
        x = static.data("x", [None, 2])
        started = make([x], 2, iterable=False).set_sample_generator(
            lambda: (r[:1] for r in rows), 2
        )
        doubled = x * 2
    for _ in range(2):
        started.start()
        try:
            while True:
                results += executor.run(program, fetch_list=[doubled])
        except paddle.framework.core.EOFException:
            started.reset()
    return results
