"""The models learn from real and made-up files, however the job is started."""

import os
from pathlib import Path

import numpy as np
import pytest
from harness import (
    TOLERANCE,
    TRAIN,
    Job,
    assert_all_succeed,
    distance,
    metrics,
    train,
    weights,
)

RESNET = ["--model", "resnet", "--data_set", "cifar10"]


def test_a_server_and_a_trainer_started_with_fluid_benchmarks_variables(smooth):
    command = [TRAIN, *smooth, "--update_method", "pserver", "--batch_size", 12, "--iterations", 10]
    with Job((1, 1)) as job:
        variables = {
            "PADDLE_PSERVER_IPS": "127.0.0.1",
            "PADDLE_PSERVER_PORT": job.endpoint("server 0").split(":")[1],
            "PADDLE_TRAINERS": "1",
            "PADDLE_CURRENT_IP": "127.0.0.1",
            "PADDLE_TRAINER_ID": "0",
        }
        trainer = [*command, "--save_dir", "model"]
        job.start("trainer 0", trainer, variables | {"PADDLE_TRAINING_ROLE": "TRAINER"})
        job.start("server 0", command, variables | {"PADDLE_TRAINING_ROLE": "PSERVER"})
        assert_all_succeed(job.wait())
    assert distance(weights(), train(*smooth)) < TOLERANCE


def write_cifar(path, count):
    """Noisy images whose brightest colour gives the label."""
    random = np.random.default_rng(count)
    labels = random.integers(0, 3, count, np.uint8)
    images = random.integers(0, 128, (count, 3, 1024), np.uint8)
    images[np.arange(count), labels] += 127
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(np.column_stack([labels, images.reshape(count, -1)]).tobytes())


def test_resnet_learns_from_cifar_files():
    write_cifar(Path("cifar/data_batch_1.bin"), 40)
    write_cifar(Path("cifar/data_batch_2.bin"), 41)
    write_cifar(Path("cifar/test_batch.bin"), 20)
    # At the model's own rate, so small a batch is unstable, and rounding decides the result.
    flags = [*RESNET, "--learning_rate", 0.002, "--data_path", "cifar", "--with_test"]
    model = train(*flags, batch=9, steps=72)
    _, summary = metrics()
    assert summary["examples"] == 8 * 81
    assert summary["test_accuracy"] >= 0.9
    assert sum(name.startswith("conv2d") for name in model) == 33
    assert model["batch_norm_0.w_1"].any(), "the running mean is saved"


def test_resnet_is_the_same_under_all_reduce_and_servers():
    # Batch norm sees one trainer's samples, so one process would differ. The last part is empty.
    write_cifar(Path("cifar/data_batch_1.bin"), 11)
    flags = [*RESNET, "--data_path", "cifar"]
    one, other = (train(*flags, mode=mode, batch=8, steps=2) for mode in [(2, 0), (2, 2)])
    assert distance(one, other) < TOLERANCE


def test_resnet_learns_from_real_cifar():
    if "FLEET_TEST_DATA" not in os.environ:
        pytest.skip("FLEET_TEST_DATA is not set")
    first = next(Path(os.environ["FLEET_TEST_DATA"]).rglob("data_batch_1.bin*"), None)
    if first is None:
        pytest.skip("FLEET_TEST_DATA holds no data_batch_1.bin of CIFAR-10")
    train(*RESNET, "--data_path", first.parent, batch=32, steps=150, timeout=1800)
    losses = [step["loss"] for step in metrics()[0]]
    assert np.mean(losses[-20:]) < np.log(10) - 0.1
