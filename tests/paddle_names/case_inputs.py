"""The `t` of a case: inputs and parameters with the same values in every framework."""

import contextlib
import re
import zlib

import numpy as np


class Inputs:
    def __init__(self, case):
        self.case = case
        self.seed = zlib.crc32(case.name.encode())
        self.rng = np.random.RandomState(self.seed)  # Its streams never change.
        self.differentiated = []

    def floats(self, *shape, low=-1.0, high=1.0, dtype="float32", **options):
        return self.input(self.rng.uniform(low, high, shape).astype(dtype), **options)

    def ints(self, *shape, low=0, high=10, dtype="int64", **options):
        return self.input(self.rng.randint(low, high, shape).astype(dtype), **options)

    def bools(self, *shape, **options):
        return self.input(self.rng.randint(0, 2, shape).astype(bool), **options)

    def input(self, values, open=(0,), grad=True, like=None):
        array = np.asarray(values)
        array = array.astype("float32") if array.dtype == "float64" else array
        variable = self.declare(array, open, like)
        if grad and array.dtype.kind == "f":
            self.differentiate(variable)
            self.differentiated.append(variable)
        return variable

    def parameter_values(self, index, shape, starts_as_ones):
        """Scales and variances start as ones, and must stay positive."""
        values = np.random.RandomState([self.seed, index]).uniform(-0.5, 0.5, shape)
        return np.asarray(values + starts_as_ones, "float32")


class StaticInputs(Inputs):
    """For Paddle and for Fleet."""

    def __init__(self, case, paddle):
        super().__init__(case)
        self.paddle = paddle
        self.on_fleet = paddle.__name__ == "fleet"
        self.feed = {}

    def declare(self, array, open, like):
        name = f"input_{len(self.feed)}"
        shape = [None if axis in open else size for axis, size in enumerate(array.shape)]
        options = {"like": like} if self.on_fleet and like is not None else {}
        if self.on_fleet and 0 not in open:
            options["batched"] = False
        self.feed[name] = array
        return self.paddle.static.data(name, shape, array.dtype.name, **options)

    def differentiate(self, variable):
        variable.stop_gradient = False

    def parameter_names(self):
        """In order of creation. As in Paddle, the running statistics of a norm are among them."""
        program = self.paddle.static.default_main_program()
        names = [own.name for own in program.all_parameters()]
        if not self.on_fleet:
            return names
        declared = re.findall(r'fleet\.var [^@\n]*@"?([^\s"]+)', str(program))
        return [name for name in declared if name in names or re.search(r"\.[wb]_\d+$", name)]

    def value(self, name):
        return np.array(self.paddle.static.global_scope().find_var(name).get_tensor())

    def start(self, names=None):
        """Runs the startup program, seeds the parameters, and returns the executor."""
        static, place = self.paddle.static, self.paddle.CPUPlace()
        executor = static.Executor(self.paddle.CPUPlace(1) if self.on_fleet else place)
        executor.run(static.default_startup_program())
        if self.case.seed_parameters:
            for index, name in enumerate(self.parameter_names() if names is None else names):
                first = self.value(name)
                if first.dtype == "float32":
                    values = self.parameter_values(index, first.shape, np.all(first == 1))
                    static.global_scope().find_var(name).get_tensor().set(values, place)
        return executor

    @contextlib.contextmanager
    def eager_in_paddle(self):
        """For helpers, such as metrics, that Paddle computes with its dynamic mode."""
        if not self.on_fleet:
            self.paddle.disable_static()
        try:
            yield
        finally:
            self.paddle.enable_static()


class TorchInputs(Inputs):
    def __init__(self, case, torch):
        super().__init__(case)
        self.torch = torch
        self.parameters = []

    def declare(self, array, open, like):
        return self.torch.tensor(array)

    def differentiate(self, variable):
        variable.requires_grad_()

    def parameter(self, *shape, ones=False, grad=True):
        values = self.parameter_values(len(self.parameters), shape, ones)
        self.parameters.append(self.torch.tensor(values, requires_grad=grad))
        return self.parameters[-1]
