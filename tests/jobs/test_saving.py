"""The API's saves, loads and checkpoints."""

import signal
from pathlib import Path

import pytest
from harness import Job, assert_all_report, refusal, succeed, wait_for
from safetensors.numpy import load_file, save_file
from servers import (
    PROBE,
    SAMPLES,
    SERVER_PROBE,
    STRATEGIES,
    attempt,
    play,
    predicted,
    start,
    steps,
)

TABLES = ["dense", "sparse", "distributed"]


def names_in(folder):
    return sorted(file.name for file in Path(folder).iterdir())


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(("saving", "loading"), [(2, 0), (0, 3)])
def test_load_model_takes_the_optimizers_state_or_only_weights(table, saving, loading):
    setup, later = f"table:{table} momentum", f"{steps(SAMPLES[2:])} {PROBE}"
    play(saving, "", setup, f"{steps(SAMPLES[:2])} save:saved save_for:ids")
    [[[whole]]] = play(loading, "", setup, f"load_all:saved {later}")
    assert whole == predicted(SAMPLES)
    [[[fresh]]] = play(loading, "", setup, f"load_weights:saved {later}")
    assert fresh == predicted(SAMPLES, forgets_at=2)


@pytest.mark.parametrize("text", STRATEGIES)
def test_load_model_reaches_every_trainer(text):
    setup = "table:distributed momentum"
    play(0, "", setup, f"{steps(SAMPLES)} save:saved")
    each = f"step:1:9 load_all:saved {PROBE}"
    for [[value]] in play(2, STRATEGIES[text], setup, each, each):
        assert value == predicted(SAMPLES)


@pytest.mark.parametrize("table", TABLES)
def test_a_saved_model_predicts_with_no_cluster(table):
    [[trained]] = play(2, "", f"table:{table}", f"{steps(SAMPLES)} save_for:ids test:1,7,9:0")
    assert [float(succeed(SERVER_PROBE, "predict:1,7,9:0"))] == trained
    assert "optimize" not in Path("saved/inference.mlir").read_text()


def test_a_feed_that_was_left_out_is_added():
    result = attempt(0, "", "", "save_for:y")["trainer 0"]
    assert "warning: the fetches need 'ids', which is added to the feeds" in result.stderr
    assert 'fleet.feeds = ["y", "ids"]' in Path("saved/inference.mlir").read_text()
    assert float(succeed(SERVER_PROBE, "predict:1:0")) == 0.75


