"""Two whole passes over Fashion-MNIST, in every kind of job."""

import pytest
from harness import ALL_REDUCE, EMBEDDING, TRAIN, launcher, metrics, strategy, succeed


def test_mnist_reaches_its_accuracy_on_fashion_mnist(mode):
    flags = ["--model", "mnist", "--pass_num", 2, "--with_test", "--batch_size", 128 // mode[0]]
    succeed(*launcher(mode), TRAIN, *flags, "--metrics", "metrics.jsonl", timeout=1800)
    _, summary = metrics()
    print("test accuracy", summary["test_accuracy"])
    assert (summary["steps"], summary["examples"]) == (938, 120_000)
    assert summary["test_accuracy"] >= 0.86


def accuracy(mode, *flags, batch):
    """After two passes over Fashion-MNIST, at a global batch size."""
    length = ["--pass_num", 2, "--with_test", "--batch_size", batch // mode[0]]
    succeed(*launcher(mode), TRAIN, *flags, *length, "--metrics", "metrics.jsonl", timeout=1800)
    reached = metrics()[1]["test_accuracy"]
    print("test accuracy", reached, "with", *flags)
    return reached


def test_amp_with_merge_reaches_it_too(distributed):
    assert (
        accuracy(distributed, "--model", "mnist", "--amp", "--gradient_merge", 2, batch=64) >= 0.86
    )


def test_dgc_and_localsgd_end_near_plain_all_reduce():
    mlp = ["--program", EMBEDDING.with_name("mlp.mlir")]
    plain = accuracy(ALL_REDUCE, *mlp, batch=128)
    assert plain > 0.8
    for text in (
        "dgc: true dgc_configs { sparsity: 0.99 }",
        "localsgd: true localsgd_configs { k_steps: 4 }",
    ):
        lossy = accuracy(ALL_REDUCE, *mlp, *strategy(text), batch=128)
        assert lossy == pytest.approx(plain, abs=0.015), text
