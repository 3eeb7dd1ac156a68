"""What a script's processes do together outside their programs, and the settings around a job."""

import copy
import json
import sys
import textwrap
from pathlib import Path

import pytest
from harness import ALL_REDUCE, SERVERS, launcher, read, run, succeed

import fleet
from fleet import static

START = """
import json
import numpy as np
import fleet as paddle
import fleet.distributed.fleet as fleet

def show(*values):
    print(json.dumps([np.asarray(value).tolist() for value in values]))

def minimize(a_sync=False):
    x = paddle.static.data("x", [None, 2])
    strategy = fleet.DistributedStrategy()
    strategy.a_sync = a_sync
    loss = paddle.mean(paddle.static.nn.fc(x, 1))
    fleet.distributed_optimizer(paddle.optimizer.SGD(0.1), strategy).minimize(loss)

def start():
    if fleet.is_server():
        fleet.init_server()
        fleet.run_server()
        raise SystemExit
    executor = paddle.static.Executor(paddle.CPUPlace(1))
    executor.run(paddle.static.default_startup_program())
    return executor
"""


def script(text):
    Path("train.py").write_text(START + textwrap.dedent(text))
    return "train.py"


def shown(log):
    return [json.loads(line) for line in read(f"log/{log}").splitlines() if line.startswith("[")]


@pytest.mark.parametrize(
    ("job", "a_sync"), [(ALL_REDUCE, False), (SERVERS, False), (SERVERS, True)]
)
def test_trainers_exchange_values_before_and_during_their_job(job, a_sync):
    text = f"""
        rank = paddle.distributed.get_rank()
        if fleet.is_worker():
            assert fleet.util.all_reduce(1) == 2
        fleet.init()

        def exchange():
            fleet.barrier_worker()
            own = np.array([2**60 + rank, -rank])
            show(*[fleet.util.all_reduce(own, mode) for mode in ("sum", "max", "min")],
                 fleet.util.all_gather(rank + 0.5), fleet.metrics.acc([rank], [2]),
                 fleet.metrics.auc([[rank, 1 - rank]], [[1, 0]]))

        if fleet.is_worker():
            exchange()
        minimize({a_sync})
        executor = start()
        for _ in range(1 + rank):
            executor.run(feed={{"x": np.ones((1, 2), "float32")}})
        exchange()
    """
    succeed(*launcher(job), script(text))
    expected = [[2**61 + 1, -1], [2**60 + 1, 0], [2**60, -1], [0.5, 1.5], 0.25, 0.75]
    assert shown("workerlog.0") == shown("workerlog.1") == [expected] * 2


def test_servers_take_part_until_they_serve():
    text = """
        fleet.init()
        own = fleet.worker_index() + 10 * fleet.is_server()
        show(fleet.util.all_gather(own, "all"))
        minimize()
        show(fleet.util.all_gather(own, "server" if fleet.is_server() else "worker"))
        show(fleet.util.all_reduce(own, "sum", "all"))
        start()
    """
    succeed(*launcher(SERVERS), script(text))
    assert shown("workerlog.1") == [[[0, 1, 10, 11]], [[0, 1]], [22]]
    assert shown("serverlog.1") == [[[0, 1, 10, 11]], [[10, 11]], [22]]


def test_trainers_in_different_calls_are_told_so():
    text = """
        fleet.init()
        fleet.util.all_reduce([1], "max" if fleet.worker_index() else "sum")
    """
    result = run(*launcher(ALL_REDUCE), script(text))
    assert result.returncode == 1
    assert "but another calls all_reduce with" in result.stderr


def test_rows_are_shuffled_among_the_trainers_before_minimize():
    Path("0").write_text("1 7\n" * 6)
    Path("1").write_text("1 8\n" * 2)
    text = """
        fleet.init()
        rows = paddle.distributed.InMemoryDataset()
        rows.init(use_var=[paddle.static.data("id", [None, 1], "int64")], input_type=1)
        rows.set_filelist(fleet.util.get_file_shard(["0", "1"]))
        rows.preload_into_memory()
        rows.wait_preload_done()
        show(rows.get_memory_data_size(), rows.get_memory_data_size(fleet))
        rows.global_shuffle(fleet, 12)
        show(rows.get_shuffle_data_size())
    """
    succeed(*launcher(ALL_REDUCE), script(text))
    assert shown("workerlog.1") == [[2, 8], [4]]


