"""The downloader, against a web server on loopback and a fake `hadoop`."""

import os
import re
import ssl
import subprocess
import tarfile
import threading
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from downloads import (
    ARCHIVES,
    PLAIN,
    SAMPLES,
    configure,
    contents,
    download,
    link,
    publish,
    tar,
    write_hadoop,
)
from harness import PATIENCE, read, refusal, reserved_port, run, succeed, wait_for, words

HALF = len(ARCHIVES["part0.tar"]) // 2
ABSENT = r"get: \`$3': No such file or directory"
PARTIAL = Path("data/.fleet-download/partial/part0.tar")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, unquote(self.path[1:])
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.starts[name].append(start)
        fault = server.faults[name].pop(0) if server.faults[name] else None
        if callable(fault):
            fault()
        if isinstance(fault, dict):
            return self.begin(302, 0, fault)
        if isinstance(fault, tuple):
            return self.begin(fault[0], 0, {"Retry-After": fault[1]})
        if isinstance(fault, int) or not Path("remote", name).is_file():
            return self.send_error(fault or 404)

        data = Path("remote", name).read_bytes()
        if not start or not server.ranges:
            self.begin(200, len(data), {})
        elif start >= len(data):
            return self.send_error(416)
        else:
            extent = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"}
            data = data[start:]
            self.begin(206, len(data), extent)
        with suppress(ConnectionError):
            self.wfile.write(data[: len(data) // 2] if fault in ("drop", "stall") else data)
        if fault == "stall":
            server.released.wait(PATIENCE)
        return None

    def begin(self, status, length, headers):
        self.send_response(status)
        for header in (headers | {"Content-Length": length}).items():
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """Serves remote/. `faults` says what happens to a file's next requests."""

    request_queue_size = 64

    def __init__(self, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.ranges = True
        self.faults = defaultdict(list)
        self.starts = defaultdict(list)
        self.released = threading.Event()

    def configure(self, **settings):
        configure({"bos_path": self.url} | settings)

    def archives_asked(self):
        return sorted(name for name in ARCHIVES for _ in self.starts[name])


@contextmanager
def serving(tls=None):
    with Server(tls) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        server.configure()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()


@contextmanager
def started(command, **options):
    with subprocess.Popen(words(command), text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(autouse=True)
def direct(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    for name in ("CURL_CA_BUNDLE", "SSL_CERT_FILE", "HADOOP_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def complete():
    """Publishes the usual files, and gives what a download of them holds."""
    return publish() | SAMPLES


@pytest.fixture
def web(complete):
    with serving() as server:
        yield server


def test_files_are_fetched_and_unpacked(web, complete):
    assert succeed(*download(to="new/data")) == "new/data\n"
    assert contents("new/data") == complete


def test_progress_is_reported(web):
    report = run(*download(progress=True)).stderr
    assert "download: part3.tar is ready; " in report
    assert report.endswith("6 of 6 files, 0.5 MB received\ndownload: data is complete\n")


def test_files_are_fetched_at_once(web):
    together = threading.Barrier(len(ARCHIVES), timeout=10)
    web.faults.update({name: [together.wait] for name in ARCHIVES})
    succeed(*download(threads=len(ARCHIVES)))
    assert not together.broken


@pytest.mark.parametrize(("shard", "parts"), [((2, 0), "024"), ((2, 1), "13"), ((9, 7), "")])
def test_a_shard_takes_every_nth_archive(web, shard, parts):
    succeed(*download(shard=shard))
    assert web.archives_asked() == [f"part{part}.tar" for part in parts]
    assert contents().keys() & SAMPLES.keys() == {f"train/{part}.bin" for part in parts}
    assert PLAIN.items() <= contents().items()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shard": (2, -1)}, "shard_id is -1 and shard_num is 2"),
        ({"shard": (2, 2)}, "shard_id is 2 and shard_num is 2"),
        ({"shard": (-1, 0)}, "shard_id is 0 and shard_num is -1"),
        ({"threads": 0}, "process_num is 0"),
        ({"to": ""}, "local_path is empty"),
        ({"to": "fs.yaml/data"}, "cannot write to the folder fs.yaml/data"),
        ({"yaml": "absent.yaml"}, "cannot read absent.yaml"),
    ],
)
def test_bad_options(web, options, message):
    assert message in refusal(*download(**options))


def test_the_yaml_file_may_be_remote(web, complete):
    Path("fs.yaml").rename("remote/fs.yaml")
    succeed(*download(yaml=f"{web.url}/fs.yaml"))
    assert contents() == complete


def test_odd_names_and_compressed_archives(web):
    members = {f"é 数据/{kind}": kind.encode() for kind in ("gz", "bz2", "xz")}
    archives = {
        f"sub/a b#?%41.{data.decode()}": tar({f"./{name}": data}, f"w:{data.decode()}")
        for name, data in members.items()
    }
    files = publish(archives, {"é/my labels.txt": b"1", "empty": b""})
    succeed(*download())
    assert contents() == files | members


def test_only_what_changed_is_fetched_again(web):
    succeed(*download())
    Path("data/part1.tar").unlink()
    web.starts.clear()
    files = publish(ARCHIVES | {"part2.tar": tar({"train/2.bin": b"new"})}, {"labels.txt": b"2"})
    succeed(*download())
    assert web.archives_asked() == ["part2.tar"]
    del files["part1.tar"]
    assert contents() == files | SAMPLES | {"train/2.bin": b"new"}


def test_files_of_an_older_version_are_removed(web):
    old = {"a.tar": tar({"gone/x": b"1", "moved": b"2", "kept": b"3"}), "b.tar": tar({"b": b"4"})}
    publish(old, {"old.txt": b"5"})
    succeed(*download())
    Path("data/mine").write_bytes(b"6")
    files = publish({"a.tar": tar({"kept": b"7"}), "c.tar": tar({"moved": b"8"})}, {})
    web.faults["c.tar"] = [404]
    refusal(*download(threads=1))
    assert contents()["moved"] == b"2"
    succeed(*download())
    assert contents() == files | {"kept": b"7", "moved": b"8", "mine": b"6"}
    assert not Path("data/gone").exists()


def test_files_of_another_source_stay(web, complete):
    succeed(*download())
    files = publish({"other.tar": tar({"other": b"1"})}, {}, "remote/second")
    web.configure(bos_path=f"{web.url}/second")
    succeed(*download())
    assert contents() == complete | files | {"other": b"1"}


def test_an_unfinished_unpacking_is_redone(web, complete):
    succeed(*download())
    Path("data/.fleet-download/receipts/part0.tar").unlink()
    Path("data/train/0.bin").write_bytes(b"stale")
    Path("data/train/1.bin").unlink()
    web.starts.clear()
    succeed(*download())
    assert not web.archives_asked()
    assert contents() == complete


@pytest.mark.parametrize(("ranges", "starts"), [(True, [0, HALF]), (False, [0, HALF, 0])])
def test_a_dropped_connection_is_resumed(web, complete, ranges, starts):
    web.ranges = ranges
    web.faults["part0.tar"] = ["drop"]
    web.faults["labels.txt"] = ["drop"]
    succeed(*download())
    assert web.starts["part0.tar"] == starts
    assert web.starts["labels.txt"] == [0, 0]
    assert contents() == complete


def test_attempts_that_advance_do_not_use_up_the_retries(web, complete):
    web.configure(retries=1)
    web.faults["part0.tar"] = ["drop"] * 2
    succeed(*download())
    assert contents() == complete


def test_a_killed_download_is_resumed(web, complete):
    web.faults["part0.tar"] = ["stall"]
    with started(download()):
        wait_for(lambda: PARTIAL.exists() and PARTIAL.stat().st_size == HALF)
    succeed(*download())
    assert web.starts["part0.tar"] == [0, HALF]
    assert contents() == complete


@pytest.mark.parametrize("size", [100, 2 * HALF, 3 * HALF])
def test_a_wrong_partial_file_is_begun_again(web, complete, size):
    PARTIAL.parent.mkdir(parents=True)
    PARTIAL.write_bytes(b"x" * size)
    succeed(*download())
    assert web.starts["part0.tar"] == [size, 0]
    assert contents() == complete


def test_a_stall_times_out(web):
    web.configure(stall_timeout=0.5, retries=0)
    web.faults["part0.tar"] = ["stall"]
    assert f"{web.url}/part0.tar: no data came for 0.5 s" in refusal(*download(), timeout=20)


def test_a_silent_or_absent_server_is_reported():
    with reserved_port() as port:
        url = "https://{}:{}".format(*port.getsockname())
        configure({"bos_path": url, "connect_timeout": 0.2, "retries": 0})
        assert f"{url}/filelist.txt: Failed to connect" in refusal(*download())
        port.listen()
        assert "time" in refusal(*download(), timeout=20)


def test_a_busy_server_is_asked_again(web):
    web.configure(retries=1)
    web.faults["part0.tar"] = [503] * 3
    assert "part0.tar: the server answered with HTTP status 503" in refusal(*download())
    assert web.starts["part0.tar"] == [0, 0]
    succeed(*download())


def test_a_busy_server_gets_more_attempts_and_the_wait_that_it_asks_for(web, complete):
    web.faults["part0.tar"] = [(429, 1), 503, 503, 503]
    report = run(*download(progress=True)).stderr
    assert re.findall(r"again in (\S+) s", report) == ["1", "1", "2", "4"]
    assert contents() == complete
    web.faults["filelist.txt"] = [(503, 3600)]
    assert "asks for a wait of 3600 s, over the limit of 600 s" in refusal(*download())


@pytest.mark.parametrize("name", ["filelist.txt", "meta.txt", "labels.txt", "part1.tar"])
def test_a_missing_file_loses_nothing(web, complete, name):
    succeed(*download())
    publish(ARCHIVES | {"part1.tar": tar({"other": b""})})
    Path("remote", name).unlink()
    web.starts.clear()
    web.configure(bos_path=web.url.replace("//", "//me:secret@"))
    message = refusal(*download(threads=1))
    assert f"cannot download {web.url}/{name}: the server answered with HTTP status 404" in message
    assert web.starts[name] == [0]
    assert contents() == complete


def test_a_wrong_checksum_loses_nothing(web, complete):
    succeed(*download())
    Path("remote/filelist.txt").write_text(f"part0.tar {'0' * 32}")
    Path("remote/part0.tar").write_bytes(tar({"train/0.bin": b"corrupt"}))
    message = refusal(*download())
    assert f"{web.url}/part0.tar: its MD5 is " in message
    assert f"but filelist.txt says {'0' * 32}" in message
    assert contents() == complete


def test_redirects_are_followed_only_to_the_web(web, complete):
    web.faults["part0.tar"] = [{"Location": Path("remote/part0.tar").resolve().as_uri()}]
    assert 'part0.tar: Protocol "file" ' in refusal(*download())
    Path("remote/part0.tar").rename("remote/moved")
    web.faults["part0.tar"] = [{"Location": "/moved"}]
    succeed(*download())
    assert contents() == complete


def test_https_verifies_the_certificate(complete):
    request = "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out own.pem -subj /CN=test"
    run(*request.split(), "-addext", "subjectAltName=IP:127.0.0.1").check_returncode()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("own.pem", "key.pem")
    with serving(tls) as web:
        assert "SSL certificate problem" in refusal(*download())
        for variable in ("CURL_CA_BUNDLE", "SSL_CERT_FILE"):
            succeed(*download(to=variable), **{variable: "own.pem"})
        web.configure(ca_file="own.pem")
        succeed(*download(), CURL_CA_BUNDLE="absent.pem")
        assert contents() == complete
        web.faults["filelist.txt"] = [{"Location": web.url.replace("https", "http")}]
        assert "redirects from HTTPS to an address that is not HTTPS" in refusal(*download())
        web.configure(ca_file="own.pem", bos_path=web.url.replace("127.0.0.1", "localhost"))
        assert "host name 'localhost'" in refusal(*download())


@pytest.mark.parametrize("shards", [[(-1, -1)] * 3, [(3, 0), (3, 1), (3, 2)]])
def test_processes_take_turns(web, complete, shards):
    web.faults["labels.txt"] = [web.released.wait]
    with ExitStack() as stack:
        processes = [
            stack.enter_context(
                started(
                    download(shard=shard, progress=True),
                    stderr=stack.enter_context(Path("log").open("a")),
                )
            )
            for shard in shards
        ]
        wait_for(lambda: read("log").count("waiting for another download to data") == 2)
        assert all(process.poll() is None for process in processes)
        web.released.set()
        assert [process.wait(PATIENCE) for process in processes] == [0, 0, 0]
    assert all(starts == [0] for starts in web.starts.values())
    assert contents() == complete


def test_a_holder_of_the_folder_is_awaited_only_while_it_works(web, complete):
    web.configure(lock_timeout=3)
    web.faults["labels.txt"] = [(503, 1)] * 3 + ["stall"]
    with started(download()) as holder:
        wait_for(lambda: web.starts["labels.txt"])
        message = refusal(*download())
        assert len(web.starts["labels.txt"]) == 4
        assert f"by process {holder.pid} on " in message
        assert "has made no progress for 3 s; end that process, or raise lock_timeout" in message
    succeed(*download())
    assert contents() == complete


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"../outside/file": b"x"}, "'../outside/file' could lead outside"),
        ({"a/../../outside/file": b"x"}, "'a/../../outside/file' could lead outside"),
        ({"OUTSIDE/file": b"x"}, "/outside/file' could lead outside"),
        ({"a": link(tarfile.SYMTYPE, "../outside"), "a/file": b"x"}, "link 'a' to '../outside'"),
        ({"a": link(tarfile.SYMTYPE, "/")}, "link 'a' to '/'"),
        ({"a": link(tarfile.SYMTYPE, "."), "b": link(tarfile.SYMTYPE, "a/..")}, "link 'b'"),
        ({"a": link(tarfile.SYMTYPE, "."), "a/b": link(tarfile.SYMTYPE, "..")}, "write 'a/b'"),
        ({"a": link(tarfile.LNKTYPE, "../outside/file")}, "hard link 'a'"),
        ({"a": link(tarfile.LNKTYPE, "door/file")}, "'door/file' is not a file in this archive"),
        ({"door/file": b"x"}, "'data/door' is a symbolic link"),
        ({".fleet-download/lock": b"x"}, "is reserved"),
        ({"pipe": {"type": tarfile.FIFOTYPE}}, "'pipe' is not a file, a folder or a link"),
        ({"own": b"x"}, "'data/own' is a folder"),
    ],
)
def test_an_archive_stays_in_its_folder(web, members, message):
    for folder in ("outside", "data/own"):
        Path(folder).mkdir(parents=True)
        Path(folder, "file").write_bytes(b"mine")
    Path("data/door").symlink_to("../outside")
    outside = str(Path("outside").resolve())
    members = {name.replace("OUTSIDE", outside): member for name, member in members.items()}
    publish({"bad.tar": tar({"own/file": b"theirs"} | members)})
    error = refusal(*download())
    assert "data/bad.tar" in error
    assert message in error
    assert contents("outside") == contents("data/own") == {"file": b"mine"}


