"""nn.Layer and its parameters: what they register, share, freeze and refuse."""

import copy
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import SERVERS, Job, assert_all_succeed

import fleet
from fleet import nn, static
from fleet.nn import initializer

X = np.arange(6, dtype="float32").reshape(2, 3) / 4
CUT_PARAMETERS = """
import fleet
import numpy as np
from fleet import static
from fleet.nn import initializer as first
fleet.init()
rules = first.Orthogonal(), first.Dirac(2), first.TruncatedNormal(), first.Assign(np.arange(48))
attrs = [*rules, static.WeightNormParamAttr(0)]
weights = [fleet.create_parameter([8, 3, 2], "float32", attr=attr) for attr in attrs]
loss = fleet.mean(static.data("x", [None, 1]) * sum(each.sum() for each in weights))
alone = static.Executor(fleet.CPUPlace(1), scope=static.Scope())
alone.run(static.default_startup_program())
fetches = [each * 1 for each in weights]
wanted = alone.run(fetch_list=fetches)
strategy = fleet.DistributedStrategy()
strategy.min_block_size = 1
fleet.distributed_optimizer(fleet.optimizer.SGD(0.1), strategy).minimize(loss)
assert ".block1" in str(static.default_main_program())
if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
else:
    executor = static.Executor(fleet.CPUPlace(1))
    executor.run(fleet.startup_program)
    fleet.init_worker()
    found = executor.run(fleet.main_program, {"x": [[1.0]]}, fetches)
    np.testing.assert_allclose(found, wanted, 1e-6)
    fleet.stop_worker()
"""


def constant(value, **settings):
    return fleet.ParamAttr(initializer=initializer.Constant(value), **settings)


def started(executor):
    executor.run(static.default_startup_program())
    return executor


def value_of(parameter):
    return np.array(parameter.get_value())


@pytest.fixture
def runner():
    """An executor on the global scope, which is where a Parameter has its value."""
    with static.scope_guard(static.Scope()):
        yield static.Executor(fleet.CPUPlace(1))


def test_an_attribute_keeps_its_kind():
    layer = nn.Linear(2, 2)
    with pytest.raises(TypeError, match="'weight' can be set to a Parameter or None"):
        layer.weight = layer.weight * 2
    layer.bias = nn.ReLU()
    assert [name for name, _ in layer.named_parameters()] == ["weight"]
    with pytest.raises(TypeError, match="'bias' can be set to a Layer or None"):
        layer.bias = 1
    del layer.bias
    assert not hasattr(layer, "bias")
    with pytest.raises(KeyError, match="already has an attribute 'forward'"):
        layer.add_parameter("forward", layer.weight)
    with pytest.raises(TypeError, match="must be a Layer or None"):
        nn.Sequential(nn.ReLU)
    with pytest.raises(AttributeError, match="no dynamic mode"):
        layer.clear_gradients()


def test_a_layer_must_construct_its_base_and_have_a_forward():
    class Hasty(nn.Layer):
        def __init__(self):
            self.inner = nn.ReLU()

    with pytest.raises(ValueError, match=r"Hasty.__init__ must first call super\(\)"):
        Hasty()
    with pytest.raises(NotImplementedError, match="Layer has no method `forward`"):
        nn.Layer()(1)


def test_a_state_dict_sets_the_scope_or_says_what_it_skipped(runner):
    source, target = nn.Linear(3, 2, bias_attr=constant(2)), nn.Linear(3, 2)
    with pytest.raises(fleet.Error, match="run the startup program first"):
        nn.Linear(1, 1, "never_started").weight.set_value(np.ones((1, 1)))
    started(runner)
    assert target.set_state_dict(source.state_dict()) == ([], [])
    np.testing.assert_array_equal(value_of(target.weight), value_of(source.weight))
    with pytest.warns(UserWarning, match=r"'weight' is not loaded: it has shape \[3, 2\]"):
        skipped = target.set_state_dict({"weight": X, "bias": [5, 6], "other": X})
    assert skipped == (["weight"], ["weight", "other"])
    assert value_of(target.bias).tolist() == [5, 6]
    with pytest.raises(ValueError, match=r"has shape \[2\], and cannot take a value of shape \[3"):
        target.bias.set_value(X[0])


def test_a_state_dict_is_saved_and_loaded(runner):
    source, target = nn.Linear(3, 2), nn.Linear(3, 2)
    started(runner)
    fleet.save(source.state_dict(), "model.pdparams")
    assert target.set_state_dict(fleet.load("model.pdparams")) == ([], [])
    np.testing.assert_array_equal(value_of(target.weight), value_of(source.weight))


def test_an_rms_norm_scales_by_its_weight(runner):
    y = nn.RMSNorm(3, 0.5, constant(2))(static.data("x", [None, 3]))
    (result,) = started(runner).run(feed={"x": X}, fetch_list=[y])
    np.testing.assert_allclose(result, 2 * X / np.sqrt((X * X).mean(1, keepdims=True) + 0.5), 1e-5)


