"""Convolutions that make their own parameters.

The compiler picks the library, whatever `use_cudnn` says.
"""

import math
from collections.abc import Callable

from fleet._core import Variable, images, initializers, networks
from fleet._param_attr import Attr
from fleet.nn import functional
from fleet.nn.functional._forms import Layout, Name, Padding, Sides, margins, per_side, rank
from fleet.static.nn._owner import Owner
from fleet.tensor._arguments import refuse


def _group_count(owner: Owner, layout: Layout, filters: int, groups: int | None) -> int:
    count = 1 if groups is None else groups
    if not isinstance(layout.channels, int):
        refuse(owner.kind, "the number of channels must be fixed")
    if count < 1 or layout.channels % count or filters % count:
        why = f"{count} groups do not divide {layout.channels} channels and {filters} filters"
        refuse(owner.kind, why)
    return count


def _filter(
    owner: Owner, layout: Layout, attr: Attr, filters: int, size: Sides, groups: int
) -> Variable:
    window = per_side(owner.kind, "filter_size", size, len(layout.sides))
    # Paddle's fan-in counts the channels of all groups.
    first = initializers.Normal(0, math.sqrt(2 / max(math.prod(window) * layout.channels, 1)))
    return owner.weight(attr, [filters, layout.channels // groups, *window], first)


def _spanning_window(
    owner: Owner,
    layout: Layout,
    output_size: Sides | None,
    padding: Padding,
    stride: Sides,
    dilation: Sides,
) -> list[int]:
    """The window with which a transposed convolution gives `output_size`."""
    if output_size is None or not all(isinstance(side, int) for side in layout.sides):
        refuse(
            owner.kind, "it needs a filter_size, or else an output_size and an input of fixed size"
        )
    count = len(layout.sides)
    sides = per_side(owner.kind, "output_size", output_size, count)
    strides = per_side(owner.kind, "stride", stride, count)
    gaps = per_side(owner.kind, "dilation", dilation, count)
    pads = margins(owner.kind, padding, layout, [1] * count, strides)
    return [
        (sides[i] + pads[2 * i] + pads[2 * i + 1] - (side - 1) * strides[i] - 1) // gaps[i] + 1
        for i, side in enumerate(layout.sides)
    ]


def _convolution(
    count: int, layer: Callable[..., Variable], layout_name: str
) -> Callable[..., Variable]:
    def conv(
        input: Variable,
        num_filters: int,
        filter_size: Sides,
        stride: Sides = 1,
        padding: Padding = 0,
        dilation: Sides = 1,
        groups: int | None = None,
        param_attr: Attr = None,
        bias_attr: Attr = None,
        use_cudnn: bool = True,
        act: Name = None,
        name: Name = None,
        data_format: str = layout_name,
    ) -> Variable:
        owner = Owner(layer.__name__, name)
        layout = Layout(owner.kind, input, data_format, count)
        groups = _group_count(owner, layout, num_filters, groups)
        weight = _filter(owner, layout, param_attr, num_filters, filter_size, groups)
        bias = owner.bias(bias_attr, [num_filters])
        y = layer(input, weight, bias, stride, padding, dilation, groups, data_format)
        return owner.result(y, act)

    conv.__name__ = conv.__qualname__ = layer.__name__
    return conv


def _transposed(
    count: int, layer: Callable[..., Variable], layout_name: str
) -> Callable[..., Variable]:
    def conv(
        input: Variable,
        num_filters: int,
        output_size: Sides | None = None,
        filter_size: Sides | None = None,
        padding: Padding = 0,
        stride: Sides = 1,
        dilation: Sides = 1,
        groups: int | None = None,
        param_attr: Attr = None,
        bias_attr: Attr = None,
        use_cudnn: bool = True,
        act: Name = None,
        name: Name = None,
        data_format: str = layout_name,
    ) -> Variable:
        owner = Owner(layer.__name__, name)
        layout = Layout(owner.kind, input, data_format, count)
        groups = _group_count(owner, layout, num_filters, groups)
        if filter_size is None:
            filter_size = _spanning_window(owner, layout, output_size, padding, stride, dilation)
        window = per_side(owner.kind, "filter_size", filter_size, count)
        weight = owner.weight(param_attr, [layout.channels, num_filters // groups, *window])
        bias = owner.bias(bias_attr, [num_filters])
        y = layer(
            input,
            weight,
            bias,
            stride,
            padding,
            dilation=dilation,
            groups=groups,
            output_size=output_size,
            data_format=data_format,
        )
        return owner.result(y, act)

    conv.__name__ = conv.__qualname__ = layer.__name__
    return conv


conv2d = _convolution(2, functional.conv2d, "NCHW")
conv3d = _convolution(3, functional.conv3d, "NCDHW")
conv2d_transpose = _transposed(2, functional.conv2d_transpose, "NCHW")
conv3d_transpose = _transposed(3, functional.conv3d_transpose, "NCDHW")


def deform_conv2d(
    x: Variable,
    offset: Variable,
    mask: Variable | None,
    num_filters: int,
    filter_size: Sides,
    stride: Sides = 1,
    padding: Padding = 0,
    dilation: Sides = 1,
    groups: int | None = 1,
    deformable_groups: int = 1,
    im2col_step: int = 1,
    weight_attr: Attr = None,
    bias_attr: Attr = None,
    name: Name = None,
) -> Variable:
    """The result does not depend on `im2col_step`."""
    owner = Owner("deformable_conv", name)
    layout = Layout("deform_conv2d", x, "NCHW", 2)
    groups = _group_count(owner, layout, num_filters, groups)
    window = per_side("deform_conv2d", "filter_size", filter_size, 2)
    rank("deform_conv2d", offset, sides=2)
    if offset.shape[1] != (wanted := deformable_groups * 2 * math.prod(window)):
        refuse("deform_conv2d", f"the offsets need {wanted} channels, not {offset.shape[1]}")
    strides = per_side("deform_conv2d", "stride", stride, 2)
    pads = margins("deform_conv2d", padding, layout, window, strides)
    gaps = per_side("deform_conv2d", "dilation", dilation, 2)
    weight = _filter(owner, layout, weight_attr, num_filters, window, groups)
    bias = owner.bias(bias_attr, [num_filters])
    return images.deform_conv2d(
        x, offset, mask, weight, bias, strides, pads, gaps, groups, owner.name
    )


def row_conv(
    input: Variable, future_context_size: int, param_attr: Attr = None, act: Name = None
) -> Variable:
    """`input` is [batch, length, features]."""
    rank("row_conv", input, sides=1)
    owner = Owner("row_conv", None)
    weight = owner.weight(param_attr, [future_context_size + 1, input.shape[-1]])
    return owner.result(networks.row_conv(input, weight), act)
