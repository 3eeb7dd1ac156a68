"""Writes the batches that a workload's peers train on: those that fleet-train begins with.

Fleet's fake data are the bits of C++'s std::mt19937_64, so they can be drawn again here. Its fake
ids would touch only two rows of ctr's table, so ctr gets a file of rows, which Fleet reads too.
"""

import argparse
import math
from pathlib import Path
from typing import Any

import criteo
import numpy as np
from numpy.typing import NDArray
from workloads import BATCHES_FILE, ROWS_FILE, SEED, WORKLOADS, Workload

BATCHES = 8
CTR_BATCHES = 32
VOCABULARIES = {"stacked_dynamic_lstm": 5147, "gpt2": 50_257, "gpt2-1024": 50_257, "bert": 30_522}
# As in runtime/data/batches/fake_dataset.cpp and fake_reader.cpp.
POOL, POOL_IF_LARGE, LARGE_BYTES = 251, 17, 32 << 10
SEED_STRIDE = 1_000_003
MASKED_EVERY = 7

Arrays = dict[str, NDArray[Any]]


def mt19937_64(seed: int, count: int) -> NDArray[np.uint64]:
    """The engine's first numbers. NumPy has only the 32-bit one."""
    size, half, low = 312, 156, np.uint64(2**31 - 1)
    words = np.empty(size + count + half, np.uint64)
    for place in range(size):
        words[place] = seed
        seed = (6364136223846793005 * (seed ^ seed >> 62) + place + 1) % 2**64
    for at in range(0, count, half):
        joined = words[at : at + half] & ~low | words[at + 1 : at + half + 1] & low
        twisted = joined >> 1 ^ (joined & 1) * 0xB5026F5AA96619E9
        words[at + size : at + size + half] = words[at + half : at + size] ^ twisted
    x: NDArray[Any] = words[size : size + count]
    x = x ^ x >> 29 & 0x5555555555555555
    x = x ^ x << 17 & 0x71D67FFFEDA60000
    x = x ^ x << 37 & 0xFFF7EEE000000000
    return np.asarray(x ^ x >> 43)


def pooled(shapes: dict[str, tuple[int, ...]], samples: int) -> Arrays:
    """Samples of a model's inputs, in their order: pixels in [-1, 1), and integers in {0, 1}."""
    sizes = {name: math.prod(shape) for name, shape in shapes.items()}
    sample_bytes = sum(size * (4 if name == "pixel" else 8) for name, size in sizes.items())
    pool = POOL_IF_LARGE if sample_bytes > LARGE_BYTES else POOL
    bits = mt19937_64(SEED, pool * sum(sizes.values()))
    arrays: Arrays = {}
    for name, shape in shapes.items():
        own, bits = np.split(bits, [pool * sizes[name]])
        if name == "pixel":
            values = (own >> 40).astype(np.float32) * np.float32(2**-23) - 1
        else:
            values = (own >> 63).astype(np.int64)
        arrays[name] = values.reshape(pool, *shape)[np.arange(samples) % pool]
    return arrays


def tokens(lengths: dict[str, int], vocabulary: int, samples: int) -> Arrays:
    """Sequences of ids. Each sample has an engine of its own."""
    count = sum(lengths.values())
    bits = np.stack([mt19937_64(SEED * SEED_STRIDE + sample, count) for sample in range(samples)])
    parts = np.split((bits % vocabulary).astype(np.int64), np.cumsum([*lengths.values()])[:-1], 1)
    return dict(zip(lengths, parts, strict=True))


def fake(name: str, workload: Workload) -> Arrays:
    samples = BATCHES * workload.batch_size
    if workload.image:
        return pooled({"pixel": workload.image, "label": ()}, samples)
    assert workload.seq_len
    length, vocabulary = workload.seq_len, VOCABULARIES[name]
    if name == "stacked_dynamic_lstm":
        labels = pooled({"words": (length,), "label": ()}, samples)
        return labels | tokens({"words": length}, vocabulary, samples)
    if name != "bert":
        return tokens({"ids": length, "next_ids": length}, vocabulary, samples)
    places = np.arange(0, length, MASKED_EVERY)
    shapes: dict[str, tuple[int, ...]] = {"ids": (length,), "segments": (length,)}
    shapes |= {"masked_rows": places.shape, "masked_ids": places.shape, "is_random": ()}
    arrays = pooled(shapes, samples)
    # The peers count the masked places through the whole batch.
    arrays["masked_rows"] = np.arange(samples)[:, None] % workload.batch_size * length + places
    return arrays | tokens({"ids": length, "masked_ids": len(places)}, vocabulary, samples)


def mix(z: NDArray[Any]) -> NDArray[Any]:
    """SplitMix64's finalizer, with which Fleet hashes Criteo's categories."""
    z = (z ^ z >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray(z ^ z >> 31)


def clicks(samples: int, path: Path) -> Arrays:
    """Writes rows of Criteo's, whose categories follow Zipf's law, and returns them parsed."""
    random = np.random.default_rng(SEED)
    labels = (random.random(samples) < 0.25).astype(np.int64)
    counts = random.geometric(0.2, (samples, criteo.INTEGERS)) - 1
    categories = random.zipf(1.2, (samples, criteo.CATEGORIES)) % 2**32
    fields = ["%d"] * (1 + criteo.INTEGERS) + ["%08x"] * criteo.CATEGORIES
    np.savetxt(path, np.column_stack([labels, counts, categories]), fields, "\t")
    keys = mix(np.arange(1, 2 * criteo.CATEGORIES, 2, dtype=np.uint64))
    ids = mix(keys ^ categories.astype(np.uint64)) % criteo.TABLE_ROWS
    dense = np.log1p(counts).astype(np.float32)
    return {"dense": dense, "ids": ids.astype(np.int64), "label": labels}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=WORKLOADS)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    workload = WORKLOADS[args.model]
    args.folder.mkdir(parents=True, exist_ok=True)
    if workload.model == "ctr":
        arrays = clicks(CTR_BATCHES * workload.batch_size, args.folder / ROWS_FILE)
    else:
        arrays = fake(args.model, workload)
    batches: dict[str, Any] = {
        name: x.reshape(-1, workload.batch_size, *x.shape[1:]) for name, x in arrays.items()
    }
    np.savez(args.folder / BATCHES_FILE, **batches)


if __name__ == "__main__":
    main()
