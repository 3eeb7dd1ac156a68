"""ctr, word2vec and tdm on real files, in every mode."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from harness import (
    ALL_REDUCE,
    ALONE,
    BUILD,
    EXEC,
    SERVERS,
    TRAIN,
    distance,
    launcher,
    metrics,
    real_data,
    refusal,
    strategy,
    succeed,
    train,
    weights,
)
from safetensors.numpy import save_file

MODES = ["sync", "half_async", "async", "geo"]


@pytest.fixture
def fixed_order(monkeypatch):
    monkeypatch.setenv("FLEET_FIXED_ORDER", "1")


def summary_of(mode, *flags):
    succeed(
        *launcher(mode), TRAIN, *flags, "--with_test", "--metrics", "metrics.jsonl", timeout=900
    )
    summary = metrics()[1]
    print(*flags, summary)
    return summary


def ctr_pass(mode, *flags):
    data = ["--data_path", real_data("criteo"), "--pass_num", 1, "--batch_size", 100 // mode[0]]
    summary = summary_of(mode, "--model", "ctr", *data, *flags)
    assert summary["examples"] == 24_087
    return summary


@pytest.mark.usefixtures("fixed_order")
@pytest.mark.parametrize("table", [[], ["--is_distributed"]], ids=["sparse", "distributed"])
def test_ctr_reaches_its_auc_in_every_mode(table):
    local = ctr_pass(ALONE, *table)["test_auc"]
    assert local >= 0.745
    for flags in [*(["--sync_mode", mode] for mode in MODES), ["--hybrid"]]:
        assert ctr_pass(SERVERS, *table, *flags)["test_auc"] > local - 0.015, flags
    for mode in MODES[1:]:
        summary = ctr_pass(SERVERS, *table, "--sync_mode", mode, "--max_staleness", 1)
        assert summary["test_auc"] > local - 0.01, mode
        assert summary["mean_staleness"] <= summary["max_staleness"] <= 1


@pytest.mark.parametrize("table", [[], ["--is_distributed"]], ids=["sparse", "distributed"])
@pytest.mark.parametrize(
    "update",
    [
        "",
        "--optimizer momentum --learning_rate 0.1 --gradient_clip_method GlobalNorm"
        " --gradient_clip 0.1",
    ],
    ids=["adam", "momentum"],
)
def test_ctr_in_step_has_the_weights_of_one_process(table, update):
    flags = ["--model", "ctr", "--data_path", real_data("criteo"), *table, *update.split()]
    expected = train(*flags, batch=100)
    for mode, extra in ((SERVERS, []), (SERVERS, ["--hybrid"]), (ALL_REDUCE, [])):
        error = distance(train(*flags, *extra, mode=mode, batch=100), expected)
        print(mode, extra, error)
        assert error < 1e-4


@pytest.mark.usefixtures("fixed_order")
def test_ctr_reads_paddlerecs_files_and_runs_from_a_plan():
    folder = real_data("criteo")
    slots = ["--text_format", "slot_value", "--data_path", folder / "paddlerec_slots.txt"]
    raw = ["--data_path", folder / "paddlerec_raw.tsv", "--pipe_command", "head -80"]
    for flags in (slots, raw):
        job = ["--worker_num", 2, "--server_num", 2, "--async_mode", "--pass_num", 20]
        succeed(TRAIN, "--model", "ctr", *flags, *job, "--emit_plan", "plan")
        succeed(*launcher(SERVERS), EXEC, "plan", "--metrics", "metrics.jsonl")
        steps, summary = metrics()
        assert summary["examples"] == 20 * 80
        assert steps[-1]["loss"] < steps[0]["loss"]


def test_ctr_under_merge_matches_larger_batches():
    flags = ["--model", "ctr", "--data_path", real_data("criteo")]
    merged = train(*flags, "--gradient_merge", 2, mode=SERVERS, batch=50, steps=6)
    assert distance(merged, train(*flags, batch=100, steps=3)) < 1e-4


@pytest.mark.parametrize(
    ("flags", "text", "message"),
    [
        ("--async_mode --sync_mode geo", "", "--async_mode contradicts --sync_mode geo"),
        ("--sync_mode sync", "a_sync: true", "the flags ask for sync, but strategy asks for async"),
        ("--max_staleness 2", "", "--max_staleness has no effect in a synchronous job"),
        ("--async_mode --hybrid", "", "a_sync cannot be combined with hybrid"),
        ("", "a_sync_configs { k_steps: 4 }", "has k_steps (geo), but a_sync is off"),
        ("--sync_mode geo", "a_sync_configs { enable_dc_asgd: true }", "geo sends no gradients"),
        ("--async_mode --server_num 0", "", "a_sync needs parameter servers"),
        ("--hybrid --model mnist", "", "updates no sparse embedding"),
        ("", "split_method: 'Hash'", "RoundRobin or HashName"),
    ],
)
def test_contradictory_modes_are_refused(flags, text, message):
    job = ["--worker_num", 2, "--server_num", 2, "--emit_plan", "plan"]
    assert message in refusal(TRAIN, "--model", "ctr", *job, *strategy(text), *flags.split())


def test_tdm_learns_the_demo_and_matches_one_process():
    folder = real_data("tdm")
    flags = ["--model", "tdm", "--tree_path", folder / "tree", "--data_path", folder]
    train(*flags, batch=33, steps=60)
    steps, _ = metrics()
    assert steps[-1]["loss"] < 0.8 * steps[0]["loss"]
    flags += ["--optimizer", "momentum", "--learning_rate", 0.1]
    assert distance(train(*flags, mode=SERVERS), train(*flags)) < 1e-5
    assert "needs --tree_path" in refusal(TRAIN, "--model", "tdm", "--data_path", folder)


@pytest.mark.parametrize("sync_mode", MODES)
def test_the_tdm_example_starts_from_a_model_and_saves_each_epoch(sync_mode):
    folder = real_data("tdm")
    with gzip.open(folder / "demo_fake_input.txt.gz", "rt") as file:
        lines = file.readlines()
    for part in range(3):
        Path(f"part-{part}").write_text("".join(lines[part::3]))
    flags = ["--model", "tdm", "--tree_path", folder / "tree", "--data_path", folder]
    first = train(*flags, "--seed", 7, steps=0)
    first["TDM_Tree_Emb"] = np.load(folder / "tree" / "tree_emb.npy").astype(np.float32)
    Path("out/initial").mkdir(parents=True)
    save_file(first, "out/initial/model.safetensors")

    example = [BUILD / "examples" / "tdm", sync_mode, folder / "tree", "out"]
    output = succeed(*launcher(SERVERS), *example, "part-0", "part-1", "part-2")
    assert "epoch 3: 66 rows" in output
    assert "step 2: loss " in output
    moved = [distance(weights(f"out/epoch_{epoch}"), first) for epoch in (1, 2, 3)]
    assert 0 < moved[0] < moved[1] < moved[2] < 0.1
