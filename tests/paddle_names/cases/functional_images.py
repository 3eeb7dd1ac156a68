"""The convolutions, pools and resampling of nn.functional."""

from case_registry import case

ALL = (0, 2, 3)  # The batch, the height and the width are open.


def fixed(t, *shape):
    return t.floats(*shape, open=())


@case("paddle.nn.functional.conv1d conv2d conv3d")
def convolutions(paddle, t):
    f = paddle.nn.functional
    x, w, b = t.floats(2, 4, 6, 5), fixed(t, 2, 4, 3, 2), fixed(t, 2)
    return [
        f.conv2d(x, w, b, stride=[2, 1], padding=[1, 2], dilation=[1, 2]),
        f.conv2d(x, fixed(t, 4, 2, 3, 2), padding=[0, 1, 2, 0], groups=2),
        f.conv2d(x, w, stride=2, padding="SAME"),
        f.conv2d(t.floats(2, 4, 6, 5, open=ALL), w, b, stride=2, padding="same"),
        f.conv2d(
            t.floats(2, 4, 3, 4), w, b, padding=[[0, 0], [1, 0], [0, 2], [0, 0]], data_format="NHWC"
        ),
        f.conv1d(t.floats(2, 3, 7, open=(0, 2)), fixed(t, 2, 3, 3), b, stride=2, padding=[1, 2]),
        f.conv1d(
            t.floats(2, 7, 3), fixed(t, 2, 3, 2), b, padding="VALID", dilation=2, data_format="NLC"
        ),
        f.conv3d(t.floats(2, 2, 3, 4, 3), fixed(t, 2, 2, 2, 3, 2), b, stride=[1, 2, 1], padding=1),
    ]


@case("paddle.nn.functional.conv1d_transpose conv2d_transpose conv3d_transpose")
def transposed_convolutions(paddle, t):
    f = paddle.nn.functional
    x, w, b = t.floats(2, 4, 3, 2), fixed(t, 4, 2, 3, 2), fixed(t, 2)
    return [
        f.conv2d_transpose(t.floats(2, 4, 3, 2, open=ALL), w, b, 2, [1, 0], output_padding=[1, 0]),
        f.conv2d_transpose(x, w, stride=3, padding=[0, 1, 1, 0], groups=2, output_size=[10, 5]),
        f.conv2d_transpose(x, w, stride=2, padding="SAME"),
        f.conv2d_transpose(t.floats(2, 2, 3, 4), w, b, dilation=2, data_format="NHWC"),
        f.conv1d_transpose(t.floats(2, 3, 4), fixed(t, 3, 2, 3), b, stride=2, padding=1),
        f.conv3d_transpose(
            t.floats(2, 2, 2, 3, 2), fixed(t, 2, 2, 2, 2, 3), b, [2, 1, 2], [0, 0, 1]
        ),
    ]


@case("paddle.nn.functional.avg_pool1d avg_pool2d avg_pool3d max_pool1d max_pool2d max_pool3d")
def pools(paddle, t):
    f = paddle.nn.functional
    line, x, volume = t.floats(2, 2, 7), t.floats(2, 2, 6, 5), t.floats(2, 1, 4, 5, 4)
    return [
        *[f.avg_pool1d(line, 3, 2, 1, exclusive=False), f.max_pool1d(line, 2, ceil_mode=True)],
        *[f.avg_pool2d(x, 3, 2, 1, ceil_mode=True), f.avg_pool2d(x, 2, divisor_override=3)],
        *[f.avg_pool2d(x, 3, 2, "SAME"), f.avg_pool2d(x, 3, 2, [1, 2, 0, 1], exclusive=False)],
        *[f.max_pool2d(x, [3, 2], 2, [0, 1, 1, 0]), f.max_pool2d(x, 2, data_format="NHWC")],
        f.max_pool2d(t.floats(2, 2, 6, 5, open=ALL), 3, 2, "SAME"),
        *[f.avg_pool3d(volume, [2, 3, 2], 2, [0, 1, 0]), f.max_pool3d(volume, 2)],
    ]


@case("paddle.nn.functional.max_unpool1d max_unpool2d max_unpool3d")
def masks_and_unpooling(paddle, t):
    f = paddle.nn.functional
    line = f.max_pool1d(t.floats(2, 2, 7), 2, return_mask=True)
    image = f.max_pool2d(f.relu(t.floats(2, 2, 6, 5)), 3, 2, 1, return_mask=True)
    volume = f.max_pool3d(t.floats(2, 1, 4, 2, 4), 2, return_mask=True)
    return [
        *[*line, *image, *volume],
        f.max_unpool1d(*line, 2),
        f.max_unpool2d(*image, 3, 2, 1, output_size=[6, 5]),
        f.max_unpool3d(*volume, 2),
    ]


@case(
    "paddle.nn.functional.adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d "
    "adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d"
)
def adaptive_pools(paddle, t):
    f = paddle.nn.functional
    line, x, volume = t.floats(2, 2, 7), t.floats(2, 2, 6, 5), t.floats(2, 1, 4, 5, 3)
    free = t.floats(2, 2, 7, 5, open=ALL)
    return [
        *[f.adaptive_avg_pool1d(line, 3), *f.adaptive_max_pool1d(line, 4, return_mask=True)],
        *[f.adaptive_avg_pool2d(x, [4, 7]), f.adaptive_avg_pool2d(x, [3, None])],
        *[f.adaptive_avg_pool2d(x, [1, 4], "NHWC"), f.adaptive_max_pool2d(x, 1)],
        *[f.adaptive_avg_pool2d(free, 3), f.adaptive_avg_pool2d(free, 1)],
        *f.adaptive_max_pool2d(free, [3, 2], return_mask=True),
        *[f.adaptive_avg_pool3d(volume, 2), f.adaptive_max_pool3d(volume, [2, 3, 2])],
    ]


