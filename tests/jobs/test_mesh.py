"""Sharding, pipelines and tensor parallelism, against one process."""

import json
import re
from itertools import combinations
from pathlib import Path

import pytest
from harness import (
    EXEC,
    NOTICEABLE,
    PROGRAMS,
    TOLERANCE,
    TRAIN,
    Job,
    assert_all_report,
    distance,
    embedding,
    launcher,
    merge,
    metrics,
    norm,
    on_cpu_and_gpu,
    read,
    refusal,
    strategy,
    succeed,
    train,
    weights,
)

MOMENTUM = ["--optimizer", "momentum", "--learning_rate", 0.05]
CLIP = ["--gradient_clip_method", "GlobalNorm", "--gradient_clip", 0.1]
STEPS = 4


def sharding(degree, stage):
    # Several gathers for each pass.
    settings = f"sharding_degree: {degree} stage: {stage} segment_broadcast_MB: 0.004"
    return f"sharding: true sharding_configs {{ {settings} }} "


def pipeline(micro_batches=5, settings=""):
    return f"pipeline: true pipeline_configs {{ accumulate_steps: {micro_batches} {settings} }} "


def tensor(degree, settings=""):
    settings = f"tensor_parallel_degree: {degree} {settings}"
    return f"tensor_parallel: true tensor_parallel_configs {{ {settings} }} "


def language(name):
    """With dropout, two heads, and a vocabulary that no degree here divides."""
    return ["--model", name, "--model_size", "tiny", "--vocab_size", 53, "--use_fake_data"]


@pytest.fixture(params=["gpt2", "bert", "mnist"])
def model(request, smooth):
    return [*(smooth if request.param == "mnist" else language(request.param)), *MOMENTUM]


@pytest.fixture(scope="module")
def alone():
    """One process's weights and losses, once for each command."""
    known = {}

    def result(*flags, batch=24, steps=STEPS):
        key = (*map(str, flags), batch, steps, read("strategy") * ("--strategy" in flags))
        if key not in known:
            known[key] = train(*flags, batch=batch, steps=steps), losses()
        return known[key]

    return result


def losses():
    return [step["loss"] for step in metrics()[0]]


def divided(flags, text, trainers, batch=24, steps=STEPS):
    return train(*flags, *strategy(text), mode=(trainers, 0), batch=batch, steps=steps)


PAIRED = {"sharding": sharding(2, 3), "pipeline": pipeline(), "tensor": tensor(2)}
LAYOUTS = {
    "stage1": (sharding(3, 1), 3),
    "stage2+data": (sharding(2, 2), 4),
    "stage3": (sharding(3, 3), 3),
    "pipeline": (pipeline(), 3),
    "tensor": (tensor(3), 3),
    **{
        f"{one}+{other}": (PAIRED[one] + PAIRED[other], 4) for one, other in combinations(PAIRED, 2)
    },
    "data+pipeline+tensor": (
        "hybrid_configs { dp_degree: 2 pp_degree: 2 mp_degree: 2 } "
        "pipeline_configs { accumulate_steps: 5 }",
        8,
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_computes_what_one_process_does(model, alone, layout):
    expected, expected_losses = alone(*model, *CLIP)
    assert distance(divided([*model, *CLIP], *LAYOUTS[layout]), expected) < TOLERANCE
    assert losses() == pytest.approx(expected_losses, abs=TOLERANCE)
    assert distance(alone(*model, steps=0)[0], expected) > NOTICEABLE


ALL_THREE = "".join(PAIRED.values())


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("recompute: true " + merge(3), []),
        ("lars: true lars_configs { lars_coeff: 0.5 }", []),
        ("", ["--gradient_clip_method", "Norm", "--gradient_clip", 0.02]),
        ("", ["--weight_decay_regularizer_method", "L2", "--weight_decay", 0.1]),
        ("", ["--error_clip_method", "Value", "--error_clip", 0.001]),
    ],
    ids=["recompute+merge", "lars", "norm", "l2", "error_clip"],
)
def test_all_three_compose_with_the_other_strategies(alone, text, flags):
    flags = [*language("gpt2"), *MOMENTUM, *flags]
    expected, _ = alone(*flags, *strategy(text))
    assert distance(divided(flags, ALL_THREE + text, 8), expected) < TOLERANCE


@pytest.mark.parametrize("stage", [1, 2])
def test_merged_gradients_are_scattered_once_for_each_update_only_at_stage_1(alone, stage):
    flags = [*language("gpt2"), *MOMENTUM]
    expected, _ = alone(*flags, *strategy(merge(4)))
    assert distance(divided(flags, sharding(2, stage) + merge(4), 2), expected) < TOLERANCE
    model_bytes = sum(each.nbytes for each in expected.values())
    scatters = metrics()[1]["collective_bytes"] / model_bytes - 0.5  # The gather gives a half.
    assert scatters == pytest.approx(1 if stage == 1 else STEPS + 1, abs=0.1)