def test_saves_share_a_folder():
    Path("saved").mkdir()
    Path("saved/notes.txt").write_text("mine")
    calls = "save:saved save_for:ids save_base:saved save_delta:saved save_delta:saved"
    play(1, "", "table:distributed momentum", calls, calls)
    files = ["base-000001", "delta-000002", "delta-000003", "inference", "model", "optimizer"]
    expected = ["inference.mlir", "notes.txt", *(f"{name}.safetensors" for name in files)]
    assert names_in("saved") == sorted(expected)
    assert Path("saved/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("table", ["sparse", "distributed"])
@pytest.mark.parametrize("servers", [0, 2])
def test_a_delta_has_the_rows_that_changed_since_the_last_export(table, servers):
    calls = "step:1,2:1 save_base:out step:2,7:0 save:out save_delta:out step:9:3 save_delta:out"
    [[trained]] = play(servers, "", f"table:{table}", f"{calls} test:1,7,9:0")
    deltas = [f"out/delta-00000{number}.safetensors" for number in (2, 3)]
    assert [load_file(file)["emb@CHANGED"].tolist() for file in deltas] == [[2, 7], [9]]
    loads = " ".join(f"load_weights:{file}" for file in ["out/base-000001.safetensors", *deltas])
    assert play(3, "", f"table:{table}", f"{loads} test:1,7,9:0") == [[trained]]


@pytest.mark.parametrize("call", ["save", "save_delta", "load_all", "checkpoints"])
def test_a_call_before_minimize_is_refused(call):
    assert "minimize() first" in refusal(SERVER_PROBE, f"{call}:saved")
    assert not Path("saved").exists()


@pytest.mark.parametrize(
    ("calls", "cause"),
    [
        ("save_for:emb", "'emb' as a feed"),
        ("load_all:nowhere", "nowhere has no optimizer.safetensors"),
        ("save:saved load_weights:saved", "saved/inference.safetensors"),
        ("checkpoints:c checkpoint:5 checkpoint:4", "cannot save step 4 after step 5"),
        ("save:hdfs://host/saved", "only checkpoints can go to a URI"),
        ("predict:1:0", "saved/inference.mlir"),
    ],
)
def test_a_bad_call_is_explained(calls, cause):
    assert cause in refusal(SERVER_PROBE, "minimize", "startup", *calls.split())


def test_an_inference_model_needs_all_its_weights():
    play(0, "", "", "save_for:ids")
    weights = load_file("saved/inference.safetensors")
    save_file({"emb": weights["emb"]}, "saved/inference.safetensors")
    assert "lacks 'w'" in refusal(SERVER_PROBE, "predict:1:0")


SERVING = "init_server checkpoints:c run_server"


@pytest.mark.parametrize("table", TABLES)
def test_checkpoints_resume_through_the_api(table):
    setup = f"table:{table} momentum"
    first = f"checkpoints:c restore {steps(SAMPLES[:2])} checkpoint:2 step:1:9"
    assert play(2, "", setup, first, server=SERVING) == [[[0], [1]]]
    second = f"checkpoints:c restore {steps(SAMPLES[2:])} {PROBE}"
    result = attempt(3, "", setup, second, server=SERVING)["trainer 0"]
    said, step, value = result.stdout.splitlines()
    assert (said, int(step), float(value)) == ("resumed from c/step-2", 2, predicted(SAMPLES))


def test_a_full_table_resumes_on_other_servers():
    setup = "table:distributed size:10,256 cap:40000 rate:0.001"
    fill = " ".join(f"step:{6 * row},{6 * row + 3}:1" for row in range(40))
    play(2, "", setup, f"checkpoints:c {fill} checkpoint:1", server=SERVING)
    results = attempt(3, "", setup, "checkpoints:c restore ids", server=SERVING)
    assert "the others are evicted" in results["server 0"].stderr
    kept = results["trainer 0"].stdout.splitlines()[-1].split()
    assert kept
    assert {int(each) % 3 for each in kept} == {0}


def test_a_checkpoint_that_was_not_restored_is_not_replaced():
    succeed(SERVER_PROBE, "minimize", "startup", "checkpoints:c", "checkpoint:1")
    message = refusal(SERVER_PROBE, "minimize", "startup", "checkpoints:c", "checkpoint:2")
    assert "holds a checkpoint that this job has not restored" in message


def test_weights_that_are_not_finite_are_never_saved():
    calls = "checkpoints:c checkpoint:1 step:1:3e38 step:1:3e38 checkpoint:2 complete"
    results = attempt(1, "", "rate:1e10", calls, server=SERVING)
    assert_all_report(results, "is not finite")
    assert [file.parent.name for file in Path("c").glob("*/manifest")] == ["step-1"]


def test_sigterm_reaches_every_trainer():
    each = "checkpoints:c restore touch:ready await_sigterm checkpoint:1 stop_worker"
    with Job((2, 1)) as job:
        start(job, "", "", each, each, server=SERVING)
        wait_for(Path("ready").exists)
        job.processes["server 0"].send_signal(signal.SIGTERM)
        results = job.wait()
    assert [result.returncode for result in results.values()] == [143] * 3
    assert [result.stdout.split() for result in results.values()] == [[], ["0", "0"], ["0", "0"]]
    assert Path("c/step-1/manifest").exists()
