"""Inputs with a LoD: single rows outside the sequence layers, and lists of any length inside."""

from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, succeed

import fleet
from fleet import fluid, static

LISTS = [[1, 2, 8], [], [4], list(range(9)) * 9]


def slot(name="ids"):
    return static.data(name, [None, 1], "int64", lod_level=1)


def rows_of(ids, **options):
    return fluid.layers.embedding(ids, [9, 2], param_attr="table", **options)


def started(executor, scope):
    executor.run(static.default_startup_program())
    return np.array(scope.find_var("table"))


def test_a_slot_of_single_ids_needs_no_pooling(executor, scope):
    dense = static.data("dense", [None, 1])
    rows = fleet.reshape(static.nn.embedding(slot(), [9, 2], param_attr="table"), [-1, 2])
    joined = fleet.concat([rows, dense], axis=1)
    table, feed = started(executor, scope), {"dense": [[0.5], [2]]}
    for ids in ([[3], [7]], np.array([3, 7]), fluid.create_lod_tensor([[3], [7]], [[1, 1]])):
        (result,) = executor.run(feed=feed | {"ids": ids}, fetch_list=[joined])
        np.testing.assert_array_equal(result, np.hstack([table[[3, 7]], feed["dense"]]))
    with pytest.raises(ValueError, match="sample 1 of 'ids' has a list of 2"):
        executor.run(feed=feed | {"ids": [[3], [7, 1]]}, fetch_list=[joined])


@pytest.mark.parametrize("second", [[], [7, 1]])
def test_a_pooled_slot_is_checked_where_it_is_not_pooled(executor, scope, second):
    rows = rows_of(slot())
    pooled, mean = static.nn.sequence_pool(rows, "sum"), fleet.mean(rows)
    table = started(executor, scope)
    (result,) = executor.run(feed={"ids": [[3], [7]]}, fetch_list=[mean])
    np.testing.assert_allclose(result, table[[3, 7]].mean(), 1e-5)
    (result,) = executor.run(feed={"ids": [[3], second]}, fetch_list=[pooled])
    np.testing.assert_allclose(result[1], table[second].sum(0), 1e-5)
    with pytest.raises(fleet.Error, match="each list of 'ids' must have one row"):
        executor.run(feed={"ids": [[3], second]}, fetch_list=[mean])


@pytest.mark.parametrize("is_sparse", [False, True])
def test_layers_between_the_slot_and_the_pooling_train(executor, scope, is_sparse):
    rows = rows_of(slot(), is_sparse=is_sparse, padding_idx=2)
    pooled = static.nn.sequence_pool(fleet.tanh(rows + 1), "sum")
    fleet.optimizer.SGD(0.01).minimize(fleet.sum(pooled))
    table = started(executor, scope)
    (result,) = executor.run(feed={"ids": LISTS}, fetch_list=[pooled])
    read = np.tanh(table * (np.arange(9) != 2)[:, None] + 1)
    np.testing.assert_allclose(result, [read[each].sum(0) for each in LISTS], 1e-5)
    counts = np.bincount(np.concatenate(LISTS).astype(int)) * (np.arange(9) != 2)
    expected = table - 0.01 * counts[:, None] * (1 - read**2)
    np.testing.assert_allclose(scope.find_var("table"), expected, atol=1e-5)


def test_stop_gradient_holds_for_all_rows(executor, scope):
    rows = rows_of(slot())
    rows.stop_gradient = True
    loss = fleet.sum(static.nn.sequence_pool(static.nn.fc(rows, 1), "sum"))
    fleet.optimizer.SGD(1).minimize(loss)
    table = started(executor, scope)
    executor.run(feed={"ids": LISTS})
    np.testing.assert_array_equal(scope.find_var("table"), table)


def test_slots_that_are_combined_row_by_row_must_be_equally_long(executor, scope):
    weights = static.data("weights", [None, 1], lod_level=1)
    weighted = rows_of(slot()) * weights
    pooled = static.nn.sequence_pool(weighted, "sum")
    table, feed = started(executor, scope), {"ids": [[1, 2], [5]], "weights": [[2.0, 3.0], [4.0]]}
    sums, rows = executor.run(feed=feed, fetch_list=[pooled, weighted], return_numpy=False)
    np.testing.assert_allclose(sums, [2 * table[1] + 3 * table[2], 4 * table[5]], 1e-5)
    np.testing.assert_allclose(rows, table[[1, 2, 5]] * [[2], [3], [4]], 1e-5)
    assert rows.recursive_sequence_lengths() == [[2, 1]]
    with pytest.raises(fleet.Error, match="must be equally long"):
        executor.run(feed=feed | {"weights": [[2.0], [3.0, 4.0]]}, fetch_list=[pooled])


def test_dropout_draws_for_each_row(executor):
    ones = static.data("ones", [None, 1], lod_level=1)
    kept = static.nn.sequence_pool(fleet.nn.functional.dropout(ones, 0.25), "average")
    executor.run(static.default_startup_program())
    feed = {"ones": [np.ones(4000), np.ones(3000)]}
    (result,) = executor.run(feed=feed, fetch_list=[kept])
    assert ((np.abs(result - 1) < 0.05) & (result != 1)).all()
    test = static.default_main_program().clone(for_test=True)
    assert executor.run(test, feed, [kept])[0].tolist() == [[1], [1]]