def test_amp_stays_close_and_an_overflow_skips_every_part(alone):
    flags = [*language("gpt2"), *MOMENTUM]
    first, expected = alone(*flags, steps=0)[0], alone(*flags)[0]
    assert (
        0
        < norm(divided(flags, ALL_THREE + "amp: true", 8), expected)
        < 0.02 * norm(expected, first)
    )
    overflows = "amp: true amp_configs { dtype: 'float16' init_loss_scaling: 1e30 }"
    assert distance(divided(flags, ALL_THREE + overflows, 8), first) == 0


@on_cpu_and_gpu
def test_a_pipeline_of_divided_stages_runs_on_either_device(alone):
    flags = [*language("gpt2"), *MOMENTUM]
    expected, _ = alone(*flags, "--device", "CPU", batch=8, steps=2)
    for text in (pipeline(3) + tensor(2), sharding(2, 3)):
        assert distance(divided(flags, text, 4, batch=8, steps=2), expected) < TOLERANCE


def test_over_tcp_and_with_a_short_last_batch(smooth, alone, monkeypatch):
    monkeypatch.setenv("FLEET_SHARED_MEMORY", "0")
    expected, _ = alone(*smooth, batch=56)  # The third step has 8 samples, all for one replica.
    text = sharding(2, 3) + pipeline(9, "schedule_mode: 'F-then-B'")
    assert distance(divided(smooth, text, 4, batch=56), expected) < TOLERANCE


@pytest.mark.parametrize("name", ["stacked_dynamic_lstm", "transformer"])
def test_other_models_need_no_change(alone, name):
    flags = ["--model", name, "--model_size", "tiny", "--use_fake_data", *MOMENTUM]
    assert distance(divided(flags, sharding(2, 3) + pipeline(), 4), alone(*flags)[0]) < TOLERANCE


def test_what_is_counted_ahead_of_a_pipeline_is_not_merged_with_a_micro_batchs_own():
    flags = ["--model", "ssd", "--model_size", "tiny", "--use_fake_data"]
    divided(flags, pipeline(3) + "sync_batch_norm: false", 2)
    assert all(loss > 0 for loss in losses())


def test_a_dump_that_is_partly_divided_is_refused():
    flags = ["--use_fake_data", "--worker_num", 2, "--emit_plan", "plan"]
    mlp = PROGRAMS / "mlp.mlir"
    succeed(TRAIN, "--program", mlp, *flags, *strategy(tensor(2)), "--dump_ir", "ir")
    dump = next(Path("ir").glob("*declare-mesh.mlir"))
    assert "partly divided" in refusal(TRAIN, "--program", dump, *flags)


def test_a_batch_beyond_micro_batch_size_is_refused(smooth):
    flags = [*smooth, *strategy(pipeline(2, "micro_batch_size: 3")), "--iterations", 1]
    succeed(*launcher((2, 0)), TRAIN, *flags, "--batch_size", 3)
    message = refusal(*launcher((2, 0)), TRAIN, *flags, "--batch_size", 4)
    assert "8 samples, more than micro_batch_size 3 times accumulate_steps 2" in message


