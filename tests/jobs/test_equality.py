"""A synchronous job computes what one process computes."""

import re
from pathlib import Path

import numpy as np
import pytest
from harness import (
    ALL_REDUCE,
    EMBEDDING,
    MNIST,
    NOTICEABLE,
    OPT,
    SERVERS,
    TOLERANCE,
    TRAIN,
    Job,
    assert_all_succeed,
    distance,
    embedding,
    metrics,
    read,
    succeed,
    train,
    weights,
    write_idx,
)

DECAY = "--learning_rate_decay_method"
CLIP = "--gradient_clip_method"
REGULARIZER = "--weight_decay_regularizer_method"
VARIANTS = {
    "exponential": f"{DECAY} exponential --decay_steps 4",
    "polynomial": f"{DECAY} polynomial --decay_steps 8",
    "piecewise": f"{DECAY} piecewise --decay_boundaries 3,6",
    "clip-value": f"{CLIP} Value --gradient_clip 0.01",
    "clip-norm": f"{CLIP} Norm --gradient_clip 0.05",
    "clip-global-norm": f"{CLIP} GlobalNorm --gradient_clip 0.5",
    "l1": f"{REGULARIZER} L1 --weight_decay 0.01",
    "l2": f"{REGULARIZER} L2 --weight_decay 0.1",
    "together": f"{DECAY} cosine --decay_steps 10 {CLIP} GlobalNorm {REGULARIZER} L2",
}


def losses():
    return [step["loss"] for step in metrics()[0]]


def agreed_weights(*flags, modes=(ALL_REDUCE, SERVERS), **options):
    """Trains alone and in each mode, and checks that the weights and the losses are the same."""
    alone = train(*flags, **options)
    expected = losses()
    for mode in modes:
        assert distance(train(*flags, mode=mode, **options), alone) < TOLERANCE, mode
        assert losses() == pytest.approx(expected, abs=10 * TOLERANCE), mode
    return alone


def test_fashion_mnist():
    trained = agreed_weights(*MNIST, batch=128)
    assert distance(trained, train(*MNIST, steps=0)) > NOTICEABLE


@pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)
def test_schedules_clipping_and_regularizers(smooth, variant):
    assert distance(agreed_weights(*smooth, *variant.split()), train(*smooth)) > NOTICEABLE


@pytest.mark.parametrize("last", [9, 6, 1], ids=["short", "empty", "short-and-empty"])
def test_a_short_last_batch(smooth, last):
    agreed_weights(*smooth, "--data_path", write_idx("data", 36 + last))
    assert metrics()[1]["examples"] == 2 * (36 + last) + 24


def test_three_trainers(smooth):
    flags = [*smooth, "--data_path", write_idx("data", 41), CLIP, "GlobalNorm"]
    agreed_weights(*flags, modes=[(3, 0), (3, 2)])


def test_more_servers_than_variables():
    flags = [*embedding('kind = "momentum", momentum = 0.9'), CLIP, "GlobalNorm"]
    agreed_weights(*flags, "--gradient_clip", 0.1, modes=[(2, 5)])


@pytest.mark.parametrize(
    "strategy", ["slice_var_up: false", "min_block_size: 1", "fuse_all_reduce_ops: false"]
)
def test_strategies(smooth, strategy):
    Path("strategy").write_text(strategy)
    agreed_weights(*smooth, "--strategy", "strategy", *VARIANTS["clip-norm"].split())


@pytest.mark.parametrize(
    "optimizer",
    [
        'kind = "sgd"',
        'kind = "momentum", momentum = 0.9',
        'kind = "adagrad", initial_accumulator_value = 0.1',
    ],
    ids=["sgd", "momentum", "adagrad"],
)
def test_a_sparse_embedding_equals_a_dense_one(optimizer):
    sparse = agreed_weights(*embedding(optimizer))
    assert distance(sparse, train(*embedding(optimizer, sparse=False))) < TOLERANCE
    moved = (sparse["table"] != train(*embedding(), steps=0)["table"]).any(axis=1)
    assert moved[:150].any()
    assert moved[150:].any()
    assert not moved.all()


