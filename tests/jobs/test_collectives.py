"""Buckets on rings, half floats on the wire, and collectives written by hand."""

import re
from pathlib import Path

import numpy as np
import pytest
from harness import (
    ALL_REDUCE,
    BUILD,
    PROGRAMS,
    TOLERANCE,
    TRAIN,
    Job,
    assert_all_blame,
    distance,
    launcher,
    metrics,
    on_cpu_and_gpu,
    read,
    strategy,
    succeed,
    train,
    write_idx,
)

TRANSPORTS = pytest.mark.parametrize("shared", ["1", "0"], ids=["shared-memory", "tcp"])


@pytest.fixture
def wide(digits):
    """mlp.mlir, with a last layer that fills a bucket of 1 MB early in the backward pass."""
    text = read(PROGRAMS / "mlp.mlir").replace("x10x", "x5000x")
    Path("wide.mlir").write_text(text)
    return ["--program", "wide.mlir", "--data_path", digits]


@TRANSPORTS
def test_a_full_bucket_is_summed_beside_the_backward_pass(wide, shared):
    flags = [*wide, *strategy("fuse_grad_size_in_MB: 1"), "--dump_ir", "ir"]
    overlapped = train(*flags, mode=ALL_REDUCE, FLEET_SHARED_MEMORY=shared)
    assert "fleet.open_ring 1 over @trainers" in read("ir/trainer.startup.mlir")
    assert re.search(r"ring 1 .*fleet\.matmul .*backward", read("ir/trainer.main.mlir"), re.DOTALL)
    assert distance(overlapped, train(*wide, mode=ALL_REDUCE)) == 0


@pytest.mark.parametrize(("mode", "devices"), [((1, 0), 2), ((3, 0), 1), ((2, 0), 2)])
@on_cpu_and_gpu
def test_several_rings(smooth, mode, devices):
    flags = strategy("nccl_comm_num: 3 fuse_all_reduce_ops: false")
    rings = train(*smooth, *flags, "--gpus", devices, mode=mode, batch=12 // devices)
    assert distance(rings, train(*smooth)) < TOLERANCE


@on_cpu_and_gpu
def test_a_failure_reaches_a_trainer_that_waits_on_a_ring():
    data = write_idx("data", 8, labels=[0] * 7 + [10])
    command = [TRAIN, "--model", "mnist", "--data_path", data, "--batch_size", 2, "--no_random"]
    with Job(ALL_REDUCE) as job:
        results = job.run([*command, *strategy("nccl_comm_num: 2 fuse_all_reduce_ops: false")])
    assert_all_blame(results, "trainer 1", "label 10")


def test_hierarchical_all_reduce(smooth):
    flags = strategy("use_hierarchical_allreduce: true")
    hierarchical = train(*smooth, *flags, "--dump_ir", "ir", mode=(3, 0))
    assert "fleet.hierarchical" in read(next(Path("ir").glob("*-verify-roles.mlir")))
    assert distance(hierarchical, train(*smooth)) < TOLERANCE


@TRANSPORTS
@pytest.mark.parametrize(("trainers", "devices"), [(2, 1), (3, 1), (2, 2)])
def test_fp16_allreduce_halves_the_bytes(smooth, trainers, devices, shared):
    flags = [*smooth, "--gpus", devices]
    options = {"mode": (trainers, 0), "batch": 12 // devices, "FLEET_SHARED_MEMORY": shared}
    whole, whole_bytes = train(*flags, **options), metrics()[1]["collective_bytes"]
    half = train(*flags, *strategy("fp16_allreduce: true"), **options)
    assert metrics()[1]["collective_bytes"] == pytest.approx(whole_bytes / 2, rel=1e-3)
    assert 0 < distance(half, whole) < 2e-3 * distance(whole, train(*smooth, steps=0))


BY_HAND = """
module attributes {fleet.loss = "loss"} {
  fleet.group @trainers size 2
  fleet.role @trainer of @trainers ranks 0 to 2 {
    fleet.var buffer @parts : tensor<2x2xf32>
    fleet.func @startup {
      %zeros = fleet.constant 0.0 : tensor<2x2xf32>
      fleet.write @parts, %zeros : tensor<2x2xf32>
    }
    fleet.func @main {
      %x = fleet.feed "x" : tensor<?xf32>
      %offset = fleet.extent "batch_offset + 1" : tensor<f32>
      %positions = fleet.iota dim 0 : tensor<4xi64>
      %floats = fleet.cast %positions : tensor<4xi64> -> tensor<4xf32>
      %own = fleet.mul %floats, %offset : tensor<4xf32>, tensor<f32>
      fleet.barrier over @trainers
      %part = fleet.reduce_scatter over @trainers ("own" = %own : tensor<4xf32>) -> tensor<2xf32>
      %parts = fleet.all_stack over @trainers ("part" = %part : tensor<2xf32>) -> tensor<2x2xf32>
      fleet.write @parts, %parts : tensor<2x2xf32>
      fleet.name "loss" = %offset : tensor<f32>
    }
  }
}
"""


@on_cpu_and_gpu
def test_reduce_scatter_gives_each_rank_its_slice_of_the_sum():
    Path("roles.mlir").write_text(BY_HAND)
    model = train("--program", "roles.mlir", "--use_fake_data", mode=ALL_REDUCE, steps=1)
    # The trainers' first samples are number 0 and number 6.
    np.testing.assert_array_equal(model["parts"], np.arange(4).reshape(2, 2) * (1 + 7))


@TRANSPORTS
def test_the_example_sums_on_a_ring_of_its_own(shared):
    succeed(*launcher((3, 0)), BUILD / "examples" / "own_ring", FLEET_SHARED_MEMORY=shared)
    lines = [read(f"log/workerlog.{rank}").splitlines()[-1] for rank in range(3)]
    assert lines == ["trainer 0 has 22", "trainer 1 has 11", "trainer 2 has 22"]
