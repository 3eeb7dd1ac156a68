"""nn.Layer, the containers, the settings of parameters, and the initializers."""

import warnings

import numpy as np
from case_registry import case


def described(layer):
    return {
        "name": layer.full_name(),
        "parameters": [(path, own.name, own.shape) for path, own in layer.named_parameters()],
        "own": [own.name for own in layer.parameters(include_sublayers=False)],
        "sublayers": [(path, own.full_name()) for path, own in layer.named_sublayers("top", True)],
        "children": [name for name, _ in layer.named_children()],
        "state": list(layer.state_dict()),
    }


@case("paddle.nn.Layer Linear Identity")
def layer(paddle, t):
    nn, calls = paddle.nn, []

    class TwoWayMLP(nn.Layer):
        def __init__(self):
            super().__init__()
            self.first = nn.Linear(4, 3)
            self.again = self.first
            self.scale = self.create_parameter([3])
            self.add_parameter("shift", self.create_parameter([3], is_bias=True))
            self.add_sublayer("second", nn.Linear(3, 2, "named", False))
            self.fixed = self.create_parameter([2], paddle.ParamAttr(trainable=False))
            self.same, self.absent = nn.Identity(1, unused=2), None

        def forward(self, x):
            return self.same(self.second(self.again(x) * self.scale + self.shift)) + self.fixed

    model, x = TwoWayMLP(), t.floats(3, 5, 4)
    facts = [described(model), repr(nn.Sequential(nn.Identity(), nn.Sequential(nn.Identity())))]
    model.apply(lambda own: calls.append(own.full_name()))
    model.eval()
    modes = [own.training for own in model.sublayers(include_self=True)]
    before = model.register_forward_pre_hook(lambda _, inputs: inputs[0] * 2)
    model.first.register_forward_post_hook(lambda _, inputs, output: output + 1)
    hooked = model(x)
    before.remove()
    frozen = [(own.trainable, own.stop_gradient) for own in model.parameters()]
    return [facts, calls, modes, frozen, hooked, model(x)]


@case("paddle.nn.Sequential LayerList LayerDict ParameterList")
def containers(paddle, t):
    nn = paddle.nn
    chain = nn.Sequential(nn.Linear(4, 3), nn.Tanh(), nn.Linear(3, 2))
    named = nn.Sequential(("a", nn.Linear(4, 4)), ("b", nn.ReLU()))
    listed = nn.LayerList(nn.Linear(4, 4) for _ in range(2))
    listed.append(nn.Tanh()).extend([nn.Sigmoid(), nn.ReLU()])
    listed.insert(1, nn.Softsign())
    listed[-1] = nn.Silu()
    del listed[3]
    keyed = nn.LayerDict({"x": nn.Linear(4, 1), "y": nn.Tanh()})
    keyed.update([("z", nn.Linear(4, 2))])
    keyed.pop("y")
    weights = nn.ParameterList([paddle.create_parameter([4], "float32")])
    weights.append(paddle.create_parameter([1], "float32", is_bias=True))
    facts = [described(own) for own in (chain, named, listed, keyed, weights)]
    facts += [len(chain), len(listed[1:]), list(keyed), "y" in keyed, len(weights)]
    x = y = t.floats(3, 4)
    for own in listed:
        y = own(y)
    outputs = [chain(x), chain[:2](x), chain[-1](chain[0](x)), named["a"](x), y, keyed["z"](x)]
    return [facts, outputs, x * weights[0] + weights[1]]


@case("paddle.nn.Layer")
def state_dict(paddle, t):
    model = paddle.nn.Sequential(paddle.nn.Linear(2, 2), paddle.nn.BatchNorm1D(2))
    assert isinstance(model, paddle.nn.Layer)
    t.start()
    values = {"0.weight": np.eye(2, dtype="float32"), "0.bias": np.ones(3, "float32"), "more": 1}
    with warnings.catch_warnings(action="ignore"):
        skipped = model.set_state_dict(values)
        model.set_dict({model[1]._mean.name: np.float32([3, 4])}, use_structured_name=False)
    model[1].bias.set_value(np.float32([5, 6]))
    return [skipped, {key: np.array(own.get_value()) for key, own in model.state_dict().items()}]


@case("paddle.ParamAttr", "paddle.nn.ClipGradByGlobalNorm")
def parameter_settings(paddle, t):
    usual = paddle.ParamAttr()
    attrs = [
        usual,
        paddle.ParamAttr("slow", None, 0.5, paddle.regularizer.L2Decay(0.3)),
        paddle.ParamAttr(need_clip=False),
        paddle.ParamAttr(trainable=False),
    ]
    layers = [paddle.nn.Linear(2, 2, attr) for attr in attrs]
    loss = paddle.mean(paddle.nn.Sequential(*layers)(t.floats(3, 2)) ** 2) * 50
    paddle.optimizer.SGD(0.1, grad_clip=paddle.nn.ClipGradByGlobalNorm(0.5)).minimize(loss)
    t.start().run(feed=t.feed)
    facts = [usual.name, usual.initializer, usual.learning_rate, usual.trainable, usual.need_clip]
    facts += [(own.weight.need_clip, dict(own.weight.optimize_attr)) for own in layers]
    return [facts, [t.value(own.weight.name) for own in layers]]


