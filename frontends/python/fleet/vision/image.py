"""The form in which images are loaded: `pil` gives Pillow's images, and `cv2` gives arrays."""

from os import PathLike
from pathlib import Path
from typing import Any

from fleet._images import decode, pillow

_backend = "pil"


def backend_or_default(backend: str | None) -> str:
    if backend not in (None, "pil", "cv2"):
        raise ValueError(f"an image backend is 'pil' or 'cv2', not {backend!r}")
    return backend or _backend


def set_image_backend(backend: str) -> None:
    global _backend
    _backend = backend_or_default(backend)


def get_image_backend() -> str:
    return _backend


def image_load(path: str | PathLike[str], backend: str | None = None) -> Any:
    """An array has the channels blue, green and red. Pillow decodes the file in both cases."""
    return pillow().open(path) if backend_or_default(backend) == "pil" else decode(Path(path))