def test_links_inside_the_folder_are_kept(web):
    members = {
        ".": {"type": tarfile.DIRTYPE},
        "empty": {"type": tarfile.DIRTYPE},
        "script": {"mode": 0o4755},
        "a/file": b"x",
        "b/soft": link(tarfile.SYMTYPE, "../a/file"),
        "b/hard": link(tarfile.LNKTYPE, "./a/file"),
    }
    publish({"links.tar": tar(members)})
    succeed(*download())
    assert Path("data/b/soft").readlink() == Path("../a/file")
    assert Path("data/b/hard").samefile("data/a/file")
    assert read("data/b/hard") == "x"
    assert Path("data/empty").is_dir()
    assert Path("data/script").stat().st_mode & 0o4100 == 0o100


def test_a_file_replaces_a_link_and_not_its_target(web, complete):
    Path("outside").write_text("mine")
    Path("data/train").mkdir(parents=True)
    for name in ("labels.txt", "meta.txt", "part0.tar", "train/0.bin"):
        Path("data", name).symlink_to(Path("outside").resolve())
    succeed(*download())
    assert read("outside") == "mine"
    assert contents() == complete


@pytest.mark.parametrize("data", [b"text\n" * 200, ARCHIVES["part0.tar"][:HALF]], ids=len)
def test_a_broken_archive_unpacks_nothing(web, data):
    publish({"bad.tar": data}, {})
    assert "cannot unpack data/bad.tar as a tar archive: " in refusal(*download())
    assert contents() == {"bad.tar": data}


