"""One case of each kind, to copy from."""

from case_registry import case


@case("paddle.nn.functional.relu sigmoid", "paddle.argmax")
def ops(paddle, t):
    x = t.floats(3, 4)
    functional = paddle.nn.functional
    return [functional.relu(x), functional.sigmoid(x * t.floats(3, 1)), paddle.argmax(x, axis=1)]


@case("paddle.static.nn.fc batch_norm")
def layers_with_parameters(paddle, t):
    hidden = paddle.static.nn.fc(t.floats(3, 4), 5, name="z")
    hidden = paddle.static.nn.batch_norm(paddle.reshape(hidden, [-1, 5, 1, 1]), is_test=True)
    return paddle.static.nn.fc(hidden, 2, name="a")


@case("paddle.batch")
def plain_values(paddle, t):
    return [list(paddle.batch(lambda: range(5), 2, drop_last)()) for drop_last in (False, True)]


@case("paddle.nn.functional.dropout", random=True)
def random_values(paddle, t):
    return paddle.nn.functional.dropout(t.floats(50, 80, low=1, high=2), 0.3)


WITH_NAN = [[1.0, float("nan"), 3.0], [2.0, 0.0, 1.0]]


@case(
    "paddle.argmax",
    deviation="On the CPU, `argmax` and `argmin` pass over a NaN",
    torch=lambda torch, t: torch.argmax(t.input(WITH_NAN), 1),
)
def listed_deviation(paddle, t):
    return paddle.argmax(t.input(WITH_NAN), axis=1)
