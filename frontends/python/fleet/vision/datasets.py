"""Data sets of images. Without a path, their files must lie in Paddle's cache folder."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleet._images import decode, pillow
from fleet._reading import is_incidental
from fleet.dataset import cifar, common, mnist
from fleet.io import Dataset
from fleet.vision.image import backend_or_default, get_image_backend

Transform = Callable[[Any], Any]
IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


class _ImagesInMemory(Dataset):
    images: NDArray[Any]
    labels: NDArray[np.int64]

    def __init__(self, mode: str, transform: Transform | None, backend: str | None) -> None:
        if mode.lower() not in ("train", "test"):
            raise ValueError(f"mode is 'train' or 'test', not {mode!r}")
        self.mode, self.transform = mode.lower(), transform
        self.backend = backend_or_default(backend)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, idx: int) -> tuple[Any, NDArray[np.int64]]:
        pixels, is_pil = self.images[idx], self.backend == "pil"
        image = pillow().fromarray(pixels.astype(np.uint8)) if is_pil else pixels.copy()
        if self.transform is not None:
            image = self.transform(image)
        return image if is_pil else image.astype(np.float32), np.array(self.labels[idx])


def _found(path: str | None, url: str, folder: str, may_use_cache: bool) -> str:
    if path is None and not may_use_cache:
        raise ValueError("with download=False, a data set needs the paths of its files")
    return path or common.download(url, folder)


class MNIST(_ImagesInMemory):
    NAME = "mnist"

    def __init__(
        self,
        image_path: str | None = None,
        label_path: str | None = None,
        mode: str = "train",
        transform: Transform | None = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, transform, backend)
        images_url, labels_url = mnist.files_of(self.NAME.replace("-", "_"), self.mode == "train")
        images, labels = mnist.read_files(
            _found(image_path, images_url, self.NAME, download),
            _found(label_path, labels_url, self.NAME, download),
        )
        self.images = images if self.backend == "pil" else images.astype(np.float32)
        self.labels = labels.astype(np.int64)[:, None]


class FashionMNIST(MNIST):
    NAME = "fashion-mnist"


class Cifar10(_ImagesInMemory):
    _URL, _TRAINING_PART, _TEST_PART = cifar.CIFAR10_URL, "data_batch", "test_batch"

    def __init__(
        self,
        data_file: str | None = None,
        mode: str = "train",
        transform: Transform | None = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, transform, backend)
        part = self._TRAINING_PART if self.mode == "train" else self._TEST_PART
        path = _found(data_file, self._URL, "cifar", download)
        files = sorted(cifar.read_archive(path, part), key=lambda file: file[0])
        pixels = np.concatenate([rows for _, rows, _ in files])
        self.images = pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        self.labels = np.concatenate([labels for _, _, labels in files]).astype(np.int64)


class Cifar100(Cifar10):
    _URL, _TRAINING_PART, _TEST_PART = cifar.CIFAR100_URL, "train", "test"


def default_loader(path: str) -> Any:
    """With the channels red, green and blue, in either backend."""
    try:
        if get_image_backend() == "cv2":
            return decode(Path(path))[..., ::-1]
        with pillow().open(path) as image:
            return image.convert("RGB")
    except (OSError, SyntaxError) as error:
        if str(path) in str(error):
            raise
        raise OSError(f"cannot decode {path}: {error}") from error


class _Folder(Dataset):
    samples: list[Any]

    def __init__(
        self,
        root: str,
        loader: Callable[[str], Any] | None = None,
        extensions: Sequence[str] | None = None,
        transform: Transform | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
    ) -> None:
        if extensions is not None and is_valid_file is not None:
            raise ValueError("give either extensions or is_valid_file")
        self.root, self.loader, self.transform = root, loader or default_loader, transform
        self.extensions, self._is_valid = extensions or IMG_EXTENSIONS, is_valid_file
        self._scan(Path(root).expanduser())
        if not self.samples:
            raise FileNotFoundError(f"{type(self).__name__} found no images in {root}")

    def __len__(self) -> int:
        return len(self.samples)

    def _scan(self, root: Path) -> None:
        self.samples = list(self._files(root))

    def _files(self, folder: Path) -> Iterator[str]:
        endings = tuple(ending.lower() for ending in self.extensions)
        is_valid = self._is_valid or (lambda path: path.lower().endswith(endings))
        for parent, _, names in sorted(os.walk(folder, followlinks=True)):
            for path in (Path(parent, name) for name in sorted(names)):
                if not any(map(is_incidental, path.relative_to(folder).parts)) and is_valid(
                    str(path)
                ):
                    yield str(path)

    def _load(self, path: str) -> Any:
        image = self.loader(path)
        return image if self.transform is None else self.transform(image)


class ImageFolder(_Folder):
    """All images under a folder. A sample is a list of one image."""

    def __getitem__(self, index: int) -> list[Any]:
        return [self._load(self.samples[index])]


class DatasetFolder(_Folder):
    """A folder for each class. A sample is an image, and its class in the order of the names."""

    def _scan(self, root: Path) -> None:
        folders = (entry.name for entry in root.iterdir() if entry.is_dir())
        self.classes = sorted(name for name in folders if not is_incidental(name))
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}
        self.samples = [
            (path, index)
            for index, name in enumerate(self.classes)
            for path in self._files(root / name)
        ]
        self.targets = [index for _, index in self.samples]

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, target = self.samples[index]
        return self._load(path), target
