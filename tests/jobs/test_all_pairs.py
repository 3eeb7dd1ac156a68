"""Jobs that cover all pairs of settings compute what one process computes."""

from itertools import combinations, product
from pathlib import Path

import pytest
from harness import (
    ALL_REDUCE,
    CHECK,
    NOTICEABLE,
    SERVERS,
    TOLERANCE,
    TRAIN,
    distance,
    metrics,
    norm,
    strategy,
    succeed,
    train,
)
from pairs import all_pairs, name_of

DECAY = "--decay_steps 2 --learning_rate_decay_method"
REGULARIZER = "--weight_decay_regularizer_method"
CLIP = "--gradient_clip_method"
RATE = ["--learning_rate", 0.03]
RECOMPUTE = "recompute: true recompute_configs { checkpoints: 'pool2d_1.tmp_0' }"
BATCH, UPDATES, WINDOW = 24, 4, 3

# Each axis maps its values to flags of fleet-train. These change what is computed, so the process
# alone gets them too.
WHAT = {
    "decay": {"": "", "exponential": f"{DECAY} exponential", "natural_exp": f"{DECAY} natural_exp"},
    "regularizer": {
        "": "",
        "l1": f"{REGULARIZER} L1 --weight_decay 0.01",
        "l2": f"{REGULARIZER} L2 --weight_decay 0.1",
    },
    "clip": {
        "": "",
        "norm": f"{CLIP} Norm --gradient_clip 0.2",
        "global_norm": f"{CLIP} GlobalNorm --gradient_clip 0.5",
    },
    "error_clip": {"": "", "error_clip": "--error_clip_method Value --error_clip 0.2"},
}
# These change only how it is computed.
HOW = {
    "device": {"": "", "gpu": ""},  # The default is the GPU, where a test's processes see one.
    "devices": {"": "", "two_devices": "--gpus 2"},
    "update": {"pserver": "--update_method pserver", "nccl2": "--update_method nccl2"},
    "variables": {"sliced": "", "whole": "--no_split_var"},
    "merge": {"": "", "merge": f"--gradient_merge {WINDOW}"},
    "recompute": {"": "", "recompute": "--strategy strategy"},
    "amp": {"": "", "amp": "--amp"},
}
AXES = WHAT | HOW


# AMP's loose bound would hide a small error in another pair, so f32 cases cover those on their own.
CASES = all_pairs(AXES | {"amp": [""]}) + [
    case | {"amp": "amp"}
    for case in all_pairs({axis: AXES[axis] for axis in AXES if axis != "amp"})
]


def flags_of(case, axes):
    return [word for axis in axes for word in AXES[axis][case[axis]].split()]


@pytest.fixture(scope="module")
def alone(smooth):
    """Trains in one process, once for each list of flags."""
    known = {}

    def weights(*flags, steps=UPDATES):
        if (flags, steps) not in known:
            command = [*smooth, *RATE, *flags, "--device", "CPU"]
            known[flags, steps] = train(*command, batch=BATCH, steps=steps)
        return known[flags, steps]

    return weights


def test_the_cases_cover_all_pairs():
    for first, second in combinations(AXES, 2):
        met = {(case[first], case[second]) for case in CASES}
        assert met == set(product(AXES[first], AXES[second]))


@pytest.mark.parametrize(
    ("axis", "value"), [(axis, value) for axis in WHAT for value in WHAT[axis] if value]
)
def test_a_setting_bites_alone_and_among_others(alone, axis, value):
    for position in (0, -1):
        others = {each: list(WHAT[each])[position] for each in WHAT}
        on, off = (alone(*flags_of(others | {axis: each}, WHAT)) for each in (value, ""))
        assert distance(on, off) > NOTICEABLE, others


@pytest.mark.parametrize("case", [case for case in CASES if case["device"]], ids=name_of)
def test_a_gpu_job_compiles_on_any_machine(smooth, case):
    strategy(RECOMPUTE)
    job = ["--worker_num", 2, "--server_num", 2 if case["update"] == "pserver" else 0]
    flags = [*smooth, *flags_of(case, AXES.keys() - {"update"}), "--device", "GPU"]
    succeed(TRAIN, *flags, *job, "--emit_plan", "plan")
    assert b".target sm_80" in Path("plan").read_bytes()


@pytest.mark.parametrize(
    "case",
    [pytest.param(case, marks=[pytest.mark.gpu] * bool(case["device"])) for case in CASES],
    ids=name_of,
)
def test_a_job_matches_one_process(smooth, alone, case):
    strategy(RECOMPUTE)
    window = WINDOW if case["merge"] else 1
    job = train(
        *smooth,
        *RATE,
        *flags_of(case, AXES),
        mode=SERVERS if case["update"] == "pserver" else ALL_REDUCE,
        batch=BATCH // window // (2 if case["devices"] else 1),
        steps=UPDATES * window,
    )
    expected = alone(*flags_of(case, WHAT))
    if case["amp"]:
        assert 0 < norm(job, expected) < 0.02 * norm(expected, alone(steps=0))
    else:
        assert distance(job, expected) < TOLERANCE


@pytest.mark.parametrize("case", [case for case in CASES if not case["device"]], ids=name_of)
def test_fleet_check_passes_a_sound_job(smooth_program, case):
    strategy(RECOMPUTE)
    job = ["--server_num", 2 if case["update"] == "pserver" else 0]
    flags = flags_of(case, AXES.keys() - {"update", "device"})
    assert "agree" in succeed(CHECK, "--program", smooth_program, *RATE, *flags, *job)


MODES = {
    "half_async": ["--sync_mode", "half_async"],
    "async": ["--async_mode"],
    "bounded": ["--async_mode", "--max_staleness", 1],
    "geo": ["--sync_mode", "geo"],
}
SERVED = {axis: AXES[axis] for axis in AXES if axis != "update"}


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, marks=[pytest.mark.gpu] * bool(case["device"]))
        for case in all_pairs(SERVED | {"mode": MODES})
    ],
    ids=name_of,
)
def test_an_asynchronous_job_follows_one_process(smooth, alone, case):
    period = "a_sync_configs { k_steps: 3 }" if case["mode"] == "geo" else ""
    how = flags_of(case, SERVED)
    strategy(period + (RECOMPUTE if case["recompute"] else ""))
    flags = [*smooth, *RATE, *how, "--strategy", "strategy", *MODES[case["mode"]]]
    window = WINDOW if case["merge"] else 1
    batch = BATCH // window // (2 if case["devices"] else 1)
    first = alone(steps=0)

    # One trainer's gradients are not stale in its first update, nor ever if it waits for answers.
    updates = UPDATES if case["mode"] in ("half_async", "geo") else 1
    job = train(*flags, mode=(1, 2), batch=batch, steps=updates * window)
    expected = alone(*flags_of(case, WHAT), steps=updates)
    if case["amp"]:
        assert 0 < norm(job, expected) < 0.02 * norm(expected, first)
    else:
        assert distance(job, expected) < TOLERANCE

    # Those of two come in any order, so only the direction of the change is known.
    job = train(*flags, mode=SERVERS, batch=batch, steps=UPDATES * window)
    assert metrics()[1]["examples"] == UPDATES * BATCH
    expected = alone(*flags_of(case, WHAT))
    ours, theirs = norm(job, first), norm(expected, first)
    assert (ours**2 + theirs**2 - norm(job, expected) ** 2) / (2 * ours * theirs) > 0.5
