"""What an imported model does with inputs and training that Paddle's recorded results lack."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from exchange import recorded, unpack

import fleet
from fleet import static


def train(case, executor, feed=None):
    """Takes a step, and gives the model."""
    model = fleet.import_paddle("saved")
    loss = fleet.add_n([fleet.mean(output**2) for output in model.outputs])
    fleet.optimizer.SGD(0.1).minimize(loss)
    executor.run(static.default_startup_program())
    executor.run(feed=feed or recorded(f"{case}/feed/"))
    return model


def trained():
    return {each.name for each in static.default_main_program().all_parameters() if each.trainable}


def test_a_position_that_is_missing_stops_the_step(executor):
    unpack("indices", "saved")
    program, _, fetches = static.load_inference_model("saved", executor)
    good = recorded("indices/feed/")
    wrapped = executor.run(program, good | {"x1": good["x1"] - 7}, fetches)
    assert np.array_equal(wrapped[0], recorded("indices/fetch/0")[""])
    for name, values, cause in [
        ("x1", [0, 7, 0], "x1 7 of sample 1"),
        ("x1", [0, 0, -8], "x1 -8 of sample 2"),
        ("x2", [-1, 0, 0], "x2 -1 of sample 0"),
        ("x3", [7, 0, 0], "x3 7 of sample 0"),
        ("x0", np.ones((3, 8), "int64"), "needs 7 >= length0, but these sizes are 7 and 8"),
    ]:
        with pytest.raises(fleet.Error, match=cause):
            executor.run(program, good | {name: np.array(values)}, fetches)


def test_a_slice_is_cut_to_the_positions_that_there_are(executor):
    unpack("indices", "saved")
    program, _, fetches = static.load_inference_model("saved", executor)
    text = np.arange(6).reshape(3, 2)
    results = executor.run(program, recorded("indices/feed/") | {"x0": text}, fetches)
    assert np.array_equal(results[3], text)


def predictions(shapes, feed):
    with static.program_guard(static.Program(), static.Program()):
        model = fleet.import_paddle("saved", shapes)
        executor = static.Executor(fleet.CPUPlace(1), scope=static.Scope())
        executor.run(static.default_startup_program())
        return executor.run(static.default_main_program().clone(True), feed, model.outputs)


def test_open_image_sizes_give_what_stated_ones_do():
    unpack("open_images", "saved")
    feed = {"x0": np.random.default_rng(0).normal(size=(2, 2, 11, 8)).astype("float32")}
    stated = predictions({"x0": [2, 11, 8]}, feed)
    for result, wanted in zip(predictions({}, feed), stated, strict=True):
        np.testing.assert_allclose(result, wanted, atol=1e-5)


@pytest.mark.parametrize("shape", [[2, 5, 5], [2, -1, -1]])
def test_an_image_may_have_another_size_than_the_model_declares(shape):
    unpack("resizing", "saved")
    images = np.random.default_rng(0).normal(size=(2, 2, 5, 5)).astype("float32")
    doubled = predictions({"x0": shape}, {"x0": images})[0]
    assert np.array_equal(doubled, images.repeat(2, 2).repeat(2, 3))


def test_a_model_that_needs_fixed_sizes_says_why():
    unpack("detection", "saved")
    with pytest.raises(fleet.Error, match="prior_box: it needs fixed sizes"):
        fleet.import_paddle("saved", {"x0": [1, -1, -1]})


def test_a_tagger_learns_with_dropout_on_its_lists(executor):
    unpack("tagging", "saved")
    model = fleet.import_paddle("saved")
    loss, feed = fleet.mean(model.outputs[0]), recorded("tagging/feed/")
    testing = static.default_main_program().clone(True)
    fleet.optimizer.SGD(0.1).minimize(loss)
    executor.run(static.default_startup_program())
    (before,) = executor.run(testing, feed, [loss])
    assert executor.run(feed=feed, fetch_list=[loss])[0] != before
    for _ in range(40):
        executor.run(feed=feed)
    assert executor.run(testing, feed, [loss])[0] < 0.5 * before


def test_the_padding_of_a_list_takes_no_part_in_training():
    unpack("padding", "saved")
    ids = recorded("padding/feed/")["x0"]
    names = ["batch_norm_0.w_1", "batch_norm_0.w_2"]

    def weights(feed):
        scope = static.Scope()
        with static.program_guard(static.Program(), static.Program()):
            train("padding", static.Executor(fleet.CPUPlace(1), scope=scope), feed)
            return {name: np.array(scope.find_var(name)) for name in [*trained(), *names]}

    tight = weights({"x0": ids})
    for name, values in weights({"x0": np.pad(ids, [(0, 0), (0, 4)], constant_values=-1)}).items():
        assert np.isfinite(values).all(), name
        np.testing.assert_allclose(values, tight[name], atol=1e-5, err_msg=name)

    scope = static.Scope()
    static.load_inference_model("saved", static.Executor(scope=scope))
    rows = np.array(scope.find_var("create_parameter_0.w_0"))[ids[ids >= 0]]
    for name, batch in zip(names, [rows.mean(0), rows.var(0)], strict=True):
        wanted = 0.9 * np.array(scope.find_var(name)) + 0.1 * batch
        np.testing.assert_allclose(tight[name], wanted, atol=1e-6)


def test_what_paddle_had_frozen_stays_frozen(executor, scope):
    unpack("tables", "saved")
    frozen = {"embedding_0.w_0", "batch_norm1d_0.w_0", "batch_norm1d_0.b_0"}
    # So many that the pickle needs its long references.
    stops = {f"unused_{number}": False for number in range(200)} | dict.fromkeys(frozen, True)
    stops["positions"] = False
    info = {
        name: {"structured_name": f"own.{name}", "stop_gradient": stop, "trainable": not stop}
        for name, stop in stops.items()
    }
    file = Path("saved/model.pdiparams.info")
    file.write_bytes(pickle.dumps(info, 2)[:-9])
    with pytest.raises(fleet.Error, match=r"model.pdiparams.info is truncated"):
        fleet.import_paddle("saved")
    file.write_bytes(pickle.dumps(info, 2))
    train("tables", executor)
    before = static.Scope()
    static.load_inference_model("saved", static.Executor(scope=before))

    def has_moved(name):
        return not np.array_equal(np.array(scope.find_var(name)), np.array(before.find_var(name)))

    assert not any(map(has_moved, [*frozen, "batch_norm1d_0.w_1"]))
    assert all(map(has_moved, ["positions", "batch_norm1d_1.w_0", "batch_norm1d_1.w_1"]))


def test_sinusoids_and_buffers_are_not_trained(executor):
    unpack("tables", "saved")
    train("tables", executor)
    assert {name for name in trained() if "batch_norm" not in name} == {"embedding_0.w_0"}
