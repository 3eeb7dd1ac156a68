"""What the tests of the commands share: running them, making data and comparing weights."""

import json
import os
import re
import socket
import struct
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).with_name("programs")
STORED = ROOT / "tests" / "stored" / "v1"
BUILD = Path(os.environ.get("FLEET_BUILD_DIR", ROOT / "build")).resolve()
FLEETRUN = BUILD / "bin" / "fleetrun"
TRAIN = BUILD / "bin" / "fleet-train"
EXEC = BUILD / "bin" / "fleet-exec"
CHECK = BUILD / "bin" / "fleet-check"
PLAN = BUILD / "bin" / "fleet-plan"
OPT = BUILD / "bin" / "fleet-opt"
TRANSLATE = BUILD / "bin" / "fleet-translate"
PROBE = BUILD / "tests" / "job-probe"
STANDINS = BUILD / "tests" / "standins"
# What tests with the mark `gpu` run on: "GPU", "CPU", or by default the stand-ins.
TEST_DEVICE = os.environ.get("FLEET_TEST_DEVICE")
# NCCL lets trainers share a GPU only if it takes them for different hosts. Otherwise they would
# fall back to the CPU's collectives.
ON_ITS_OWN_HOST = ["sh", "-c", 'NCCL_HOSTID="trainer $PADDLE_TRAINER_ID" exec "$@"', "sh"]
PATIENCE = 120
TOLERANCE = 1e-5
# A variant that changes the weights by less than this would agree even if it were left out.
NOTICEABLE = 10 * TOLERANCE

# A job's numbers of trainers and servers.
ALONE, ALL_REDUCE, SERVERS = (1, 0), (2, 0), (2, 2)
JOBS = {"all-reduce": ALL_REDUCE, "servers": SERVERS}
MODES = {"alone": ALONE} | JOBS

MNIST = ["--model", "mnist", "--optimizer", "momentum", "--learning_rate", 0.01]
# What a healthy job may say, depending on the machine and on what its model has learnt.
NOTICES = " is waiting for |this processor cannot multiply|translations have not ended"
EMBEDDING = PROGRAMS / "embedding.mlir"


def on_cpu_and_gpu(test):
    """Runs a test once as it is, and once where its processes find a GPU."""
    devices = ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)]
    return pytest.mark.usefixtures("device")(
        pytest.mark.parametrize("device", devices, indirect=True)(test)
    )


def real_data(name):
    """A folder of FLEET_TEST_DATA. The test is skipped without it."""
    folder = Path(os.environ.get("FLEET_TEST_DATA", ""), name)
    if not folder.is_dir():
        pytest.skip(f"FLEET_TEST_DATA does not name a folder with {name}/")
    return folder


def words(arguments):
    return [str(argument) for argument in arguments]


def launcher(mode):
    trainers, servers = mode
    if servers:
        return [FLEETRUN, "--server_num", servers, "--worker_num", trainers]
    return [FLEETRUN, "--nproc_per_node", trainers] if trainers > 1 else []


def unprivileged():
    """What to put before a command so that file permissions bind it, even as root."""
    drop = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    return drop if os.geteuid() == 0 else []


def run(*command, timeout=PATIENCE, **variables):
    return subprocess.run(
        words(command),
        env=os.environ | variables,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        check=False,
    )


def succeed(*command, **options):
    """Returns the output of a command that must end well and without a complaint."""
    result = run(*command, **options)
    assert result.returncode == 0, result.stderr
    assert all(re.search(NOTICES, line) for line in result.stderr.splitlines()), result.stderr
    return result.stdout


def refusal(*command, **options):
    """Returns the message of a command that must exit with an error, not by a signal."""
    return message_of(run(*command, **options))


def message_of(result):
    assert result.returncode in (1, 2), result.stderr
    assert "error: " in result.stderr
    return result.stderr


def read(path):
    return Path(path).read_text() if Path(path).exists() else ""


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def metrics(path="metrics.jsonl"):
    """The records of the steps, and the summary."""
    *steps, last = map(json.loads, read(path).splitlines())
    return steps, last["summary"]


