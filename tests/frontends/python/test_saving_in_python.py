"""What a script saves is whole, and what it loads or sets reaches the whole job."""

import sys
import textwrap
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from harness import ALL_REDUCE, ALONE, SERVERS, STORED, Job, assert_all_report, assert_all_succeed
from safetensors.numpy import load_file

import fleet
from fleet import static

FEED = {"x": [[1.0]]}
# Each element of w has the gradient -1, and the loss is minus their sum.
START = """
import os, signal, sys, time
import numpy as np
import fleet
from fleet import static
fleet.init()
rank = fleet.worker_index()
weight = fleet.ParamAttr("w", fleet.nn.initializer.Constant(0))
x = static.data("x", [None, 2])
y = static.nn.fc(x, 1, 1, weight, False)
loss = fleet.mean(y)
strategy = fleet.DistributedStrategy()
executor = static.Executor(fleet.CPUPlace(1))

def start(optimizer=fleet.optimizer.SGD(1.0), model=None, checkpointed=False):
    global checkpoints
    fleet.distributed_optimizer(optimizer, strategy).minimize(loss)
    checkpoints = fleet.Checkpoints("checkpoints") if checkpointed else None
    if fleet.is_server():
        fleet.init_server(model)
        fleet.run_server()
        sys.exit()
    executor.run(fleet.startup_program)
    fleet.init_worker()

def step(count=1):
    for _ in range(count):
        (value,) = executor.run(fleet.main_program, {"x": -np.ones((2, 2))}, [loss])
    return -value / 2

def variable(name="w"):
    return static.global_scope().find_var(name)
"""
MERGE = "strategy.gradient_merge = True; strategy.gradient_merge_configs = {'k_steps': 2}\n"
SHARDING = (
    "strategy.sharding = True; strategy.sharding_configs = {'stage': 3, 'sharding_degree': 2}\n"
)
ASYNC = "strategy.a_sync = True\n"
GEO = ASYNC + "strategy.a_sync_configs = {'k_steps': 4}\n"
MOMENTUM = "fleet.optimizer.Momentum(1.0, 0.5)"
# The modes in which all trainers see the same weights.
IN_STEP = {
    "alone": (ALONE, ""),
    "all-reduce": (ALL_REDUCE, ""),
    "sharding": (ALL_REDUCE, SHARDING),
    "servers": (SERVERS, ""),
}


def results_of(mode, *parts):
    Path("train.py").write_text(START + "\n".join(map(textwrap.dedent, parts)))
    with Job(mode) as job:
        return job.run([sys.executable, "train.py"])


def script(mode, *parts):
    assert_all_succeed(results_of(mode, *parts))


def saved(folder, file="model"):
    """The one value of all elements of w."""
    (value,) = np.unique(load_file(f"{folder}/{file}.safetensors")["w"])
    return value


def one_weight(name="w"):
    """A loss whose gradient is 1, so that Momentum(1, 0.5) has velocities of 1, 1.5 and 1.75."""
    weight = fleet.ParamAttr(name, fleet.nn.initializer.Constant(0))
    return fleet.mean(static.nn.fc(static.data("x", [None, 1]), 1, 1, weight, False))


@pytest.mark.parametrize(
    ("mode", "settings", "final"),
    [
        pytest.param(ALONE, MERGE, 2, id="merge alone"),
        pytest.param(ALL_REDUCE, "", 5, id="all-reduce"),
        pytest.param(ALL_REDUCE, MERGE + SHARDING, 3, id="merge and sharding"),
        pytest.param(
            ALL_REDUCE,
            "strategy.localsgd = True; strategy.localsgd_configs = {'k_steps': 9}",
            4,
            id="localsgd",
        ),
        pytest.param(SERVERS, MERGE, 3, id="merge and servers"),
        pytest.param(SERVERS, ASYNC, 8, id="async"),
        pytest.param(SERVERS, GEO, 5, id="geo"),
    ],
)
def test_saves_just_before_and_after_stop_worker_hold_the_final_weights(mode, settings, final):
    text = """
        start()
        step(1)
        fleet.save_persistables(executor, "early")
        step(2 + 2 * rank)
        fleet.save_persistables(executor, "before")
        fleet.save("before", [x], [y])
        fleet.stop_worker()
        fleet.save_persistables(executor, "after")
        fleet.save("after", [x], [y])
    """
    script(mode, settings, text)
    for folder in "before", "after":
        assert saved(folder) == saved(folder, "inference") == final
    assert saved("early") < final


