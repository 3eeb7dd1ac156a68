"""What Fleet asks of NVIDIA's libraries, as their stand-ins record it, and how it takes failures.

The stand-ins also end any process that breaks a rule of theirs; see tests/runtime/cuda/standins.
"""

import re
from collections import Counter
from pathlib import Path

import pytest
from harness import (
    ALL_REDUCE,
    BUILD,
    EXEC,
    ON_ITS_OWN_HOST,
    PROGRAMS,
    SERVERS,
    TRAIN,
    Job,
    assert_all_report,
    assert_all_succeed,
    read,
    refusal,
    run,
    strategy,
    succeed,
    train,
)

pytestmark = pytest.mark.usefixtures("standins")
ONE_STEP = ["--device", "GPU", "--batch_size", 2, "--iterations", 1]
DRY_RUN = {"FLEET_STANDIN_DRY_RUN": "1", "FLEET_STANDIN_MEMORY_MIB": "80000"}
LINEAR = PROGRAMS / "linear.mlir"


def calls():
    """The lines of each process since the last call."""
    files = sorted(Path().glob("calls.*"))
    lines = [read(file).splitlines() for file in files]
    for file in files:
        file.unlink()
    return lines


def starting(prefix, lines):
    return [line for line in lines if line.startswith(prefix)]


@pytest.mark.parametrize("flags", [[], ["--amp"], ["--gradient_merge", 2]], ids=str)
def test_a_steady_step_is_one_graph_and_waits_only_for_older_steps(smooth, flags):
    def count(steps):
        train(*smooth, *flags, batch=2, steps=steps)
        return Counter(line.split()[0] for line in calls()[0])

    # The copies bring the batch, move it into the arena, and return the loss. The events are
    # those of the last step's loss, and of the buffers of the step before it.
    assert count(6) - count(4) == {"cuGraphLaunch": 2, "cuMemcpyAsync": 6, "cuEventSynchronize": 4}


def test_updates_of_equal_tensors_share_a_launch():
    train(
        "--model",
        "resnet",
        "--data_set",
        "cifar10",
        "--use_fake_data",
        "--dump_ir",
        "ir",
        batch=1,
        steps=1,
    )
    (nodes,) = starting("cuGraphInstantiate", calls()[0])
    text = read(next(Path("ir").glob("*main-map-kernels.mlir")))
    steps = sum(text.count(f"= fleet.{op} ") for op in ("launch", "cudnn_conv", "matmul"))
    assert int(nodes.split()[1]) < steps - 100


def test_removing_an_event_is_a_race(smooth):
    # Other waits only bring a stream into the capture, or back out of it.
    outcomes = (run(TRAIN, *smooth, *ONE_STEP, FLEET_STANDIN_DROP_WAIT=str(n)) for n in range(1, 9))
    assert any("nothing orders them" in result.stderr for result in outcomes)


@pytest.mark.parametrize(
    ("flags", "engine", "product"),
    [
        ([], "plain", "in=f32 out=f32 compute=f32 epilogue=bias"),
        (["--tf32"], "tensor_core", "in=f32 out=f32 compute=tf32 epilogue=bias"),
        (["--amp"], "tensor_core", "in=bf16 out=bf16 compute=f32"),
    ],
)
def test_the_libraries_keep_the_precision_and_repeat_their_bits(smooth, flags, engine, product):
    succeed(TRAIN, *smooth, *ONE_STEP, *flags)
    (lines,) = calls()
    assert {line.split("engine=")[1] for line in starting("cudnn", lines)} == {engine}
    assert product in starting("cublas", lines)[0]


def test_cudnn_falls_back_where_its_heuristic_has_nothing(smooth):
    succeed(TRAIN, *smooth, *ONE_STEP, FLEET_STANDIN_CUDNN_FALLBACK_ONLY="1")
    assert len(starting("cudnn", calls()[0])) == 5


@pytest.mark.parametrize(
    ("refused", "has_epilogue"),
    [(1, False), (2, False), (3, True)],
    ids=["no-epilogue-is-suggested", "no-epilogue-runs", "the-best-does-not-run"],
)
def test_a_product_falls_back_where_cublas_refuses(refused, has_epilogue):
    case = "--gtest_filter=Kernels.ALinearLayerHasItsBiasAndReluAtAnySize"
    settings = {"FLEET_TEST_DEVICE": "GPU", "FLEET_STANDIN_CUBLAS_REFUSES": str(refused)}
    assert "[  PASSED  ] 1 test." in succeed(BUILD / "tests" / "kernel_test", case, **settings)
    products = starting("cublas", calls()[0])
    assert {"epilogue=relu_bias" in line for line in products} == {has_epilogue}


