"""Only inputs that are declared ragged are padded, or may be left empty."""

from pathlib import Path

import pytest
from harness import TRAIN, refusal, succeed

import fleet
from fleet import static
from fleet.fluid import layers


def ragged():
    return static.data("items", [None, 1], "int64", lod_level=1, max_length=3)


def test_short_rows_are_padded_only_for_a_ragged_input(executor):
    dense = static.data("dense", [None, 3], "int64")
    total = ragged() + dense
    feed = {"items": [[1, 2, 3], [4]], "dense": [[0, 0, 0]] * 2}
    assert executor.run(feed=feed, fetch_list=[total])[0].tolist() == [[1, 2, 3], [4, -1, -1]]
    with pytest.raises(ValueError, match="row 1 of 'dense' has 1 of 3 values"):
        executor.run(feed=feed | {"dense": feed["items"]}, fetch_list=[total])


def test_a_command_refuses_a_slot_that_no_row_names_unless_it_is_optional():
    pooled = layers.sequence_pool(layers.embedding(ragged(), [9, 2]), "sum")
    fleet.optimizer.SGD(0.1).minimize(fleet.mean(pooled))
    Path("program.mlir").write_text(str(static.default_main_program()))
    Path("rows").write_text("item:3\n")
    flags = ["--program", "program.mlir", "--text_format", "slot_value", "--data_path", "rows"]
    assert "names the slot 'items'" in refusal(TRAIN, *flags)
    succeed(TRAIN, *flags, "--optional_slots", "items", "--iterations", 1)