def test_the_topology_is_that_of_the_mesh():
    text = """
        strategy = fleet.DistributedStrategy()
        strategy.hybrid_configs = {"mp_degree": 2}
        fleet.init(strategy=strategy)
        group = fleet.get_hybrid_communicate_group()
        show(group.get_model_parallel_group().ranks, group.get_data_parallel_group().ranks)
        show(fleet.local_rank(), fleet.node_num(), len(fleet.worker_endpoints()))
        x = paddle.static.nn.fc(paddle.static.data("x", [None, 4]), 4, activation="tanh")
        loss = paddle.mean(paddle.static.nn.fc(x, 4))
        fleet.distributed_optimizer(paddle.optimizer.SGD(0.1)).minimize(loss)
        assert fleet.replica_index() == group.get_data_parallel_rank()
    """
    succeed(*launcher((4, 0)), script(text))
    assert shown("workerlog.2") == [[[2, 3], [0, 2]], [2, 1, 4]]


def test_a_process_alone_has_nothing_to_start_before_minimize():
    text = """
        fleet.init()
        for call in "init_server run_server init_worker barrier_worker stop_worker".split():
            assert getattr(fleet.fleet, call)() is None
    """
    succeed(sys.executable, script(text))


def test_a_role_that_was_used_before_init_cannot_change():
    text = """
        fleet.worker_num()
        fleet.init(fleet.UserDefinedRoleMaker(worker_endpoints=["127.0.0.1:1", "127.0.0.1:2"]))
    """
    assert "call init() first" in run(sys.executable, script(text)).stderr


def test_a_saved_model_is_served_for_inference():
    text = """
        import sys
        from fleet.distributed.fleet.utils.ps_util import DistributedInfer
        ids = paddle.static.data("ids", [None, 1], "int64")
        rows = paddle.static.nn.sparse_embedding(ids, [100, 4])
        loss = paddle.mean(paddle.square(paddle.static.nn.fc(rows, 1) - 1))
        infer = DistributedInfer()
        feed = {"ids": [[3], [10**12]]}
        if sys.argv[1] == "train":
            fleet.init()
            fleet.distributed_optimizer(paddle.optimizer.Adam(0.1)).minimize(loss)
            executor = start()
            executor.run(feed=feed)
            fleet.save_inference_model(executor, "model", ["ids"], loss)
        else:
            executor = paddle.static.Executor(paddle.CPUPlace(1))
            infer.init_distributed_infer_env(executor, loss, dirname="model")
        show(*executor.run(infer.get_dist_infer_program(), feed, [loss]))
    """
    succeed(*launcher((1, 2)), script(text), "train")
    trained = shown("workerlog.0")
    succeed(*launcher((1, 1)), "train.py", "infer")
    assert shown("workerlog.0") == trained != []


def test_paddle_1s_paths_train_a_model(distributed):
    text = """
        from fleet.fluid.incubate.fleet.base import role_maker
        from fleet.fluid.transpiler.distribute_transpiler import DistributeTranspilerConfig
        role = role_maker.PaddleCloudRoleMaker(init_gloo=True, path="unused")
        if role._server_num():
            from fleet.fluid.incubate.fleet.parameter_server.distribute_transpiler import fleet
            strategy = DistributeTranspilerConfig()
            strategy.mode, strategy.sync_mode = "pserver", True
        else:
            from fleet.fluid.incubate.fleet.collective import DistributedStrategy, fleet
            strategy = DistributedStrategy()
            strategy.forward_recompute = strategy.enable_inplace = True
            assert strategy.recompute
        fleet.init(role)
        x = paddle.static.data("x", [None, 1])
        loss = paddle.mean(paddle.square(paddle.static.nn.fc(x, 1) - 3))
        fleet.distributed_optimizer(paddle.optimizer.SGD(0.25), strategy)
        fleet.minimize(loss)
        main = paddle.static.default_main_program()
        assert {fleet._origin_program, fleet.main_program} == {main} and main != main.clone()
        assert fleet.startup_program == paddle.static.default_startup_program()
        assert fleet._role_maker is role
        executor = start()
        for _ in range(2):
            show(*executor.run(fleet.main_program, {"x": [[1.0]]}, [loss]))
    """
    succeed(*launcher(distributed), script(text))
    (first,), (second,) = shown("workerlog.1")
    assert second < 1e-10 < first