def test_a_product_that_cublas_refuses_altogether_is_named(smooth):
    message = refusal(TRAIN, *smooth, *ONE_STEP, FLEET_STANDIN_CUBLAS_REFUSES="4")
    assert re.search(r"multiply the matrices at \S+:\d+: cuBLASLt has no algorithm", message)


def test_a_call_that_breaks_a_capture_gives_its_reason(smooth):
    message = refusal(TRAIN, *smooth, *ONE_STEP, FLEET_STANDIN_CUDNN_BREAKS_CAPTURE="1")
    assert "cannot run the convolution at " in message
    assert "cuDNN reports CUDNN_STATUS_NOT_SUPPORTED (the stand-in was told to fail)" in message


def test_an_exhaustive_search_times_graphs_on_random_tensors(smooth):
    succeed(TRAIN, *smooth, *ONE_STEP, *strategy("cudnn_exhaustive_search: true"))
    (lines,) = calls()
    # mnist has five convolutions. Each engine's graph runs twice, and the step's once.
    assert len(starting("cuLaunchKernel fill_randomly", lines)) == 5 * 3
    engines = len(starting("cuGraphInstantiate", lines)) - 1
    assert engines >= 5 * 2
    assert len(starting("cuGraphLaunch", lines)) == 2 * engines + 1


def test_the_default_gpt2_is_within_the_limits_of_launches():
    succeed(TRAIN, "--model", "gpt2", "--use_fake_data", "--iterations", 1, **DRY_RUN)
    assert starting("cuGraphLaunch", calls()[0])


def test_a_batch_past_the_limit_of_a_kernel_is_refused():
    Path("wide.mlir").write_text(read(LINEAR).replace("256", "131071"))
    command = [TRAIN, "--program", "wide.mlir", "--use_fake_data", "--iterations", 1]
    succeed(*command, "--batch_size", 8192, **DRY_RUN)
    message = refusal(*command, "--batch_size", 8193, **DRY_RUN)
    assert re.search(r"a step on 8193 samples makes a tensor at \S+ too large for its GPU", message)


def test_every_gpu_of_a_job_joins_each_ring_and_makes_the_same_calls(smooth):
    rings = strategy("nccl_comm_num: 2 fuse_all_reduce_ops: false")
    train(*smooth, *rings, "--gpus", 2, mode=ALL_REDUCE, batch=2, steps=2)
    lines = [line for process in calls() for line in process]
    joined = Counter(" ".join(line.split()[2:5]) for line in starting("nccl init", lines))
    assert joined == {
        f"rank={rank} size=4 device={gpu}": 3 for rank, gpu in enumerate([0, 1, 6, 7])
    }
    sums = [
        [
            line.split(" rank=")[0]
            for line in starting("nccl all_reduce", lines)
            if f"rank={r}" in line
        ]
        for r in range(4)
    ]
    assert len(starting("nccl all_reduce count=25000", sums[0])) == 2
    assert sums == [sums[0]] * 4


def test_trainers_on_one_gpu_sum_on_the_host(smooth):
    train(*smooth, mode=ALL_REDUCE, batch=2, steps=1, CUDA_VISIBLE_DEVICES="3")
    trainers = [lines for lines in calls() if starting("cuGraphLaunch", lines)]
    assert len(trainers) == 2
    assert not any(starting("nccl", lines) for lines in trainers)


def test_trainers_on_one_gpu_use_nccl_as_hosts_of_their_own(smooth):
    own = {"command": (*ON_ITS_OWN_HOST, TRAIN), "CUDA_VISIBLE_DEVICES": "3"}
    train(*smooth, mode=ALL_REDUCE, batch=2, steps=1, **own)
    assert sum(bool(starting("nccl all_reduce", lines)) for lines in calls()) == 2


def test_servers_ignore_the_device(smooth):
    with Job(SERVERS) as job:
        assert_all_succeed(job.run([TRAIN, *smooth, *ONE_STEP]))
    assert len(calls()) == 2


