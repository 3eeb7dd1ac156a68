"""What readers, data sets and transforms do where there is no recording of Paddle to compare."""

import gzip
import pickle
import tarfile
import zipfile
from pathlib import Path

import dataset_files
import numpy as np
import pytest

import fleet
from fleet import dataset, reader, vision
from fleet.vision import transforms


@pytest.fixture(autouse=True)
def cache(monkeypatch):
    monkeypatch.setattr(dataset.common, "DATA_HOME", "cache")
    return Path("cache")


def test_a_missing_file_is_named_with_its_place():
    with pytest.raises(FileNotFoundError, match=r"save http\S+ as cache/uci_housing/housing\.data"):
        dataset.uci_housing.train()
    with pytest.raises(FileNotFoundError, match=r"fashion_mnist/t10k\S+ as cache/fashion-mnist/"):
        vision.datasets.FashionMNIST(mode="test")


READERS = {
    "uci_housing": dataset.uci_housing.train,
    "mnist": dataset.mnist.train,
    "cifar": dataset.cifar.train10,
    "imdb": lambda: dataset.imdb.train({b"bal": 0, "<unk>": 1}),
    "imikolov": lambda: dataset.imikolov.train({b"bal": 0, "<unk>": 1}, 2),
    "movielens": dataset.movielens.train,
    "conll05st": dataset.conll05.test,
    "flowers": lambda: dataset.flowers.train(tuple, use_xmap=False),
}


def samples_of(name):
    dataset.movielens._catalogue_at.cache_clear()
    return list(READERS[name]()())


def as_windows_saves(name, data):
    is_text = name.endswith((".txt", ".dat", ".data"))
    return b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n") + b" \r\n\r\n" if is_text else data


def resave(file, change):
    """Changes a file, or packs an archive again as macOS does, with each of its files changed."""
    if file.name.endswith((".tgz", ".tar.gz")):
        with tarfile.open(file) as archive:
            files = {Path(each.name): archive.extractfile(each).read() for each in archive}
        own = {f"./{name}": change(name.name, data) for name, data in files.items()}
        notes = {f"./{name.parent}/._{name.name}": b"\0\5\26\7" for name in files}
        dataset_files.write_tar(file, notes | own)
    elif file.suffix == ".zip":
        with zipfile.ZipFile(file) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        with zipfile.ZipFile(file, "w") as archive:
            for name, data in files.items():
                archive.writestr(name, change(name, data))
    else:
        data = file.read_bytes()
        file.write_bytes(gzip.decompress(data) if file.suffix == ".gz" else change(file.name, data))


@pytest.mark.parametrize("name", READERS)
def test_files_that_were_saved_again_read_alike(name, cache):
    dataset_files.write(cache, name, 6)
    clean = samples_of(name)
    for file in (cache / name).iterdir():
        resave(file, as_windows_saves)
    assert clean
    np.testing.assert_equal(samples_of(name), clean)


@pytest.mark.parametrize(
    "file",
    [
        "uci_housing/housing.data",
        "mnist/train-images-idx3-ubyte.gz",
        "cifar/cifar-10-python.tar.gz",
        "imdb/imdb%2FaclImdb_v1.tar.gz",
        "imikolov/imikolov%2Fsimple-examples.tgz",
        "movielens/movielens%2Fml-1m.zip",
        "conll05st/conll05st-tests.tar.gz",
        "flowers/102flowers.tgz",
        "flowers/imagelabels.mat",
    ],
)
def test_a_damaged_file_is_named(file, cache):
    name, path = Path(file).parent.name, cache / file
    dataset_files.write(cache, name, 6)
    whole = path.read_bytes()
    for data in b"", b"<html>Not found</html>", whole[: len(whole) * 3 // 5], whole[:-12]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match=str(path)):
            samples_of(name)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("uci_housing", b"\n", b"\n? ", r"housing.data:2: could not convert .*'\?'"),
        ("uci_housing", b"\n", b"\n1 ", "housing.data:2: the row that ends here has 15 numbers"),
        ("movielens", b"::25::", b"::26::", "line 2 of ml-1m/users.dat in .*: .* the age one of"),
        ("movielens", b"::978300760", b"", "line 1 of ml-1m/ratings.dat in .*expected 4, got 3"),
        ("cifar", b"labels", b"lAbels", "data_batch_2 in .*: it lacks 'labels'"),
    ],
)
def test_a_wrong_value_is_named_with_its_place(name, old, new, message, cache):
    dataset_files.write(cache, name, 6)
    for file in (cache / name).iterdir():
        resave(file, lambda _, data: data.replace(old, new, 1))
    with pytest.raises(ValueError, match=message):
        samples_of(name)