def test_untidy_text_reads_like_clean_text(web):
    for file in map(Path, ("fs.yaml", "remote/filelist.txt", "remote/meta.txt")):
        lines = ["\t" + line.replace(" ", "\t ") + " \t" for line in read(file).splitlines()]
        file.write_text("\ufeff\r\n" + "\r\n \t\r\n\r\n".join(lines))
    succeed(*download(shard=(2, 1)))
    assert web.archives_asked() == ["part1.tar", "part3.tar"]
    assert PLAIN.items() <= contents().items()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("filelist.txt", "\npart0.tar", "line 2: expected an archive's name and then its MD5"),
        ("filelist.txt", "MD5  part0.tar", "line 1: expected an archive's name and then its MD5"),
        ("filelist.txt", "a.tar MD5\n./a.tar MD5", "line 2: 'a.tar' is listed twice"),
        ("filelist.txt", "../a.tar MD5", "line 1: '../a.tar' could lead outside"),
        ("meta.txt", "a/../../b", "line 1: 'a/../../b' could lead outside"),
        ("meta.txt", "/absent/b", "line 1: '/absent/b' could lead outside"),
        ("meta.txt", "a\nb\0c", "line 2: the line has a control character"),
        ("meta.txt", "train/", "line 1: 'train/' is a folder"),
        ("meta.txt", "part0.tar", "line 1: 'part0.tar' is also in filelist.txt"),
    ],
)
def test_bad_lists(web, name, text, message):
    Path("remote", name).write_text(text.replace("MD5", "0" * 32))
    assert f"{web.url}/{name}, {message}" in refusal(*download())
    assert not contents()


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("bos", "", ": the key 'bos_path' is missing"),
        ("hdfs", "hadoop_home: a", ": the key 'data_path' is missing"),
        ("bos", "retries: 1\nbos_pth: a", ", line 2: unknown key 'bos_pth'; the keys are bos_path"),
        ("bos", "bos_path:", ", line 1: 'bos_path' has no value"),
        ("bos", "bos_path: [a, b]", ", line 1: 'bos_path' must be one value"),
        ("bos", "bos_path: file:///absent", ", line 1: 'bos_path' must be a folder's http://"),
        ("bos", "retries: 1\nretries: 2", ", line 2: 'retries' is given twice"),
        ("bos", "retries: -1", ", line 1: 'retries' is '-1'"),
        ("bos", "stall_timeout: 0", ", line 1: 'stall_timeout' is '0'"),
        ("bos", "bos_path=a", " must consist of lines such as 'bos_path: VALUE'"),
        ("bos", "retries: 1\na: b: c", ", line 2: this is not YAML"),
    ],
)
def test_bad_yaml(kind, text, message):
    Path("fs.yaml").write_text(text)
    assert f"fs.yaml{message}" in refusal(*download(kind))
    assert not Path("data").exists()