def test_an_error_of_nccl_aborts_it_and_ends_the_job(smooth):
    with Job(ALL_REDUCE) as job:
        command = [TRAIN, *smooth, "--batch_size", 2, "--iterations", 5]
        job.start("trainer 0", command)
        job.start("trainer 1", ["env", "FLEET_STANDIN_NCCL_FAIL_AT=3", *command])
        assert_all_report(
            job.wait(), "cannot reach the other GPUs: NCCL reports", "was told to fail"
        )
    assert [len(starting("nccl abort", lines)) for lines in calls()] == [1, 1]


def test_an_error_of_nccl_on_one_gpu_ends_the_waits_of_the_others(smooth):
    command = [TRAIN, *smooth, "--gpus", 2, "--batch_size", 1, "--iterations", 5]
    assert "NCCL reports" in refusal(*command, FLEET_STANDIN_NCCL_FAIL_AT="3")
    assert [len(starting("nccl abort", lines)) for lines in calls()] == [2]


def test_trainers_must_agree_on_the_device(smooth):
    with Job(ALL_REDUCE) as job:
        results = job.run([TRAIN, *smooth, *ONE_STEP], {"trainer 1": ["--device", "CPU"]})
    assert_all_report(results, "this step is on the CPU, but trainer 0 began on the GPU")


@pytest.mark.parametrize(
    ("variable", "message"),
    [
        ("CUDA_VISIBLE_DEVICES=", "sees no GPU with CUDA_VISIBLE_DEVICES=''; use the CPU"),
        ("FLAGS_selected_gpus=12", "there is no GPU 12: this process sees 12, numbered from 0"),
        ("FLAGS_selected_gpus=0,x", "FLAGS_selected_gpus='0,x' is not a list of GPU ids"),
        ("FLEET_STANDIN_CAPABILITY=75", "has compute capability 7, and Fleet needs 8 or later"),
        ("FLEET_STANDIN_DRIVER_VERSION=12040", "driver is too old: it is version 12.4, and"),
        ("FLEET_STANDIN_CUDNN_VERSION=90100", "cuDNN is too old: it is version 9.1, and Fleet"),
        ("FLEET_STANDIN_CUBLAS_VERSION=120800", "cuBLASLt is too old: it is version 12.8, and"),
    ],
)
def test_an_unusable_gpu_is_explained(smooth, variable, message):
    assert message in refusal("env", variable, TRAIN, *smooth, *ONE_STEP)


def test_an_old_nccl_is_explained(smooth, monkeypatch):
    monkeypatch.setenv("FLEET_STANDIN_NCCL_VERSION", "21803")
    with Job(ALL_REDUCE) as job:
        results = job.run([TRAIN, *smooth, *ONE_STEP])
    assert_all_report(results, "NCCL is too old: it is version 2.18, and Fleet needs 2.27")


def test_a_driver_that_does_not_load_is_explained_and_leaves_the_cpu(smooth):
    Path("libcuda.so.1").write_text("not a library")
    message = refusal(TRAIN, *smooth, *ONE_STEP, LD_LIBRARY_PATH=".")
    assert "cannot load the CUDA driver" in message
    assert "install NVIDIA's driver, or use the CPU" in message
    assert "1 steps" in succeed(TRAIN, *smooth, "--iterations", 1, LD_LIBRARY_PATH=".")


def test_too_little_memory_gives_the_need_and_what_would_help():
    command = [TRAIN, "--model", "mnist", "--batch_size", 1000, "--use_fake_data"]
    message = refusal(*command, FLEET_STANDIN_MEMORY_MIB="20")
    assert "GPU 0 is out of memory: a step on 1000 samples needs" in message
    assert "MiB are free; lower the batch size" in message


def test_flags_must_fit_the_device(smooth):
    assert "--tf32 has no effect on the CPU" in refusal(TRAIN, *smooth, "--device", "CPU", "--tf32")
    succeed(TRAIN, *smooth, "--emit_plan", "plan")
    assert "the plan was emitted for the GPU" in refusal(EXEC, "plan", "--device", "CPU")
    message = refusal(TRAIN, *smooth, "--gpus", 2, FLAGS_selected_gpus="1")
    assert "needs 2 GPUs, but has FLAGS_selected_gpus='1'" in message
