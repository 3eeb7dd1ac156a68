"""Building and running programs in one process."""

import math

import numpy as np
import pytest

import fleet
from fleet import fluid, static
from fleet.nn import functional

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(4, 6)).astype("float32")
LABELS = np.array([0, 5, 2, 5])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def entropies(x):
    return np.log(np.exp(x).sum(1)) - x[np.arange(4), LABELS]


def test_layers_compute_what_numpy_does(executor):
    x, label = static.data("x", [None, 6]), static.data("label", [None], "int64")
    image, share = fleet.reshape(x, [0, 1, 2, 3]), functional.sigmoid(2 - x)
    shares, doubled = sigmoid(2 - X), X.reshape(4, 1, 2, 3).repeat(2, 2).repeat(2, 3)
    pairs = [
        (-(x**2) / 3 + 1 / (x * x + 1), -(X**2) / 3 + 1 / (X * X + 1)),
        (fleet.where(x > 0, x, 0.5), np.where(X > 0, X, 0.5)),
        (fleet.sum(x, 1, keepdim=True), X.sum(1, keepdims=True)),
        (fleet.argmax(x, 1, True), X.argmax(1)[:, None]),
        (fleet.split(x, [2, -1], 1)[1], X[:, 2:]),
        (fluid.layers.flatten(image, 2), X),
        (
            fleet.transpose(image, [0, 1, 3, 2]) @ image,
            X.reshape(4, 1, 2, 3).swapaxes(2, 3) @ X.reshape(4, 1, 2, 3),
        ),
        (
            functional.adaptive_avg_pool2d(image, (1, 3)),
            X.reshape(4, 1, 2, 3).mean(2, keepdims=True),
        ),
        (fluid.layers.resize(image, (4, 6)), doubled),
        (image[:, 0, None, ..., 1:][..., -1], X.reshape(4, 1, 2, 3)[:, 0, None, ..., 1:][..., -1]),
        (x.reshape([0, 2, 3]).min(1).clip(min=0), X.reshape(4, 2, 3).min(1).clip(min=0)),
        ((x > 0).sum(1) + fleet.ones_like(label), (X > 0).sum(1) + 1),
        (fleet.add_n([x, x, fleet.zeros([6])]), 2 * X),
        (fluid.layers.one_hot(label[:, None], 6), np.eye(6)[LABELS]),
        (functional.normalize(x), X / np.linalg.norm(X, axis=1, keepdims=True)),
        (functional.l1_loss(x, share), np.abs(X - shares).mean()),
        (
            functional.binary_cross_entropy(functional.sigmoid(x), share, reduction="none"),
            np.logaddexp(0, X) - X * shares,
        ),
        (functional.leaky_relu(x), np.maximum(X, 0.01 * X)),
        (functional.cross_entropy(x, label, reduction="none"), entropies(X)),
        (functional.cross_entropy(x, label, ignore_index=5), entropies(X)[[0, 2]].mean()),
        (
            functional.binary_cross_entropy_with_logits(x, share),
            (np.logaddexp(0, X) - X * shares).mean(),
        ),
        (functional.log_loss(functional.sigmoid(x), share, 0), np.logaddexp(0, X) - X * shares),
        (
            fluid.layers.cos_sim(x, share) ** 2,
            ((X * shares).sum(1) ** 2 / (X * X).sum(1) / (shares**2).sum(1))[:, None],
        ),
    ]
    results = executor.run(feed={"x": X, "label": LABELS}, fetch_list=[each for each, _ in pairs])
    for result, (_, wanted) in zip(results, pairs, strict=True):
        assert result.shape == wanted.shape
        np.testing.assert_allclose(result, wanted, atol=1e-5)


def test_the_scope_is_set_and_read(executor, scope):
    y = static.nn.fc(static.data("x", [None, 6]), 2, name="head")
    assert [(each.name, each.shape) for each in static.default_main_program().all_parameters()] == [
        ("head.w_0", (6, 2)),
        ("head.b_0", (2,)),
    ]
    executor.run(static.default_startup_program())
    weight = RANDOM.normal(size=(2, 6)).T
    scope.find_var("head.w_0").get_tensor().set(weight, fleet.CPUPlace())
    np.testing.assert_allclose(np.array(scope.find_var("head.w_0").get_tensor()), weight, 1e-6)
    np.testing.assert_allclose(
        executor.run(feed={"x": X[::2]}, fetch_list=y)[0], X[::2] @ weight, atol=1e-5
    )
    assert scope.find_var("tail.w_0") is None
    with pytest.raises(ValueError, match=r"\[6, 2\]"):
        scope.find_var("head.w_0").get_tensor().set(weight.T)


