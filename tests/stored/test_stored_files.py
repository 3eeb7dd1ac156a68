"""Files that earlier releases wrote. README.md says where each comes from."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import (
    ALL_REDUCE,
    ALONE,
    OPT,
    SERVERS,
    STORED,
    TOLERANCE,
    distance,
    merge,
    metrics,
    read,
    run,
    strategy,
    succeed,
    train,
)
from safetensors.numpy import load_file
from servers import (
    PROBE,
    SAMPLES,
    SERVER_PROBE,
    a_sync,
    attempt,
    first_weights,
    gradient,
    play,
    predicted,
    steps,
)

SHARDING = "sharding: true sharding_configs { sharding_degree: 2 stage: 3 }"
LANGUAGE_MODEL = STORED / "language-model"
STAGES = STORED / "stages"
SMALL_BLOCKS = "min_block_size: 4 "


def resumed(folder, text, setup, calls, trainers=1):
    """The last line that the first trainer prints after it resumes from a copy of a fixture."""
    shutil.copytree(STORED / folder, "c")
    results = attempt(0, text, setup, *[f"checkpoints:c restore {calls}"] * trainers)
    assert all(result.returncode == 0 for result in results.values()), results
    return [float(word) for word in results["trainer 0"].stdout.splitlines()[-1].split()]


def test_the_checkpoint_of_version_1_resumes():
    shutil.copytree(STORED / "checkpoints", "c")
    calls = (
        f"table:distributed momentum minimize startup checkpoints:c restore {steps(SAMPLES[2:])}"
    )
    result = run(SERVER_PROBE, *calls.split(), PROBE)
    assert float(result.stdout.split()[-1]) == predicted(SAMPLES), result


def test_the_saved_models_of_version_1_load():
    shutil.copytree(STORED / "saved", "saved")
    assert float(succeed(SERVER_PROBE, "predict:1,2,7:0")) == predicted(SAMPLES[:2])
    setup = "table:distributed momentum"
    [[[whole]]] = play(0, "", setup, f"load_all:saved {steps(SAMPLES[2:])} {PROBE}")
    assert whole == predicted(SAMPLES)
    loads = " ".join(
        f"load_weights:saved/{name}.safetensors" for name in ("base-000001", "delta-000002")
    )
    [[[merged]]] = play(0, "", setup, f"{loads} {PROBE}")
    assert merged == predicted(SAMPLES[:2])


def test_the_sharded_checkpoint_of_version_1_resumes_whole():
    calls = f"{steps(SAMPLES[2:])} {PROBE}"
    assert resumed("sharded", "", "momentum", calls) == [predicted(SAMPLES)]


def test_the_sharded_checkpoint_of_version_1_resumes_sharded():
    calls = f"{steps(SAMPLES[2:])} save:saved"
    assert resumed("sharded", SHARDING, "momentum", calls, trainers=2) == [2]
    assert play(0, "", "momentum", f"load_all:saved {PROBE}") == [[[predicted(SAMPLES)]]]


def test_the_hash_table_of_version_1_keeps_its_rows_and_its_counts():
    setup = "table:distributed momentum admit:2 cap:100000"
    # Rows 1 and 2 were admitted by the second sample, whose error was 1.325.
    assert resumed("table", "", setup, "get:1,7") == pytest.approx([0.1175, 0.1175, 0, 0])
    shutil.rmtree("c")
    assert resumed("table", "", setup, "step:7,9:0 ids") == [1, 2, 7]


def test_the_open_window_of_version_1_is_completed():
    weights, velocity = first_weights(), 0
    for window in SAMPLES[:2], SAMPLES[2:]:
        velocity = 0.5 * velocity + np.mean([gradient(weights, *sample) for sample in window], 0)
        weights = weights - 0.1 * velocity
    calls = f"{steps(SAMPLES[3:])} show:emb"
    assert resumed("window", merge(2), "momentum", calls) == pytest.approx(weights[:-1], abs=1e-6)


@pytest.mark.parametrize(
    ("program", "flags", "mode", "first"),
    [
        ("training.mlir", ["--strategy", STORED / "strategy.txt"], ALONE, 0),
        (
            "training.mlir",
            ["--strategy", STORED / "strategy.txt", "--checkpoint_dir", "c"],
            ALONE,
            2,
        ),
        ("roles.mlir", [], ALL_REDUCE, 0),
    ],
    ids=["text", "checkpoint", "roles"],
)
def test_the_language_model_of_version_1_has_its_losses(program, flags, mode, first):
    shutil.copytree(LANGUAGE_MODEL / "checkpoints", "c")
    data = ["--data_path", LANGUAGE_MODEL / "words.txt", "--no_random"]
    train("--program", LANGUAGE_MODEL / program, *data, *flags, mode=mode, batch=4, steps=4)
    stored = [
        json.loads(line)["loss"] for line in read(LANGUAGE_MODEL / "losses.jsonl").splitlines()
    ]
    assert [step["loss"] for step in metrics()[0]] == pytest.approx(stored[first:], abs=1e-5)


def test_an_lstms_open_window_of_version_1_is_taken_over():
    shutil.copytree(STORED / "loop-window" / "checkpoints", "c")
    flags = ["--model", "stacked_dynamic_lstm", "--model_size", "tiny", "--optimizer", "sgd"]
    flags += ["--data_path", STORED / "loop-window" / "sentences.txt", "--learning_rate", 1]
    flags += ["--strategy", STORED / "strategy.txt"]
    whole = train(*flags, mode=ALL_REDUCE, batch=4, steps=4)
    Path("metrics.jsonl").unlink()
    went_on = train(*flags, "--checkpoint_dir", "c", mode=ALL_REDUCE, batch=4, steps=4)
    assert len(metrics()[0]) == 1
    assert distance(went_on, whole) < TOLERANCE


def distance_after_six_steps(program, weights, mode, *flags):
    """How far a program ends from the weights that version 1 got."""
    flags = ["--program", program, "--use_fake_data", *flags]
    trained = train(*flags, mode=mode, batch=2 * mode[0], steps=6)
    return distance(trained, load_file(STAGES / "weights" / f"{weights}.safetensors"))


@pytest.mark.parametrize(
    ("stage", "weights", "mode", "text"),
    [
        ("autodiff", "plain", SERVERS, SMALL_BLOCKS),
        ("all-reduce", "plain", ALL_REDUCE, ""),
        ("all-reduce", "plain", SERVERS, SMALL_BLOCKS),
        ("servers", "plain", SERVERS, ""),
        ("merge", "merge", SERVERS, ""),
        ("async", "async", (1, 2), ""),
    ],
)
def test_text_of_version_1_trains_to_its_weights(stage, weights, mode, text):
    flags = strategy(text) if text else []
    assert distance_after_six_steps(STAGES / f"{stage}.mlir", weights, mode, *flags) < TOLERANCE


def asynchronous_job(name):
    """The flags of the job from which the stored files of that name come."""
    model = read(STAGES / "model.mlir")
    if name == "geo":
        model = model.replace('kind = "momentum", momentum = 0.5', 'kind = "adagrad"')
    Path("program.mlir").write_text(model)
    settings = a_sync("k_steps: 2" if name == "geo" else "enable_dc_asgd: true")
    return ["program.mlir", *strategy(settings + SMALL_BLOCKS)]


@pytest.mark.parametrize("name", ["dc-asgd", "geo"])
def test_asynchronous_roles_of_version_1_train_like_their_model(name):
    stored, compiled = (
        train("--use_fake_data", "--program", *flags, mode=SERVERS, FLEET_FIXED_ORDER="1")
        for flags in ([STAGES / f"{name}.mlir"], asynchronous_job(name))
    )
    assert distance(stored, compiled) == 0


@pytest.mark.parametrize("name", ["dc-asgd", "geo"])
def test_an_asynchronous_checkpoint_of_version_1_resumes_to_its_weights(name):
    shutil.copytree(STAGES / "checkpoints" / name, "c")
    program, *flags = asynchronous_job(name)
    flags += ["--checkpoint_dir", "c"]
    assert distance_after_six_steps(program, name, (1, 2), *flags) < TOLERANCE
    assert len(metrics()[0]) == 3


def test_text_without_a_version_is_read_like_version_1():
    text = read(STAGES / "merge.mlir").replace(", fleet.version = 1 : i64", "")
    assert "fleet.version" not in text
    Path("program.mlir").write_text(text)
    assert distance_after_six_steps("program.mlir", "merge", SERVERS) < TOLERANCE


def test_migrated_roles_state_the_facts_that_the_passes_do():
    def facts(text):
        return sorted(re.findall(r"purpose \w+|block \d+ of \S+| as \w+ of @[^,)]+", text))

    minimize = f"--fleet-minimize=strategy={strategy(SMALL_BLOCKS + merge(2))[1]}"
    compiled = facts(succeed(OPT, STAGES / "model.mlir", f"{minimize} trainers=2 servers=2"))
    assert {"purpose window_sum", " as gradient of @table block 1"} < set(compiled)
    assert facts(succeed(OPT, STAGES / "merge.mlir")) == compiled


@pytest.mark.parametrize(
    ("name", "mode", "text"),
    [
        ("merge", SERVERS, SMALL_BLOCKS + merge(2)),
        ("sharding", ALL_REDUCE, SHARDING.replace("stage: 3", "stage: 2") + merge(2)),
        ("localsgd", ALL_REDUCE, "localsgd: true localsgd_configs { k_steps: 4 }"),
    ],
    ids=["merge", "sharding", "localsgd"],
)
def test_each_process_of_version_1_gets_back_what_it_had(name, mode, text):
    shutil.copytree(STAGES / "checkpoints" / name, "c")
    flags = [*strategy(text), "--checkpoint_dir", "c"]
    assert distance_after_six_steps(STAGES / "model.mlir", name, mode, *flags) < TOLERANCE
    # A dropped window would make the job take its step again.
    assert len(metrics()[0]) == 3
