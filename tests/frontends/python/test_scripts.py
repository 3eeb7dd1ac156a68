"""Whole scripts: the examples, and how a script's job ends."""

import re
import signal
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from downloads import publish_photos, serving
from harness import (
    ALL_REDUCE,
    FLEETRUN,
    ROOT,
    SERVERS,
    Job,
    distance,
    launcher,
    read,
    run,
    succeed,
    weights,
)

from fleet import static

EXAMPLES = ROOT / "examples" / "python"
START = """
import os, sys, time
import numpy as np
import fleet
fleet.init()
model = fleet.applications.StackedLstm(size="tiny")
fleet.distributed_optimizer(fleet.optimizer.SGD(0.1)).minimize(model.loss)
batch = [np.array([[1, 2], [3, 4]]), np.array([[0], [1]])]
feed = {x.name: values for x, values in zip(model.inputs, batch)}
"""


def script(text):
    Path("train.py").write_text(START + textwrap.dedent(text))
    return "train.py"


def numbers(output):
    return {name: float(value) for name, value in re.findall(r"^(.+): ([\d.e-]+)$", output, re.M)}


def test_fleetx_trains_resnet50():
    publish_photos()
    with serving("remote", "fs.yaml"):
        flags = ["--download_config", "fs.yaml", "--batch_size", 2]
        result = run(
            *launcher(ALL_REDUCE), EXAMPLES / "resnet50.py", *flags, no_proxy="*", timeout=600
        )
    assert result.returncode == 0, result.stderr
    assert {"val loss", "val accuracy", "val top5"} <= numbers(result.stdout).keys()


@pytest.mark.parametrize("mode", ["sync", "half_async", "async", "geo"])
def test_tdm_learns_in_each_mode(mode, monkeypatch):
    monkeypatch.setenv("FLEET_FIXED_ORDER", "1")
    np.save("travel_list.npy", [[1, 3], [1, 4], [2, 5], [2, 6]])
    Path("layer_list.txt").write_text("1,2\n3,4,5,6\n")
    users = np.random.default_rng(0).integers(-1, 2, (4, 768))
    for name in "ab":
        Path(name).write_text(
            "".join(f"{' '.join(map(str, users[n % 4]))}\t{n % 4}\n" for n in range(320))
        )
    succeed(*launcher(SERVERS), EXAMPLES / "tdm.py", mode, ".", "model", "a", "b")
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", read("log/workerlog.0"))]
    assert len(losses) == 60
    assert losses[-1] < losses[0] / 2
    assert weights()["TDM_Tree_Emb"].shape == (7, 64)


def test_a_sparse_embedding_is_saved_and_loaded(executor):
    succeed(*launcher(SERVERS), EXAMPLES / "sparse_embedding.py", "model")
    losses = numbers(read("log/workerlog.0"))
    assert losses["trained further"] < losses["saved"] == losses["loaded"] < 0.3
    program, feeds, fetches = static.load_inference_model("model", executor)
    (shares,) = executor.run(program, {feeds[0]: [[10**15 + 4], [10**15 + 7, 10**15 + 1]]}, fetches)
    assert shares.argmax(1).tolist() == [0, 1]


def test_any_iterable_is_a_loader_and_ranks_may_have_different_numbers_of_batches(mode):
    text = """
        trainer = fleet.CPUTrainer(tensorboard="events")
        print("loss:", trainer.fit(model, [batch, feed] * (3 - fleet.worker_index()), 30))
        trainer.val(model, iter([feed]))
        assert (trainer.quick_benchmark(model, [batch], 1, 4) > 0) == fleet.is_worker()
    """
    output = succeed(*launcher(mode) or [sys.executable], script(text)) + read("log/workerlog.0")
    assert numbers(output)["val accuracy"] == 1
    assert len(list(Path("events").iterdir())) == 1


def test_an_iterator_that_raises_ends_the_job_with_its_traceback(distributed):
    text = """
        def batches():
            yield from [batch] * 3
            while fleet.worker_index() == 0:
                yield batch
            raise KeyError("no such sample")
        fleet.CPUTrainer().fit(model, batches(), 1)
    """
    result = run(*launcher(distributed), script(text))
    assert result.returncode == 1
    assert re.search(
        r"line \d+, in batches\n.*\n(.*\n)?.*KeyError: 'no such sample'", result.stderr
    ), result.stderr


