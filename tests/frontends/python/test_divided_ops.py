"""Models that a strategy divides by their ops' own sharding rules, against one process."""

from pathlib import Path

from harness import TOLERANCE, distance, run
from inline_models import command, divided_parameters, tensor, trained

# Three ranks divide none of the sizes, so every part that is cut has padding.
PADDED = """
def project(x, size, name):
    return layers.fc(x, size, len(x.shape) - 1, name, bias_attr=False)

def poles(x):
    powers = fleet.exp(project(x, 7, "poles.in"))
    scale = fleet.sum(fleet.create_parameter([1], "float32", "scale"))
    y = fleet.log(powers) + scale / powers + fleet.sqrt(powers)
    return project(functional.elu(y) + functional.softplus(y), 6, "poles.out")

def gated(x):
    gate, value = fleet.split(functional.sigmoid(project(x, 16, "gated.in")), 2, -1)
    return project(fleet.concat([gate * value, value], -1), 6, "gated.out")

def normalized(x):
    y = project(x, 7, "normalized.in")
    return project(y / fleet.sqrt(fleet.mean(y * y, -1, True) + 0.1), 6, "normalized.out")

def rotary(x):
    low, high = fleet.split(fleet.reshape(project(x, 16, "rotary.in"), [0, 0, 4, 4]), 2, -1)
    y = fleet.reshape(fleet.concat([-high, low], -1), [0, 0, 16])
    return project(layers.scaled_dot_product_attention(y, y, y, 4), 6, "rotary.out")

def model(x):
    for block in poles, gated, normalized, rotary:
        x = layers.layer_norm(x + block(x), begin_norm_axis=2)
    return functional.log_softmax(project(fleet.mean(x, 1), 5, "classes"))
"""


def test_padded_parts_pass_through_poles_gates_norms_and_heads():
    expected = trained(PADDED, {})
    assert distance(trained(PADDED, tensor(3), (3, 0)), expected) < TOLERANCE
    blocks = "poles", "gated", "normalized", "rotary"
    names = {f"{block}.{end}" for block in blocks for end in ("in", "out")}
    assert divided_parameters() == {*names, "classes"}


def test_a_large_parameter_that_stays_whole_is_named_with_the_users_line():
    model = """
def model(x):
    wide = layers.fc(layers.layer_norm(layers.fc(x, 512)), 2048, param_attr="wide", bias_attr=False)
    kept = layers.dropout(wide, 0.1)
    return layers.fc(layers.fc(x, 8), 5) + layers.reduce_max(kept, 1, True)
"""
    result = run(*command(model, tensor(2), (2, 0), steps=0))
    assert result.returncode == 0, result.stderr
    line = Path("train.py").read_text().partition("layers.dropout")[0].count("\n") + 1
    expected = (
        f"train.py:{line}: tensor_parallel leaves @wide (1048576 elements) whole: "
        "'fleet.dropout' needs all of the longest dimension"
    )
    assert Path("log/workerlog.0").read_text().count(expected) == 1
