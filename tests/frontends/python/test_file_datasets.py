"""What a job's trainers find out together about their files."""

import sys
from pathlib import Path

import pytest
from harness import ALL_REDUCE, launcher, read, run, succeed

TRAINER = """
from pathlib import Path
import fleet
from fleet import static
from fleet.fluid import layers
fleet.init()
rank = fleet.worker_index()
items = static.data("items", [None, 1], "int64", lod_level=1, max_length=2)
pooled = layers.sequence_pool(layers.embedding(items, [9, 2]), "sum")
fleet.distributed_optimizer(fleet.optimizer.SGD(0.1)).minimize(fleet.mean(pooled))
executor = static.Executor()
executor.run(fleet.startup_program)
dataset = fleet.distributed.{kind}()
dataset.init(use_var=[items])
dataset.set_format(fleet.distributed.TextFormat.SlotValue)
def load(*files):
    dataset.set_filelist(files)
    if "{kind}" == "InMemoryDataset":
        dataset.load_into_memory()
def train():
    assert executor.train_from_dataset(fleet.main_program, dataset) == 1
"""


def trainer(text, kind="QueueDataset"):
    return [sys.executable, "-c", TRAINER.format(kind=kind) + text + "\nfleet.stop_worker()"]


@pytest.mark.parametrize("kind", ["QueueDataset", "InMemoryDataset"])
def test_a_slot_must_be_in_some_trainers_first_pass(kind):
    for name in ("0", "1", "2"):
        Path(name).write_text("item:3\n")
    program = trainer("load(str(rank)); train()", kind)
    assert "no row of the data set names the slot 'items'" in run(*program).stderr
    assert run(*launcher(ALL_REDUCE), *program).returncode != 0
    assert "names the slot 'items'" in read("log/workerlog.0")

    succeed(*trainer("dataset.set_optional_slots(['items']); load('0'); train()", kind))
    Path("rare").write_text("items:3\n")
    passes = "load('rare' if rank == 1 else str(rank)); train(); load(str(rank)); train()"
    succeed(*launcher(ALL_REDUCE), *trainer(passes, kind))


def test_other_files_of_the_same_name_and_size_are_not_shared():
    """The trainers load in turn, so that each finds its own file, as on its own host."""
    text = """
for turn in range(fleet.worker_num()):
    if turn == rank:
        Path("rows").write_text(f"items:{rank}")
        load("rows")
    fleet.barrier_worker()
train()"""
    succeed(*launcher(ALL_REDUCE), *trainer(text, "InMemoryDataset"))


def test_files_are_shared_by_name():
    Path("rows").write_text("items:3\n")
    succeed(
        *launcher(ALL_REDUCE), *trainer("dataset.set_shared_files(True); load('rows'); train()")
    )