@pytest.mark.parametrize("model", ["ctr", "word2vec"])
def test_fleetxs_sparse_models_learn_under_servers(model):
    line = "\t".join(["{0}"] + ["1"] * 13 + ["{0}a"] * 26) + "\n"
    Path("clicks").write_text((line.format(0) + line.format(1)) * 32)
    Path("words").write_text("".join(f"w{word} 5\n" for word in range(40)))
    Path("text").write_text("0 1 0 1 0 1\n2 3 2 3 2 3\n" * 8)
    text = f"""
        if "{model}" == "ctr":
            model = paddle.applications.MultiSlotCTR(sparse_feature_dim=1000)
            loader = model.load_criteo_from_file("clicks", batch_size=8)
        else:
            model = paddle.applications.Word2vec(dict_size=40, embedding_size=8)
            loader = model.load_reader_from_file("words", ["text"], batch_size=32)
        fleet.init()
        fleet.distributed_optimizer(paddle.optimizer.Adam(0.02)).minimize(model.loss)
        trainer = paddle.CPUTrainer()
        show(trainer.fit(model, loader, 1), trainer.fit(model, loader, 8))
    """
    succeed(*launcher((2, 1)), script(text))
    ((first, last),) = shown("workerlog.0")
    assert last < first / 2


@pytest.mark.parametrize(
    ("field", "harmless", "asking"),
    [
        (
            "trainer_desc_configs",
            {"dump_fields": [], "stat_var_names": ["a"]},
            {"dump_param": ["w"]},
        ),
        ("fs_client_param", {"uri": ""}, {"uri": "afs://cluster"}),
        ("sparse_table_configs", {}, {"embedding": {}}),
        ("is_with_coordinator", False, True),
    ],
)
def test_a_field_is_refused_only_if_it_asks_for_something(field, harmless, asking):
    strategy = fleet.DistributedStrategy()
    setattr(strategy, field, harmless)
    with pytest.raises(fleet.Error, match=f"{field}.* is set, which Fleet does not support"):
        setattr(strategy, field, asking)


def test_a_programs_options_are_checked_like_the_strategys():
    options = static.default_main_program()._fleet_opt
    options["stat_var_names"] = ["stat_pos"]
    with pytest.raises(fleet.Error, match="fetch the variables"):
        options["dump_fields"] = ["x"]


def test_shardings_accumulation_is_gradient_merge():
    strategy = fleet.DistributedStrategy()
    strategy.sharding_configs = {"gradient_merge_acc_step": 4}
    copied = copy.deepcopy(strategy)
    assert copied.gradient_merge
    assert copied.gradient_merge_configs["k_steps"] == 4
    with pytest.raises(fleet.Error, match="2 contradicts k_steps: 4"):
        strategy.sharding_configs = {"gradient_merge_acc_step": 2}


def test_a_data_set_refuses_what_it_cannot_do():
    rows = fleet.distributed.QueueDataset()
    rows.init(fs_name="", download_cmd="cat")
    with pytest.raises(ValueError, match="fs_name='hdfs://cluster'; download"):
        rows.init(fs_name="hdfs://cluster")
    with pytest.raises(TypeError, match="no setting 'batch'"):
        rows.init(batch=2)


@pytest.mark.parametrize("job", [SERVERS, ALL_REDUCE])
def test_adam_d2sum_changes_the_rule_of_dense_parameters_under_servers(job):
    text = """
        fleet.init()
        x, ids = paddle.static.data("x", [None, 1]), paddle.static.data("ids", [None], "int64")
        zeros = paddle.ParamAttr(initializer=paddle.nn.initializer.Constant(0))
        weight = paddle.create_parameter([1], "float32", attr=zeros)
        row = paddle.static.nn.embedding(ids, [4, 1], is_sparse=True, param_attr=zeros)
        fetches = [paddle.mean(weight * 1), paddle.mean(row)]
        strategy = fleet.DistributedStrategy()
        strategy.adam_d2sum = True
        optimizer = fleet.distributed_optimizer(paddle.optimizer.Adam(0.5), strategy)
        optimizer.minimize(paddle.mean(x * (weight + row)))
        executor = start()
        for gradient in (2.0, -1.0, 3.0, 0.0):
            show(*executor.run(feed={"x": [[gradient]], "ids": [1]}, fetch_list=fetches))
    """
    succeed(*launcher(job), script(text))
    weights, rows = zip(*shown("workerlog.0"), strict=True)
    adam = [0, -0.5, -0.633169, -0.950829]
    d2sum = [0, -0.005, -0.00809906, -0.01728811]  # From a job of Paddle 2.6.2.
    assert rows == pytest.approx(adam, abs=1e-5)
    assert weights == pytest.approx(d2sum if job is SERVERS else adam, abs=1e-5)