@case("paddle.nn.functional.interpolate upsample")
def interpolation(paddle, t):
    f = paddle.nn.functional
    x = t.floats(2, 2, 4, 5)
    return [
        *[f.interpolate(x, [7, 3]), f.upsample(x, scale_factor=[2, 3]), f.upsample(x, None, 1.7)],
        f.interpolate(x, [6, 3], mode="bilinear"),
        f.interpolate(x, [1, 8], mode="bilinear", align_mode=1),
        f.interpolate(x, scale_factor=1.5, mode="bilinear", align_corners=True),
        f.interpolate(x, scale_factor=[1.6, 0.7], mode="bilinear", data_format="NHWC"),
        f.interpolate(x, [7, 4], mode="bicubic"),
        f.interpolate(x, scale_factor=2, mode="bicubic", align_corners=True),
        f.interpolate(x, [3, 2], mode="area"),
        f.interpolate(t.floats(2, 2, 4), [9], mode="linear", data_format="NCW"),
        f.interpolate(t.floats(2, 1, 2, 3, 2), [3, 4, 5], mode="trilinear", data_format="NCDHW"),
    ]


@case("paddle.nn.functional.interpolate pad")
def open_sizes_as_in_a_unet(paddle, t):
    f = paddle.nn.functional
    x = t.floats(2, 2, 7, 6, open=ALL)
    small = f.max_pool2d(x, 2)
    large = f.interpolate(small, scale_factor=2, mode="bilinear")
    rows = paddle.shape(x)[2:3] - paddle.shape(large)[2:3]
    return [
        f.interpolate(small, scale_factor=2),
        f.interpolate(x, scale_factor=0.5, mode="bilinear"),
        f.interpolate(small, paddle.shape(x)[2:], mode="bilinear", align_corners=True),
        f.interpolate(small, [paddle.shape(x)[2], 5]),
        f.pad(large, paddle.concat([rows * 0, rows * 2, rows // 2, rows - rows // 2]), value=0.5),
    ]


@case("paddle.nn.functional.pad zeropad2d")
def paddings(paddle, t):
    f = paddle.nn.functional
    x = t.floats(2, 2, 3, 4, open=ALL)
    return [
        *[
            f.pad(x, [1, 3, 2, 0], mode, 1.5)
            for mode in ("constant", "reflect", "replicate", "circular")
        ],
        *[f.pad(x, [0, 0, 1, 0, 0, 2, 1, 1], value=2), f.zeropad2d(x, [1, 0, 0, 2], "NHWC")],
        f.pad(t.floats(2, 4, 3), [2, 1], "reflect", data_format="NLC"),
        f.pad(t.floats(2, 1, 2, 2, 3), [1, 0, 0, 1, 2, 1], "replicate", data_format="NCDHW"),
    ]


@case("paddle.nn.functional.grid_sample affine_grid")
def grids(paddle, t):
    f = paddle.nn.functional
    x, grid = t.floats(2, 2, 4, 5), t.floats(2, 3, 4, 2, low=-1.8, high=1.8)
    theta = t.floats(2, 2, 3)
    return [
        f.grid_sample(x, grid),
        f.grid_sample(x, grid, padding_mode="border", align_corners=False),
        *[f.grid_sample(x, grid, "bilinear", "reflection", corners) for corners in (False, True)],
        f.grid_sample(x, grid, "nearest", align_corners=False),
        f.grid_sample(t.floats(2, 1, 3, 2, 4), t.floats(2, 2, 1, 3, 3, low=-1.2, high=1.2)),
        *[f.affine_grid(theta, [2, 1, 3, 4], corners) for corners in (False, True)],
        f.affine_grid(t.floats(2, 3, 4), [2, 1, 2, 3, 2]),
    ]


@case(
    "paddle.nn.functional.unfold fold pixel_shuffle pixel_unshuffle channel_shuffle temporal_shift"
)
def rearrangements(paddle, t):
    f = paddle.nn.functional
    x = t.floats(4, 8, 2, 4)
    return [
        f.unfold(t.floats(4, 2, 5, 4), [3, 2], [2, 1], [1, 0, 1, 0], [1, 2]),
        f.unfold(t.floats(4, 1, 3, 4, open=ALL), 2, paddings=[1, 0]),
        f.fold(t.floats(4, 12, 9), [5, 4], [3, 2], [2, 1], [1, 0]),
        *[f.pixel_shuffle(x, 2, layout) for layout in ("NCHW", "NHWC")],
        *[f.pixel_unshuffle(x, 2, layout) for layout in ("NCHW", "NHWC")],
        *[f.channel_shuffle(x, 2, layout) for layout in ("NCHW", "NHWC")],
        *[f.temporal_shift(x, 2), f.temporal_shift(x, 4, 0.3, data_format="NHWC")],
    ]
