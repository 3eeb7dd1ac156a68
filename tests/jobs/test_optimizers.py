"""Adadelta, whose update is plain arithmetic that no pass knows, under each way to divide a job."""

import re
from pathlib import Path

import pytest
from harness import (
    ALL_REDUCE,
    ALONE,
    CHECK,
    NOTICEABLE,
    PROGRAMS,
    SERVERS,
    TOLERANCE,
    distance,
    embedding,
    norm,
    read,
    smoothed,
    strategy,
    succeed,
    train,
)

ADADELTA = ["--optimizer", "adadelta", "--learning_rate", 1]
MLP = ["--program", PROGRAMS / "mlp.mlir", "--use_fake_data", *ADADELTA]


def sharding(stage):
    return f"sharding: true sharding_configs {{ sharding_degree: 2 stage: {stage} }}"


# The strategy, the job, and a pattern in the roles' IR that shows the division.
DIVISIONS = {
    "all-reduce": ("", ALL_REDUCE, "fleet.all_reduce"),
    "servers": ("min_block_size: 1", SERVERS, "@hidden__avg_squared_update_0.block1"),
    "sharding-1": (sharding(1), ALL_REDUCE, '@hidden__avg_squared_update_0 .*axis = "sharding"'),
    "sharding-3": (sharding(3), ALL_REDUCE, '@hidden .*axis = "sharding"'),
    "tensor": (
        "hybrid_configs { mp_degree: 2 }",
        ALL_REDUCE,
        '@hidden__avg_squared_grad_0 .*axis = "tensor"',
    ),
}


@pytest.mark.parametrize("division", DIVISIONS)
def test_a_divided_job_computes_what_one_process_does(division):
    text, mode, sign = DIVISIONS[division]
    alone = train(*MLP)
    assert distance(alone, train(*MLP, steps=0)) > NOTICEABLE
    assert distance(train(*MLP, *strategy(text), "--dump_ir", "ir", mode=mode), alone) < TOLERANCE
    assert re.search(sign, read(next(Path("ir").rglob("*verify-roles.mlir"))))


@pytest.mark.parametrize("mode", [ALONE, SERVERS], ids=["alone", "servers"])
def test_amp_stays_close_and_an_overflow_changes_nothing(mode):
    Path("smooth.mlir").write_text(smoothed(read(PROGRAMS / "mlp.mlir")))
    flags = ["--program", "smooth.mlir", "--use_fake_data", *ADADELTA]
    first, expected = train(*flags, steps=0), train(*flags)
    assert 0 < norm(train(*flags, "--amp", mode=mode), expected) < 0.02 * norm(expected, first)
    overflows = strategy("amp: true amp_configs { dtype: 'float16' init_loss_scaling: 1e30 }")
    assert distance(train(*flags, *overflows, mode=mode), first) == 0


def test_a_sparse_embedding_equals_a_dense_one(mode):
    dense = train(*embedding(sparse=False), *ADADELTA)
    assert distance(dense, train(*embedding(), steps=0)) > NOTICEABLE
    assert distance(train(*embedding(), *ADADELTA, mode=mode), dense) < TOLERANCE


def test_a_table_on_servers_equals_one_in_the_process():
    flags = ["--model", "ctr", "--is_distributed", *ADADELTA, "--server_num", 2]
    assert "agree with one process" in succeed(CHECK, *flags)