@pytest.mark.parametrize("kind", ["QueueDataset", "InMemoryDataset"])
@pytest.mark.parametrize("text_format", ["MultiSlot", "SlotValue"])
def test_data_sets_read_lists_of_any_length(executor, scope, kind, text_format):
    ids, one = slot(), slot("one")
    dataset = getattr(fleet.distributed, kind)()
    dataset.init(batch_size=3, use_var=[ids, one])
    dataset.set_format(getattr(fleet.distributed.TextFormat, text_format))
    pooled = static.nn.sequence_pool(rows_of(ids), "sum")
    fleet.optimizer.SGD(1).minimize(fleet.sum(pooled + rows_of(one)))
    table = started(executor, scope)
    lines = [[len(each), *each, 1, 0] for each in LISTS]
    if text_format == "SlotValue":
        lines = [[*(f"ids:{id}" for id in each), "one:0"] for each in LISTS]
    Path("rows").write_text("".join(" ".join(map(str, line)) + "\n" for line in lines))
    dataset.set_filelist(["rows"])
    if kind == "InMemoryDataset":
        dataset.load_into_memory()
        dataset.local_shuffle()
    assert executor.train_from_dataset(dataset=dataset) == len(LISTS)
    counts = np.bincount(np.concatenate([*LISTS, [0] * len(LISTS)]).astype(int))
    np.testing.assert_allclose(scope.find_var("table"), table - counts[:, None], atol=1e-5)


def test_a_saved_model_takes_lists(executor, scope):
    ids = slot()
    pooled = static.nn.sequence_pool(rows_of(ids), "max")
    table = started(executor, scope)
    static.save_inference_model("model", ids, pooled, executor)
    other = static.Executor(fleet.CPUPlace(1), scope=static.Scope())
    program, feeds, fetches = static.load_inference_model("model", other)
    (result,) = other.run(program, {feeds[0]: [[1, 2], [3]]}, fetches)
    np.testing.assert_array_equal(result, [table[[1, 2]].max(0), table[3]])


@pytest.mark.parametrize("most", [None, "81"])
def test_devices_join_the_sparse_gradients_of_long_lists(executor, scope, monkeypatch, most):
    if most:
        monkeypatch.setenv("FLEET_LIST_LENGTH", most)
    loss = fleet.sum(static.nn.sequence_pool(rows_of(slot(), is_sparse=True), "sum"))
    fleet.optimizer.SGD(1).minimize(loss)
    table = started(executor, scope)
    program = static.CompiledProgram(static.default_main_program()).with_data_parallel(places=2)
    steps = [[[1], [2, 3], [3]], LISTS, [[4, 4]]]
    for lists in steps:
        executor.run(program, {"ids": lists})
    counts = np.bincount([each for lists in steps for ids in lists for each in ids])
    np.testing.assert_allclose(scope.find_var("table"), table - counts[:, None], atol=1e-5)


SHUFFLING_JOB = """
import numpy as np, fleet
from fleet import static
fleet.init(is_collective=True)
ids, label = (static.data(name, [None, 1], "int64", lod_level=1) for name in ("ids", "label"))
rows = fleet.fluid.layers.embedding(ids, [9, 2], param_attr="table")
pooled = static.nn.sequence_pool(rows, "sum")
counts = static.auc(fleet.nn.functional.softmax(pooled), label)[2]
fleet.distributed_optimizer(fleet.optimizer.SGD(1)).minimize(fleet.sum(pooled))
executor, scope = static.Executor("cpu"), static.global_scope()
dataset = fleet.distributed.InMemoryDataset()
executor.run(static.default_startup_program())
before = np.array(scope.find_var("table"))
dataset.init(batch_size=2, use_var=[ids, label])
dataset.set_filelist([f"rows{fleet.worker_index()}"])
dataset.load_into_memory()
dataset.global_shuffle()
executor.train_from_dataset(dataset=dataset)
print("ids", np.rint(before - scope.find_var("table"))[:, 0].astype(int).tolist())
print("labels", [int(np.sum(scope.find_var(each.name))) for each in counts[2:]])
"""


def test_trainers_shuffle_long_lists_and_count_all_samples():
    for rank, own in enumerate([LISTS[:3], LISTS[3:]]):
        lines = [" ".join(map(str, [len(each), *each, 1, rank])) + "\n" for each in own]
        Path(f"rows{rank}").write_text("".join(lines))
    Path("job.py").write_text(SHUFFLING_JOB)
    succeed(BUILD / "bin/fleetrun", "--nproc_per_node", 2, "--log_dir", "log", "job.py")
    counts = np.bincount(np.concatenate(LISTS).astype(int)).tolist()
    assert f"ids {counts}\nlabels [1, 3]" in Path("log/workerlog.0").read_text()
