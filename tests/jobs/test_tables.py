"""Tables on servers: odd ids and sizes, limits, evaluation, saving and loading."""

import numpy as np
import pytest
from harness import assert_all_blame, assert_all_report, on_cpu_and_gpu, refusal, succeed, weights
from servers import SERVER_PROBE, STRATEGIES, attempt, first_weights, gradient, play

every_mode = pytest.mark.parametrize("text", STRATEGIES.values(), ids=STRATEGIES)
ODD_IDS = [0, 2**31, 2**63 - 1]


def join(ids):
    return ",".join(map(str, ids))


@on_cpu_and_gpu
@every_mode
def test_any_id_gets_a_row_of_its_own(text):
    ids = [*ODD_IDS, -(2**63)]
    steps = " ".join(f"step:{each}:{y} barrier" for y, each in enumerate(ids))
    ((listed, rows),) = play(
        3, text, "table:distributed", f"{steps} ids get:{join(ids)} stop_worker"
    )
    expected = first_weights()
    for y in range(4):
        expected -= 0.1 * gradient(expected, [y], y)
    assert listed == sorted(ids)
    assert rows == pytest.approx(expected[:8])


@every_mode
@pytest.mark.parametrize("table", ["sparse", "distributed"])
def test_one_server_gets_all_ids_or_owns_nothing_and_no_trainer_holds_the_table(text, table):
    # Two of the four servers own nothing, unless the table is hashed.
    calls = "step:0,4,8:1 barrier step::1 barrier get:0,1,4,8 has:emb stop_worker"
    ((rows, held),) = play(4, text, f"table:{table}", calls)
    assert rows == pytest.approx([0.175] * 2 + [0.25] * 2 + [0.175] * 4)
    assert held == [0]


@every_mode
def test_an_id_outside_a_sparse_table_fails_the_job(text):
    results = attempt(2, text, "table:sparse", "step:1:0 stop_worker", "step:10:0 stop_worker")
    assert_all_blame(results, "trainer 1", "ids 10 of sample 0 in the batch is out of range")


@every_mode
def test_evaluation_changes_no_weight_row_or_count(text):
    admits = "k_steps" not in text
    setup = f"table:distributed admit:{1 + admits} adam decay"
    train = "step:1,2:1 barrier step:1,3:0 barrier"
    tests = "test:1,2,3:1 test:2,3,4:1 test:4:1"
    rest = "step:4,2:1 barrier ids get:1,2,3,4 show:w stop_worker"
    (plain,) = play(2, text, setup, f"{train} {rest}")
    (tested,) = play(2, text, setup, f"{train} {tests} {rest}")
    assert tested[3:] == plain
    assert plain[0] == ([1, 2] if admits else [1, 2, 3, 4])


@every_mode
def test_a_stream_of_new_ids_stays_under_the_cap(text):
    steps = " ".join(f"step:7,{2 * n + 100},{2 * n + 101}:0" for n in range(200))
    ((ids,),) = play(2, text, "table:distributed adam cap:2000", f"{steps} barrier ids stop_worker")
    row_bytes = 8 + 3 * 2 * 4
    assert 1000 < len(ids) * row_bytes <= 2000
    assert {7, 499} <= set(ids)


@every_mode
@pytest.mark.parametrize("table", ["sparse", "distributed"])
def test_a_saved_model_starts_other_servers(text, table):
    setup, text = f"table:{table}", text + " min_block_size: 1"
    look = "get:1,2,9 show:w"
    steps = ["step:1,9:1 barrier save:first", "step:2:3 barrier save:second"]
    before, _ = play(2, text, setup, *(f"{own} {look} barrier stop_worker" for own in steps))
    load = "load:first" if "hybrid" in text else ""
    (after,) = play(
        3, text, setup, f"{load} {look} stop_worker", server="init_server:first run_server"
    )
    assert after == before
    saved = weights("first")
    rows = saved["emb"][[1, 2, 9]] if table == "sparse" else saved["emb"]
    assert rows.ravel() == pytest.approx(before[0])
    assert list(saved.get("emb@IDS", [1, 2, 9])) == [1, 2, 9]
    with pytest.raises(FileNotFoundError):
        weights("second")


def test_a_model_that_is_missing_or_does_not_fit_fails_the_job():
    play(1, "", "table:sparse size:12,2", "save:model stop_worker")
    for folder, phrase in (("nowhere", "nowhere"), ("model", "'emb' as float32 [12, 2]")):
        serve = f"init_server:{folder} run_server"
        results = attempt(1, "", "table:sparse", "stop_worker", server=serve)
        assert_all_report({"server": results["server 0"]}, phrase)
        assert_all_report(results, "")


def test_loading_replaces_a_table_and_refuses_what_it_would_lose():
    steps = " ".join(f"step:{each}:1" for each in range(10, 20))
    calls = f"table:distributed minimize startup {steps} save:model step:5:1 load:model ids"
    assert succeed(SERVER_PROBE, *calls.split()).split() == [str(each) for each in range(10, 20)]
    for setup, phrase in (("distributed cap:200", "fit its max_bytes"), ("sparse", "is not one")):
        calls = f"table:{setup} minimize startup load:model"
        assert phrase in refusal(SERVER_PROBE, *calls.split())


def test_geo_refuses_admission():
    results = attempt(1, STRATEGIES["geo"], "table:distributed admit:2", "stop_worker")
    assert_all_report(results, "geo cannot be combined with admit_after")


def test_under_geo_evaluation_sees_the_steps_that_are_not_sent_yet():
    ((first, second),) = play(
        1, STRATEGIES["geo"], "table:sparse", "step:1:1 test:1:0 get:1,2 stop_worker"
    )
    assert first + second == pytest.approx([0.825, 0.275, 0.275, 0.25, 0.25])


ROWS, WIDTH = 2**23 + 2**18, 64  # 2.06 GiB


def test_a_table_over_2_gib_trains_and_is_saved_and_loaded():
    setup, text = f"table:sparse size:{ROWS},{WIDTH}", "slice_var_up: false"
    look = f"get:{ROWS - 1} peak stop_worker"
    ((row, peak),) = play(1, text, setup, f"step:{ROWS - 1}:0 save:model {look}")
    assert row == pytest.approx(np.full(WIDTH, 0.25 - 0.1 * 0.25 * (WIDTH + 1)))
    assert peak[0] < 2**30
    ((loaded, _),) = play(1, text, setup, look, server="init_server:model run_server")
    assert loaded == row
    assert weights()["emb"].nbytes > 2**31


def test_a_dense_variable_over_2_gib_reaches_its_trainer():
    assert play(1, "slice_var_up: false", f"size:{ROWS},{WIDTH}", "last:emb stop_worker") == [
        [[0.25]]
    ]