def test_a_parameter_takes_its_settings_until_minimize(runner):
    frozen, thawed, slow, decayed = (
        fleet.create_parameter([1], "float32", attr=constant(1, trainable=trainable))
        for trainable in (True, False, True, True)
    )
    frozen.stop_gradient = True
    thawed.trainable = True
    slow.optimize_attr["learning_rate"] = 0.5
    decayed.regularizer = fleet.regularizer.L2Decay(2)
    fleet.optimizer.SGD(1.0).minimize(fleet.sum(frozen + thawed + slow + decayed))
    started(runner).run()
    assert [value_of(each).item() for each in (frozen, thawed, slow, decayed)] == [1, 0, 0.5, -2]
    with pytest.raises(fleet.CompileError, match="must be set before minimize"):
        slow.trainable = False


def test_the_parameters_of_a_function_are_operands(runner):
    y = static.nn.fc(static.data("x", [None, 3]), 2, weight_attr=constant(2), bias_attr=False)
    (weight,) = static.default_main_program().all_parameters()
    total = fleet.sum(y) + fleet.sum(weight * weight)
    assert started(runner).run(feed={"x": X}, fetch_list=[total])[0] == 4 * X.sum() + 24


def test_an_initializer_that_is_called_replaces_the_first_value(runner):
    model = nn.Sequential(nn.Linear(3, 2), nn.ReLU(), nn.Linear(2, 1))
    model.apply(lambda each: isinstance(each, nn.Linear) and initializer.Constant(3)(each.weight))
    started(runner)
    assert [value_of(each).max() for each in model.parameters()] == [3, 0, 3, 0]
    assert "fleet.random" not in str(static.default_main_program())


@pytest.mark.parametrize("shape", [(40, 40), (3, 2, 5), (30, 4), (1, 1)])
def test_an_orthogonal_matrix_is_orthogonal(runner, shape):
    first = initializer.Orthogonal(2)
    parameter = fleet.create_parameter(shape, "float32", default_initializer=first)
    started(runner)
    values = np.linalg.svd(value_of(parameter).reshape(shape[0], -1), compute_uv=False)
    np.testing.assert_allclose(values, 2, rtol=1e-5)


def test_a_seed_gives_parameters_the_same_numbers(runner):
    parameters = [
        fleet.create_parameter([4], "float32", attr=fleet.fluid.initializer.Normal(seed=seed))
        for seed in (7, 7, 8, 0, 0)
    ]
    started(runner)
    values = [tuple(value_of(each)) for each in parameters]
    assert values[0] == values[1]
    assert len(set(values)) == 4


@pytest.mark.parametrize(
    ("first", "shape", "why"),
    [
        (initializer.Orthogonal(), [4], "two or more dimensions"),
        (initializer.Bilinear(), [1, 1, 2, 3], "the last two are equal"),
        (initializer.Dirac(), [4, 4], "three to five dimensions"),
        (initializer.Dirac(3), [4, 4, 1], "a first size that 3 groups divide"),
        (initializer.Assign([1, 2]), [3], r"the shape \[2\], but the shape is \[3\]"),
        (initializer.XavierNormal(0, 0), [3], "a fan above 0"),
        (initializer.TruncatedNormal(0, -1), [3], "a spread that is not negative"),
    ],
)
def test_an_initializer_that_does_not_fit_is_refused(first, shape, why):
    with pytest.raises(fleet.CompileError, match=f"test_layer_objects.py.*{why}"):
        fleet.create_parameter(shape, "float32", default_initializer=first)
    assert static.default_main_program().all_parameters() == []


def test_a_parameter_of_half_floats_must_be_frozen(runner):
    with pytest.raises(fleet.DTypeError, match="only a float32 parameter can be trained"):
        fleet.create_parameter([2], "bfloat16")
    attr = fleet.ParamAttr(initializer=initializer.Assign([3, 257]), trainable=False)
    half = fleet.create_parameter([2], "bfloat16", attr=attr)
    with pytest.raises(fleet.DTypeError, match="only a float32 parameter can be trained"):
        half.trainable = True
    assert [each.dtype for each in static.default_main_program().all_parameters()] == ["bfloat16"]
    assert started(runner).run(fetch_list=[half.astype("float32")])[0].tolist() == [3, 256]
    half.set_value([2, 3])
    assert value_of(half).tolist() == [2, 3]


def test_a_layer_serves_another_program_than_the_one_that_it_was_made_in(runner):
    layer, other = nn.Linear(3, 1, constant(2)), static.Program()
    started(runner)
    with static.program_guard(other, static.Program()):
        y = layer(static.data("x", [None, 3]))
        layer.weight.trainable = False
        assert [each.trainable for each in other.all_parameters()] == [False, True]
    assert layer.weight.trainable
    np.testing.assert_allclose(runner.run(other, {"x": X}, [y])[0], 2 * X.sum(1, keepdims=True))