@pytest.mark.parametrize(
    ("mode", "settings"), [(ALONE, ""), (ALL_REDUCE, ""), (SERVERS, ""), (SERVERS, ASYNC)]
)
def test_the_closing_step_leaves_the_weights_that_were_just_set(mode, settings):
    text = """
        start()
        step(3)
        fleet.flush_updates() if strategy.a_sync else fleet.barrier_worker()
        if strategy.a_sync and rank == 0:
            step()
        if rank == 0:
            variable().set(np.full((2, 1), 100))
        fleet.save_persistables(executor, "model")
        fleet.stop_worker()
        assert (np.array(variable()) == 100).all()
    """
    script(mode, MERGE, settings, text)
    assert saved("model") == 100


@pytest.mark.parametrize("mode", [ALONE, SERVERS])
def test_an_export_just_before_stop_worker_holds_the_final_weights(mode):
    script(mode, MERGE, "start(); step(3); fleet.export_onnx('model.onnx', [x], [y])")
    (output,) = onnxruntime.InferenceSession("model.onnx").run(None, {"x": [[1, 0]]})
    assert output == 2


def test_a_save_changes_nothing_in_the_training():
    text = f"""
        start({MOMENTUM})
        for _ in range(6):
            step()
            fleet.save_persistables(executor, "model")
    """
    script(ALL_REDUCE, MERGE + SHARDING, text)
    assert saved("model") == 1 + 1.5 + 1.75


def test_values_that_are_set_after_a_save_are_no_part_of_it():
    text = """
        start()
        step(3)
        fleet.save_persistables(executor, "model")
        variable().set(np.full((2, 1), 100))
        fleet.stop_worker()
    """
    script(ALONE, MERGE, text)
    assert saved("model") == 1


@pytest.mark.parametrize("name", ["sharding", "servers"])
def test_a_trainer_that_has_stopped_may_end_as_it_likes(name):
    script(*IN_STEP[name], "start(); step(); fleet.stop_worker()\nif rank == 0: os._exit(0)")


def test_flush_updates_applies_an_open_window():
    text = """
        start()
        step(3)
        fleet.flush_updates()
        assert step() == 2
    """
    script(SERVERS, MERGE, text)


@pytest.mark.parametrize("name", IN_STEP)
def test_loads_bring_the_optimizers_state(name):
    text = f"""
        start({MOMENTUM})
        step(2)
        fleet.save_persistables(executor, "model")
        for load in fleet.load_persistables, static.load_persistables:
            step(3)
            load(executor, "model")
            assert [step(), step()] == [2.5, 4.25]
    """
    script(*IN_STEP[name], text)


def test_init_server_brings_the_optimizers_state_and_what_trainers_hold():
    buffer = "loss += 0 * fleet.mean(static.nn.batch_norm(x, moving_mean_name='mean'))"
    first = f"start({MOMENTUM}); step(2); fleet.save_persistables(executor, 'model')"
    script(ALONE, buffer, first)
    text = f"""
        start({MOMENTUM}, "model")
        assert np.allclose(variable("mean"), -0.19)
        assert [step(), step()] == [2.5, 4.25]
    """
    script(SERVERS, buffer, text)


def test_a_server_refuses_a_model_of_other_names(executor):
    one_weight("other")
    executor.run(static.default_startup_program())
    static.save_persistables(executor, "model")
    results = results_of((1, 1), "start(model='model')")
    assert "model.safetensors lacks w" in results["server 0"].stderr
    assert "server 0 failed" in results["trainer 0"].stderr


def test_a_load_that_lacks_a_parameter_is_refused_and_changes_nothing(executor, scope):
    one_weight()
    executor.run(static.default_startup_program())
    static.save_persistables(executor, "model")
    static.create_parameter([1], "float32", "later")
    executor.run(static.default_startup_program())
    scope.find_var("w").set([[7]])
    with pytest.raises(fleet.Error, match="lacks later"):
        static.load_persistables(executor, "model")
    assert np.array(scope.find_var("w")) == 7


def test_the_single_file_of_version_1_loads_with_its_momentum(executor):
    loss = one_weight()
    fleet.optimizer.Momentum(1.0, 0.5).minimize(loss)
    executor.run(static.default_startup_program())
    static.load(static.default_main_program(), STORED / "alone", executor)
    losses = [executor.run(feed=FEED, fetch_list=[loss])[0] for _ in range(2)]
    assert losses == [-2.5, -4.25]


def test_loads_and_sets_reach_every_device(executor, scope):
    loss = one_weight()
    fleet.optimizer.SGD(1.0).minimize(loss)
    executor.run(static.default_startup_program())
    static.save_persistables(executor, "model")
    program = static.CompiledProgram(static.default_main_program()).with_data_parallel(places=2)

    def losses():
        return [executor.run(program, {"x": [[1.0], [1.0]]}, [loss])[0] for _ in range(2)]

    assert losses() == [0, -1]
    scope.find_var("w").set([[10]])
    assert losses() == [10, 9]
    static.load_persistables(executor, "model")
    assert losses() == [0, -1]


