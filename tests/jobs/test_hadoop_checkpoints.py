"""Checkpoints through a fake `hadoop`, which keeps mock:// paths in local folders."""

import sys
from pathlib import Path

import pytest
from checkpoints import classifier, command, steps_in
from downloads import write_hadoop
from harness import ALONE, read, refusal, run

# A file `faults` lists commands. The next call of each fails, as a client without its log does.
# The word `hide` there makes the next listing empty.
HADOOP = """
import os, shutil, sys
from pathlib import Path

command, *words = sys.argv[2:]
names = [word for word in words if not word.startswith("-")]
paths = [Path(name.removeprefix("mock://")) for name in names]
print("java.io.FileNotFoundException: /logs/hadoop.log (No such file or directory)")
faults = Path(os.environ["FAULTS"])
pending = faults.read_text().split()
if command in pending:
    pending.remove(command)
    faults.write_text(" ".join(pending))
    sys.exit(f"{command[1:]}: `mock:///elsewhere': No such file or directory")
if command == "-ls" and pending == ["hide"]:
    faults.write_text("")
    sys.exit()
if command in ("-ls", "-get") and not paths[0].exists():
    sys.exit(f"{command[1:]}: `{names[0]}': No such file or directory")
if command == "-ls":
    print("\\n".join(f"-rw-r--r-- mock://{path}" for path in paths[0].rglob("*")))
elif command == "-mkdir":
    paths[0].mkdir(parents=True, exist_ok=True)
elif command in ("-get", "-put"):
    shutil.copy(*paths)
elif command == "-rmdir":
    shutil.rmtree(paths[0])
"""


@pytest.fixture
def resume(digits, tmp_path, monkeypatch):
    """The command that goes on from a checkpoint at step 2."""
    write_hadoop(f"#!{sys.executable} -IS{HADOOP}")
    monkeypatch.setenv("HADOOP_HOME", str(tmp_path / "hadoop"))
    monkeypatch.setenv("FAULTS", str(tmp_path / "faults"))
    Path("faults").write_text("")
    flags = [*classifier(digits), "--checkpoint_dir", f"mock://{tmp_path}/checkpoints"]
    first = run(*command(flags, ALONE, 2))
    assert (first.returncode, first.stderr) == (0, "")
    return command(flags, ALONE, 3)


def test_a_call_that_fails_once_is_tried_again(resume):
    Path("faults").write_text("-ls -get -put")
    result = run(*resume)
    assert result.returncode == 0, result.stderr
    assert not read("faults")
    assert "at step 2" in result.stdout or "step-2" in result.stdout, result.stdout
    assert steps_in() == [2, 3]


def test_a_failing_listing_is_no_empty_folder(resume):
    Path("faults").write_text("-ls " * 4)
    assert "cannot use the checkpoint folder" in refusal(*resume)
    assert not read("faults")
    assert steps_in() == [2]


def test_a_complete_checkpoint_that_one_listing_misses_is_not_removed(resume):
    Path("faults").write_text("hide")
    assert "step-2 is complete" in refusal(*resume)
    assert steps_in() == [2]