@pytest.fixture
def hadoop(complete):
    """Settings for a `hadoop` that copies from remote/ and records its calls."""
    write_hadoop(
        f"""#!/bin/bash
        printf '%s\\n' "$JAVA_HOME" "$@" > '{Path.cwd()}'/call.$$
        env > '{Path.cwd()}'/environment
        [ "$4" != -conf ] || cp "$5" '{Path.cwd()}'/conf.$$
        echo chatter
        source=${{@: -2:1}}
        exec cp '{Path.cwd()}'/remote/"${{source##*/}}" "${{@: -1}}"
        """
    )
    return {"hadoop_home": "hadoop", "data_path": "/sets"}


def calls():
    return [read(file).splitlines() for file in Path().glob("call.*")]


def test_hadoop_gets_the_settings_as_text(hadoop, complete):
    ugi = 'me,pass "word" $(echo x); `echo y` $HOME <&>'
    settings = {"fs.default.name": "file:///", "hadoop.job.ugi": ugi, "java_home": "/my java"}
    configure(hadoop | settings | {"data_path": "-a b/[c]*"})
    succeed(*download("hdfs", threads=1), JAVA_HOME="/other", FLEET_JOB_TOKEN="the job's secret")
    assert contents() == complete
    defined = ["-D", "fs.default.name=file:///", "-conf", "../ugi.xml"]
    assert ["/my java", "fs", *defined, "-get", r"./-a b/\[c\]\*/part0.tar", "copy"] in calls()
    setting = ElementTree.parse(min(Path().glob("conf.*"))).find("property")
    assert [part.text for part in setting] == ["hadoop.job.ugi", ugi]
    assert "HADOOP_USER_NAME=me" in read("environment").splitlines()
    assert "FLEET_JOB_TOKEN" not in read("environment")