@pytest.mark.parametrize(
    ("mode", "settings"),
    [(ALL_REDUCE, ""), (SERVERS, ""), (SERVERS, ASYNC), (SERVERS, GEO)],
    ids=["all-reduce", "servers", "async", "geo"],
)
def test_a_value_that_one_trainer_sets_reaches_the_job(mode, settings):
    text = """
        start()
        step()
        fleet.barrier_worker()
        if rank == 1:
            variable().set(np.full((2, 1), 100))
        fleet.barrier_worker()
        assert step() in (100, 101)
        fleet.save_persistables(executor, "model")
    """
    script(mode, settings, text)
    assert saved("model") == (102 if settings == ASYNC else 101)


def test_a_value_that_all_asynchronous_trainers_set_counts_once():
    text = """
        start()
        variable().set(np.full((2, 1), 100))
        while rank == 1 and not os.path.exists("ahead"):
            time.sleep(0.01)
        step(20)
        fleet.save_persistables(executor, "ahead")
        fleet.stop_worker()
    """
    script(SERVERS, ASYNC, text)
    assert saved("ahead") == 140


@pytest.mark.parametrize("settings", ["", SHARDING], ids=["uneven", "sharding"])
def test_a_scheduler_counts_each_epoch_once(settings):
    text = """
        scheduler = fleet.optimizer.lr.ExponentialDecay(8, 0.5)
        start(fleet.optimizer.SGD(scheduler))
        for epoch in range(3):
            step(2 if strategy.sharding else 1 + rank)
            fleet.save_persistables(executor, "model")
            scheduler.step()
            fleet.barrier_worker()
        assert scheduler.last_epoch == 3
        assert step() == (28 if strategy.sharding else 8 + 2 * 4 + 2 * 2 + 1)
    """
    script(ALL_REDUCE, settings, text)


def test_all_trainers_may_wait_for_the_file_of_a_divided_model():
    text = """
        start()
        step()
        fleet.save_persistables(executor, "model")
        while not os.path.exists("model/model.safetensors"):
            time.sleep(0.01)
    """
    script(ALL_REDUCE, SHARDING, text)


def test_a_job_outlives_a_failed_load_and_one_trainer_loads_after_it():
    text = """
        test = static.default_main_program().clone(for_test=True)
        start()
        try:
            fleet.load_persistables(executor, "best")
        except fleet.Error:
            step(2)
        fleet.save_persistables(executor, "best")
        step(2)
        fleet.stop_worker()
        if rank == 1:
            static.save_inference_model("last", [x], [y], executor, program=test)
            static.load_persistables(executor, "best", test)
            assert executor.run(test, {"x": [[1, 0]]}, [y])[0] == 2
    """
    script(ALL_REDUCE, text)
    assert saved("last", "inference") == 4


def test_trainers_that_load_different_values_are_refused():
    for steps in 0, 1:
        script(ALONE, f"start(); step({steps + 1}); fleet.save('model{steps}')")
    for result in results_of(ALL_REDUCE, "start(); fleet.load_model(f'model{rank}')").values():
        assert "the trainers have loaded different values" in result.stderr


def test_a_delta_must_follow_the_export_before_it():
    text = """
        import pytest
        ids = static.data("ids", [None, 1], "int64")
        loss += fleet.mean(static.nn.embedding(ids, [4, 2], is_sparse=True))
        start()
        for mode in 2, 1, 1:
            executor.run(fleet.main_program, {"x": [[1, 1]], "ids": [[mode]]})
            fleet.save("out", mode=mode)
        base, first, second = (f"out/{file}" for file in sorted(os.listdir("out")))
        with pytest.raises(fleet.Error, match="after export 1, but nothing was loaded"):
            fleet.load_model(first, 1)
        fleet.load_model(base, 1)
        with pytest.raises(fleet.Error, match="after export 2, but base-000001"):
            fleet.load_model(second, 1)
        fleet.load_model(first, 1)
        fleet.load_model(second, 1)
    """
    script(ALONE, text)


def test_a_job_that_stops_on_sigterm_is_not_complete(mode):
    text = """
        start(checkpointed=True)
        number = checkpoints.restore()
        if rank == 0:
            os.kill(os.getpid(), signal.SIGTERM)
        while checkpoints.save(number := number + 1):
            step()
    """
    assert {result.returncode for result in results_of(mode, text).values()} == {143}