def test_a_folder_of_images_holds_only_the_users_files():
    for name in "cat/a.png", "cat/._a.png", ".ipynb_checkpoints/a.png", "__MACOSX/cat/a.png":
        Path("pets", name).parent.mkdir(parents=True, exist_ok=True)
        dataset_files.Image.effect_noise((40, 40), 50).save(f"pets/{name}")
    pets = vision.datasets.DatasetFolder("pets")
    assert pets.samples == [("pets/cat/a.png", 0)]
    Path("pets/cat/a.png").write_bytes(Path("pets/cat/a.png").read_bytes()[:200])
    with pytest.raises(OSError, match=r"cannot decode pets/cat/a\.png: .*truncated"):
        pets[0]


def test_files_of_another_format_are_refused(cache):
    dataset_files.write(cache, "mnist", 2)
    (cache / "cifar").mkdir()
    archive = cache / "cifar/cifar-10-python.tar.gz"
    dataset_files.write_tar(archive, {"test_batch": pickle.dumps(Path("elsewhere"))})
    with pytest.raises(ValueError, match="holds only arrays, but this one has a pathlib"):
        list(dataset.cifar.test10()())
    with pytest.raises(ValueError, match="not a whole IDX file"):
        vision.datasets.MNIST(str(archive))
    with pytest.raises(ValueError, match="MD5 sum"):
        dataset.common.download(dataset.cifar.CIFAR10_URL, "cifar", "0" * 32)


def test_each_flower_has_its_class_and_centred_colours(cache):
    dataset_files.write(cache, "flowers", 3)
    flowers = dataset.flowers
    parts = [
        list(own()) for own in (flowers.train(), flowers.test(use_xmap=False), flowers.valid())
    ]
    assert list(map(len, parts)) == [3, 2, 2]
    for pixels, label in parts[0] + parts[1]:
        colour = pixels.reshape(3, 224, 224).mean(axis=(1, 2)) + np.array([103.94, 116.78, 123.68])
        np.testing.assert_allclose(colour, [200, 100, 2 * label + 2], atol=2)


def failing():
    yield from range(3)
    raise KeyError("no fourth sample")


@pytest.mark.parametrize(
    "broken",
    [
        reader.buffered(failing, 1),
        reader.xmap_readers(abs, failing, 2, 1),
        reader.xmap_readers({0: 0}.__getitem__, lambda: range(9), 2, 4),
        reader.multiprocess_reader([lambda: range(9), failing]),
    ],
)
def test_an_error_in_the_background_reaches_the_caller(broken):
    with pytest.raises(KeyError):
        list(broken())


def test_composed_readers_must_be_equally_long():
    with pytest.raises(reader.ComposeNotAligned):
        list(reader.compose(lambda: [None, 1], lambda: [2])())


# These are the results of OpenCV's `resize`.
@pytest.mark.parametrize(
    ("interpolation", "expected"),
    [
        ("nearest", [0.0, 80.0, 20.0, 0.0, 0.0, 80.0, 20.0, 200.0]),
        ("bilinear", [13.33, 50.0, 170.0, 0.0, 56.0, 50.0, 74.0, 200.0]),
        ("area", [20.0, 50.0, 155.0, 0.0, 60.0, 50.0, 65.0, 200.0]),
        ("bicubic", [12.52, 40.62, 173.13, -4.86, 64.29, 40.62, 63.6, 210.93]),
        ("lanczos", [16.65, 38.11, 171.57, -7.42, 73.52, 38.11, 58.09, 212.46]),
    ],
)
def test_arrays_are_resized_as_by_opencv(interpolation, expected):
    row = np.array([[0, 80, 20, 200]], "float32")
    resized = [transforms.resize(row, (1, width), interpolation)[0] for width in (3, 5)]
    np.testing.assert_allclose(np.concatenate(resized), expected, atol=0.01)


@pytest.mark.parametrize(
    "change",
    [
        transforms.hflip,
        transforms.Pad((1, 2), (9, 8, 7)),
        transforms.CenterCrop(3),
        transforms.Grayscale(3),
        transforms.RandomRotation((30, 30), expand=True, fill=5),
        transforms.HueTransform((0.2, 0.2)),
        transforms.ContrastTransform((0.5, 0.5)),
    ],
)
def test_an_array_changes_as_an_image_does(change):
    pixels = np.random.default_rng(0).integers(256, size=(5, 6, 3), dtype="uint8")
    expected = np.array(change(dataset_files.Image.fromarray(pixels)))
    np.testing.assert_array_equal(change(pixels), expected, strict=True)


def test_a_metric_asks_for_a_variable_to_be_fetched():
    with pytest.raises(TypeError, match="fetch 'x' first"):
        fleet.metric.Recall().update(fleet.static.data("x", [None]), [1])
