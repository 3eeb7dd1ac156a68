"""fleet-check on sound and on faulty jobs, and the replay of asynchronous ones."""

import re
from pathlib import Path

import pytest
from harness import (
    BUILD,
    CHECK,
    PROGRAMS,
    SERVERS,
    TRAIN,
    Job,
    assert_all_report,
    distance,
    embedding,
    merge,
    read,
    refusal,
    run,
    strategy,
    succeed,
    train,
)

MLP = ["--program", PROGRAMS / "mlp.mlir", "--learning_rate", 0.5]
MLP += ["--learning_rate_decay_method", "exponential", "--decay_steps", 2]
CLIP = ["--gradient_clip_method", "GlobalNorm", "--gradient_clip", 0.1]
DIFFERS = 3
SHARDED = "sharding: true sharding_configs { sharding_degree: 2 }"
TENSOR = "hybrid_configs { mp_degree: 2 }"


def roles(flags, servers):
    """The text of the job's roles, without source lines of their own."""
    job = ["--worker_num", 2, "--server_num", servers, "--use_fake_data", "--emit_plan", "plan"]
    succeed(TRAIN, *flags, *job, "--dump_ir", "ir")
    text = read(next(Path("ir").glob("*verify-roles.mlir")))
    return re.sub(r" loc\(.*\)$", "", text, flags=re.M)


def without_result(name):
    """Makes the users of one result of a collective take its operand."""

    def edit(text):
        pattern = rf'(%\d+)(:\d+)? = fleet.all_reduce [^(]*\(([^)]*"{name}" = (%\d+))'
        collective, several, before, operand = re.search(pattern, text).groups()
        result = f"{collective}#{before.count('=') - 1}" if several else collective
        start = re.search(pattern, text).end()
        end = text.index("\n    }", start)
        return text[:start] + re.sub(rf"{result}\b", operand, text[start:end]) + text[end:]

    return edit


def replaced(pattern, replacement):
    return lambda text: re.sub(pattern, replacement, text, count=1)


# The strategy, the servers, the edit, and the variable and the op that must be named.
FAULTS = {
    "lost all-reduce": ("", 0, without_result("output@GRAD"), "output", "momentum"),
    "local norm on a server": ("", 2, without_result("hidden.reduce_0"), "hidden|output", "add"),
    "local norm of a shard": (SHARDED, 0, without_result("output.reduce_0"), "output", "add"),
    "lost sum of parts": (TENSOR, 0, without_result("combine_0"), "hidden|output", r"\w+"),
    "wrong scale": ("", 0, replaced('extent "global_batch"', 'extent "batch"'), "output", "extent"),
    "swapped slices": (
        "",
        2,
        replaced(r"(?s)from 0 to 392(.*?)from 392 to 784", r"from 392 to 784\1from 0 to 392"),
        "hidden",
        "send",
    ),
    "counter stepped twice": (
        "",
        0,
        replaced(r"constant 1.0 : tensor<i64> {lr_sched}", "constant 2.0 : tensor<i64> {lr_sched}"),
        "@LR_DECAY_COUNTER@",
        "add",
    ),
    "slice drawn from the start": ("", 2, replaced('from "25088"', 'from "0"'), "hidden", "random"),
    "state not kept": (
        "",
        0,
        replaced(r"fleet.write @output_velocity_0, %\d+#1.*", ""),
        "output_velocity_0",
        "write",
    ),
    "maximum for a sum": (
        "",
        0,
        replaced("all_reduce sum", "all_reduce max"),
        "output",
        "all_reduce",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found_and_placed(fault):
    text, servers, edit, variable, op = FAULTS[fault]
    flags = [*MLP, *CLIP * ("norm" in fault), *strategy(text)]
    sound = roles(flags, servers)
    Path("job.mlir").write_text(sound)
    assert "agree with one process" in succeed(CHECK, *flags, "--job", "job.mlir")
    assert edit(sound) != sound
    Path("job.mlir").write_text(edit(sound))
    result = run(CHECK, *flags, "--job", "job.mlir")
    assert result.returncode == DIFFERS, result.stderr
    assert re.search(rf"'({variable})' differs", result.stdout)
    assert "the edit introduces the difference" in result.stdout
    assert re.search(
        rf"first op that (differs|is missing) is 'fleet.{op}' in .*mlir:\d+", result.stdout
    )


def test_a_faulty_pass_is_named_among_others():
    text = 'passes { after_allreduce: ["cse", "fleet-localsgd{k-steps=2}"] after_split: "cse" }'
    result = run(CHECK, *MLP, *strategy(text))
    assert result.returncode == DIFFERS, result.stderr
    assert "the pass 'fleet-localsgd{k-steps=2}' introduces the difference" in result.stdout


def test_a_pass_that_changes_the_model_does_so_for_one_process_too():
    plugin = ["--load_pass_plugin", BUILD / "examples" / "libsign_gradients.so"]
    text = 'passes { after_autodiff: "sign-gradients" }'
    assert "agree" in succeed(CHECK, *embedding()[:2], *plugin, *strategy(text))
    assert "cannot load absent.so" in refusal(CHECK, *MLP, "--load_pass_plugin", "absent.so")


def test_batch_norm_differs_only_if_it_is_not_synchronised():
    flags = ["--model", "crnn_ctc", "--model_size", "tiny", "--iterations", 1]
    assert "agree" in succeed(CHECK, *flags)
    local = strategy("sync_batch_norm: false")
    assert "without sync_batch_norm" in run(CHECK, *flags, *local).stdout


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        ("--model ctr --is_distributed --server_num 2", "hybrid: true"),
        (
            "--model bert --model_size tiny --worker_num 8",
            "hybrid_configs { mp_degree: 2 pp_degree: 2 sharding_degree: 2 } lamb: true "
            + merge(2),
        ),
    ],
    ids=["hybrid", "mesh"],
)
def test_a_sound_job_passes(flags, text):
    optimizer = ["--optimizer", "adam"] * ("lamb" in text)
    assert "agree" in succeed(CHECK, *flags.split(), *optimizer, *strategy(text))