def test_loaders_that_are_forked_in_training_do_no_harm(mode):
    text = """
        import multiprocessing
        def load(number):
            return batch
        class Batches:
            def __iter__(self):
                with multiprocessing.get_context("fork").Pool(2) as pool:
                    yield from pool.imap(load, range(4))
        trainer = fleet.CPUTrainer()
        trainer.fit(model, Batches(), 3)
        if fleet.is_worker():
            if os.fork() == 0:
                try:
                    trainer.exe.run(feed=feed)
                except fleet.Error as error:
                    print(error)
                sys.exit()
            assert os.wait()[1] == 0
            trainer.fit(model, Batches(), 1)
    """
    output = succeed(*launcher(mode) or [sys.executable], script(text)) + read("log/workerlog.0")
    assert "epoch 3, step 12: " in output
    assert "a process that was forked" in output


def test_other_threads_run_during_a_step():
    """The second trainer's step waits for a thread of the first, which is in that step."""
    text = """
        import threading
        executor = fleet.static.Executor()
        executor.run(fleet.startup_program)
        if fleet.is_first_worker():
            threading.Timer(0.5, os.mkdir, ["go"]).start()
        else:
            while not os.path.exists("go"):
                time.sleep(0.05)
        executor.run(feed=feed)
    """
    succeed(*launcher(ALL_REDUCE), script(text))


LINE = """
import fleet
from fleet import static
x = static.data("x", [None, 1])
fleet.optimizer.SGD().minimize(fleet.mean(static.nn.fc(x, 1)))
executor = static.Executor()
executor.run(static.default_startup_program())
dataset = fleet.distributed.QueueDataset()
dataset.init(use_var=[x], pipe_command="yes 1 0")
dataset.set_filelist([__file__])
"""
BESIDE_A_THREAD = """
import threading, time
program, scores = static.default_main_program(), static.nn.fc(x, 64)
executor.run(static.default_startup_program())
def steps():
    while True:
        executor.run(program, {"x": [[1.0]] * 100}, scores)
threading.Thread(target=steps, daemon=True).start()
for _ in range(1000):
    x * 2
    time.sleep(0)
"""


def test_a_program_may_change_and_the_process_end_while_a_thread_runs_it():
    Path("train.py").write_text(LINE + BESIDE_A_THREAD)
    succeed(sys.executable, "train.py")


CTRL_C = """
import itertools, os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
"""
ENDLESS = {
    "run": LINE + CTRL_C + "while True: executor.run(feed={'x': [[1.0]]})",
    "dataset": LINE + CTRL_C + "executor.train_from_dataset(None, dataset)",
    "fit": f"{START}own = fleet.CPUTrainer(){CTRL_C}own.fit(model, itertools.repeat(batch), 1)",
}


@pytest.mark.parametrize("loop", ENDLESS)
def test_ctrl_c_raises_keyboard_interrupt(loop):
    Path("train.py").write_text(ENDLESS[loop])
    result = run(sys.executable, "train.py")
    assert result.returncode == -signal.SIGINT
    assert result.stderr.endswith("KeyboardInterrupt\n"), result.stderr


def test_ctrl_c_ends_a_server_that_waits():
    with Job((1, 1)) as job:
        job.start(
            "server 0", [sys.executable, script(f"fleet.init_server(){CTRL_C}fleet.run_server()")]
        )
        assert job.wait()["server 0"].returncode == -signal.SIGINT


def test_a_script_that_spins_is_named_and_ends(monkeypatch):
    text = """
        executor = fleet.static.Executor()
        executor.run(fleet.startup_program)
        executor.run(feed=feed)
        while fleet.worker_index() == 1 and sys.argv[1:]:
            pass
        executor.run(feed=feed)
    """
    succeed(*launcher(ALL_REDUCE), script(text))  # This fills the cache of kernels.
    monkeypatch.setenv("FLEET_STEP_TIMEOUT", "5")
    with Job(ALL_REDUCE) as job:
        results = job.run([sys.executable, "train.py", "spin"])
    for result in results.values():
        assert result.returncode == 1
        assert re.search(r"trainer 1 \(pid .*\) is stuck after step 1", result.stderr)