def weights(folder="model"):
    """Loads a saved model and removes it, so that a later run cannot pass by leaving it there."""
    file = Path(folder, "model.safetensors")
    model = load_file(file)
    file.unlink()
    return model


def train(*flags, mode=ALONE, batch=12, steps=10, command=(TRAIN,), **options):
    """Returns the weights after some steps at a global batch size."""
    shape = ["--batch_size", batch // mode[0], "--iterations", steps]
    results = ["--save_dir", "model", "--metrics", "metrics.jsonl"]
    if "--gpus" in flags and (TEST_DEVICE or mode[1]):
        # A machine may have only one GPU, and a trainer under servers sees only one.
        command = ("env", "FLAGS_selected_gpus=0,0,0", *command)
    if TEST_DEVICE == "GPU" and mode[0] > 1:
        command = (*ON_ITS_OWN_HOST, *command)
    succeed(*launcher(mode), *command, "--threads", 1, *shape, *results, *flags, **options)
    return weights()


def embedding(optimizer='kind = "sgd"', *, dropout=0.0, sparse=True):
    """The flags that train a variant of embedding.mlir."""
    text = read(EMBEDDING).replace('kind = "sgd"', optimizer)
    text = text.replace("rate 0.0 ", f"rate {dropout} ")
    Path("program.mlir").write_text(text if sparse else text.replace("] sparse", "]"))
    return ["--program", "program.mlir", "--use_fake_data"]


def smoothed(program, activation="tanh"):
    """A program's text without ReLUs and max pooling, for comparing runs that round differently.

    Rounding can tip a ReLU or a maximum, and in a small batch that moves weights far.
    """
    text = program.replace(".relu", f".{activation}")
    text = re.sub(
        r", %\w+ = fleet.max_pool(.*), tensor<[^<]+xi32[^<]*>", r" = fleet.avg_pool\1", text
    )
    assert "max_pool" not in text
    return text


def every_model():
    """The names that fleet-train takes."""
    return re.search(r"--model TEXT:\{(.*?)\}", run(TRAIN, "--help").stdout)[1].split(",")


def model_flags(name):
    """What a predefined model needs beside its data. tdm gets a tree of two items."""
    if name == "tdm":
        np.save("travel_list.npy", [[1], [2]])
        np.save("tree_info.npy", [[0, 0, 0, 1, 2], [0, 1, 0, 0, 0], [1, 1, 0, 0, 0]])
        Path("layer_list.txt").write_text("1,2")
    needed = {"mnist": [], "ctr": [], "word2vec": [], "tdm": ["--tree_path", "."]}
    needed["resnet"] = ["--data_set", "cifar10"]
    return ["--model", name, *needed.get(name, ["--model_size", "tiny"])]


def strategy(text):
    """The flags that apply a strategy. They hold until the next call."""
    Path("strategy").write_text(text)
    return ["--strategy", "strategy"]


def merge(steps, settings=""):
    """The text of a strategy that merges gradients."""
    return f"gradient_merge: true gradient_merge_configs {{ k_steps: {steps} {settings} }} "


def distance(one, other):
    """The largest difference between two models. It is NaN if a weight is."""
    assert {name: one[name].shape for name in one} == {name: other[name].shape for name in other}
    return np.max([np.abs(one[name] - other[name]).max() for name in one])


def norm(one, other):
    """The Euclidean distance between two models."""
    return np.sqrt(sum(np.square(one[name] - other[name]).sum() for name in one))


def write_idx(folder, count, *, split="train", labels=None, side=28):
    """Writes noisy images whose bright row gives the label. Returns the folder."""
    random = np.random.default_rng(count)
    classes = random.integers(0, 10, count, np.uint8)
    images = random.integers(0, 128, (count, side, side), np.uint8)
    images[np.arange(count), 2 * classes % side] = 255
    Path(folder).mkdir(exist_ok=True)
    Path(folder, f"{split}-images-idx3-ubyte").write_bytes(
        struct.pack(">4I", 0x803, *images.shape) + images.tobytes()
    )
    Path(folder, f"{split}-labels-idx1-ubyte").write_bytes(
        struct.pack(">2I", 0x801, count) + bytes(labels or classes)
    )
    return folder


@contextmanager
def reserved_port(port=0):
    """A bound socket. Fleet can listen on its port, but the system gives that to nobody else."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", port))
        yield holder


class Job(ExitStack):
    """A job started by hand. With no fleetrun to stop them, its processes end by themselves."""

    def __init__(self, mode):
        super().__init__()
        trainers, servers = mode
        self.names = [f"server {index}" for index in range(servers)]
        self.names += [f"trainer {index}" for index in range(trainers)]
        self.sockets = {name: self.enter_context(reserved_port()) for name in self.names}
        self.processes = {}

    def endpoint(self, name):
        return "{}:{}".format(*self.sockets[name].getsockname())

    def variables(self, name):
        kind, index = name.split()
        servers = [self.endpoint(each) for each in self.names if each.startswith("server")]
        trainers = [self.endpoint(each) for each in self.names if each.startswith("trainer")]
        if len(self.names) == 1:
            return {}
        variables = {"PADDLE_TRAINER_ENDPOINTS": ",".join(trainers)}
        if kind == "trainer":
            variables["PADDLE_TRAINER_ID"] = index
            variables["NCCL_HOSTID"] = name  # So NCCL lets the trainers share a GPU.
        if servers:
            variables["PADDLE_PSERVERS_IP_PORT_LIST"] = ",".join(servers)
            variables["PADDLE_TRAINERS_NUM"] = str(len(trainers))
            variables["TRAINING_ROLE"] = "TRAINER" if kind == "trainer" else "PSERVER"
            variables["POD_IP"], variables["PADDLE_PORT"] = self.endpoint(name).split(":")
        return variables

    def start(self, name, command, variables=None):
        self.processes[name] = subprocess.Popen(
            words(command),
            env=os.environ | (variables or self.variables(name)),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.enter_context(self.processes[name])
        self.callback(self.processes[name].kill)

    def wait(self):
        """The results of the processes that were started, by name."""
        results = {}
        for name, process in self.processes.items():
            output = process.communicate(timeout=PATIENCE)
            results[name] = subprocess.CompletedProcess(name, process.returncode, *output)
        self.processes = {}
        return results

    def run(self, command, extra=None):
        """Runs `command` in every role, with more arguments for those that `extra` names."""
        for name in self.names:
            self.start(name, [*command, *(extra or {}).get(name, [])])
        return self.wait()


def probe(mode, setup, *trainers, rate=0.02):
    """Runs a job of job_probe.cpp, with calls before `minimize` and each trainer's after its start.

    Returns the lines of numbers that each trainer printed.
    """
    calls = [f"init_server rate:{rate} run_server"] * mode[1]
    start = "startup init_worker" if mode[1] else f"startup init_worker rate:{rate}"
    calls += [f"{start} {own}" for own in trainers]
    with Job(mode) as job:
        extra = {name: text.split() for name, text in zip(job.names, calls, strict=True)}
        results = job.run([PROBE, "init", *setup.split(), "minimize"], extra)
    assert all(result.returncode == 0 for result in results.values()), results
    return [
        [[float(word) for word in line.split()] for line in results[name].stdout.splitlines()]
        for name in job.names[mode[1] :]
    ]


def assert_all_succeed(results):
    assert all(result.returncode == 0 for result in results.values()), results


def assert_all_report(results, *phrases):
    for result in results.values():
        for phrase in phrases:
            assert phrase in message_of(result), results


def assert_all_blame(results, culprit, *phrases):
    """Every process gives the cause, and the others name the process that met it."""
    assert_all_report(results, *phrases)
    others = {name: result for name, result in results.items() if name != culprit}
    assert_all_report(others, f": {culprit} failed: ")
