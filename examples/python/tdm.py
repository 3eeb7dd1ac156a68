"""Tree-based retrieval, as a script for Paddle 1's parameter server does it.

fleetrun --server_num 2 --worker_num 2 tdm.py async TREE_FOLDER OUTPUT_FOLDER FILE...

A line of a file is a user's vector, a tab and an item.
"""

import shlex
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import fleet.fluid as fluid
from fleet.distributed import fleet
from fleet.distributed.fleet import MultiSlotDataGenerator, StrategyFactory
from fleet.distributed.fleet.base import role_maker

USER_WIDTH, WIDTH, EPOCHS = 768, 64, 3


class Reader(MultiSlotDataGenerator):
    def generate_sample(self, line: str) -> Callable[[], Iterator[Any]]:
        def samples() -> Iterator[Any]:
            user, item = line.split("\t")
            yield [("input_emb", user.split()), ("item_label", [int(item)])]

        return samples


def network(user: Any, item: Any, layer_sizes: list[int], items: int) -> Any:
    nodes, labels, masks = fluid.contrib.layers.tdm_sampler(
        x=item,
        neg_samples_num_list=list(range(1, len(layer_sizes) + 1)),
        layer_node_num_list=layer_sizes,
        leaf_node_num=items,
        tree_travel_attr=fluid.ParamAttr(name="TDM_Tree_Travel"),
        tree_layer_attr=fluid.ParamAttr(name="TDM_Tree_Layer"),
        output_list=True,
        dtype="int64",
    )
    table = fluid.ParamAttr(name="TDM_Tree_Emb")
    shared = fluid.layers.fc(user, WIDTH)
    hidden = []
    for layer in nodes:
        node = fluid.layers.embedding(
            layer, [sum(layer_sizes) + 1, WIDTH], is_sparse=True, param_attr=table
        )
        own = fluid.layers.unsqueeze(fluid.layers.fc(shared, WIDTH, act="tanh"), axes=[1])
        pair = fluid.layers.concat([fluid.layers.expand(own, [1, layer.shape[1], 1]), node], axis=2)
        hidden.append(fluid.layers.fc(pair, WIDTH, num_flatten_dims=2, act="tanh"))
    logits = fluid.layers.fc(fluid.layers.concat(hidden, axis=1), 2, num_flatten_dims=2)
    cost = fluid.layers.softmax_with_cross_entropy(logits, fluid.layers.concat(labels, axis=1))
    mask = fluid.layers.cast(fluid.layers.concat(masks, axis=1), "float32")
    return fluid.layers.reduce_sum(cost * mask) / fluid.layers.reduce_sum(mask)


def train(mode: str, tree: Path, output: Path, files: list[str]) -> None:
    travel = np.load(tree / "travel_list.npy").astype("int32")
    layers = [line.split(",") for line in (tree / "layer_list.txt").read_text().split()]

    fleet.init(role_maker.PaddleCloudRoleMaker())
    user = fluid.data("input_emb", [None, USER_WIDTH], "float32")
    item = fluid.data("item_label", [None, 1], "int64")
    loss = network(user, item, [len(layer) for layer in layers], len(travel))
    strategy = getattr(StrategyFactory, f"create_{mode}_strategy")()
    optimizer = fluid.optimizer.AdamOptimizer(learning_rate=0.002, lazy_mode=True)
    fleet.distributed_optimizer(optimizer, strategy).minimize(loss)

    if fleet.is_server():
        fleet.init_server()
        fleet.run_server()
        return

    place = fluid.CPUPlace()
    exe = fluid.Executor(place)
    fleet.init_worker()
    exe.run(fleet.startup_program)
    nodes = np.array([[int(node)] for layer in layers for node in layer], "int32")
    for name, values in ("TDM_Tree_Travel", travel), ("TDM_Tree_Layer", nodes):
        variable: Any = fluid.global_scope().find_var(name)
        variable.get_tensor().set(values, place)

    dataset = fluid.DatasetFactory().create_dataset()
    dataset.set_use_var([user, item])
    dataset.set_pipe_command(shlex.join([sys.executable, __file__, "read"]))
    dataset.set_batch_size(16)
    dataset.set_filelist(fleet.split_files(files))
    for _ in range(EPOCHS):
        exe.train_from_dataset(
            program=fleet.main_program,
            dataset=dataset,
            fetch_list=[loss],
            fetch_info=["loss"],
            print_period=1,
        )
    if fleet.is_first_worker():
        fleet.save_persistables(exe, str(output))
    fleet.stop_worker()


if sys.argv[1:] == ["read"]:
    Reader().run_from_stdin()
else:
    train(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:])
