"""Whatever state the kernel cache is in, it changes nothing but the time to start."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import EMBEDDING, SERVERS, TRAIN, distance, succeed, train, unprivileged, weights

FLAGS = ["--program", EMBEDDING, "--use_fake_data"]


@pytest.fixture
def expected(monkeypatch):
    """The weights of a run that fills an empty cache."""
    monkeypatch.setenv("FLEET_CACHE_DIR", "cache")
    return train(*FLAGS)


def entries(folder="cache"):
    found = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
    assert len(found) > 1
    return found


def test_kernels_compute_exp_and_log_without_the_c_library(mnist):
    succeed(TRAIN, *mnist, "--emit_plan", "plan")
    assert not re.search(rb"\0(expf|logf)\0", Path("plan").read_bytes())


def test_a_warm_cache_is_not_written(expected):
    before = {file: file.stat().st_ino for file in Path("cache").iterdir()}
    assert distance(train(*FLAGS), expected) == 0
    assert {file: file.stat().st_ino for file in Path("cache").iterdir()} == before


DAMAGE = {
    "empty": lambda entry, other: b"",
    "cut": lambda entry, other: entry[: len(entry) // 2],
    "zeroed": lambda entry, other: entry[:100] + bytes(len(entry) - 100),
    "swapped": lambda entry, other: other,
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_corrupt_cache_is_repaired(expected, damage):
    sound = entries()
    names = list(sound)
    for name, other in zip(names, names[1:] + names[:1], strict=True):
        Path("cache", name).write_bytes(damage(sound[name], sound[other]))
    assert distance(train(*FLAGS), expected) == 0
    assert entries() == sound


def test_a_read_only_cache(expected):
    first, second, *_ = Path("cache").iterdir()
    first.unlink()
    second.write_bytes(b"corrupt")
    before = entries()
    Path("cache").chmod(0o555)
    assert distance(train(*FLAGS, command=[*unprivileged(), TRAIN]), expected) == 0
    assert entries() == before


@pytest.mark.parametrize("place", ["", "file", "file/cache"])
def test_no_place_for_a_cache(expected, place):
    Path("file").touch()
    assert distance(train(*FLAGS, FLEET_CACHE_DIR=place), expected) == 0


def test_the_default_place(expected, monkeypatch):
    monkeypatch.delenv("FLEET_CACHE_DIR")
    train(*FLAGS, XDG_CACHE_HOME=str(Path("home").absolute()))
    assert entries("home/fleet") == entries()


def test_separate_runs_fill_one_cache_at_once(expected):
    def run(folder):
        flags = ["--threads", 1, "--batch_size", 12, "--iterations", 10, "--save_dir", folder]
        succeed(TRAIN, *FLAGS, *flags, FLEET_CACHE_DIR="shared")
        return weights(folder)

    with ThreadPoolExecutor(4) as pool:
        assert [distance(model, expected) for model in pool.map(run, "abcd")] == [0] * 4
    assert entries("shared") == entries()


def test_a_jobs_processes_fill_one_cache_at_once():
    cold, warm = (train(*FLAGS, mode=SERVERS, FLEET_CACHE_DIR="cache") for _ in range(2))
    assert distance(cold, warm) == 0
    assert not list(Path("cache").glob("*.tmp"))
