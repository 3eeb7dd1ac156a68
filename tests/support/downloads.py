"""What the tests of the downloader share: remote folders, and calls of download_probe.cpp."""

import functools
import hashlib
import io
import random
import tarfile
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from corpora import noise, write_png
from harness import BUILD

DOWNLOAD = BUILD / "tests" / "download-probe"
SAMPLES = {f"train/{index}.bin": random.Random(index).randbytes(100_000) for index in range(5)}
PLAIN = {"labels.txt": b"cat\ndog\n"}


def download(kind="bos", *, yaml="fs.yaml", to="data", shard=(-1, -1), threads=10, progress=False):
    """The command. A shard is its number and its id."""
    return [DOWNLOAD, kind, yaml, to, *shard, threads, progress]


def link(kind, target):
    return {"type": kind, "linkname": str(target)}


def tar(members, mode="w"):
    """Each member is its contents, or the attributes of an entry that has none."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=mode) as archive:
        for name, member in members.items():
            data = member if isinstance(member, bytes) else b""
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            for attribute, value in {} if isinstance(member, bytes) else member.items():
                setattr(entry, attribute, value)
            archive.addfile(entry, io.BytesIO(data))
    return out.getvalue()


ARCHIVES = {f"part{index}.tar": tar({name: SAMPLES[name]}) for index, name in enumerate(SAMPLES)}


def publish(archives=ARCHIVES, plain=PLAIN, folder="remote"):
    """Writes a remote folder with its lists, and returns the files."""
    lines = [f"{name} {hashlib.md5(data).hexdigest()}\n" for name, data in archives.items()]
    lists = {"filelist.txt": "".join(lines), "meta.txt": "".join(f"{name}\n" for name in plain)}
    files = archives | plain | {name: text.encode() for name, text in lists.items()}
    for name, data in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(data)
    return files


@contextmanager
def serving(folder, yaml):
    """Serves a folder over HTTP, and writes the settings that name it."""
    handler = functools.partial(SimpleHTTPRequestHandler, directory=Path(folder).resolve())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        Path(yaml).write_text(f"bos_path: http://127.0.0.1:{server.server_port}")
        try:
            yield
        finally:
            server.shutdown()


def publish_photos():
    """Ten images of two classes."""
    for number in range(10):
        write_png(f"photos/class{number % 2}/{number}.png", noise(number, 20, 20))
    files = Path("photos").glob("*/*")
    publish(
        {"photos.tar": tar({str(each.relative_to("photos")): each.read_bytes() for each in files})},
        {},
    )


def contents(folder="data"):
    """The files in a folder, apart from the downloader's own."""
    files = [path for path in Path(folder).rglob("*") if ".fleet-download" not in path.parts]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files if path.is_file()}


def configure(settings):
    lines = [f"{key}: '{value}'\n" for key, value in settings.items()]
    Path("fs.yaml").write_text("".join(lines))


def write_hadoop(script, home="hadoop"):
    command = Path(home, "bin", "hadoop")
    command.parent.mkdir(parents=True, exist_ok=True)
    command.write_text(script)
    command.chmod(0o755)
