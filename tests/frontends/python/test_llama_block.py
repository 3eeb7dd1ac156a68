"""A block of Llama, written with the general functions, is divided like a predefined model."""

import pytest
from harness import TOLERANCE, distance
from inline_models import divided_parameters, tensor, trained

BLOCK = """
WIDTH, HEADS, SHARED_HEADS, FEATURES = 24, 8, 4, 4

def weight(shape, name, mean=0):
    first = fleet.nn.initializer.Normal(mean, 0.3)
    attr = fleet.ParamAttr(name, first, trainable=STORED == "float32")
    return fleet.create_parameter(shape, STORED, attr=attr).astype("float32")

def project(x, size, name):
    return x @ weight([x.shape[-1], size], name)

def normalized(x, name):
    return x * fleet.rsqrt(fleet.mean(x**2, -1, keepdim=True) + 1e-5) * weight([WIDTH], name, 1)

def rotated(x):
    angles = np.outer(np.arange(x.shape[1]), 100.0 ** -np.arange(0, 1, 2 / FEATURES))
    angles = fleet.to_tensor(np.tile(angles, 2)[None, :, None], "float32")
    low, high = x[..., : FEATURES // 2], x[..., FEATURES // 2 :]
    return x * fleet.cos(angles) + fleet.concat([-high, low], -1) * fleet.sin(angles)

def fused(q, k, v):
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True)

def by_hand(q, k, v):
    repeats = [1, 1, 1, HEADS // SHARED_HEADS, 1]
    k, v = (each.unsqueeze(-2).tile(repeats).flatten(2, 3) for each in (k, v))
    q, k, v = (each.transpose([0, 2, 1, 3]) for each in (q, k, v))
    scores = fleet.matmul(q, k, transpose_y=True) / FEATURES**0.5
    later = fleet.triu(fleet.full(scores.shape[2:], -1e9), 1)
    return (functional.softmax(scores + later) @ v).transpose([0, 2, 1, 3])

def model(x):
    x = fleet.static.nn.fc(x, WIDTH, 2)
    y = normalized(x, "before")
    q, k, v = (
        project(y, heads * FEATURES, name).reshape([0, 0, heads, FEATURES])
        for name, heads in (("q", HEADS), ("k", SHARED_HEADS), ("v", SHARED_HEADS))
    )
    x = x + project(ATTEND(rotated(q), rotated(k), v).flatten(2), WIDTH, "o")
    y = normalized(x, "between")
    x = x + project(functional.silu(project(y, 40, "gate")) * project(y, 40, "up"), WIDTH, "down")
    return fleet.static.nn.fc(normalized(x, "after")[:, -1], 5)
"""
PROJECTIONS = {"q", "k", "v", "o", "gate", "up", "down"}


def block(attention, stored="float32"):
    return f"{BLOCK}\nATTEND, STORED = {attention}, {stored!r}"


@pytest.mark.parametrize(("attention", "ranks"), [("fused", 2), ("by_hand", 2), ("by_hand", 3)])
def test_tensor_parallelism_divides_attention_by_groups_of_heads(attention, ranks):
    expected = trained(block(attention), {})
    assert distance(trained(block(attention), tensor(ranks), (ranks, 0)), expected) < TOLERANCE
    assert divided_parameters() >= PROJECTIONS
