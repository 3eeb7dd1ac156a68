"""Downloads and checkpoints on file://, with Hadoop's real `fs` shell from pyspark's jars."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from checkpoints import BATCH, classifier, steps_in
from downloads import ARCHIVES, SAMPLES, configure, contents, download, publish, write_hadoop
from harness import distance, refusal, succeed, train

# Hadoop would read these characters as a pattern and as a URI's escapes.
REMOTE = "my sets [1]{a,b}*%41"
LOCAL = "my data [2]%42"


@pytest.fixture(autouse=True)
def hadoop(tmp_path, monkeypatch):
    pyspark, java = find_spec("pyspark"), shutil.which("java")
    if not pyspark or not java:
        pytest.skip("Hadoop's shell needs pyspark and java")
    monkeypatch.chdir(tmp_path)
    jars = Path(pyspark.origin).with_name("jars")
    Path("core-site.xml").write_text("<configuration/>")
    write_hadoop(
        f"""#!/bin/sh
        [ "$1" = fs ] && shift || exit 2
        export CLASSPATH='{tmp_path}:{jars}/*'
        exec "$JAVA_HOME/bin/java" -XX:TieredStopAtLevel=1 org.apache.hadoop.fs.FsShell "$@"
        """
    )
    configure(
        {
            "hadoop_home": "hadoop",
            "java_home": Path(java).resolve().parents[1],
            "fs.default.name": "file:///",
            "hadoop.job.ugi": "user,pass word",
            "data_path": tmp_path / REMOTE,
        }
    )


def test_shards_add_up_to_the_whole():
    files = publish(ARCHIVES, {"labels [v2].txt": b""}, REMOTE)
    succeed(*download("hdfs", to=LOCAL, shard=(2, 1)))
    assert contents(LOCAL).keys() & SAMPLES.keys() == {"train/1.bin", "train/3.bin"}
    Path(REMOTE, "part1.tar").unlink()
    succeed(*download("hdfs", to=LOCAL))
    assert contents(LOCAL) == files | SAMPLES


def test_a_missing_file_is_named():
    message = refusal(*download("hdfs"))
    assert f"{REMOTE}/filelist.txt: hadoop exited with status 1: " in message
    assert "No such file or directory" in message


def test_checkpoints_resume_through_hadoop(digits, tmp_path, monkeypatch):
    monkeypatch.setenv("HADOOP_HOME", str(tmp_path / "hadoop"))
    monkeypatch.setenv("JAVA_HOME", str(Path(shutil.which("java")).resolve().parents[1]))
    flags = classifier(digits)
    unbroken = train(*flags, batch=BATCH, steps=6)
    flags += ["--checkpoint_dir", f"file://{tmp_path}/my folder", "--keep_checkpoints", 1]
    train(*flags, mode=(2, 1), batch=BATCH, steps=3, timeout=600)
    assert steps_in("my folder") == [3]
    assert distance(train(*flags, batch=BATCH, steps=6, timeout=600), unbroken) < 1e-5
    assert steps_in("my folder") == [6]
