"""The layers of static.nn that make their own parameters."""

from case_registry import case


@case("paddle.static.nn.fc embedding prelu bilinear_tensor_product row_conv")
def products(paddle, t):
    nn = paddle.static.nn
    x, image = t.floats(3, 4), t.floats(3, 2, 2, 3)
    outputs = [
        nn.fc(image, 3, 2, bias_attr=False, activation="relu6"),
        nn.fc([x, t.floats(3, 2)], 2, activation="softmax", name="joined"),
        nn.fc([x, image], 2, weight_attr=[paddle.ParamAttr(own) for own in "ab"], name="listed"),
        nn.embedding(t.ints(3, 1, high=6), [6, 2], padding_idx=-1),
        *[nn.prelu(image, mode) for mode in ("all", "channel", "element")],
        nn.prelu(image, "channel", data_format="NHWC"),
        nn.bilinear_tensor_product(x, t.floats(3, 2), 3, act="tanh"),
        nn.row_conv(t.floats(3, 5, 3), 2, act="sigmoid"),
    ]
    return [outputs, t.parameter_names()]


@case("paddle.static.nn.conv2d conv3d conv2d_transpose conv3d_transpose deform_conv2d")
def convolutions(paddle, t):
    nn = paddle.static.nn
    x, volume = t.floats(2, 4, 4, 3), t.floats(2, 2, 2, 3, 2)
    offsets = t.floats(2, 16, 2, 2, low=-1.5, high=1.5)
    outputs = [
        nn.conv2d(x, 2, [3, 2], 2, "SAME", groups=2, act="leaky_relu"),
        nn.conv2d(x, 2, 2, bias_attr=False, name="last", data_format="NHWC"),
        nn.conv3d(volume, 2, 2, padding=[0, 1, 0]),
        nn.conv2d_transpose(x, 2, [9, 7], stride=2, act="tanh"),
        nn.conv2d_transpose(x, 2, None, 2, 1, 2, groups=2),
        nn.conv3d_transpose(volume, 1, filter_size=2, stride=[2, 1, 1]),
        nn.deform_conv2d(
            x, offsets, t.floats(2, 8, 2, 2), 2, 2, [2, 1], groups=2, deformable_groups=2
        ),
        nn.deform_conv2d(x, t.floats(2, 8, 4, 3), None, 2, 2, padding=1, dilation=2),
    ]
    return [outputs, t.parameter_names()]


@case("paddle.static.nn.batch_norm layer_norm group_norm instance_norm")
def norms(paddle, t):
    nn, attr = paddle.static.nn, paddle.ParamAttr
    x = t.floats(3, 4, 2, 4)
    outputs = [
        *[nn.batch_norm(x, "relu", data_layout="NHWC"), nn.batch_norm(x, use_global_stats=True)],
        *[nn.layer_norm(x, begin_norm_axis=2), nn.layer_norm(x, False, act="tanh")],
        *[
            nn.group_norm(x, 2, param_attr=attr()),
            nn.group_norm(x, 2, 0.1, attr(), attr(), data_layout="NHWC"),
        ],
        *[nn.instance_norm(x), nn.instance_norm(x, 0.1, attr(), attr())],
    ]
    return [outputs, t.parameter_names()]


@case(
    "paddle.static.nn.group_norm",
    deviation="On the CPU, `group_norm` without a scale has a wrong gradient",
    torch=lambda torch, t: torch.nn.functional.group_norm(t.floats(3, 4, 2, 4), 2),
)
def group_norm_without_parameters(paddle, t):
    return paddle.static.nn.group_norm(t.floats(3, 4, 2, 4), 2)


@case("paddle.static.nn.data_norm", gradients=False, seed_parameters=False)
def data_norm(paddle, t):
    first = {"batch_size": 4, "batch_sum": 2, "batch_square": 9, "scale_w": 2, "bias": 0.5}
    x = t.floats(5, 3)
    outputs = [
        paddle.static.nn.data_norm(x, "tanh", param_attr=first),
        paddle.static.nn.data_norm(x, param_attr=first, name="own", enable_scale_and_shift=True),
    ]
    # As gradients of the sums, Paddle gives the batch's statistics, so those are left out.
    parameters = paddle.static.default_main_program().all_parameters()
    affine = sorted((p for p in parameters if "batch_" not in p.name), key=lambda p: p.name)
    loss = paddle.sum(paddle.cos(outputs[0] + 0.5)) + paddle.sum(paddle.sin(outputs[1]))
    return [outputs, paddle.static.gradients([loss], [x, *affine]), t.parameter_names()]


@case("paddle.static.nn.spectral_norm", gradients=False)
def spectral_norm(paddle, t):
    weight = t.floats(3, 2, 2, open=())
    outputs = [paddle.static.nn.spectral_norm(weight, dim, 1 + dim) for dim in (0, 1)]
    return [outputs, t.parameter_names()]


def by_singular_value(torch, t):
    weight = t.floats(3, 4, open=())
    return weight / torch.linalg.matrix_norm(weight, 2)


@case(
    "paddle.static.nn.spectral_norm",
    deviation="The gradient of `spectral_norm` is not that of its value",
    torch=by_singular_value,
)
def spectral_norm_gradient(paddle, t):
    return paddle.static.nn.spectral_norm(t.floats(3, 4, open=()), power_iters=30)


@case("paddle.static.nn.nce", seed_parameters=False)
def nce_with_certain_noise(paddle, t):
    """Nearly all the noise is the last class. Paddle keeps the noise in parameters."""
    x, label, weights = t.floats(3, 4), t.ints(3, 2, high=4), t.floats(3, 1, low=0.5, grad=False)
    noise = [2**-20] * 3 + [1 - 3 * 2**-20]
    options = {"num_neg_samples": 3, "sampler": "custom_dist", "custom_dist": noise}
    attrs = [paddle.nn.initializer.Assign(t.rng.randn(4, size).astype("f")) for size in (4, 1)]
    return paddle.static.nn.nce(x, label, 4, weights, *attrs, **options)


@case("paddle.static.nn.nce", random=True)
def nce_with_random_noise(paddle, t):
    x, label = t.floats(3000, 2, low=-3, high=3), t.ints(3000, 1, high=20)
    return [paddle.static.nn.nce(x, label, 20, num_neg_samples=3)]
