"""Writes small files in the formats of the public data sets, as Paddle's cache folder holds them.

The labels follow from the inputs, so a model can learn them. `count` is the number of samples.
"""

import gzip
import io
import pickle
import struct
import tarfile
import zipfile
import zlib

import numpy as np
from PIL import Image

WORDS = [first + second for first in ("ba", "Do", "ki", "mu") for second in ("l", "m", "n", "r")]


def write_tar(path, files):
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def text(lines):
    return "".join(line + "\n" for line in lines).encode("latin-1")


def pictures(rng, count, size, classes):
    labels = rng.randint(classes, size=count)
    patterns = np.random.RandomState(0).randint(200, size=(classes, size))
    return (patterns[labels] + rng.randint(56, size=(count, size))).astype("uint8"), labels


def uci_housing(folder, rng, count):
    features = rng.uniform(0, 10, (count, 13))
    prices = features @ np.linspace(-0.5, 1, 13) + 5
    np.savetxt(folder / "housing.data", np.column_stack([features, prices]), "%8.4f")


def mnist(folder, rng, count):
    for split in ("train", "t10k"):
        pixels, labels = pictures(rng, count, 784, 10)
        images = struct.pack(">4I", 0x803, count, 28, 28) + pixels.tobytes()
        (folder / f"{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images, 1))
        digits = struct.pack(">2I", 0x801, count) + labels.astype("uint8").tobytes()
        (folder / f"{split}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(digits))


def cifar(folder, rng, count):
    for classes, key, names in (
        (10, b"labels", ["data_batch_2", "test_batch", "data_batch_1"]),
        (100, b"fine_labels", ["train", "test"]),
    ):
        files = {}
        for name in names:
            pixels, labels = pictures(rng, count, 3072, classes)
            data = pickle.dumps({b"data": pixels, key: labels.tolist()}, protocol=3)
            files[f"cifar-{classes}/{name}"] = data.replace(b"numpy._core.", b"numpy.core.")
        write_tar(folder / f"cifar-{classes}-python.tar.gz", files)


def imdb(folder, rng, count):
    files = {"aclImdb/train/unsup/0_0.txt": b"never read"}
    for split in ("test", "train"):
        for index in range(count):
            verdict, words = ("pos", WORDS[:10]) if index % 2 else ("neg", WORDS[6:])
            review = " ".join(rng.choice(words, rng.randint(5, 60)))
            files[f"aclImdb/{split}/{verdict}/{index}_5.txt"] = text([f"{review}, it's w{index}!"])
    write_tar(folder / "imdb%2FaclImdb_v1.tar.gz", files)


def imikolov(folder, rng, count):
    words, files = [*WORDS, "<unk>", "among", "a", "group", "of", "workers"], {}
    for split in ("train", "valid"):
        runs = [rng.randint(len(words)) + np.arange(rng.randint(1, 12)) for _ in range(count)]
        lines = [" " + " ".join(np.take(words, run, mode="wrap")) + " " for run in runs]
        files[f"./simple-examples/data/ptb.{split}.txt"] = text(lines)
    write_tar(folder / "imikolov%2Fsimple-examples.tgz", files)


def movielens(folder, rng, count, users=5, movies=6):
    ages, kinds = [1, 18, 25, 35, 45, 50, 56], [f"Kind{k}" for k in range(min(movies, 18))]

    def movie(k):
        title = " ".join([*rng.choice(WORDS, k % 4), f"Été{k}", f"N{k}"])
        return f"{k}::{title} (19{k % 90 + 10})::{'|'.join(np.roll(kinds, k)[: k % 3 + 1])}"

    pairs = zip(
        rng.randint(users, size=count) + 1, rng.randint(movies, size=count) + 1, strict=True
    )
    tables = {
        "users": [f"{k}::{'MF'[k % 2]}::{ages[k % 7]}::{k % 21}::1" for k in range(1, users + 1)],
        "movies": [movie(k) for k in range(1, movies + 1)],
        "ratings": [
            f"{user}::{film}::{user % 3 + film % 3 + 1}::978300760" for user, film in pairs
        ],
    }
    with zipfile.ZipFile(folder / "movielens%2Fml-1m.zip", "w") as archive:
        for name, lines in tables.items():
            archive.writestr(f"ml-1m/{name}.dat", text(lines))


def conll05st(folder, rng, count):
    sentence = [
        "-\t(A0*\t*",
        "-\t*\t(A0*",
        "-\t*)\t*)",
        "go\t(V*)\t*",
        "-\t(A0*)\t*",
        "be\t*\t(V*)",
    ]
    words = [word for _ in range(count) for word in (*rng.choice(WORDS, len(sentence)), "")]
    files = {
        f"conll05st-release/test.wsj/{kind}/test.wsj.{kind}.gz": gzip.compress(text(lines))
        for kind, lines in (("words", words), ("props", [*sentence, ""] * count))
    }
    write_tar(folder / "conll05st-tests.tar.gz", files)
    known = ["<unk>", "bos", "eos", *WORDS[2:]]
    for name, lines in {
        "word": known,
        "verb": ["be", "go"],
        "target": ["B-A0", "B-V", "O"],
    }.items():
        (folder / f"conll05st%2F{name}Dict.txt").write_bytes(text(lines))
    vectors = rng.uniform(-1, 1, (len(known), 32)).astype("float32")
    (folder / "conll05st%2Femb").write_bytes(bytes(16) + vectors.tobytes())


def write_mat(path, **vectors):
    """As MATLAB stores whole doubles: compressed, and here as 16-bit integers."""

    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    content = b"MATLAB 5.0 MAT-file".ljust(124) + b"\x00\x01IM"
    for name, values in vectors.items():
        head = element(6, struct.pack("<II", 6, 0)) + element(5, struct.pack("<ii", 1, len(values)))
        body = element(1, name.encode()) + element(4, np.array(values, "<u2").tobytes())
        packed = zlib.compress(element(14, head + body))
        content += struct.pack("<II", 15, len(packed)) + packed
    path.write_bytes(content)


def flowers(folder, rng, count):
    """Photo k has the colour (2 * class, 100, 200), with classes from 1."""
    labels, numbers, files = rng.randint(1, 103, size=count + 4), range(1, count + 5), {}
    for number, label in zip(numbers, labels.tolist(), strict=True):
        photo = io.BytesIO()
        Image.new("RGB", (48, 40), (2 * label, 100, 200)).save(photo, "JPEG")
        files[f"jpg/image_{number:05}.jpg"] = photo.getvalue()
    write_tar(folder / "102flowers.tgz", files)
    write_mat(folder / "imagelabels.mat", labels=labels)
    write_mat(folder / "setid.mat", trnid=numbers[:2], valid=numbers[2:4], tstid=numbers[4:])


def write(root, name, count, **sizes):
    (root / name).mkdir(parents=True, exist_ok=True)
    globals()[name.removeprefix("fashion-")](
        root / name, np.random.RandomState(len(name)), count, **sizes
    )
