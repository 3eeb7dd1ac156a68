"""fleet-translate, ONNX and TensorBoard, each checked by the tools of their own makers."""

import re
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from exchange import INPUT_SHAPES, PADDLE_MODELS, random_feed, recorded, unpack
from harness import (
    ALL_REDUCE,
    TOLERANCE,
    TRAIN,
    TRANSLATE,
    distance,
    every_model,
    launcher,
    metrics,
    model_flags,
    read,
    real_data,
    refusal,
    run,
    succeed,
    train,
    weights,
)
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fleet
from fleet import fluid, static

CASES = [key.partition("/")[0] for key in recorded() if key.endswith("/pdmodel")]


def in_onnx_runtime(feed, file="model.onnx"):
    onnx.checker.check_model(file, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    return session.run(None, {each.name: feed[each.name] for each in session.get_inputs()})


def assert_alike(results, wanted):
    for number, (result, own) in enumerate(zip(results, wanted, strict=True)):
        assert result.shape == own.shape, number
        assert own.dtype.kind == "f" or np.array_equal(result, own), number
        np.testing.assert_allclose(result, own, rtol=0, atol=1e-4, err_msg=str(number))


def assert_onnx_agrees(executor, program, inputs, fetches):
    for batch, length in (1, 3), (5, 6):
        feed = random_feed(inputs, batch, length)
        assert_alike(in_onnx_runtime(feed), executor.run(program, feed, fetches))


@pytest.mark.parametrize("case", CASES)
def test_a_model_goes_from_paddle_to_onnx(case):
    unpack(case, "saved")
    succeed(TRANSLATE, "--import-paddle", "saved", "-o", "imported/inference.mlir")
    succeed(TRANSLATE, "--export-onnx", "imported", "-o", "model.onnx")
    wanted = recorded(f"{case}/fetch/")
    assert_alike(
        in_onnx_runtime(recorded(f"{case}/feed/")), [wanted[key] for key in sorted(wanted, key=int)]
    )


@pytest.mark.parametrize(
    "name",
    ["resnet --data_set flowers", "bert --task classify", *sorted(set(every_model()) - {"tdm"})],
)
def test_a_predefined_model_is_exported(name, executor, scope):
    flags = ["--model", *name.split(), "--model_size", "tiny"] if " " in name else model_flags(name)
    succeed(TRAIN, *flags, "--emit_program", "model.mlir")
    succeed(
        TRAIN,
        *flags,
        "--use_fake_data",
        "--batch_size",
        2,
        "--iterations",
        2,
        "--save_dir",
        "saved",
    )
    text, startup = read("model.mlir"), static.Program()
    fetches = re.findall(r'fleet\.(?:output|auc) = "(.+?)"', text)
    program = static.Program.load("model.mlir", startup).clone(for_test=True)
    loss = re.search(r"fleet.minimize (%\w+)", text)[1]
    fetches += re.findall(rf'fleet.name "(.+?)" = {loss} ', text[text.index("@main") :])
    succeed(
        TRANSLATE,
        "--export-onnx",
        "model.mlir",
        "--weights",
        "saved",
        "--fetch",
        ",".join(fetches),
        "-o",
        "model.onnx",
    )
    executor.run(startup)
    for key, values in weights("saved").items():
        scope.find_var(key).set(values)
    inputs = [program.var(each) for each in re.findall(r'fleet.feed "(.+?)"', text)]
    assert_onnx_agrees(executor, program, inputs, fetches)


def test_a_trees_search_and_a_hashed_table_are_exported(executor, scope):
    nodes = static.data("nodes", [None, 1], "int64")
    children, is_leaf = fluid.contrib.layers.tdm_child(nodes, 4, 2)
    scores = static.nn.fc(
        static.nn.sparse_embedding(children * 10**12, [4, 300], name="rows"), 1, 3
    )
    chosen = fluid.layers.cond(fleet.mean(scores) > 0, lambda: scores * 2, lambda: scores - 1)
    executor.run(static.default_startup_program())
    scope.find_var("TDM_Tree_Info").set(
        np.array([[0, 0, 0, 0, 0], [0, 1, 0, 2, 3], *[[0, 2, 1, 0, 0]] * 2])
    )
    # The id 2 * 10**12 has no row.
    scope.find_table("rows.w_0").set([3 * 10**12, 0], np.random.default_rng(0).random((2, 300)))
    fleet.export_onnx("model.onnx", [nodes], [chosen, is_leaf], scope=scope, external_data=True)
    assert Path("model.onnx").stat().st_size < Path("model.onnx.data").stat().st_size
    assert_onnx_agrees(executor, None, [nodes], [chosen, is_leaf])
    tensors = onnx.load("model.onnx", load_external_data=False).graph.initializer
    entries = [entry for each in tensors for entry in each.external_data]
    offsets = [int(entry.value) for entry in entries if entry.key == "offset"]
    assert len(offsets) > 1
    assert all(offset % 4096 == 0 for offset in offsets)


def test_onnx_runtime_refuses_the_ids_that_fleet_does(executor, scope):
    ids = static.data("ids", [None, 1], "int64")
    words = static.data("words", [None, None], "int64")
    places = static.data("places", [None, 1], "int64")
    label = static.data("label", [None, 1], "int64")
    rows, text = static.nn.embedding(ids, [5, 3]), static.nn.embedding(words, [4, 3], padding_idx=1)
    scores = (rows + fluid.layers.take(text, places)).squeeze(1)
    fetches = [scores, fluid.layers.softmax_with_cross_entropy(scores, label)]
    executor.run(static.default_startup_program())
    fleet.export_onnx("model.onnx", [ids, words, places, label], fetches, scope=scope)
    good = {"ids": [[4], [0]], "words": [[3, -1], [1, 2]], "places": [[0], [-1]]}
    good = {name: np.array(values) for name, values in (good | {"label": [[2], [-100]]}).items()}
    assert_alike(in_onnx_runtime(good), executor.run(feed=good, fetch_list=fetches))
    bad = {"ids": [5, -1, 2**40], "words": [4, -2], "places": [2, -2], "label": [3, -1]}
    for name, value in [(name, value) for name, values in bad.items() for value in values]:
        feed = good | {name: np.full_like(good[name], value)}
        with pytest.raises(fleet.Error, match=f"{name} .* out of range"):
            executor.run(feed=feed, fetch_list=fetches)
        with pytest.raises(InvalidArgument, match=f"{name} .*must be from 0 to"):
            in_onnx_runtime(feed)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_an_exported_sum_of_integers_is_exact_even_of_none(dtype, scope):
    x, axes = static.data("x", [None, None, 3], dtype), [None, 0, 1, 2, (0, 2)]
    fleet.export_onnx("model.onnx", [x], [x.sum(axis) for axis in axes], scope=scope)
    for shape in (2, 4, 3), (0, 4, 3), (2, 0, 3):
        values = np.full(shape, np.iinfo(dtype).max // 32, dtype)
        for result, axis in zip(in_onnx_runtime({"x": values}), axes, strict=True):
            assert result.tolist() == values.sum(axis).tolist()


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_running_results_scatters_and_bits_are_exported(dtype, executor, scope):
    x, places = static.data("x", [None, None, 3], dtype), static.data("at", [None, 1, 3], "int64")
    early, late = x > 0, x < 2
    fetches = [
        *[x.cumprod(axis) for axis in (1, 2)],
        *[*fleet.cummax(x, 1), *fleet.cummin(x, 0), x.max(1)],
        *[fleet.put_along_axis(x, places, x[:, :1] * 2, 1, way) for way in ("assign", "amin")],
        *[early & late, early | late, early ^ late, ~early, early.all(1), late.any(2)],
    ]
    if dtype == "float32":
        fetches += [fleet.logcumsumexp(fleet.where(early, x, fleet.full_like(x, -np.inf)), 1)]
    else:
        fetches += [x & 5, x | x.flip(2), x ^ 3, ~x]
    fleet.export_onnx("model.onnx", [x, places], fetches, scope=scope)
    random = np.random.default_rng(0)
    feed = {"x": random.integers(-3, 4, (2, 4, 3)), "at": random.integers(-4, 4, (2, 1, 3))}
    feed["x"] = feed["x"].astype(dtype)
    assert_alike(in_onnx_runtime(feed), executor.run(feed=feed, fetch_list=fetches))


def test_an_exported_running_product_takes_an_empty_batch(scope):
    x = static.data("x", [None, 4, 3])
    fleet.export_onnx("model.onnx", [x], [x.cumprod(0), x.cumprod(1)], scope=scope)
    found = in_onnx_runtime({"x": np.zeros((0, 4, 3), "float32")})
    assert [each.shape for each in found] == [(0, 4, 3)] * 2


def test_the_later_opset_is_used_only_where_it_is_needed(scope):
    x = static.data("x", [None, 2], "int64")
    for fetch, opset in ((x > 0) & (x < 2), 17), (x & 1, 18):
        fleet.export_onnx("model.onnx", [x], [fetch], scope=scope)
        assert onnx.load("model.onnx").opset_import[0].version == opset


def test_an_exported_loss_of_a_saturated_softmax_is_fleets(scope):
    x, label = static.data("x", [None, 2]), static.data("label", [None, 1], "int64")
    loss = fluid.layers.cross_entropy(fluid.layers.softmax(x), label)
    fleet.export_onnx("model.onnx", [x, label], [loss], scope=scope)
    assert in_onnx_runtime({"x": np.float32([[0, 200]]), "label": np.array([[0]])}) == [200]


def test_an_op_that_onnx_lacks_is_named():
    items = static.data("items", [None, 1], "int64")
    nodes, _, _ = fluid.layers.tdm_sampler(items, [1], [2], 2)
    static.Executor().run(static.default_startup_program())
    with pytest.raises(
        fleet.CompileError, match=r"ONNX lacks: fleet.random_key, fleet.tree_sample"
    ):
        fleet.export_onnx("model.onnx", [items], [nodes])
    assert not Path("model.onnx").exists()


@pytest.mark.parametrize("name", PADDLE_MODELS)
def test_a_sample_of_paddles_is_imported_and_predicts(name, executor, scope):
    """tests/long/test_paddle.py sets these beside Paddle."""
    folder, shapes = real_data("paddle-models") / name, INPUT_SHAPES.get(name, {})
    model = fleet.import_paddle(folder, shapes, from_scratch=name == "slot_dnn_2.0.0")
    executor.run(static.default_startup_program())
    fleet.export_onnx("model.onnx", model.inputs, model.outputs, scope=scope)
    assert_onnx_agrees(
        executor, static.default_main_program().clone(True), model.inputs, model.outputs
    )


FINE_TUNING = """
import sys
import numpy as np
import fleet
fleet.init()
model = fleet.import_paddle(sys.argv[1])
label = fleet.static.data("label", [None, 1], "int64")
loss = fleet.nn.functional.cross_entropy(model.outputs[0], label, use_softmax=False)
fleet.distributed_optimizer(fleet.optimizer.Momentum(0.002)).minimize(loss)
if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
    sys.exit()
executor = fleet.static.Executor(fleet.CPUPlace(1))
executor.run(fleet.startup_program)
images, labels = np.random.default_rng(0).random((12, 1, 28, 28)), np.arange(12)[:, None] % 10
own = np.split(np.arange(12), fleet.worker_num())[fleet.worker_index()]
for step in range(20):
    print("loss", *executor.run(feed={"img": images[own], "label": labels[own]}, fetch_list=[loss]))
fleet.save_persistables(executor, "model")
"""


def test_a_sample_of_paddles_is_fine_tuned_as_one_process_would(distributed):
    Path("tune.py").write_text(FINE_TUNING)
    command = ["tune.py", real_data("paddle-models") / "mnist_mlp_2018"]
    losses = [float(each) for each in re.findall(r"loss (\S+)", succeed(sys.executable, *command))]
    assert losses[-1] < 0.6 * losses[0]
    alone = weights()
    succeed(*launcher(distributed), *command)
    assert distance(weights(), alone) < TOLERANCE


def test_the_command_says_what_is_wrong():
    unpack("norms", "saved")
    importing = [TRANSLATE, "--import-paddle", "saved"]
    assert "fleet.batch_norm" in succeed(*importing)
    assert "one of --import-paddle and" in refusal(TRANSLATE, "saved")
    assert "no model of Paddle's at absent" in refusal(TRANSLATE, "--import-paddle", "absent")
    assert "--fetch has no effect" in refusal(*importing, "--fetch", "x")
    assert "not 'x0=4,three'" in refusal(*importing, "--input-shape", "x0=4,three")
    Path("saved/model.pdiparams").unlink()
    assert "only the program is imported" in run(*importing, "-o", "model.mlir").stderr
    assert "no model.safetensors; give" in refusal(TRANSLATE, "--export-onnx", "model.mlir")


def scalars(tag):
    return [(each.step, each.value) for each in EventAccumulator("events").Reload().Scalars(tag)]


def test_tensorboard_reads_a_job_that_was_resumed(mnist):
    flags = [*mnist, "--tensorboard", "events", "--checkpoint_dir", "run", "--with_test"]
    for steps in 4, 9:
        train(*flags, mode=ALL_REDUCE, steps=steps)
    steps, summary = metrics()
    assert scalars("train/loss") == [(each["step"], pytest.approx(each["loss"])) for each in steps]
    assert len(scalars("train/examples_per_s")) == 9
    assert scalars("test/accuracy")[-1] == (9, pytest.approx(summary["test_accuracy"]))


@pytest.mark.parametrize(("first", "steps"), [({}, [1, 2, 3]), ({"first_step": 2}, [1, 3])])
def test_a_second_writer_drops_points_only_if_asked_to(first, steps):
    earlier = fleet.SummaryWriter("events", first_step=0)
    earlier.add_scalar("loss", 1.0, 1)
    earlier.add_scalar("loss", 1.0, 2)
    fleet.SummaryWriter("events", **first).add_scalar("loss", 1.0, 3)
    assert [step for step, _ in scalars("loss")] == steps


def test_tensorboard_reads_a_trainers_events():
    fleet.init()
    model = fleet.applications.StackedLstm(size="tiny")
    fleet.distributed_optimizer(fleet.optimizer.SGD(0.1)).minimize(model.loss)
    trainer, batches = fleet.CPUTrainer(tensorboard="events"), [random_feed(model.inputs, 2, 3)] * 3
    loss = trainer.fit(model, batches, 2)
    results = trainer.val(model, batches)
    assert np.mean([value for _, value in scalars("train/loss")[3:]]) == pytest.approx(loss)
    assert scalars("test/loss") == [(6, pytest.approx(results["loss"]))]
