"""Optimizers, compared by the parameters after a few steps."""

from case_registry import case

STEPS = 4


def two_layers(paddle, t, name):
    hidden = paddle.tanh(paddle.static.nn.fc(t.floats(6, 4), 3, name=f"{name}_first"))
    return paddle.mean((paddle.static.nn.fc(hidden, 2, name=f"{name}_second") - 1) ** 2)


def named(paddle, prefix):
    program = paddle.static.default_main_program()
    return [each for each in program.all_parameters() if each.name.startswith(prefix)]


def trained(t):
    executor = t.start()
    for _ in range(STEPS):
        executor.run(feed=t.feed)
    return {name: t.value(name) for name in t.parameter_names()}


@case(
    "paddle.optimizer.Optimizer SGD Momentum Adam AdamW Adamax Adagrad Adadelta RMSProp Lamb",
    "paddle.nn.ClipGradByGlobalNorm ClipGradByNorm ClipGradByValue",
    "paddle.regularizer.L1Decay L2Decay",
)
def each_optimizer_in_one_program(paddle, t):
    kinds, nn = paddle.optimizer, paddle.nn
    optimizers = [
        kinds.SGD(0.1, None, paddle.regularizer.L1Decay(0.1), nn.ClipGradByValue(0.2)),
        kinds.Momentum(0.1, 0.8, None, True, paddle.regularizer.L2Decay(0.1)),
        kinds.Adam(0.05, 0.8, 0.9, 1e-3, None, 0.1, nn.ClipGradByGlobalNorm(0.3)),
        kinds.AdamW(0.05, weight_decay=0.5, apply_decay_param_fun=lambda name: ".w_" in name),
        kinds.Adamax(0.05, 0.8, 0.9, 1e-2, grad_clip=nn.ClipGradByNorm(0.3)),
        kinds.Adagrad(0.1, 1e-3, initial_accumulator_value=0.1),
        kinds.Adadelta(0.5, 1e-2, 0.8),
        kinds.RMSProp(0.02, 0.9, 1e-3, 0.5, True),
        kinds.Lamb(0.05, 0.1, exclude_from_weight_decay_fn=lambda each: ".b_" in each.name),
        kinds.Lamb(0.05, 0.0, always_adapt=True),
    ]
    for number, optimizer in enumerate(optimizers):
        optimizer.minimize(two_layers(paddle, t, f"model{number}"))
    return [trained(t), [isinstance(each, kinds.Optimizer) for each in optimizers]]


@case("paddle.optimizer.SGD Adam")
def chosen_parameters(paddle, t):
    loss, other = two_layers(paddle, t, "a"), two_layers(paddle, t, "b")
    optimizer = paddle.optimizer.Adam(0.05, parameters=named(paddle, "a_first"))
    _, pairs = optimizer.minimize(loss)
    _, rest = paddle.optimizer.SGD(0.1).minimize(other, no_grad_set={"b_second.w_0"})
    listed = [sorted([p.name, g.name, *g.shape] for p, g in each) for each in (pairs, rest)]
    (gradient,) = t.start().run(feed=t.feed, fetch_list=[pairs[0][1]])
    return [listed, optimizer.get_lr(), gradient, trained(t)]


@case("paddle.optimizer.Momentum")
def backward_then_apply_gradients(paddle, t):
    for name, change in (("kept", lambda g: g), ("changed", lambda g: paddle.tanh(5 * g))):
        optimizer = paddle.optimizer.Momentum(0.1, weight_decay=0.1)
        pairs = optimizer.backward(two_layers(paddle, t, name))
        optimizer.apply_gradients([(parameter, change(g)) for parameter, g in pairs])
    return trained(t)


@case("paddle.static.ExponentialMovingAverage")
def moving_average(paddle, t):
    apart = paddle.ParamAttr(do_model_average=False)
    loss = two_layers(paddle, t, "a") + paddle.mean(
        paddle.static.nn.fc(t.floats(6, 2), 1, 1, apart)
    )
    paddle.optimizer.SGD(0.3).minimize(loss)
    average = paddle.static.ExponentialMovingAverage(0.7)
    average.update()
    executor, seen = t.start(), []
    for _ in range(2):
        for _ in range(STEPS):
            executor.run(feed=t.feed)
        with average.apply(executor):
            seen.append([t.value(name) for name in t.parameter_names()])
        seen.append([t.value(name) for name in t.parameter_names()])
    return seen
