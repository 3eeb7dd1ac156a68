"""Models that Paddle 3 has saved as JSON: what they compute, and what is said of damaged ones."""

import json
import random
import re
from pathlib import Path

import numpy as np
import pytest
from exchange import recorded, unpack

import fleet
from fleet import static

CASES = [key.partition("/")[0] for key in recorded("", "3") if key.endswith("/json")]
FILE = Path("saved/model.json")


def ops_of(program):
    return program["program"]["regions"][0]["blocks"][0]["ops"]


def refusal():
    with static.program_guard(static.Program(), static.Program()):
        try:
            fleet.import_paddle("saved")
        except fleet.Error as error:
            return str(error)
    return ""


@pytest.mark.parametrize("case", CASES)
def test_a_model_computes_what_paddle_does(case, executor):
    unpack(case, "saved", "3")
    program, _, fetches = static.load_inference_model("saved/model", executor)
    results = executor.run(program, recorded(f"{case}/feed/", "3"), fetches)
    wanted = recorded(f"{case}/fetch/", "3")
    assert [each.name for each in fetches] == [f"fetch_name_{i}" for i in range(len(wanted))]
    for number, result in enumerate(results):
        own = wanted[str(number)]
        assert result.shape == own.shape, number
        assert own.dtype.kind == "f" or np.array_equal(result, own), number
        np.testing.assert_allclose(result, own, rtol=0, atol=2e-5, err_msg=str(number))


def test_what_the_program_calls_frozen_is_not_trained():
    unpack("norms", "saved", "3")
    Path("saved/config.json").write_text("{}")
    program = json.loads(FILE.read_text())
    (scale,) = [op for op in ops_of(program) if "group_norm_0.w_0" in op["A"]]
    scale["OA"][1] = 1
    FILE.write_text(json.dumps(program))
    fleet.import_paddle("saved")
    trains = {x.name: x.trainable for x in static.default_main_program().all_parameters()}
    assert trains["group_norm_0.b_0"]
    assert not trains["group_norm_0.w_0"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"#": "1.pylayer", "regions": []}, "has ops that Fleet cannot import: pd_op.pylayer"),
        ({"I": [{"%": 999}]}, "cannot read op {}: it uses value 999, which no earlier op gives"),
        ({"I": 3}, 'cannot read op {}: its "I" is not a list'),
        ({"O": [{}]}, "cannot read op {}: key '%' not found"),
        ({"I": []}, "model.json:{}: instance_norm: it lacks an input X"),
        ({"A": [{"N": "fused", "AT": {"#": "0.a_bool", "D": True}}]}, "attribute 'fused' is set"),
    ],
)
def test_a_bad_op_is_named_with_its_number(change, cause):
    unpack("norms", "saved", "3")
    program = json.loads(FILE.read_text())
    number = [op["#"] for op in ops_of(program)].index("1.instance_norm")
    ops_of(program)[number] |= change
    FILE.write_text(json.dumps(program))
    assert cause.format(number + 1) in refusal()


def ops_within(ops):
    for op in ops:
        yield op
        for region in op.get("regions", []):
            yield from ops_within(region["blocks"][0]["ops"])


@pytest.mark.parametrize(
    ("case", "old", "new", "cause"),
    [
        ("traced_decoder", "less_than", "not_equal", r"while: the array .* no counter limits"),
        ("traced_decoder", "tanh", "nonzero", "cannot import: pd_op.nonzero"),
    ],
)
def test_a_loop_that_cannot_be_imported_is_refused_with_the_reason(case, old, new, cause):
    unpack(case, "saved", "3")
    text = FILE.read_text().replace(f'"1.{old}"', f'"1.{new}"')
    FILE.write_text(text.replace('"D":4.0', '"D":400.0'))  # It is too long to unroll.
    assert re.search(cause, refusal())