def test_a_hash_table_refuses_what_its_rows_cannot_start_from():
    ids = static.data("ids", [None, 1], "int64")
    with pytest.raises(fleet.CompileError, match="its rows can start only from a constant"):
        static.nn.sparse_embedding(ids, [10, 2], param_attr=initializer.TruncatedNormal())


def test_wrong_settings_are_named():
    with pytest.raises(TypeError, match="ParamAttr: initializer must be None or an initializer"):
        fleet.ParamAttr(initializer=0.1)
    with pytest.raises(TypeError, match="std must be a number"):
        initializer.Normal(std="wide")
    with pytest.raises(ValueError, match="no gain for 'swish'"):
        initializer.KaimingNormal(nonlinearity="swish")
    with pytest.raises(TypeError, match="must be a ParamAttr, a name"):
        nn.Linear(1, 1, 0.1)


def test_a_copy_of_settings_is_separate():
    attr = fleet.ParamAttr("w", initializer.Constant(1), need_clip=False)
    other = copy.deepcopy(attr)
    other.name, other.initializer = None, None
    assert (attr.name, attr.initializer is None) == ("w", False)
    assert (other.name, other.initializer, other.need_clip) == (None, None, False)


def test_a_buffer_that_is_assigned_keeps_its_value_between_steps(runner):
    class Counter(nn.Layer):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", self.create_parameter([1], constant(0, trainable=False)))
            self.register_buffer("step", fleet.full([1], 2.0), persistable=False)

        def forward(self):
            self.count = self.count + self.step
            return self.count * 10

    counter = Counter()
    tenfold = counter()
    assert [name for name, _ in counter.named_buffers()] == ["count", "step"]
    assert list(counter.state_dict()) == ["count"]
    started(runner)
    assert [runner.run(fetch_list=[tenfold])[0].item() for _ in range(2)] == [20, 40]


@pytest.mark.parametrize("dim", [0, 1, None])
def test_a_weight_norm_starts_from_the_weight_and_trains_its_parts(runner, dim):
    layer = nn.utils.weight_norm(nn.Linear(3, 2, bias_attr=False), dim=dim)
    y = layer(static.data("x", [None, 3]))
    fleet.optimizer.SGD(1.0).minimize(fleet.sum(y))
    assert list(layer.state_dict()) == ["weight_v", "weight_g"]
    started(runner)
    weight, lengths = value_of(layer.weight_v), value_of(layer.weight_g)
    np.testing.assert_allclose(runner.run(feed={"x": X}, fetch_list=[y])[0], X @ weight, atol=1e-6)
    slopes = (X.sum(0)[:, None] * weight).sum(None if dim is None else 1 - dim) / lengths
    np.testing.assert_allclose(value_of(layer.weight_g), lengths - slopes, atol=1e-5)


def test_a_spectral_norm_improves_its_estimate_in_each_step(runner):
    first = initializer.Assign([[3, 0], [0, 1], [4, 0]])
    layer = nn.utils.spectral_norm(nn.Linear(3, 2, first))
    y = layer(static.data("x", [None, 3]))
    started(runner)
    for _ in range(6):
        (result,) = runner.run(feed={"x": np.eye(3)}, fetch_list=[y])
    np.testing.assert_allclose(result, value_of(layer.weight_orig) / 5, atol=1e-5)


def test_a_decoder_of_your_own_stops_counting_and_keeps_its_states(runner):
    class Countdown(nn.decode.Decoder):
        def initialize(self, inits):
            return inits, inits, inits <= 0

        def step(self, time, inputs, states):
            return time + fleet.zeros_like(inputs, "int64"), states - 1, inputs, states <= 1

    starts = static.data("starts", [None])
    results = nn.dynamic_decode(Countdown(), starts, 2, impute_finished=True, return_length=True)
    times, states, lengths = runner.run(feed={"starts": [1, 5]}, fetch_list=list(results))
    assert (times.tolist(), states.tolist(), lengths.tolist()) == ([[0, 1, 2]] * 2, [0, 2], [1, 3])


def test_a_cell_names_the_input_that_does_not_fit():
    x = static.data("x", [None, 5, 3])
    with pytest.raises(fleet.CompileError, match="takes 4 features, but the input has 3"):
        nn.GRU(4, 2)(x)
    with pytest.raises(fleet.CompileError, match=r"has 2 state\(s\), not 1"):
        nn.LSTMCell(3, 3)(x[:, 0], x[:, 1])


def test_servers_cut_first_values_that_cannot_be_made_by_row():
    Path("train.py").write_text(CUT_PARAMETERS)
    with Job(SERVERS) as job:
        assert_all_succeed(job.run([sys.executable, "train.py"]))
