"""Each way of installing Fleet, in a Debian root of its own, trains mnist under servers.

The wheel and the project that fetches Fleet are built from the last commit, which takes a while.
"""

import os
import shutil
from pathlib import Path

import pytest
from harness import run

ROOT = Path(__file__).parents[2]
PACKAGES = ROOT / "build" / "packages"
HOUR = 3600
SERVERS = "fleetrun --server_num 2 --worker_num 2"
MNIST = f"{SERVERS} fleet-train --model mnist --use_fake_data --iterations 3 --save_dir out"
MNIST += " && test -s out/model.safetensors"
PROJECT = Path(__file__).with_name("project")
# So that the root finds and trusts the package servers that this machine does.
SETTINGS = ["/etc/hosts", "/etc/resolv.conf", "/usr/local/share/ca-certificates"]

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="a clean root needs root")


def must(*command, **variables):
    result = run(*command, timeout=HOUR, **variables)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """Debian with nothing but apt."""
    folder = tmp_path_factory.mktemp("debian")
    must("mmdebstrap", "--variant=apt", "bookworm", folder)
    settings = filter(Path.exists, map(Path, SETTINGS))
    must("cp", "-rL", "--remove-destination", "--parents", *settings, folder)
    must("git", "clone", "--quiet", "--bare", ROOT, folder / "fleet.git")
    shutil.copytree(PROJECT, folder / "project")
    return folder


@pytest.fixture
def inside(base):
    """Runs a script in a copy of that root, which is the folder `root`."""
    must("cp", "--archive", base, "root")
    enter = """for each in dev proc sys; do mount --rbind /$each root/$each; done
        exec chroot root sh -ec "apt-get update -qq; $0" """
    variables = {"DEBIAN_FRONTEND": "noninteractive", "PATH": "/env/bin:/usr/bin:/usr/sbin"}
    yield lambda script: must("unshare", "--mount", "sh", "-ec", enter, script, **variables)
    shutil.rmtree("root")


@pytest.fixture(scope="module")
def packages():
    must(ROOT / "tools" / "package.sh", f"git+file://{ROOT}")
    return PACKAGES


def install(*names):
    return f"apt-get install --yes --no-install-recommends {' '.join(names)}; "


def assert_project_trains(inside, options="", path=""):
    inside(f"cmake -S project -B built -G Ninja {options}")
    inside(f"ninja -C built -j $(nproc) mnist {'fleetrun' if path else ''}")
    output = inside(f"{path}{SERVERS} built/mnist")
    first, last = map(float, output.splitlines()[-1].split())
    assert last < first / 2


def test_the_debian_package_has_the_commands_and_serves_find_package(inside, packages):
    shutil.copy(*packages.glob("*.deb"), "root/fleet.deb")
    inside(install("/fleet.deb") + MNIST)
    inside(install("cmake", "g++", "ninja-build"))
    assert_project_trains(inside)


def test_the_wheel_needs_only_python(inside, packages):
    shutil.copy(*packages.glob("*.whl"), "root")
    shutil.copy(ROOT / "examples" / "python" / "sparse_embedding.py", "root")
    inside(install("python3-venv") + f"python3 -m venv env; pip install /*.whl; {MNIST}")
    assert "loaded: " in inside(f"{SERVERS} sparse_embedding.py model")


def test_a_git_url_serves_pip_and_fetch_content(inside):
    inside(install("git", "python3-dev", "python3-venv") + "git clone fleet.git tree")
    inside("tree/tools/install-packages.sh; rm -r tree; python3 -m venv env")
    inside(f"pip install git+file:///fleet.git; {MNIST}; python3 -c 'import fleet'; rm -r env")
    assert_project_trains(inside, "-DFLEET_URL=file:///fleet.git", "built/_deps/fleet-build/bin/")