@case("paddle.static.WeightNormParamAttr", seed_parameters=False)
def weight_norm(paddle, t):
    def attr(dim, *shape):
        first = paddle.nn.initializer.Assign(t.rng.uniform(-1, 1, shape).astype("float32"))
        return paddle.static.WeightNormParamAttr(dim, initializer=first)

    x, fc = t.floats(3, 4), paddle.static.nn.fc
    outputs = [fc(x, 2, weight_attr=attr(dim, 4, 2)) for dim in (None, 0)]
    outputs.append(paddle.nn.Linear(4, 3, attr(1, 4, 3))(x))
    paddle.optimizer.SGD(0.5).minimize(paddle.mean(outputs[0] ** 2))  # Paddle cannot with a `dim`.
    results = t.start().run(feed=t.feed, fetch_list=outputs)
    return [results, {name: t.value(name) for name in t.parameter_names()}]


@case("paddle.utils.unique_name.generate guard switch")
def unique_name(paddle, t):
    names = paddle.utils.unique_name
    made = [names.generate("a"), names.generate("a")]
    with names.guard("inner/"):
        made += [names.generate("a"), paddle.nn.Linear(1, 1).weight.name]
    previous = names.switch()
    made.append(names.generate("a"))
    names.switch(*previous)
    return [*made, names.generate("a")]


def first_values(paddle, t, pairs):
    made = [
        paddle.create_parameter(shape, "float32", None, None, False, first)
        for first, shape in pairs
    ]
    t.start()
    return [t.value(own.name) for own in made]


@case(
    "paddle.nn.initializer.Constant Assign Bilinear Dirac calculate_gain set_global_initializer",
    seed_parameters=False,
)
def fixed_initializers(paddle, t):
    first = paddle.nn.initializer
    first.set_global_initializer(first.Constant(2), first.Constant(3))
    try:
        paddle.nn.Conv1D(1, 1, 1)
        paddle.nn.Linear(1, 1, first.Constant(4))
        paddle.static.nn.fc(t.floats(1, 1), 1)
    finally:
        first.set_global_initializer(None)
    pairs = [
        (first.Constant(1.5), [2]),
        (first.Assign([[1, 2], [3, 4]]), [2, 2]),
        (first.Assign(np.linspace(0, 1, 3)), [3]),
        (first.Bilinear(), [2, 1, 4, 4]),
        (first.Bilinear(), [1, 1, 5, 5]),
        (first.Dirac(), [3, 2, 3]),
        (first.Dirac(2), [6, 4, 2, 3]),
    ]
    first_values(paddle, t, pairs)
    gains = [first.calculate_gain(own) for own in ("tanh", "relu", "selu", "conv2d", "leaky_relu")]
    values = [t.value(name).astype("float32") for name in t.parameter_names()]
    return [values, gains, first.calculate_gain("leaky_relu", 0.5)]


@case(
    "paddle.nn.initializer.Uniform Normal TruncatedNormal XavierNormal XavierUniform KaimingNormal",
    "KaimingUniform Orthogonal",
    random=True,
    seed_parameters=False,
)
def random_initializers(paddle, t):
    first, matrix, filters = paddle.nn.initializer, [50, 200], [40, 10, 5, 5]
    layers = [
        paddle.nn.Conv2D(40, 40, 5, groups=4),
        paddle.nn.Conv2DTranspose(10, 40, 5),
        paddle.nn.Embedding(50, 200),
    ]
    weights = [own.weight for own in layers] + [paddle.nn.GRUCell(80, 40).weight_ih]
    pairs = [
        (first.Uniform(-1, 3), matrix),
        (first.Normal(1, 2), matrix),
        (first.TruncatedNormal(1, 2), [200, 200]),
        (first.XavierNormal(), filters),
        (first.XavierNormal(fan_in=2, fan_out=6), matrix),
        (first.XavierUniform(fan_out=1000), matrix),
        (first.KaimingNormal(), filters),
        (first.KaimingNormal(negative_slope=2, nonlinearity="leaky_relu"), matrix),
        (first.KaimingUniform(fan_in=3, nonlinearity="tanh"), matrix),
        (first.Orthogonal(3), matrix),
    ]
    return first_values(paddle, t, pairs) + [t.value(own.name) for own in weights]