def test_hadoop_is_found_through_the_environment(hadoop):
    configure({"data_path": "/sets"})
    succeed(*download("hdfs"), HADOOP_HOME="hadoop", JAVA_HOME="/java")
    succeed(*download("hdfs"), PATH=f"{Path('hadoop/bin').resolve()}:{os.environ['PATH']}")
    assert ["/java", "fs", "-get", "/sets/meta.txt", "copy"] in calls()
    assert "absent/bin/hadoop: No such file" in refusal(*download("hdfs"), HADOOP_HOME="absent")


@pytest.mark.parametrize(
    ("script", "attempts", "message"),
    [
        (r"printf 'no\n\tat A.java' >&2; exit 3", 2, "hadoop exited with status 3: no\n"),
        (f'echo "{ABSENT}"; exit 1', 1, "hadoop exited with status 1: get: `/sets/filelist.txt'"),
        ("echo 'log (No such file or directory)'; exit 1", 2, "hadoop exited with status 1: log"),
        ("kill -KILL $$", 2, "hadoop was killed by signal 9"),
        ("exec sleep 100", 2, "no data came from hadoop for 1 s"),
        ("true", 1, "hadoop wrote no file"),
    ],
)
def test_hadoop_fails(hadoop, script, attempts, message):
    write_hadoop(f"#!/bin/sh\ntouch '{Path.cwd()}'/call.$$\n{script}")
    configure(hadoop | {"retries": 1, "stall_timeout": 1})
    error = refusal(*download("hdfs"), timeout=20)
    assert f"/sets/filelist.txt: {message}" in error
    assert "A.java" not in error
    assert len(calls()) == attempts
    assert not any(Path("/proc", file.suffix[1:]).exists() for file in Path().glob("call.*"))