def test_an_array_of_a_loop_that_can_end_early_is_read_but_not_stacked(executor):
    unpack("traced_recurrence", "saved", "3")
    program = json.loads(FILE.read_text())
    ops = ops_of(program)
    (loop,) = [op for op in ops if op["#"] == "1.while"]
    body = loop["regions"][0]["blocks"][0]["ops"]
    (is_even,) = [op["O"][0] for op in body if op["#"] == "1.equal"]
    both = {"#": "1.logical_and", "A": [], "I": [body[-1]["I"][0], is_even]}
    body.insert(-1, both | {"O": [is_even | {"%": 999}]})
    body[-1]["I"][0] = {"%": 999}
    FILE.write_text(json.dumps(program))
    number = 1 + [op["#"] for op in ops_within(ops)].index("1.array_to_tensor")
    assert f"json:{number}: tensor_array_to_tensor: the array's length depends on" in refusal()
    del ops[-3:-1]
    FILE.write_text(json.dumps(program))
    program, _, fetches = static.load_inference_model("saved/model", executor)
    last = executor.run(program, recorded("traced_recurrence/feed/", "3"), fetches)[-1]
    wanted = recorded("traced_recurrence/fetch/", "3")["2"][:, 1]
    np.testing.assert_allclose(last, wanted, rtol=0, atol=2e-5)


@pytest.mark.parametrize("version", ["", "3"])
@pytest.mark.parametrize(
    ("case", "loops"), [("loops", 4), ("arrays", 1), ("traced_decoder", 1), ("traced_windows", 2)]
)
def test_only_a_loop_whose_shapes_change_is_unrolled(case, loops, version):
    unpack(case, "saved", version)
    fleet.import_paddle("saved")
    assert str(static.default_main_program()).count("fleet.while") == loops


def test_an_imported_loop_takes_any_length_and_has_a_gradient(executor):
    unpack("traced_recurrence", "saved", "3")
    model = fleet.import_paddle("saved")
    model.inputs[0].stop_gradient = False
    total = sum(fleet.sum(each * each) for each in model.outputs)
    fetches = [model.outputs[2], total, *static.gradients(total, model.inputs)]
    executor.run(static.default_startup_program())
    x, wanted = (recorded(f"traced_recurrence/{key}", "3")[""] for key in ("feed/x0", "fetch/2"))
    for length in 1, 4:
        states, _, _ = executor.run(feed={"x0": x[:2, :length]}, fetch_list=fetches)
        np.testing.assert_allclose(states, wanted[:2, :length], rtol=0, atol=2e-5)
    step = 0.003 * np.random.default_rng(0).normal(size=x.shape).astype("float32")
    below, at, above = (
        executor.run(feed={"x0": x + k * step}, fetch_list=fetches) for k in (-1, 0, 1)
    )
    assert (above[1] - below[1]) / 2 == pytest.approx((at[2] * step).sum(), rel=0.01)


def test_a_file_that_is_no_program_is_named():
    unpack("norms", "saved", "3")
    FILE.write_text(FILE.read_text()[:500])
    assert "model.json is truncated, or is not JSON: parse error at line 1, column 501" in refusal()
    FILE.write_text('{"layers": []}')
    assert "model.json is not a program of Paddle 3: key 'base_code' not found" in refusal()


def places_in(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list) and key not in ("OA", "TT"):
            yield from places_in(tree[key])


@pytest.mark.parametrize("case", ["picking", "scattering", "volumes", "traced_recurrence"])
def test_a_model_is_imported_or_refused_after_any_change(case):
    unpack(case, "saved", "3")
    program, choices = json.loads(FILE.read_text()), random.Random(0)
    others = [0, 1, -1, 3, 70_000, 2**31, 2**63 - 1, -(2**63), 0.5, "", None, [], {}]
    messages = []
    for tree, key in choices.sample(list(places_in(ops_of(program))), 60):
        own, tree[key] = tree[key], choices.choice(others)
        FILE.write_text(json.dumps(program))
        tree[key] = own
        messages.append(refusal())
    assert "" in messages
    assert all("saved/model." in message for message in messages if message)
