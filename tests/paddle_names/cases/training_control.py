"""Branches, loops, and ops that a script defines."""

import numpy as np
from case_registry import case


@case("paddle.static.nn.cond case switch_case")
def branches(paddle, t):
    nn = paddle.static.nn
    x, y = t.floats(3, 4), t.floats(3, 4)
    yes, no = (paddle.sum(x) < limit for limit in (100, -100))
    functions = [lambda: x * y, lambda: x - 2 * y, lambda: paddle.tanh(y)]
    index = paddle.full([1], 1, "int32")
    return [
        nn.cond(no, lambda: (x * 2, {"a": y + x}), lambda: (x * x, {"a": y * x})),
        nn.cond(yes, lambda: None),
        nn.case([(no, functions[0]), (yes, functions[1])], functions[2]),
        nn.case([(no, functions[0]), (no, functions[1])]),
        nn.switch_case(index, functions),
        nn.switch_case(index, {4: functions[0], 0: functions[1]}),
        nn.switch_case(index, [(0, functions[0])], default=functions[2]),
    ]


@case("paddle.static.nn.while_loop")
def loops(paddle, t):
    loop = paddle.static.nn.while_loop
    x, y = t.floats(3, 4, low=0.1), t.floats(3, 4)
    zero = paddle.full([1], 0, "int64")
    grown = loop(lambda i, a: paddle.sum(a) < 50, lambda i, a: (i + 1, a * 1.5), [zero, x * 1])
    start = [paddle.full([1], 0, "int64"), {"a": x * 1, "b": y * 1}]
    nested = loop(
        lambda i, both: i < 5,
        lambda i, both: [i + 1, {"a": both["a"] * 0.5, "b": both["b"] + both["a"]}],
        start,
    )
    never = loop(lambda a: paddle.sum(a) < -100, lambda a: a + 1, [x * 1])
    return [grown, nested, never]


@case("paddle.static.nn.static_pylayer")
def own_gradient(paddle, t):
    x, y = t.floats(3, 4), t.floats(3, 4)
    layer = paddle.static.nn.static_pylayer
    one = layer(paddle.exp, [x], lambda dy: 2 * paddle.tanh(dy))
    two = layer(lambda a, b: (a * b, a - b), [x, y], lambda da, db: (da + db, 3 * db))
    return [one, *two]


@case("paddle.static.py_func", "paddle.static.nn.py_func")
def python_functions(paddle, t):
    def variable(name):
        block = paddle.static.default_main_program().current_block()
        return block.create_var(name=name, dtype="float32", shape=[-1, 4])

    def tanh_gradient(y, dy):
        return np.array(dy) * (1 - np.square(np.array(y)))

    def product_gradient(a, b, _, dy):
        return np.array(dy) * np.array(b), np.array(dy) * np.array(a)

    x, y = t.floats(3, 4), t.floats(3, 4)
    first = paddle.static.py_func(lambda a: np.tanh(a), x, variable("first"), tanh_gradient, x)
    second = variable("second")
    paddle.static.nn.py_func(
        lambda a, b: np.array(a) * np.array(b), [first, y], second, product_gradient
    )
    return second


@case("paddle.static.Print")
def printing_changes_nothing(paddle, t):
    return paddle.static.Print(paddle.tanh(t.floats(3, 4)), message="hidden", summarize=2) * 2
