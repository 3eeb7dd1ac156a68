"""Random tensors, types, devices and flags."""

import numpy as np
from case_registry import case


@case(
    "paddle.rand randn standard_normal uniform normal randint randint_like randperm",
    "paddle.bernoulli poisson multinomial",
    random=True,
)
def random_tensors(paddle, t):
    x = t.floats(60, 50, low=0.1, high=0.6)
    shape, weights = paddle.shape(x), paddle.tile(paddle.to_tensor([[1.0, 0, 3, 6]]), [3000, 1])
    return [
        [paddle.rand(shape), paddle.uniform([shape[0], 50], min=-3, max=2)],
        [paddle.randn([3000]), paddle.standard_normal(shape), paddle.normal(2, 3, [3000])],
        [
            paddle.normal(x, 0.1),
            paddle.randint(-2, 5, shape),
            paddle.randint(2**30, shape=[3000]) % 7,
        ],
        [paddle.randint_like(x, 3), paddle.diff(paddle.randperm(3000)), paddle.bernoulli(x)],
        [paddle.poisson(x * scale) for scale in (3, 40, 1000)],
        [paddle.multinomial(weights, 2)[:, 1], paddle.multinomial(weights[0], 3000, True)],
    ]


@case(
    "paddle.bool uint8 int32 int64 float16 bfloat16 float32 dtype finfo iinfo",
    "paddle.is_floating_point is_integer is_complex",
)
def types(paddle, t):
    x = t.floats(2, 3, low=0, high=9, grad=False)
    floats = [paddle.float16, paddle.bfloat16, paddle.float32]
    integers = [paddle.uint8, paddle.int32, paddle.int64]
    casts = [paddle.cast(x, dtype) for dtype in [*floats, *integers, paddle.bool]]
    fields = ["min", "max", "eps", "tiny", "smallest_normal", "resolution", "bits", "dtype"]
    return [
        casts,
        [[getattr(paddle.finfo(dtype), field) for field in fields] for dtype in floats],
        [[own.min, own.max, own.bits, own.dtype] for own in map(paddle.iinfo, integers)],
        [[paddle.is_floating_point(y), paddle.is_integer(y), paddle.is_complex(y)] for y in casts],
        [isinstance(x.dtype, paddle.dtype), x.dtype == paddle.float32, x.dtype == paddle.int64],
    ]


def refuses(function, *arguments):
    try:
        function(*arguments)
    except (TypeError, ValueError):
        return True
    return False


@case("paddle.get_default_dtype set_default_dtype broadcast_shape check_shape")
def defaults_and_shapes(paddle, t):
    before = paddle.get_default_dtype()
    paddle.set_default_dtype(np.float16)
    try:
        halves = [paddle.get_default_dtype(), paddle.ones([1]).dtype == paddle.float16]
    finally:
        paddle.set_default_dtype(before)
    shapes = [[2, paddle.full([1], 3, "int32")], 3, [1.5], paddle.ones([2])]
    return [
        [before, halves, refuses(paddle.set_default_dtype, "int32")],
        [paddle.broadcast_shape([2, 1, 3], [4, 1]), paddle.broadcast_shape([-1, 1], [1, 3])],
        refuses(paddle.broadcast_shape, [2], [3]),
        [refuses(paddle.check_shape, shape, "zeros") for shape in shapes],
    ]


@case(
    "paddle.get_flags set_flags CPUPlace enable_static in_dynamic_mode",
    "paddle.set_device get_device is_compiled_with_xpu is_compiled_with_custom_device",
)
def devices_and_flags(paddle, t):
    paddle.enable_static()
    flag = "FLAGS_check_nan_inf"
    paddle.set_flags({flag: True})
    changed = paddle.get_flags([flag])
    paddle.set_flags({flag: False})
    return [
        [changed, paddle.get_flags(flag), refuses(paddle.set_flags, {"FLAGS_none": 1})],
        [isinstance(paddle.set_device("cpu"), paddle.CPUPlace), paddle.get_device()],
        [refuses(paddle.set_device, "tpu"), paddle.in_dynamic_mode()],
        [paddle.is_compiled_with_xpu(), paddle.is_compiled_with_custom_device("npu")],
    ]


@case("paddle.seed")
def seeds(paddle, t):
    def draw(seed):
        with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
            with paddle.utils.unique_name.guard():
                paddle.seed(seed)
                numbers = paddle.rand([4])
            return t.start().run(fetch_list=[numbers])[0].tolist()

    first, second, again = draw(1), draw(2), draw(1)
    paddle.seed(0)
    return [first == second, first == again]
