"""distributed.fleet in one process. tests/frontends/python has the jobs of several."""

import contextlib
import io

import numpy as np
from case_registry import case

FLEET = "paddle.distributed.fleet"


@case(f"{FLEET}.CommunicateTopology")
def topology(paddle, t):
    grid = paddle.distributed.fleet.CommunicateTopology(["data", "pipe", "model"], [2, 3, 2])
    return [
        grid.get_hybrid_group_names(),
        [grid.world_size(), grid.get_dim("pipe"), grid.get_dim_size("model")],
        [grid.get_rank(data=1, pipe=2, model=0), grid.get_rank_from_stage(7, pipe=2)],
        list(grid.get_coord(9)),
        grid.get_axis_list("pipe", 1),
        grid.get_comm_list("pipe"),
        grid.get_fused_ranks(["model", "data"]),
    ]


@case(f"{FLEET}.HybridCommunicateGroup", "paddle.distributed.ParallelMode")
def hybrid_group(paddle, t):
    fleet = paddle.distributed.fleet
    with t.eager_in_paddle():
        group = fleet.HybridCommunicateGroup(fleet.CommunicateTopology())
    modes = paddle.distributed.ParallelMode
    return [
        [group.get_global_rank(), group.get_stage_id(), group.get_rank_from_stage(0)],
        [group.is_first_stage, group.is_last_stage],
        [group.get_data_parallel_rank(), group.get_model_parallel_world_size()],
        [group.get_sharding_parallel_group().ranks, group.get_pipe_parallel_group().nranks],
        [modes.DATA_PARALLEL, modes.TENSOR_PARALLEL, modes.PIPELINE_PARALLEL],
    ]


@case(f"{FLEET}.UserDefinedRoleMaker Role")
def user_defined_role(paddle, t):
    fleet = paddle.distributed.fleet
    answers = []
    for role in (fleet.Role.WORKER, fleet.Role.SERVER):
        maker = fleet.UserDefinedRoleMaker(
            is_collective=False,
            init_gloo=False,
            current_id=1,
            role=role,
            worker_num=3,
            server_endpoints=["127.0.0.1:36011", "127.0.0.1:36012"],
        )
        answers += [maker._is_worker(), maker._is_server(), maker._is_first_worker()]
        answers += [maker._worker_num(), maker._server_num(), maker._get_pserver_endpoints()]
        answers += [maker.to_string()]
    return answers


@case(f"{FLEET}.PaddleCloudRoleMaker Fleet UtilBase", "paddle.distributed.get_rank get_world_size")
def alone(paddle, t):
    module = paddle.distributed.fleet
    before = [paddle.distributed.get_rank(), paddle.distributed.get_world_size()]
    fleet = module.Fleet()
    fleet.init(module.PaddleCloudRoleMaker(is_collective=False, init_gloo=False))
    util = module.UtilBase()
    if not t.on_fleet:
        util._set_role_maker(fleet._role_maker)
    return [
        before,
        [fleet.is_worker(), fleet.is_server(), fleet.is_first_worker()],
        [fleet.worker_index(), fleet.worker_num(), fleet.server_num(), fleet.node_num()],
        [fleet.worker_endpoints(), fleet.server_endpoints(to_string=True)],
        [util.get_file_shard(["a", "b"]), util.all_gather(3), util.barrier()],
        util.all_reduce(np.array([1.5, 2]), "max"),
    ]


@case(f"{FLEET}.metrics.sum max min auc mae mse rmse acc")
def metrics(paddle, t):
    paddle.distributed.fleet.init()
    own = paddle.distributed.fleet.metrics
    values, amount, count = t.rng.rand(2, 3), np.array([3.0]), np.array([8.0])
    counts = t.rng.randint(0, 9, (2, 1, 16))
    return [
        [own.sum(values), own.max(values), own.min(values)],
        [float(own.auc(*counts)), float(own.auc(counts[0], 0 * counts[1]))],
        [measure(amount, count) for measure in (own.mae, own.mse, own.rmse, own.acc)],
    ]


@case(f"{FLEET}.MultiSlotDataGenerator MultiSlotStringDataGenerator")
def generators(paddle, t):
    def output(base, convert):
        def generate_sample(line):
            sample = [("ids", [convert(7), convert(12)]), ("price", [convert(0.5)])]
            return lambda: [sample, None, sample]

        generator = base()
        generator.generate_sample = generate_sample
        generator.set_batch(1)
        with contextlib.redirect_stdout(io.StringIO()) as text:
            generator.run_from_memory()
        return text.getvalue()

    fleet = paddle.distributed.fleet
    return [
        output(fleet.MultiSlotDataGenerator, lambda value: value),
        output(fleet.MultiSlotStringDataGenerator, str),
    ]


@case(f"{FLEET}.DistributedStrategy", "paddle.static.BuildStrategy ExecutionStrategy")
def strategy(paddle, t):
    first = paddle.distributed.fleet.DistributedStrategy()
    first.gradient_merge, first.gradient_merge_configs = True, {"k_steps": 4}
    build, execution = paddle.static.BuildStrategy(), paddle.static.ExecutionStrategy()
    build.fuse_bn_act_ops, execution.num_threads = True, 3
    first.build_strategy, first.execution_strategy = build, execution
    first.save_to_prototxt("strategy")
    second = paddle.distributed.fleet.DistributedStrategy()
    second.load_from_prototxt("strategy")
    return [
        [second.gradient_merge, second.amp, second.adam_d2sum],
        [second.gradient_merge_configs, second.localsgd_configs],
        [second.build_strategy.fuse_bn_act_ops, second.build_strategy.enable_addto],
        second.execution_strategy.num_threads,
    ]


@case(f"{FLEET}.utils.LocalFS")
def local_files(paddle, t):
    files = paddle.distributed.fleet.utils.LocalFS()
    files.mkdirs("a/b")
    files.touch("a/c")
    files.touch("a/d")
    files.mv("a/c", "a/d", overwrite=True)
    files.rename("a/d", "a/e")
    answers = [list(files.ls_dir("a")), files.list_dirs("a"), list(files.ls_dir("none"))]
    answers += [files.is_file("a/e"), files.is_dir("a/e"), files.need_upload_download()]
    files.delete("a")
    return [*answers, files.is_exist("a")]
