"""Strategies in real jobs: overflows, uneven data, and what must not change the result."""

import math
from pathlib import Path

import numpy as np
import pytest
from harness import (
    ALL_REDUCE,
    ALONE,
    NOTICEABLE,
    PROGRAMS,
    TOLERANCE,
    distance,
    embedding,
    merge,
    metrics,
    on_cpu_and_gpu,
    probe,
    read,
    strategy,
    train,
    write_idx,
)

CONVNET = Path(__file__).parents[1] / "lit" / "Inputs" / "convnet.mlir"
NORMALIZED = "hidden:3 batch_norm"
SHOW = "show:fc_0.w_0 show:fc_1.w_0 show:fc_1.b_0 show:batch_norm_0.w_1 show:batch_norm_0.w_2"


def amp(settings=""):
    return f"amp: true amp_configs {{ {settings} }} "


def using(text):
    """The call that gives job_probe.cpp a strategy."""
    return f"strategy:{strategy(text)[1]} "


def close_to(lines):
    return [pytest.approx(line, abs=TOLERANCE) for line in lines]


@pytest.mark.parametrize("culprit", [0, 1])
@pytest.mark.parametrize("window", [1, 3])
def test_an_overflow_skips_the_whole_update_everywhere(distributed, culprit, window):
    good = ["step:0:4"] * window + ["print"]
    bad = good.copy()
    bad[window // 2] = "overflow"
    setup = using(amp() + (merge(window) if window > 1 else ""))
    calls = [" ".join(good + (bad if rank == culprit else good) + good) for rank in range(2)]
    first, second = probe(distributed, setup, *calls)
    assert first == second
    before, skipped, after = first
    assert skipped == before
    assert after != before
    # The momentum has not moved either.
    assert [before, after] == probe(distributed, setup, *[" ".join(good * 2)] * 2)[0]


@on_cpu_and_gpu
def test_an_overflow_stops_the_schedule():
    # The label 12 makes the scaled gradient infinite, but not the loss.
    text = read(PROGRAMS / "linear.mlir").replace(
        "%y = fleet.reshape %column",
        "%power = fleet.exp %column : tensor<?x1xf32>\n%y = fleet.reshape %power",
    )
    Path("program.mlir").write_text(text)
    flags = ["--program", "program.mlir", "--data_path", "data", "--no_random"]
    flags += strategy(amp("init_loss_scaling: 1e37"))
    flags += ["--learning_rate_decay_method", "exponential", "--decay_steps", 1]
    write_idx("data", 4, side=8, labels=[1, 2, 12, 0])
    skipping = train(*flags, batch=2, steps=3)
    images = Path("data/train-images-idx3-ubyte").read_bytes()
    write_idx("data", 4, side=8, labels=[1, 2, 1, 2])
    Path("data/train-images-idx3-ubyte").write_bytes(images[:16] + 2 * images[16 : 16 + 128])
    assert distance(skipping, train(*flags, batch=2, steps=2)) == 0


@pytest.mark.parametrize("dynamic", [True, False])
def test_the_loss_scale_follows_its_rule(distributed, dynamic):
    overflows = [0, 0, 0, 0, 0, 1, 0, 0, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0]
    scales = [4, 4, 12, 12, 12, 12, 12, 12, 12, 3, 3, 1, 1, 1, 1, 1, 1, 3]
    settings = f"""init_loss_scaling: 4 incr_every_n_steps: 3 decr_every_n_nan_or_inf: 2
                   incr_ratio: 3 decr_ratio: 0.25 use_dynamic_loss_scaling: {dynamic}"""
    calls = [
        " ".join(f"{'overflow' if bad else 'step:0:4'} show:loss_scaling_0" for bad in pattern)
        for pattern in ([0] * len(overflows), overflows)
    ]
    for lines in probe(distributed, using(amp(settings)), *calls):
        assert lines == [[scale if dynamic else 4] for scale in scales]


@on_cpu_and_gpu
def test_float16_lowers_a_scale_that_is_too_large(distributed):
    setup = using(amp("dtype: 'float16' init_loss_scaling: 1e8 decr_ratio: 0.01"))
    calls = "print step:0:4 print " + "step:0:4 " * 12 + "print show:loss_scaling_0"
    (start, skipped, end, scale), _ = probe(distributed, setup, calls, calls)
    assert skipped == start
    assert end != start
    assert all(map(math.isfinite, end))
    assert scale[0] < 1e5


def test_an_overflow_leaves_the_running_statistics_finite():
    setup = using(amp() + "sync_batch_norm: true") + NORMALIZED
    calls = [f"step:0:4 {middle} step:0:4 {SHOW}" for middle in ("overflow", "step:0:4")]
    first, second = probe(ALL_REDUCE, setup, *calls)
    assert first == second
    assert np.isfinite(np.concatenate(first)).all()


def test_custom_lists():
    flags = embedding()
    exact, rounded = train(*flags), train(*flags, "--amp")
    assert distance(rounded, exact) > TOLERANCE
    assert distance(train(*flags, *strategy(amp("custom_black_list: 'mul'"))), exact) < 1e-6
    lists = amp("custom_black_list: 'mul' custom_white_list: 'lookup_table'")
    assert TOLERANCE < distance(train(*flags, *strategy(lists)), exact) < 0.01


@pytest.mark.parametrize("optimizer", ['kind = "sgd"', 'kind = "momentum", momentum = 0.9'])
@on_cpu_and_gpu
def test_a_sparse_embedding_with_amp_and_merge(distributed, optimizer):
    flags = embedding(optimizer)
    expected = train(*flags, batch=24, steps=5)
    moved = distance(expected, train(*flags, steps=0))
    assert distance(train(*flags, "--gradient_merge", 2, mode=distributed), expected) < TOLERANCE
    both = train(*flags, "--amp", "--gradient_merge", 2, mode=distributed)
    assert distance(both, expected) < 0.02 * moved
    sparse = train(*flags, "--amp", mode=distributed, batch=24, steps=5)
    assert distance(sparse, expected) < 0.02 * moved


def convnet():
    """The flags that train a network with batch norm and dropout, under Momentum."""
    text = read(CONVNET).replace(".relu %norm#0 : !images", ".tanh %norm#0 : !images")
    text = text.replace(
        "  %flat =", '  fleet.name "pooled" = %pool#0 : tensor<?x8x2x2xf32>\n  %flat ='
    ).replace(
        "  %w = fleet.read", '  fleet.name "kept" = %kept : tensor<?x32xf32>\n  %w = fleet.read'
    )
    Path("program.mlir").write_text(text)
    optimizer = ["--optimizer", "momentum", "--learning_rate", 0.05]
    return ["--program", "program.mlir", "--use_fake_data", *optimizer]


def recomputes():
    return any("fleet.recall" in read(file) for file in Path("dump").rglob("*.mlir"))


@pytest.mark.parametrize("checkpoints", [["pooled"], ["kept"], ["pooled", "chances"]], ids="-".join)
def test_recompute_with_dropout_and_batch_norm_changes_nothing(checkpoints):
    flags = [*convnet(), "--dump_ir", "dump"]
    text = f"recompute: true recompute_configs {{ checkpoints: {checkpoints} }}"
    recomputed = train(*flags, *strategy(text))
    assert recomputes()
    assert distance(recomputed, train(*flags)) < 1e-6


@on_cpu_and_gpu
def test_recompute_from_chosen_checkpoints_keeps_dropouts_masks():
    flags = [*convnet(), "--dump_ir", "dump"]
    layers = "".join(
        f"""%key{i} = fleet.random_key "{i}"
            %dropped{i} = fleet.dropout %layer{i}, %key{i} rate 0.1 : !images
            %layer{i + 1} = fleet.tanh %dropped{i} : !images
        """
        for i in range(8)
    )
    text = read("program.mlir").replace("%relu =", "%layer0 =").replace("%relu", "%layer8")
    Path("program.mlir").write_text(text.replace("%pool:2", layers + "%pool:2"))
    recomputed = train(*flags, *strategy("recompute: true"))
    assert recomputes()
    assert distance(recomputed, train(*flags)) < 1e-6


def test_recompute_from_chosen_checkpoints_changes_nothing_in_resnet():
    flags = ["--model", "resnet", "--data_set", "cifar10", "--use_fake_data"]
    recomputed = train(*flags, *strategy("recompute: true"), "--dump_ir", "dump", batch=2, steps=1)
    assert recomputes()
    assert distance(recomputed, train(*flags, batch=2, steps=1)) < 1e-6


@on_cpu_and_gpu
def test_batch_norm_equals_one_process_unless_it_is_kept_local(distributed):
    flags = [*convnet(), "--with_test"]
    alone, tested = train(*flags), metrics()[1]["test_loss"]
    assert distance(train(*flags, mode=distributed), alone) < TOLERANCE
    assert metrics()[1]["test_loss"] == pytest.approx(tested, abs=TOLERANCE)
    local = strategy("sync_batch_norm: false")
    assert distance(train(*flags, *local, mode=distributed), alone) > NOTICEABLE


def test_batch_norm_equals_one_process_on_several_devices_and_from_a_dump():
    flags = convnet()
    alone = train(*flags, "--dump_ir", "dump")
    assert distance(train(*flags, "--gpus", 2, batch=6), alone) < TOLERANCE
    [dump] = Path("dump").glob("*-apply-optimizer.mlir")
    assert distance(train("--program", dump, "--use_fake_data", mode=ALL_REDUCE), alone) < TOLERANCE


def steps(spans):
    return " ".join(f"step:{begin}:{end}" for begin, end in spans)


# The points of three trainers' steps. No two batches are alike, and a step's parts are adjacent.
LONG = [(step - 12, step) for step in range(10)]
UNEVEN = [[(end, end + 5) for _, end in LONG[:7]], [], LONG]
JOINED = [(begin, end + 5 * (step < 7)) for step, (begin, end) in enumerate(LONG)]


def run_uneven(servers, setup, results):
    """Returns what the three trainers print at the end, which must be the same."""
    first, *others = probe(
        (3, servers), setup, *(f"{steps(spans)} stop_worker {results}" for spans in UNEVEN)
    )
    assert others == [first, first]
    return first


@pytest.mark.parametrize("servers", [0, 2])
@pytest.mark.parametrize(
    ("text", "model", "results"),
    [
        ("", "", "print"),
        (merge(4), "", "print"),
        ("", NORMALIZED, SHOW),
        (merge(4), NORMALIZED, SHOW),
    ],
    ids=["plain", "merge", "batch_norm", "both"],
)
@on_cpu_and_gpu
def test_trainers_with_10_7_and_0_batches(servers, text, model, results):
    setup = using(text) + model
    together = run_uneven(servers, setup, results)
    assert together == close_to(probe(ALONE, setup, f"{steps(JOINED)} stop_worker {results}")[0])


@on_cpu_and_gpu
def test_trainers_with_10_7_and_0_batches_under_localsgd():
    lines = np.array(probe(ALONE, "", "print")[0] * 3)
    velocities = np.zeros_like(lines)
    for step in range(10):
        for rank, spans in enumerate(UNEVEN):
            if step < len(spans):
                x = np.arange(*spans[step]) / 8
                error = lines[rank, 0] * x + lines[rank, 1] - (2 * x + 1)
                velocities[rank] = 0.9 * velocities[rank] + 2 * np.mean([error * x, error], axis=1)
                lines[rank] -= 0.02 * velocities[rank]
        if step in (0, 4, 8, 9):
            lines[:] = lines.mean(axis=0)
    setup = using("localsgd: true localsgd_configs { k_steps: 4 }")
    assert run_uneven(0, setup, "print") == close_to(lines[:1])


def test_localsgd_merges_each_trainers_own_samples():
    text = "localsgd: true localsgd_configs { k_steps: 4 } "
    spans = [[(0, 1), (1, 7)], [(8, 13), (13, 15)]]
    merged = probe(ALL_REDUCE, using(text + merge(2)), *(f"{steps(own)} print" for own in spans))
    whole = probe(ALL_REDUCE, using(text), "step:0:7 print", "step:8:15 print")
    assert merged[0] == close_to(whole[0])


@pytest.mark.parametrize(
    ("text", "equal_after"),
    [
        ("localsgd: true localsgd_configs { k_steps: 3 begin_step: 2 }", [1, 2, 5, 8]),
        (merge(2) + "localsgd: true localsgd_configs { k_steps: 2 }", [1, 2, 3, 6, 7]),
    ],
    ids=["plain", "merge"],
)
def test_localsgd_makes_the_parameters_equal_at_each_sync(text, equal_after):
    calls = [f"step:{span} print " * 9 + "stop_worker print" for span in ("0:4", "4:8")]
    pairs = zip(*probe(ALL_REDUCE, using(text), *calls), strict=True)
    assert [step for step, (a, b) in enumerate(pairs, 1) if a == b] == [*equal_after, 10]


@on_cpu_and_gpu
def test_dgc_keeps_the_parameters_equal():
    setup = using("dgc: true dgc_configs { sparsity: 0.99 }") + "hidden:16384"
    start = probe(ALONE, setup, "show:fc_0.w_0")[0][0]
    end = run_uneven(0, setup, "show:fc_0.w_0")[0]
    assert 0 < np.count_nonzero(np.subtract(end, start)) <= 3 * 10 * 163


@pytest.mark.parametrize(
    "exchange",
    [
        "lars: true",
        "dgc: true dgc_configs { rampup_begin_step: 1 sparsity: 0.99 }",
        "localsgd: true localsgd_configs { k_steps: 2 }",
        "adaptive_localsgd: true adaptive_localsgd_configs { init_k_steps: 2 }",
    ],
    ids=lambda text: text.split(":")[0],
)
def test_a_window_that_overflows_counts_for_nothing_under_all_strategies_at_once(exchange):
    text = f"{amp()} {merge(2)} sync_batch_norm: true recompute: true {exchange}"
    setup = using(text) + "hidden:16384 batch_norm"
    end = "stop_worker show:fc_0.w_0 show:fc_1.w_0"
    parts = [LONG[:7], UNEVEN[0]]

    def run(*middles):
        calls = [
            f"{steps(spans[:4])} {middle} {steps(spans[4:])} {end}"
            for spans, middle in zip(parts, middles, strict=True)
        ]
        first, second = probe(ALL_REDUCE, setup, *calls, rate=1e-5)
        assert first == second
        return first

    clean = run("", "")
    assert np.isfinite(clean).all()
    assert run("step:0:4 step:0:4", "step:0:4 overflow") == clean
    assert run("step:0:4 step:0:4", "step:0:4 step:0:4") != clean


@pytest.mark.parametrize("more", ["", "localsgd: true localsgd_configs { k_steps: 2 }"])
def test_the_gradients_of_two_means_travel_once_in_a_window(more):
    flags = ["--model", "bert", "--model_size", "tiny", "--use_fake_data"]
    model = train(*flags, *strategy(merge(4) + more), mode=ALL_REDUCE, batch=4, steps=8)
    # The closing step sends nothing if no window is open, but LocalSGD averages once more.
    assert metrics()[1]["collective_bytes"] < 3.1 * sum(each.nbytes for each in model.values())
