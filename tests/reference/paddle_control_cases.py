"""Models for record_paddle.py with loops and branches, built by hand or traced from Python."""

import paddle
from paddle import nn, static
from paddle_cases import Maker, Var, case


def count(value: int) -> Var:
    return paddle.full([1], value, "int64")


@case
def loops(m: Maker) -> list[Var]:
    x, steps, weight = m.x(2), m.x(4, 2), m.w(2, 2)

    def recur(i: Var, state: Var) -> list[Var]:
        state = paddle.tanh(state @ weight + steps[:, i].reshape([-1, 2]))
        return [paddle.increment(i), state]

    def grow(rounds: Var, y: Var) -> list[Var]:
        inner = static.nn.while_loop(
            lambda j, _: j < rounds, lambda j, z: [j + 1, z * 1.1], [count(0), y]
        )
        return [rounds + 1, static.nn.cond(rounds % 2 == 0, lambda: inner[1] + 1, lambda: y * 2)]

    limit = count(4)
    return [
        *static.nn.while_loop(lambda i, _: i < limit, recur, [count(0), x * 1]),
        *static.nn.while_loop(lambda _, y: y.sum() < 60, grow, [count(0), x.abs()]),
        static.nn.while_loop(lambda y: y.min() > 9, lambda y: [y - 1], [x * 1])[0],
    ]


@case
def arrays(m: Maker) -> list[Var]:
    x, first = m.x(2), count(0)
    arrays = paddle.tensor
    rows = arrays.array_write(x, first)

    def step(i: Var, rows: Var) -> list[Var]:
        last = arrays.array_read(rows, i)
        i = i + 1
        arrays.array_write(paddle.sin(last) + x, i, rows)
        return [i, rows]

    _, rows = static.nn.while_loop(lambda i, _: i < count(3), step, [count(0), rows])
    return [
        arrays.array_read(rows, count(2)),
        arrays.array_length(rows),
        arrays.manipulation.tensor_array_to_tensor(rows, 1)[0],
    ]


class Recurrent(nn.Layer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.Linear(2, 2)

    def forward(self, x: Var) -> list[Var]:
        state = paddle.zeros([paddle.shape(x)[0], 2])
        kept, states = paddle.zeros_like(x), []
        for t in range(paddle.shape(x)[1]):
            state = paddle.tanh(self.cell(state) + x[:, t])
            if t % 2 == 0:
                state = state * 0.5
            kept[:, t] = state
            states.append(state)
        return [state, kept, paddle.stack(states, 1), paddle.concat(states, 1), states[-1]]


class Search(nn.Layer):  # type: ignore[misc]
    def forward(self, x: Var) -> list[Var]:
        y, rounds = x.abs(), 0
        while y.max() < 100:
            rounds += 1
            if y.sum() > 40:
                break
            if rounds == 2:
                continue
            y = y * 1.5
        total = paddle.zeros([2])
        for row in x:
            total += row
        if x.mean() > 0:
            y = -y
        return [y, total, rounds]


class Decoder(nn.Layer):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.words, self.cell, self.head = nn.Embedding(5, 3), nn.GRUCell(3, 2), nn.Linear(2, 5)
        self.drop, self.norm = nn.Dropout(0.5), nn.BatchNorm1D(2)

    def forward(self, state: Var) -> list[Var]:
        word = paddle.zeros([paddle.shape(state)[0]], "int64")
        words, i = [], paddle.zeros([], "int64")
        while i < 4:
            _, state = self.cell(self.drop(self.words(word)), state)
            word = self.head(self.norm(state)).argmax(1)
            words.append(word)
            i += 1
        return [paddle.stack(words, 1), state]


@case
def traced_recurrence(m: Maker) -> type[nn.Layer]:
    m.feed(m.random.normal(size=(3, 5, 2)).astype("float32"), open_sizes=(1,))
    return Recurrent


@case
def traced_search(m: Maker) -> type[nn.Layer]:
    m.x(2)
    return Search


@case
def traced_decoder(m: Maker) -> type[nn.Layer]:
    m.x(2)
    return Decoder


class Windows(nn.Layer):  # type: ignore[misc]
    """Its loops change shapes, count by the data, and count downwards."""

    def forward(self, x: Var) -> list[Var]:
        grown = x[:, :1]
        for i in range(paddle.to_tensor(3)):
            grown = paddle.concat([grown, x[:, : i + 1].sum(1, keepdim=True)], 1)
        pairs, i = [], paddle.zeros([], "int64")
        while i <= 2:
            pairs.append(x[:, 2 * i : 2 * i + 2])
            i += 1
        y = x * 1
        for j in range((x[0] > 0).astype("int64").sum(), 0, -2):
            if j > 1:
                spare = y * paddle.cast(j, "float32")
                y = spare - 1
        return [grown, paddle.stack(pairs, 2), y]


@case
def traced_windows(m: Maker) -> type[nn.Layer]:
    m.x(6)
    return Windows


class Library(nn.Layer):  # type: ignore[misc]
    """Paddle's own loop over a cell, a sum that begins as a number, and writes by a vector."""

    def __init__(self) -> None:
        super().__init__()
        self.rnn = nn.RNN(nn.SimpleRNNCell(2, 2), is_reverse=True)

    def forward(self, x: Var) -> list[Var]:
        states, total = self.rnn(x, sequence_length=(x[:, :, 0] > 0).astype("int64").sum(1))[0], 0.0
        for row in states:
            total = total + row
        doubled, i = x * 1, paddle.zeros([1], "int32")
        doubled[:, 1] = 1.5
        while i < 2:
            doubled[:, i] = doubled[:, i] * 2
            i += 1
        return [states, total, doubled]


class Return(nn.Layer):  # type: ignore[misc]
    def forward(self, x: Var) -> Var:
        for i in range(paddle.shape(x)[0]):
            if x[i].sum() < 0:
                return x * paddle.cast(i + 2, "float32")
        return x


@case
def traced_library(m: Maker) -> type[nn.Layer]:
    m.feed(m.random.normal(size=(3, 4, 2)).astype("float32"), open_sizes=(1,))
    return Library


@case
def traced_return(m: Maker) -> type[nn.Layer]:
    m.x(2)
    return Return
