"""Gradients that a program computes for itself."""

from case_registry import case


@case("paddle.static.gradients", gradients=False)
def gradients_of_inputs(paddle, t):
    x, unused, seed = t.floats(3, 4), t.floats(3, 2), t.floats(3, 4, grad=False)
    for each in (x, unused):
        each.stop_gradient = False
    hidden = paddle.tanh(x)
    y = hidden * x
    weighted = paddle.static.gradients([y, paddle.exp(hidden)], [x, unused], [seed, None])
    other = t.floats(3, 4)
    other.stop_gradient = False
    inner = paddle.exp(other)
    stopped = paddle.static.gradients(inner * other, other, no_grad_set={inner.name})
    return [weighted, stopped]


@case("paddle.static.gradients")
def gradient_penalty(paddle, t):
    x = t.floats(3, 4)
    x.stop_gradient = False
    score = paddle.static.nn.fc(paddle.tanh(paddle.static.nn.fc(x, 5)), 1)
    (slope,) = paddle.static.gradients(score, x)
    return slope * slope


@case("paddle.static.append_backward", gradients=False)
def append_backward(paddle, t):
    shared = paddle.ParamAttr(name="shared")
    hidden = paddle.tanh(paddle.static.nn.fc(t.floats(3, 4), 4, weight_attr=shared, name="first"))
    loss = paddle.mean(paddle.static.nn.fc(hidden, 4, weight_attr=shared, name="second") ** 2)
    paddle.static.nn.fc(hidden, 2, name="unused")
    pairs = paddle.static.append_backward(loss, no_grad_set={"second.b_0"})
    return {parameter.name: [gradient.name, gradient] for parameter, gradient in pairs}
