"""Each asynchronous rule against NumPy, with files and signals to fix the order of messages."""

import signal
import time
from pathlib import Path

import numpy as np
import pytest
from harness import Job, distance, embedding, read, strategy, train, wait_for
from servers import SERVER_PROBE, STRATEGIES, a_sync, first_weights, gradient, play, printed, start

EVERY_ROW = ",".join(map(str, range(10)))
TABLES = ["dense", "sparse", "distributed"]
SAMPLES = [([1, 1, 7], 1), ([2], -1), ([7, 9], 2), ([1], 0), ([0, 9], 3), ([7], 1), ([2, 2], 2)]
STEPS = [f"step:{','.join(map(str, ids))}:{y}" for ids, y in SAMPLES]


def report(table):
    """Waits for all, and prints the weights."""
    return f"barrier {'show:emb' if table == 'dense' else f'get:{EVERY_ROW}'} show:w stop_worker"


def assert_weights(lines, expected):
    for trainer in lines:
        assert trainer[-2] + trainer[-1] == pytest.approx(expected, abs=1e-6)


def in_turns(*turns):
    """Two trainers' calls, such that the turns follow each other. Trainer 0 has the first."""
    calls = ["await:ready", "touch:ready"]
    for index, turn in enumerate(turns):
        wait = f"await:turn{index - 1}" if index else ""
        calls[index % 2] += f" {wait} {turn} touch:turn{index}"
    return calls


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("servers", [1, 2])
def test_a_server_applies_each_gradient_whole_as_it_comes(table, servers):
    text = STRATEGIES["half_async"] + "min_block_size: 1"
    calls = in_turns(*STEPS[:5])
    lines = play(servers, text, f"table:{table}", *(f"{own} {report(table)}" for own in calls))
    served = first_weights()
    pulled = [served, served]
    for turn, sample in enumerate(SAMPLES[:5]):
        # Rows are fetched for each step, but dense values are those of the trainer's last answer.
        seen = (
            pulled[turn % 2] if table == "dense" else np.append(served[:-1], pulled[turn % 2][-1])
        )
        served = pulled[turn % 2] = served - 0.1 * gradient(seen, *sample)
    assert_weights(lines, served)


@pytest.mark.parametrize("servers", [1, 2])
def test_a_fixed_order_applies_rounds_by_rank_whoever_is_slow(servers, monkeypatch):
    monkeypatch.setenv("FLEET_FIXED_ORDER", "1")
    text = STRATEGIES["async"] + "min_block_size: 1"
    own = [[0, 1], [2, 3, 4, 5, 6]]
    served = first_weights()
    answers = [[served, served], [served, served]]  # A step lacks the answer to the one before.
    for turn in range(5):
        for trainer in (each for each in (0, 1) if turn < len(own[each])):
            served = served - 0.1 * gradient(answers[trainer][turn], *SAMPLES[own[trainer][turn]])
            answers[trainer].append(served)
    for pauses in (("sleep:100", ""), ("", "sleep:100")):
        calls = [
            " ".join(f"{pause} {STEPS[index]}" for index in indices)
            for pause, indices in zip(pauses, own, strict=True)
        ]
        assert_weights(play(servers, text, "", *(f"{c} {report('dense')}" for c in calls)), served)


@pytest.mark.parametrize("sync_mode", ["async", "half_async", "geo"])
def test_a_job_in_a_fixed_order_repeats_bit_for_bit(sync_mode):
    flags = [*embedding('kind = "adam"'), "--sync_mode", sync_mode]
    flags += ["--checkpoint_steps", 50, "--with_test", "--eval_steps", 30]
    flags += strategy("a_sync_configs { k_steps: 3 }" * (sync_mode == "geo"))
    one, other = (
        train(*flags, "--checkpoint_dir", run, mode=(3, 2), steps=120, FLEET_FIXED_ORDER="1")
        for run in "ab"
    )
    assert distance(one, other) == 0