def test_lists_of_ids_are_padded(executor, scope):
    ids = fluid.layers.data("ids", [1], dtype="int64", lod_level=1)
    total = fluid.layers.sequence_pool(fluid.layers.embedding(ids, [9, 2], param_attr="w"), "sum")
    executor.run(static.default_startup_program())
    table, lists = np.array(scope.find_var("w")), [[1, 2, 8], [], [4]]
    feeds = [{"ids": lists}, fluid.DataFeeder([ids]).feed([[each] for each in lists])]
    for feed in [
        *feeds,
        {"ids": fluid.create_lod_tensor(np.array([[1], [2], [8], [4]]), [[3, 0, 1]])},
    ]:
        (result,) = executor.run(feed=feed, fetch_list=[total])
        np.testing.assert_allclose(result, [table[each].sum(0) for each in lists], atol=1e-6)


def test_a_scheduler_sets_the_rate_at_its_steps():
    weight = fleet.create_parameter(
        [1], "float32", "w", default_initializer=fleet.nn.initializer.Constant()
    )
    rate = fleet.optimizer.lr.StepDecay(1.0, 2, 0.5)
    fleet.optimizer.SGD(rate).minimize(fleet.sum(weight))
    executor = static.Executor()
    executor.run(static.default_startup_program())
    for _ in range(5):
        executor.run()
        rate.step()
    assert np.array(static.global_scope().find_var("w")) == -3.25
    assert fleet.optimizer.lr.CosineAnnealingDecay(2, 4)() == 2
    assert math.isclose(fleet.optimizer.lr.PiecewiseDecay([0, 3], [1, 2, 3])(), 2)


def test_layers_of_one_name_have_their_own_parameters():
    x = static.data("x", [None, 2])
    static.nn.batch_norm(static.nn.fc(static.nn.fc(x, 2, name="a"), 2, name="a"), name="n")
    names = [each.name for each in static.default_main_program().all_parameters()]
    assert names == ["a.w_0", "a.b_0", "a.w_1", "a.b_1", "n.w_0", "n.b_0", "n.w_1", "n.w_2"]


def test_programs_in_one_scope_have_their_own_parameters_and_rates():
    executor, programs = static.Executor(), []
    scheduler = fleet.optimizer.lr.ExponentialDecay(4.0, 0.5)
    decay = fleet.optimizer.lr.exponential_decay
    for rate in 1.0, scheduler, decay(8, 1, 0.5), decay(16, 1, 0.5):
        programs.append(static.Program())
        with static.program_guard(programs[-1]):
            weight = fleet.create_parameter([1], "float32", is_bias=True)
            fleet.optimizer.SGD(rate).minimize(weight.sum(), static.default_startup_program())
    executor.run(static.default_startup_program())
    for _ in range(2):
        for program in programs:
            executor.run(program)
        scheduler.step()
    weights = [static.global_scope().find_var(each.all_parameters()[0].name) for each in programs]
    assert np.ravel(weights).tolist() == [-2, -6, -12, -24]


def test_a_program_outside_a_job_saves_and_loads_its_optimizer():
    loss = fleet.mean(static.nn.fc(static.data("x", [None, 6]), 2) ** 2)
    fleet.optimizer.Adam(0.1, parameters=None).minimize(loss)
    executor, program = static.Executor(), static.default_main_program()

    def losses():
        return [executor.run(program, {"x": X}, loss)[0] for _ in range(3)]

    executor.run(static.default_startup_program())
    losses()
    static.save(program, "saved")
    wanted = losses()
    executor.run(static.default_startup_program())
    static.load(program, "saved")
    assert losses() == wanted


def test_a_reader_is_batched():
    assert list(fleet.batch(lambda: range(5), 2)()) == [[0, 1], [2, 3], [4]]
    assert list(fleet.batch(lambda: range(5), 2, drop_last=True)()) == [[0, 1], [2, 3]]


