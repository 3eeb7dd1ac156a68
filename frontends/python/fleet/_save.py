"""`fleet.save`, which stands for both `paddle.save` and the `save` of Paddle's `fleet`."""

from os import PathLike
from typing import Any

from fleet import _pickles
from fleet.distributed.fleet import save as save_job


def save(*arguments: Any, **options: Any) -> None:
    """`save(obj, path)` writes a state dict or a program, and `save(dirname)` a job's model."""
    is_job = isinstance(arguments[0], str | PathLike) if arguments else "dirname" in options
    (save_job if is_job else _pickles.save)(*arguments, **options)