def test_the_dumps_show_the_functions_between_the_steps():
    flags = [*embedding(), "--sync_mode", "geo", "--dump_ir", "ir"]
    train(*flags, mode=(2, 1), steps=2)
    assert "fleet.div" in read("ir/trainer.exchange.mlir")
    assert "as delta of" in read("ir/server0.main.mlir")
    assert "fleet.send" in read("ir/server0.reply.mlir")
    assert "fleet.recv" in read("ir/trainer.on_reply_0.mlir")


def test_the_decay_counts_the_steps_of_all_trainers():
    calls = in_turns(" ".join(STEPS[:2]), STEPS[2], STEPS[3], STEPS[4])
    lines = play(2, STRATEGIES["half_async"], "decay", *(f"{c} {report('dense')}" for c in calls))
    served = first_weights()
    pulled = [served, served]
    for count, trainer in enumerate([0, 0, 1, 0, 1]):
        change = 0.1 * 0.5**count * gradient(pulled[trainer], *SAMPLES[count])
        served = pulled[trainer] = served - change
    assert_weights(lines, served)


@pytest.mark.parametrize("servers", [1, 2])
def test_dc_asgd_compensates_for_what_changed_since_the_pull(servers):
    text = a_sync("enable_dc_asgd: true") + "min_block_size: 1"
    lines = play(servers, text, "", *(f"{own} {report('dense')}" for own in in_turns(*STEPS[:5])))
    served = first_weights()
    pulled = [served, served]
    for turn, sample in enumerate(SAMPLES[:5]):
        g = gradient(pulled[turn % 2], *sample)
        served = pulled[turn % 2] = served - 0.1 * (g + g * g * (served - pulled[turn % 2]))
    assert_weights(lines, served)


class GeoTrainer:
    def __init__(self, rows_are_lazy):
        self.own, self.old, self.rows_are_lazy = first_weights(), first_weights(), rows_are_lazy
        self.current = np.zeros(21, bool)

    def pull(self, served, where):
        self.own = np.where(where, self.own + served - self.old, self.own)
        self.old = np.where(where, served, self.old)

    def step(self, served, sample):
        used = gradient(np.ones(21), sample[0], -1) != 0
        if self.rows_are_lazy:  # A row catches up at its first use after an exchange.
            self.pull(served, used & ~self.current & (np.arange(21) < 20))
        self.current |= used
        self.own = self.own - 0.1 * gradient(self.own, *sample)

    def exchange(self, served):
        delta = (self.own - self.old) / 2 * (self.current if self.rows_are_lazy else 1)
        self.old = self.old + delta
        self.pull(served + delta, np.arange(21) >= (20 if self.rows_are_lazy else 0))
        self.current[:] = False
        return served + delta


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("servers", [1, 2])
def test_geo_sends_its_share_of_the_change_and_then_what_is_left(table, servers):
    turns = [[0, 1], [2, 3], [4, 5], [6]]
    calls = in_turns(*(" ".join(STEPS[index] for index in turn) for turn in turns))
    text = a_sync("k_steps: 2") + "min_block_size: 1"
    lines = play(servers, text, f"table:{table}", *(f"{own} {report(table)}" for own in calls))
    served = first_weights()
    trainers = [GeoTrainer(table != "dense") for _ in range(2)]
    for number, turn in enumerate(turns):
        for index in turn:
            trainers[number % 2].step(served, SAMPLES[index])
        served = trainers[number % 2].exchange(served)
    assert_weights(lines, served)


def test_geo_pushes_what_is_left_when_it_stops():
    (lines,) = play(1, a_sync("k_steps: 100"), "", f"{STEPS[0]} stop_worker show:emb show:w")
    assert_weights([lines], first_weights() - 0.1 * gradient(first_weights(), *SAMPLES[0]))


def test_hogwild_threads_under_geo_leave_the_updates_of_others_whole():
    # Trainer 0 changes nothing, and trainer 1 moves the row as it moves `w`.
    Path("idle").write_text("1 0 1 1 1 0\n" * 8000)
    Path("busy").write_text("1 0 1 1 1 1\n" * 1200)
    look = "get:1 show:w stop_worker"
    calls = [f"set_rate:0 threads:4 files:idle train {look}", f"files:busy train {look}"]
    lines = play(1, a_sync("k_steps: 1"), "table:distributed rate:0.001", *calls)
    assert lines[1][1] == pytest.approx(lines[1][2] * 2, abs=1e-6)
    assert lines[1][2][0] > 0.26