def test_a_sparse_embedding_under_lazy_adam():
    # A large epsilon keeps Adam from hiding the scale of the gradients.
    lazy = agreed_weights(*embedding('kind = "adam", epsilon = 0.01, lazy_mode = true'))
    assert distance(lazy, train(*embedding('kind = "adam", epsilon = 0.01'))) > NOTICEABLE


@pytest.mark.parametrize("variant", ["clip-value", "clip-norm", "clip-global-norm", "l2"])
def test_a_sparse_embedding_with_clipping_or_a_regularizer(variant):
    flags = VARIANTS[variant].split()
    sparse = agreed_weights(*embedding(), *flags)
    assert distance(sparse, train(*embedding(sparse=False), *flags)) < TOLERANCE


def test_a_sparse_embedding_with_an_empty_part():
    # The rows come from four pixels, and the target from the label.
    feeds = """%pixel = fleet.feed "pixel" : tensor<?x1x2x2xf32>
    %label = fleet.feed "label" : tensor<?x1xi64>
    %x = fleet.reshape %pixel : tensor<?x1x2x2xf32> -> tensor<?x4xf32>
    %y = fleet.cast %label : tensor<?x1xi64> -> tensor<?x1xf32>"""
    Path("program.mlir").write_text(re.sub(r"%x = .*\n.*", feeds, read(EMBEDDING)))
    data = write_idx("data", 29, side=2)
    agreed_weights("--model", "mnist", "--program", "program.mlir", "--data_path", data)
    assert metrics()[1]["examples"] == 3 * 29 + 12


def test_dropout():
    dropped = agreed_weights(*embedding(dropout=0.5), modes=[ALL_REDUCE, SERVERS, (3, 0)])
    assert distance(dropped, train(*embedding())) > NOTICEABLE


def test_trainers_with_initial_values_of_their_own(smooth, distributed):
    # The values of the servers win, or without servers those of trainer 0.
    flags = [*smooth, "--no_random", "--seed", 1]
    own = {"trainer 1": ["--seed", 2], "trainer 0": ["--seed", 3] if distributed[1] else []}
    with Job(distributed) as job:
        shape = ["--batch_size", 6, "--iterations", 10, "--threads", 1]
        assert_all_succeed(job.run([TRAIN, *flags, *shape, "--save_dir", "model"], own))
    together = weights()
    assert distance(together, train(*flags)) < TOLERANCE
    assert distance(together, train(*flags, "--seed", 2)) > NOTICEABLE


def test_trainers_shuffle_with_the_first_ones_seed(smooth):
    with Job(ALL_REDUCE) as job:
        command = [TRAIN, *smooth, "--batch_size", 6, "--iterations", 10, "--save_dir", "model"]
        assert_all_succeed(job.run(command, {"trainer 1": ["--seed", 2]}))
    assert distance(weights(), train(*smooth)) < TOLERANCE


def test_a_wrong_gradient_scale_is_noticed(smooth, smooth_program, distributed):
    job = "trainers={} servers={}".format(*distributed)
    right = succeed(OPT, smooth_program, f"--fleet-minimize={job}")
    # The backward pass starts from 1. Halving that is averaging the trainers' gradients twice.
    wrong = re.sub(r"constant 1\.0( : tensor<f32> \{backward\})", r"constant 0.5\1", right, count=1)

    alone = train(*smooth)
    errors = []
    for text in (right, wrong):
        Path("roles.mlir").write_text(text)
        errors.append(distance(train(*smooth, "--program", "roles.mlir", mode=distributed), alone))
    assert errors[0] < TOLERANCE
    assert errors[1] > NOTICEABLE


@pytest.mark.parametrize("mode", [(1, 0), (3, 0), (3, 2)], ids=["alone", "all-reduce", "servers"])
def test_a_repeat_is_bit_identical(mnist, mode):
    flags = [*mnist, "--threads", 2 if mode == (1, 0) else 1, CLIP, "GlobalNorm"]
    first, second = train(*flags, mode=mode), train(*flags, mode=mode)
    for name, values in first.items():
        np.testing.assert_array_equal(values.view(np.uint32), second[name].view(np.uint32))
