"""What readers, data sets and transforms do where there is no recording of Paddle to compare."""

import pickle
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