@pytest.mark.parametrize(
    ("model", "text"), [("gpt2", "amp: true"), ("bert", "amp: true"), ("transformer", TENSOR)]
)
def test_a_step_that_adam_makes_of_rounding_noise_is_no_difference(model, text):
    flags = ["--model", model, "--model_size", "tiny", "--vocab_size", 53, "--iterations", 1]
    assert "agree" in succeed(CHECK, *flags, *strategy(text))


def test_the_slack_for_amp_does_not_hide_replicas_that_drift_apart():
    flags = ["--model", "gpt2", "--model_size", "tiny", "--vocab_size", 53, "--amp"]
    flags += ["--optimizer", "momentum", "--learning_rate", 0.05]
    Path("job.mlir").write_text(without_result("h.0.ln_1.weight@GRAD")(roles(flags, 0)))
    result = run(CHECK, *flags, "--job", "job.mlir")
    assert result.returncode == DIFFERS, result.stderr
    assert "'h.0.ln_1.weight" in result.stdout


def test_a_model_that_diverges_alone_is_not_blamed_on_the_job():
    assert "even in one process" in refusal(CHECK, *MLP[:2], "--learning_rate", 1e38)


def test_a_lossy_strategy_is_refused():
    assert "dgc is not meant to compute" in refusal(CHECK, *MLP, *strategy("dgc: true"))


@pytest.mark.parametrize("sync_mode", ["async", "half_async", "geo"])
def test_a_replayed_job_ends_with_the_same_bits(sync_mode):
    flags = [*embedding('kind = "adam"'), "--sync_mode", sync_mode]
    flags += strategy("a_sync_configs { k_steps: 3 }" * (sync_mode == "geo"))
    recorded = train(*flags, mode=SERVERS, steps=200, FLEET_RECORD_ORDER="order")
    for _ in range(2):
        replayed = train(*flags, mode=SERVERS, steps=200, FLEET_REPLAY_ORDER="order")
        assert distance(replayed, recorded) == 0
    # The record alone decides: the servers take the trainers' messages in its order.
    assert set(read("order/server0.order").split()[2:]) == {"-1", "0", "1"}


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--iterations", 30], "replay with the recorded job's flags"),
        (["--amp"], "another program"),
    ],
)
def test_a_replay_of_another_job_is_refused(monkeypatch, extra, message):
    flags = [*embedding(), "--async_mode", "--threads", 1, "--batch_size", 6, "--iterations", 10]
    train(*flags, mode=SERVERS, FLEET_RECORD_ORDER="order")
    monkeypatch.setenv("FLEET_REPLAY_ORDER", "order")
    with Job(SERVERS) as job:
        assert_all_report(job.run([TRAIN, *flags, *extra]), message)