@pytest.mark.parametrize(
    "loop", ["executor.run(feed=feed)", "fleet.stop_worker(); time.sleep(600)"], ids=["on", "done"]
)
def test_sigterm_ends_a_script_with_checkpoints_and_its_forks(loop):
    text = f"""
        import signal
        executor = fleet.static.Executor()
        checkpoints = fleet.Checkpoints("saves")
        executor.run(fleet.startup_program)
        checkpoints.restore()
        if (child := os.fork()) == 0:
            time.sleep(600)
        os.kill(child, signal.SIGTERM)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGTERM
        os.kill(os.getpid(), signal.SIGTERM)
        while True:
            {loop}
    """
    result = run(sys.executable, script(text), FLEET_STOP_TIMEOUT="1")
    assert result.returncode == 128 + signal.SIGTERM, result.stderr


def test_a_missing_script_is_named():
    result = run(FLEETRUN, "--nproc_per_node", 2, "absent.py")
    assert result.returncode == 2
    assert "there is no script absent.py" in result.stderr


DIVIDED = """
import numpy as np
import fleet
from fleet import static
from fleet.distributed import fleet as job
fleet.init()
model = fleet.applications.Gpt2(size="tiny")
strategy = job.DistributedStrategy()
if fleet.worker_num() > 1:
    strategy.hybrid_configs = {"mp_degree": 2, "sharding_degree": 2}
    strategy.sharding_configs = {"stage": 3}
job.distributed_optimizer(fleet.optimizer.Momentum(0.1), strategy).minimize(model.loss)
ids = np.random.default_rng(0).integers(0, 50, (2, 6, 5))
def batch(part, parts):
    return {x.name: np.split(each, parts)[part] for x, each in zip(model.inputs, ids)}
trainer = fleet.CPUTrainer()
"""


def test_a_script_trains_tests_saves_and_loads_a_divided_model():
    text = """
        feed = batch(job.replica_index(), job.replica_num())
        trainer.fit(model, [feed] * 2, 1)
        job.save_persistables(trainer.exe, "saved")
        trainer.fit(model, [feed] * 3, 1)
        job.load_model("saved", 0)
        trainer.fit(model, [feed], 1)
        trainer.val(model, [batch(0, 1)])
        tester = static.Executor(scope=job.whole_model())
        test = static.default_main_program().clone(True)
        print("tested:", tester.run(test, batch(0, 1), [model.loss])[0])
        job.save_persistables(trainer.exe, "model")
    """
    Path("train.py").write_text(DIVIDED + textwrap.dedent(text))
    alone, expected = numbers(succeed(sys.executable, "train.py")), weights()
    succeed(*launcher((4, 0)), "train.py")
    assert distance(weights(), expected) < 1e-5
    for name in ("val loss", "tested"):
        assert numbers(read("log/workerlog.0"))[name] == pytest.approx(alone[name], abs=1e-4)


def test_the_trainers_of_a_replica_must_have_the_same_samples():
    Path("train.py").write_text(
        DIVIDED + "trainer.fit(model, [batch(fleet.worker_index() % 2, 2)], 1)"
    )
    result = run(*launcher((4, 0)), "train.py")
    assert result.returncode == 1
    assert "trainers 0 and 1 make one copy of the model, but are fed different" in result.stderr


def test_a_job_refuses_an_epoch_without_a_batch():
    text = "fleet.CPUTrainer().fit(model, iter([batch]), epoch=2)"
    result = run(*launcher(ALL_REDUCE), script(text))
    assert result.returncode == 1
    assert "epoch 2: the loader has no batch" in result.stderr


def test_a_job_refuses_loaders_that_would_each_skip_half_of_a_shard():
    for rank in range(2):
        Path(f"{rank}.txt").write_text(f"{rank} good film\n" * 8)
    text = """
        loader = model.get_train_dataloader(f"{fleet.worker_index()}.txt")
        fleet.CPUTrainer().fit(model, loader, epoch=1)
    """
    result = run(*launcher(ALL_REDUCE), script(text))
    assert result.returncode == 1
    assert "the trainers have different data" in result.stderr