def test_async_fetches_a_steps_rows_during_the_step_before():
    Path("rows").write_text("".join(f"1 0 2 3 {4 + row // 4} 1 1\n" for row in range(20)))
    (lines,) = play(2, a_sync(), "table:sparse freeze_w", "files:rows train get:3 stop_worker")
    served = seen = 0.25
    for _ in range(5):
        served, seen = served - 0.1 * (2 * seen + 0.75 - 1), served
    assert lines[1] == pytest.approx([served] * 2)


def with_stopped_server(text, setup, calls, meanwhile):
    """Runs one trainer's calls, of which the server gets nothing until `meanwhile` has returned."""
    with Job((1, 1)) as job:
        start(job, text, setup, f"touch:ready await:stopped {calls}")
        wait_for(Path("ready").exists)
        server = job.processes["server 0"]
        server.send_signal(signal.SIGSTOP)
        Path("stopped").touch()
        meanwhile()
        server.send_signal(signal.SIGCONT)
        return printed(job.wait())


@pytest.mark.parametrize(
    ("merge", "updates"), [(1, [1] * 7), (3, [1, 1, 3, 2]), (16, [1, 1, 5])], ids=str
)
def test_queued_gradients_are_summed_and_count_as_their_steps(merge, updates):
    calls = f"{' '.join(STEPS)} touch:queued {report('dense')}"
    text = a_sync(f"max_merge_var_num: {merge}")
    lines = with_stopped_server(text, "decay", calls, lambda: wait_for(Path("queued").exists))
    served, count = first_weights(), 0
    for steps in updates:
        total = sum(gradient(first_weights(), *sample) for sample in SAMPLES[count:][:steps])
        served, count = served - 0.1 * 0.5**count * total, count + steps
    assert_weights(lines, served)


@pytest.mark.parametrize(
    ("settings", "steps"), [("send_queue_size: 4", 6), ("max_staleness: 2", 3)]
)
def test_a_slow_server_holds_a_trainer_up_and_its_memory_stays_bounded(settings, steps):
    calls = " ".join(f"step:1:0 touch:step{number}" for number in range(1, 41))

    def check():
        wait_for(Path(f"step{steps}").exists)
        time.sleep(1)
        assert not Path(f"step{steps + 1}").exists()

    gradient_bytes = 16 * 2**20
    setup = f"rate:0.01 size:{gradient_bytes // 8},2"
    (lines,) = with_stopped_server(a_sync(settings), setup, f"peak {calls} peak stop_worker", check)
    assert lines[1][0] - lines[0][0] < 20 * gradient_bytes


def test_a_bound_on_staleness_makes_a_trainer_wait_for_the_slowest():
    fast = " ".join(f"{step} touch:step{number}" for number, step in enumerate(STEPS, 1))
    with Job((2, 2)) as job:
        slow = f"await:first {STEPS[0]} await:rest stop_worker"
        start(job, a_sync("max_staleness: 2"), "", f"{fast} stop_worker staleness", slow)
        for steps, release in ((3, "first"), (4, "rest")):
            wait_for(Path(f"step{steps}").exists)
            time.sleep(0.5)
            assert not Path(f"step{steps + 1}").exists()
            Path(release).touch()
        assert printed(job.wait())[0] == [[2]]


@pytest.mark.parametrize("mode", ["sync", "half_async", "async"])
def test_a_rate_that_is_set_in_a_servers_scope_takes_effect(mode):
    serve = "init_server set_rate:0.5 run_server"
    lines = play(
        2, STRATEGIES[mode], "table:sparse", f"{STEPS[0]} {report('sparse')}", server=serve
    )
    assert_weights(lines, first_weights() - 0.5 * gradient(first_weights(), *SAMPLES[0]))


def test_without_the_launch_barrier_init_worker_does_not_wait():
    strategy(a_sync("launch_barrier: false"))
    with Job((1, 1)) as job:
        job.start("trainer 0", [SERVER_PROBE, "strategy:strategy", "minimize", "init_worker"])
        assert job.wait()["trainer 0"].returncode == 0
