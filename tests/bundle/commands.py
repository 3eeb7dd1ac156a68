"""Runs commands with the bundle's environment, within a deadline, and logs their output."""

import os
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
CUDA = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
CORES = len(os.sched_getaffinity(0))
TIMED_OUT = 124
LOGGED_CHARACTERS = 400_000

running: set[subprocess.Popen[bytes]] = set()
log_lock = threading.Lock()


def environment(device: str, scratch: Path) -> dict[str, str]:
    # Python's libraries come first, so that Fleet and PyTorch use the same cuDNN.
    libraries = [str(each) for path in sys.path for each in sorted(Path(path).glob("nvidia/*/lib"))]
    libraries += [os.environ.get("LD_LIBRARY_PATH", ""), str(CUDA / "lib64")]
    programs = [str(BUILD / "bin"), os.environ.get("PATH", os.defpath), str(CUDA / "bin")]
    return os.environ | {
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries)),
        "PATH": os.pathsep.join(programs),
        "PYTHONUNBUFFERED": "1",
        "FLEET_BUILD_DIR": str(BUILD),
        "FLEET_CACHE_DIR": str(scratch / "kernels"),
        "FLEET_TEST_DEVICE": device,
        "FLEET_TEST_REFERENCE": str(ROOT / "tests" / "reference"),
    }


@dataclass(frozen=True)
class Result:
    status: int
    output: str
    folder: Path

    @property
    def ending(self) -> str:
        """How a command failed, in one line."""
        if self.status == TIMED_OUT:
            return "timed out"
        how = f"signal {-self.status}" if self.status < 0 else f"exit status {self.status}"
        return f"{how}: {self.output.strip().rpartition(chr(10))[2][:300]}"


@dataclass(frozen=True)
class Shell:
    """What one section runs its commands with."""

    section: str
    device: str
    scratch: Path
    log: TextIO
    deadline: float

    @property
    def seconds_left(self) -> int:
        return max(1, round(self.deadline - time.monotonic()))

    def run(self, command: Sequence[object], **variables: str) -> Result:
        """Runs a command in a new folder."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        words = [str(word) for word in command]
        begin = time.monotonic()
        # With a pipe, a process left behind would block the reader.
        with tempfile.TemporaryFile("w+", errors="replace") as file:
            process = subprocess.Popen(
                ["timeout", "--kill-after=4", str(self.seconds_left), *words],
                cwd=folder,
                env=environment(self.device, self.scratch) | {"TMPDIR": str(folder)} | variables,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
            running.add(process)
            status = process.wait()
            running.remove(process)
            file.seek(0)
            output = file.read()
        with log_lock:
            print(f"==== {self.section}: {shlex.join(words)}", file=self.log)
            print(output[-LOGGED_CHARACTERS:], file=self.log)
            seconds = time.monotonic() - begin
            print(f"==== status {status} after {seconds:.1f} s\n", file=self.log, flush=True)
        return Result(status, output, folder)


def stop(signal: int, _frame: object) -> None:
    """A signal handler that ends the run, and the commands with it."""
    for process in list(running):
        process.terminate()
    os._exit(128 + signal)