def test_a_last_checkpoint_that_fails_fails_the_script():
    text = """
        start(checkpointed=True)
        checkpoints.restore()
        variable().set(np.full((2, 1), np.nan))
        checkpoints.save(1)
    """
    assert_all_report(results_of(ALONE, text), "'w' is not finite")


def test_trainers_that_set_different_values_are_refused():
    results = results_of(ALL_REDUCE, "start(); variable().set(np.full((2, 1), rank)); step()")
    for result in results.values():
        assert "trainers 0 and 1 have set 'w' to different values" in result.stderr


def test_a_resume_keeps_the_rate_and_the_schedulers_epoch_unless_the_script_has_a_new_rate():
    def train(rate, steps):
        text = f"""
            scheduler = fleet.optimizer.lr.ExponentialDecay({rate}, 0.5)
            start(fleet.optimizer.SGD(scheduler), checkpointed=True)
            first = checkpoints.restore()
            assert scheduler.last_epoch == first
            for number in range(first, {steps}):
                step()
                scheduler.step()
                checkpoints.save(number + 1)
            fleet.save_persistables(executor, "model")
        """
        script(ALL_REDUCE, text)
        return saved("model")

    assert train(8, 2) == 8 + 4
    assert train(8, 4) == 12 + 2 + 1
    assert train(32, 6) == 15 + 2 + 1


def test_a_resume_keeps_a_rate_that_was_set_in_the_scope():
    restore = "start(checkpointed=True); checkpoints.restore()"
    script(ALONE, restore, "variable('learning_rate_0').set(4); step(); checkpoints.save(1)")
    script(ALL_REDUCE, restore, "assert [step(), step()] == [4, 8]")


def test_a_window_that_another_layout_cannot_take_over_is_taken_again():
    restore = "start(checkpointed=True)"
    script(ALONE, MERGE, restore, "checkpoints.restore(); step(3); checkpoints.save(3)")
    script(ALL_REDUCE, MERGE + SHARDING, restore, "assert checkpoints.restore() == 2")
    script(ALL_REDUCE, MERGE, restore, "assert checkpoints.restore() == 3")
    scheduled = "start(fleet.optimizer.SGD(fleet.optimizer.lr.StepDecay(1, 2)), checkpointed=True)"
    results = results_of(ALL_REDUCE, MERGE + SHARDING, scheduled, "checkpoints.restore()")
    assert all("only its own layout" in result.stderr for result in results.values())


def test_an_open_window_of_a_pass_is_flushed_before_another_layout_takes_over():
    resume = "start(checkpointed=True); checkpoints.restore()"
    script(ALONE, MERGE, resume, "step(3); checkpoints.save(0)")
    for result in results_of(ALL_REDUCE, MERGE + SHARDING, resume).values():
        assert "call flush_updates() before a save" in result.stderr
    script(ALONE, MERGE, resume, "fleet.flush_updates(); checkpoints.save(1)")
    script(ALL_REDUCE, MERGE + SHARDING, resume, "assert step() == 2")


@pytest.mark.parametrize(("mode", "settings"), [(ALONE, ""), (SERVERS, ""), (SERVERS, GEO)])
def test_a_test_reads_ids_without_rows_as_zeros_as_the_saved_model_does(mode, settings):
    text = """
        ids = static.data("ids", [None, 1], "int64")
        rows = static.nn.sparse_embedding(ids, [10, 3])
        loss += fleet.mean(rows**2)
        test = static.default_main_program().clone(for_test=True)
        start(fleet.optimizer.SGD(0.1))
        feed = {"x": np.ones((2, 2)), "ids": [[5], [5]]}
        assert executor.run(fleet.main_program, feed, [rows])[0].all()
        fleet.barrier_worker()
        seen, unseen = executor.run(test, feed | {"ids": [[5], [6]]}, [rows])[0]
        assert seen.all() and not unseen.any()
    """
    script(mode, settings, text)


def test_weights_that_are_nan_do_not_replace_a_saved_model(executor, scope):
    one_weight()
    executor.run(static.default_startup_program())
    static.save_persistables(executor, "model")
    scope.find_var("w").set([[np.nan]])
    with pytest.raises(fleet.Error, match="'w' is not finite"):
        static.save_persistables(executor, "model")
    assert saved("model") == 0


@pytest.mark.parametrize("folder", ["hdfs:/user/model", "afs:/model", "s3://bucket/model"])
def test_a_uri_does_not_become_a_local_folder(executor, folder):
    one_weight()
    executor.run(static.default_startup_program())
    with pytest.raises(fleet.Error, match="only checkpoints can go to a URI"):
        static.save_persistables(executor, folder)
    assert not Path(folder.split("/")[0]).exists()
