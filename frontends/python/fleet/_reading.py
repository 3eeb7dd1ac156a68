"""What the readers of users' files share: errors that name the place, and archives."""

import contextlib
import gzip
import lzma
import pickle
import posixpath
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from os import PathLike

_DAMAGE = (
    EOFError,
    gzip.BadGzipFile,
    lzma.LZMAError,
    pickle.UnpicklingError,
    struct.error,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)
_BLOCK = 1 << 20


class _ReadError(ValueError):
    """It names its place already."""


@contextlib.contextmanager
def reading(place: object) -> Iterator[None]:
    """Turns what a parser raises into a ValueError that begins with `place`."""
    try:
        yield
    except _ReadError:
        raise
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise _ReadError(f"{place} is truncated, damaged or of another format: {cause}") from error
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise _ReadError(f"{place}: {cause}") from error


def is_incidental(name: str) -> bool:
    """Whether a file or a folder is one that macOS, git or Jupyter puts beside the user's."""
    return name.startswith("._") or name in ("__MACOSX", ".git", ".ipynb_checkpoints")


def files_in_tar(
    path: str | PathLike[str], is_wanted: Callable[[str], object], what: str
) -> Iterator[tuple[str, bytes]]:
    """The name and the content of each wanted file. `what` describes them for an error."""
    with reading(path), tarfile.open(path) as archive:
        is_empty = True
        for member in archive:
            name = posixpath.normpath(member.name)
            if any(map(is_incidental, name.split("/"))) or not is_wanted(name):
                continue
            if file := archive.extractfile(member):
                is_empty = False
                yield name, file.read()
        # A compressed stream has its checksum at the end.
        while archive.fileobj is not None and archive.fileobj.read(_BLOCK):
            pass
        if is_empty:
            raise ValueError(f"the archive has no {what}")


def file_in_tar(path: str | PathLike[str], name: str) -> bytes:
    return dict(files_in_tar(path, name.__eq__, name))[name]
