"""Calls that would have no effect, or train another model than the script means, are refused."""

import textwrap
from pathlib import Path

import pytest
from harness import ALL_REDUCE, launcher, succeed

import fleet
from fleet import fluid, static
from fleet.nn import functional, initializer

JOB = """
import numpy as np, pytest, fleet
from fleet import static

def line(first=None):
    x = static.data("x", [first, 1])
    return static.nn.fc(x, 1, weight_attr=fleet.ParamAttr("w", fleet.nn.initializer.Constant(1)),
                        bias_attr=False)

def step():
    executor.run(static.default_startup_program())
    executor.run(feed={"x": [[1.0 + 2 * fleet.worker_index()]]})
    return np.array(static.global_scope().find_var("w")).item()

executor, sgd = static.Executor(fleet.CPUPlace(1)), fleet.optimizer.SGD(0.125)
"""


def on_two_trainers(text):
    Path("train.py").write_text(JOB + textwrap.dedent(text))
    succeed(*launcher(ALL_REDUCE), "train.py")


def test_a_job_trains_separate_models_only_by_name():
    on_two_trainers("""
    with static.program_guard(static.Program(), early := static.Program()):
        sgd.minimize(fleet.mean(line()))
    fleet.init()
    with pytest.raises(fleet.CompileError, match="separate model"):
        executor.run(early)
    loss = fleet.mean(line())
    with pytest.raises(fleet.CompileError, match="train.py:.* 2 trainers .* minimize_locally"):
        sgd.minimize(loss)
    sgd.minimize_locally(loss)
    assert step() == [0.875, 0.625][fleet.worker_index()]
    """)


def test_trainers_sum_over_stated_samples_but_not_over_a_shared_input():
    on_two_trainers("""
    fleet.init()
    with static.program_guard(static.Program(), static.Program()):
        loss = fleet.mean(line()) * fleet.sum(static.data("weights", [2]))
        with pytest.raises(fleet.CompileError, match="'weights', stated as 2.* batched=False"):
            fleet.distributed_optimizer(sgd).minimize(loss)
    fleet.distributed_optimizer(sgd).minimize(fleet.sum(line(1)))
    assert step() == 0.5
    """)


def merged(loss):
    fleet.init()
    strategy = fleet.DistributedStrategy()
    strategy.gradient_merge, strategy.gradient_merge_configs = True, {"k_steps": 2}
    fleet.distributed_optimizer(fleet.optimizer.SGD(), strategy).minimize(loss)


@pytest.mark.parametrize("first", [None, 2])
@pytest.mark.parametrize(
    "total",
    [fleet.sum, lambda c: fleet.sum(c.exp() * 2, 0), lambda c: fleet.matmul(c, c, True)],
    ids=["sum", "after other ops", "product"],
)
def test_merged_steps_do_not_sum_over_a_shared_input(first, total):
    scores = static.nn.fc(static.data("x", [first, 4]), 1)
    with pytest.raises(fleet.CompileError, match="first dimension of 'c'"):
        merged(fleet.mean(scores) + fleet.sum(total(static.data("c", [2, 3]))))


@pytest.mark.parametrize("first", [None, 32])
def test_stated_samples_are_told_by_what_they_meet(first):
    scores = static.nn.fc(static.data("x", [first, 784]), 10)
    labels, weights = static.data("y", [32, 1], "int64"), static.data("weights", [32, 1])
    weighted = fleet.sum(scores * weights) / fleet.sum(weights)
    noise = fleet.mean(static.nn.fc(static.data("noise", [32, 4]), 1))
    merged(functional.cross_entropy(scores, labels) + weighted + noise)
    assert "@MERGED" in str(static.default_main_program())


def test_one_process_sums_a_stated_input_once(executor):
    loss = fleet.sum(static.data("c", [2])) * static.create_parameter([1], "float32", "w")
    fleet.optimizer.SGD().minimize(loss)
    executor.run(static.default_startup_program())
    assert executor.run(feed={"c": [0.25, 0.5]}, fetch_list=["w@GRAD"])[0] == 0.75


def test_a_divided_model_says_why_a_tensor_cannot_be_fetched():
    on_two_trainers("""
    fleet.init()
    for flag, cause in [("pipeline", "only float32 scalars"), ("tensor_parallel", "@PART")]:
        with static.program_guard(static.Program(), static.Program()):
            hidden = static.nn.fc(line(), 8, activation="tanh")
            loss = fleet.mean(static.nn.fc(hidden, 8))
            test = static.default_main_program().clone(for_test=True)
            strategy = fleet.DistributedStrategy()
            setattr(strategy, flag, True)
            if flag == "tensor_parallel":
                strategy.tensor_parallel_configs = {"tensor_parallel_degree": 2}
            fleet.distributed_optimizer(sgd, strategy).minimize(loss)
            executor.run(static.default_startup_program())
            feed = {"x": [[1.0]]}
            with pytest.raises(fleet.CompileError, match=f"{cause}.* whole_model"):
                executor.run(feed=feed, fetch_list=[hidden])
            whole = static.Executor(fleet.CPUPlace(1), scope=fleet.whole_model())
            assert whole.run(test, feed, [hidden])[0].shape == (1, 8)
            fleet.stop_worker()
        executor = static.Executor(fleet.CPUPlace(1), scope=static.Scope())
    """)


@pytest.mark.parametrize(
    ("setting", "first", "second"),
    [
        ("trainable", None, False),
        ("trainable", False, True),
        ("learning_rate", None, 2),
        ("learning_rate", 2, 1),
        ("regularizer", None, fleet.regularizer.L2Decay(0.1)),
        ("regularizer", fleet.regularizer.L1Decay(0.1), fleet.regularizer.L2Decay(0.1)),
        ("initializer", initializer.Constant(1), initializer.Constant(2)),
    ],
)
def test_a_shared_parameter_has_one_value_for_each_setting(setting, first, second):
    x = static.data("x", [None, 1])
    for _ in range(2):
        static.nn.fc(x, 1, weight_attr=fleet.ParamAttr("w", **{setting: first}))
    static.nn.fc(x, 1, weight_attr="w")
    with pytest.raises(fleet.CompileError, match=f"'w' is shared.* {setting};"):
        static.nn.fc(x, 1, weight_attr=fleet.ParamAttr("w", **{setting: second}))


@pytest.mark.parametrize("limit", ["admit_after", "max_bytes"])
def test_a_shared_table_has_one_value_for_each_limit(limit):
    ids = static.data("ids", [None, 1], "int64")

    def look_up(**limits):
        fluid.layers.embedding(ids, [9, 2], is_distributed=True, param_attr="t", **limits)

    look_up(**{limit: 50_000})
    look_up()
    with pytest.raises(fleet.CompileError, match=f"'t' is shared.* {limit};"):
        look_up(**{limit: 60_000})


def test_freezing_needs_a_name_that_matches():
    static.nn.fc(static.data("x", [None, 1]), 1, weight_attr="h.11.weight")
    program = static.default_main_program()
    for prefix in ("encoder", "h.1"):
        with pytest.raises(fleet.Error, match=f"cannot freeze '{prefix}'"):
            program.freeze(prefix)
    assert [program.freeze("h.11"), program.freeze("h.11")] == [1, 0]


@pytest.mark.parametrize("shape", [[None, 1], [None, None]])
def test_max_length_needs_a_lod(shape):
    with pytest.raises(fleet.Error, match="needs lod_level=1"):
        static.data("ids", shape, "int64", max_length=8)
