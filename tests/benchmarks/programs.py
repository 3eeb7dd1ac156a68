"""Writes the program of a model that is not predefined, for fleet-train's --program."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import criteo
from networks import CTR_TABLE, FACTORS, MOBILE_STAGES, VIT_HEADS, VIT_LAYERS, VIT_WIDTH
from workloads import MOMENTUM, SEED, WORKLOADS

import fleet
from fleet import static
from fleet.fluid import layers
from fleet.nn import functional
from fleet.static import Variable, nn


def images(name: str) -> tuple[Variable, Variable]:
    shape = WORKLOADS[name].image
    assert shape
    return static.data("pixel", [None, *shape]), static.data("label", [None, 1], "int64")


def mobilenet() -> Variable:
    def convolved(
        x: Variable, filters: int, size: int, stride: int = 1, groups: int = 1
    ) -> Variable:
        return nn.batch_norm(
            nn.conv2d(x, filters, size, stride, size // 2, 1, groups, bias_attr=False), "relu"
        )

    pixel, label = images("mobilenet")
    x = convolved(pixel, 32, 3, 2)
    for filters, stride in MOBILE_STAGES:
        x = convolved(convolved(x, x.shape[1], 3, stride, x.shape[1]), filters, 1)
    return functional.cross_entropy(nn.fc(functional.adaptive_avg_pool2d(x, 1), 1000), label)


def vit(depth: int = VIT_LAYERS) -> Variable:
    pixel, label = images("vit")
    x = fleet.transpose(fleet.flatten(nn.conv2d(pixel, VIT_WIDTH, 4, 4), 2), [0, 2, 1])
    x = x + fleet.create_parameter(x.shape[1:], "float32", "positions")
    for _ in range(depth):
        queries, keys, values = fleet.split(
            nn.fc(nn.layer_norm(x, begin_norm_axis=2), 3 * VIT_WIDTH, 2), 3, 2
        )
        x = x + nn.fc(
            layers.scaled_dot_product_attention(queries, keys, values, VIT_HEADS), VIT_WIDTH, 2
        )
        x = x + nn.fc(
            nn.fc(nn.layer_norm(x, begin_norm_axis=2), 4 * VIT_WIDTH, 2, activation="gelu"),
            VIT_WIDTH,
            2,
        )
    return functional.cross_entropy(
        nn.fc(fleet.mean(nn.layer_norm(x, begin_norm_axis=2), 1), 10), label
    )


def deepfm() -> Variable:
    """The last number of a row of the table is the id's own weight."""
    dense = static.data("dense_feature", [None, criteo.INTEGERS])
    ids = static.data("ids", [None, criteo.CATEGORIES], "int64")
    label = static.data("click", [None, 1], "int64")
    table = fleet.ParamAttr(CTR_TABLE, fleet.nn.initializer.Uniform(-0.01, 0.01))
    rows = nn.embedding(ids, [criteo.TABLE_ROWS, FACTORS + 1], is_sparse=True, param_attr=table)
    factors, weights = fleet.split(rows, [FACTORS, 1], 2)
    pairs = fleet.square(fleet.sum(factors, 1)) - fleet.sum(fleet.square(factors), 1)
    x = fleet.concat([fleet.flatten(factors, 1), dense], 1)
    for _ in range(3):
        x = nn.fc(x, 400, activation="relu")
    logit = nn.fc(x, 1) + fleet.sum(weights, 1) + fleet.sum(pairs, 1, keepdim=True) / 2
    return functional.binary_cross_entropy_with_logits(logit, label.astype("float32"))


def slots(count: int) -> Variable:
    """So many lists of ids, with one table."""
    inputs = [static.data(f"slot{n}", [None, 1], "int64", 1, max_length=4) for n in range(count)]
    rows = [
        layers.embedding(ids, [100_000, 9], is_sparse=True, param_attr="table") for ids in inputs
    ]
    x = nn.fc(
        fleet.concat([nn.sequence_pool(each, "sum") for each in rows], 1), 64, activation="relu"
    )
    return functional.cross_entropy(nn.fc(x, 2), static.data("label", [None, 1], "int64"))


MODELS: dict[str, Callable[..., Variable]] = {
    each.__name__: each for each in (mobilenet, vit, deepfm, slots)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("file", type=Path)
    parser.add_argument(
        "size", type=int, nargs="*", help="of vit its layers, and of slots their number"
    )
    args = parser.parse_args()
    workload = WORKLOADS.get(args.model, WORKLOADS["ctr"])
    make = (
        partial(fleet.optimizer.Momentum, momentum=MOMENTUM)
        if workload.optimizer == "momentum"
        else partial(fleet.optimizer.Adam, lazy_mode=True)
    )
    fleet.seed(SEED)
    make(workload.learning_rate).minimize(MODELS[args.model](*args.size))
    args.file.write_text(str(static.default_main_program()))


if __name__ == "__main__":
    main()