def test_batch_norm_in_a_pipeline_is_refused_or_sees_each_micro_batch():
    flags = ["--model", "resnet", "--model_size", "tiny", "--use_fake_data", *MOMENTUM]
    message = refusal(TRAIN, *flags, *strategy(pipeline(2)), "--emit_plan", "p", "--worker_num", 2)
    assert re.search(r"\.cpp:\d+: a pipeline cannot .* sync_batch_norm: false", message)
    for parts in 1, 2:
        expected = train(*flags, *strategy(merge(parts)), batch=4 // parts, steps=parts)
        text = pipeline(parts) + "sync_batch_norm: false"
        assert distance(divided(flags, text, 2, 4, 1), expected) < TOLERANCE


@pytest.mark.parametrize(
    "more",
    [CLIP, ["--freeze", "wte,wpe,h.0"], [*CLIP, "--freeze", "wte,wpe,h.0"]],
    ids=["clip", "frozen", "both"],
)
def test_a_pipeline_merges_under_clipping_and_with_a_frozen_stage(alone, more):
    flags = [*language("gpt2"), "--dropout", 0, *MOMENTUM, *more]
    merged = divided(flags, pipeline(2) + merge(2), 2, batch=12)
    assert distance(merged, alone(*flags, steps=2)[0]) < TOLERANCE


def test_berts_two_means_merge_to_one_large_batch(alone):
    flags = [*language("bert"), "--dropout", 0, *MOMENTUM]
    merged = train(*flags, *strategy(merge(3)), batch=8, steps=6)
    assert distance(merged, alone(*flags, steps=2)[0]) < TOLERANCE


def test_a_sparse_table_stays_whole_beside_sharded_parameters(alone):
    flags = embedding('kind = "momentum", momentum = 0.9')
    assert distance(divided(flags, sharding(2, 3), 2), alone(*flags)[0]) < TOLERANCE


def test_marks_say_where_stages_end_and_what_is_divided(alone):
    flags = [*language("gpt2"), *MOMENTUM]
    text = pipeline(2, "stage_ends: 'layer_norm_1.tmp_0'")
    text += tensor(2, "parameters: 'h.0.mlp.c_fc.weight'")
    assert distance(divided([*flags, "--dump_ir", "ir"], text, 4), alone(*flags)[0]) < TOLERANCE
    roles = read(next(Path("ir").glob("*verify-roles.mlir")))
    last = roles[roles.index("fleet.role @stage1") :]
    held = re.findall(r"parameter @(\S+)", last)
    assert {name.rsplit(".", 1)[0] for name in held} == {"h.0.mlp.c_fc", "h.0.mlp.c_proj", "ln_f"}
    cut = re.findall(r"parameter @(\S+).*fleet.cuts", roles)
    assert set(cut) == {"h.0.mlp.c_fc.weight", "h.0.mlp.c_fc.bias", "h.0.mlp.c_proj.weight"}


def test_a_checkpoint_resumes_in_any_layout(alone):
    flags = [*language("gpt2"), *MOMENTUM]
    saving = [*flags, "--checkpoint_dir", "run"]
    train(*saving, batch=24, steps=1)
    divided(saving, ALL_THREE, 8, steps=2)
    divided(saving, sharding(3, 1), 3, steps=3)
    divided(saving, tensor(3), 3, steps=4)
    resumed = train(*saving, mode=(2, 2), batch=24, steps=5)
    assert len(losses()) == 5
    assert distance(resumed, alone(*flags, steps=5)[0]) < TOLERANCE


def test_the_same_layout_resumes_bit_for_bit_in_a_window():
    text = sharding(2, 2) + pipeline() + merge(3)
    unbroken = divided(language("gpt2"), text, 4, steps=6)
    saving = [*language("gpt2"), "--checkpoint_dir", "run"]
    divided(saving, text, 4, steps=4)
    assert distance(divided(saving, text, 4, steps=6), unbroken) == 0


def test_a_saved_plan_loads_tests_and_saves_the_whole_model():
    flags = [*language("gpt2"), *MOMENTUM]
    succeed(TRAIN, *flags, "--seed", 5, "--iterations", 0, "--save_dir", "first")
    flags += ["--init_from", "first", "--eval_steps", 2]
    expected = train(*flags, batch=24, steps=3)
    tested = metrics()[1]["test_loss"]
    shape = ["--worker_num", 4, "--batch_size", 6, "--iterations", 3]
    succeed(TRAIN, *flags, *strategy(pipeline() + sharding(2, 3)), *shape, "--emit_plan", "plan")
    succeed(*launcher((4, 0)), EXEC, "plan", "--save_dir", "model", "--metrics", "metrics.jsonl")
    assert distance(weights(), expected) < TOLERANCE
    assert metrics()[1]["test_loss"] == pytest.approx(tested, abs=TOLERANCE)


def peaks(flags, text, trainers):
    divided([*flags, "--profile"], text, trainers, steps=1)
    processes = json.loads(read("fleet-trace.json"))["otherData"]["processes"]
    return [process["peak_bytes"] for process in processes]


def test_stage_3_holds_a_quarter_on_four_trainers():
    (whole,) = peaks(language("gpt2"), "", 1)
    for part in peaks(language("gpt2"), sharding(4, 3), 4):
        assert part["parameters"] + part["state"] < 0.26 * (whole["parameters"] + whole["state"])


def test_one_forward_one_backward_keeps_few_micro_batches(smooth):
    early = peaks(smooth, pipeline(12, "schedule_mode: 'F-then-B'"), 2)[0]["activations"]
    assert peaks(smooth, pipeline(12), 2)[0]["activations"] < early / 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "sharding: true",
            "a multiple of 8 trainers, but the job has 6; start 8, or make the "
            "product of the degrees 2 or 3 or 6",
        ),
        ("hybrid_configs { dp_degree: 2 mp_degree: 2 }", "takes 4 trainers, but the job has 6"),
        (
            tensor(2) + "hybrid_configs { mp_degree: 3 }",
            "2 contradicts hybrid_configs.mp_degree: 3",
        ),
        ("tensor_parallel: true", "needs a tensor_parallel_degree of 2 or more"),
        (sharding(2, 4), "a stage from 1 to 3"),
        (pipeline(0), "accumulate_steps from 1 to 4096"),
        (pipeline(2, "schedule_mode: 'other'"), "must be 1F1B or F-then-B"),
        (pipeline(2, "stage_ends: 'x'"), "6 stages needs 5 stage_ends, not 1"),
        (tensor(3) + pipeline(2, "stage_ends: 'x'"), "'x', which is not a layer's result"),
        (tensor(2, "parameters: 'ln_f.weight'"), "'fleet.layer_norm' needs all 16 positions"),
        (tensor(2, "parameters: 'x'"), "'x', which is not a variable"),
    ],
)
def test_a_layout_that_does_not_fit_is_refused(text, message):
    job = ["--worker_num", 6, "--emit_plan", "plan"]
    assert message in refusal(TRAIN, *language("gpt2"), *job, *strategy(text))


def test_trainers_that_would_draw_other_parts_refuse_each_other():
    with Job((2, 0)) as job:
        command = [TRAIN, *language("gpt2"), *strategy(tensor(2)), "--iterations", 1]
        results = job.run(command, {"trainer 1": ["--seed", 1]})
    assert_all_report(results, "program")