def test_several_devices_take_one_step(scope):
    def weights(places):
        with static.program_guard(static.Program(), static.Program()), fluid.unique_name.guard():
            loss = fleet.mean(fleet.square(static.nn.fc(static.data("x", [None, 6]), 2)))
            fleet.optimizer.SGD(0.1).minimize(loss)
            executor = static.Executor(fleet.CPUPlace(2), scope=scope)
            executor.run(static.default_startup_program())
            program = static.CompiledProgram(static.default_main_program())
            executor.run(
                program.with_data_parallel(loss.name, places=static.cpu_places(places)), {"x": X}
            )
        return np.array(scope.find_var("fc_0.w_0"))

    np.testing.assert_allclose(weights(2), weights(1), atol=1e-6)


def test_an_error_names_the_scripts_line():
    x = static.data("x", [None, 6])
    with pytest.raises(fleet.CompileError) as caught:
        functional.max_pool2d(x, 2)
    line = caught.traceback[0].lineno + 1
    assert str(caught.value).startswith(f"{__file__}:{line}: max_pool2d: ")


def test_wrong_arguments_raise_paddles_exceptions(executor):
    x, ids = static.data("x", [None, 6]), static.data("ids", [None, 1], "int64")
    compiled = static.CompiledProgram(static.default_main_program())
    type_errors = [
        lambda: static.nn.fc(X, 2),
        lambda: static.nn.fc(ids, 2),
        lambda: static.nn.embedding(x, [3, 2]),
        lambda: fleet.add(x, ids),
        lambda: bool(x > 0),
        lambda: static.data("y", [None], "complex64"),
        lambda: executor.run("main"),
        lambda: executor.run(feed=[X]),
        lambda: executor.run(feed={"ids": X}),
        lambda: executor.run(fetch_list=[1]),
        lambda: fleet.optimizer.SGD("fast"),
        lambda: fleet.optimizer.lr.linear_lr_warmup(fleet.optimizer.lr.StepDecay(1, 1), 1, 0, 1),
        lambda: x + "1",
        lambda: x[0.5],
        lambda: fleet.distributed_optimizer(fleet.optimizer.SGD(), "amp"),
        lambda: fleet.save_persistables("executor", "model"),
        lambda: fleet.save_persistables(executor, "model", compiled),
        lambda: fleet.save_inference_model(executor, "model", ["x"], [x], compiled),
    ]
    value_errors = [
        lambda: fleet.init(role_maker="worker"),
        lambda: fleet.init(is_collective="yes"),
        lambda: fleet.save("model", feed=[1], fetch=[x]),
        lambda: fleet.save_persistables(executor, "model"),
        lambda: static.nn.fc(x, 2, activation="sharp"),
        lambda: fleet.reshape(x, [0, 7]),
        lambda: static.nn.batch_norm(x, data_layout="CHWN"),
        lambda: executor.run(feed={"ids": np.array([[2**63]], "uint64")}),
        lambda: executor.run(feed={"x": X.T}, fetch_list=[x]),
        lambda: executor.run(feed={"z": X}),
    ]
    for kind, calls in (TypeError, type_errors), (ValueError, value_errors):
        for call in calls:
            with pytest.raises(kind):
                call()


def test_a_strategy_takes_its_configs_as_dicts():
    strategy = fleet.DistributedStrategy()
    strategy.gradient_merge = True
    strategy.gradient_merge_configs = {"k_steps": 4}
    strategy.recompute_configs = {"checkpoints": [static.data("x", [None, 1]), "y"]}
    strategy.save_to_prototxt("strategy")
    loaded = fleet.DistributedStrategy()
    loaded.load_from_prototxt("strategy")
    assert loaded.gradient_merge
    assert loaded.gradient_merge_configs == {"k_steps": 4, "avg": True}
    assert loaded.recompute_configs["checkpoints"] == ["x", "y"]
    for name, value, kind, text in [
        ("amp", "yes", TypeError, "amp must be a bool"),
        ("gradient_merge_configs", {"avg": False, "k_steps": 1.5}, TypeError, "k_steps must be"),
        ("gradient_merge_configs", {"steps": 1}, AttributeError, "no field 'steps'"),
        ("elastic", True, ValueError, "does not support"),
    ]:
        with pytest.raises(kind, match=text):
            setattr(strategy, name, value)
    assert repr(strategy) == repr(loaded)
