from typing import Any

from fleet import nn
from fleet._core import Variable
from fleet.vision.models._classifier import classify, refuse_pretrained

# Each stage's channels, its blocks, and the stride of its first block.
_STAGES = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)


def _rounded(channels: float) -> int:
    """The nearest multiple of 8 that loses at most a tenth."""
    nearest = max(int(channels + 4) // 8, 1) * 8
    return nearest + 8 if nearest < 0.9 * channels else nearest


def _normed(
    inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1
) -> list[nn.Layer]:
    convolution = nn.Conv2D(inputs, outputs, size, stride, size // 2, 1, groups, bias_attr=False)
    return [convolution, nn.BatchNorm2D(outputs)]


def _activated(*arguments: int) -> nn.Sequential:
    return nn.Sequential(*_normed(*arguments), nn.ReLU6())


class InvertedResidual(nn.Layer):
    def __init__(self, inp: int, oup: int, stride: int, expand_ratio: float) -> None:
        super().__init__()
        self.use_res_connect, inner = stride == 1 and inp == oup, round(inp * expand_ratio)
        widening = [] if expand_ratio == 1 else [_activated(inp, inner, 1)]
        depthwise = _activated(inner, inner, 3, stride, inner)
        self.conv = nn.Sequential(*widening, depthwise, *_normed(inner, oup, 1))

    def forward(self, x: Variable) -> Any:
        return x + self.conv(x) if self.use_res_connect else self.conv(x)


class MobileNetV2(nn.Layer):
    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool
        channels, self.last_channel = _rounded(32 * scale), _rounded(1280 * max(scale, 1))
        parts: list[nn.Layer] = [_activated(3, channels, 3, 2)]
        for stage, (width, count, first_stride) in enumerate(_STAGES):
            outputs = _rounded(width * scale)
            for stride in [first_stride] + [1] * (count - 1):
                parts.append(InvertedResidual(channels, outputs, stride, 6 if stage else 1))
                channels = outputs
        self.features = nn.Sequential(*parts, _activated(channels, self.last_channel, 1))
        self.pool2d_avg = nn.AdaptiveAvgPool2D(1) if with_pool else None
        self.classifier: nn.Layer | None = None
        if num_classes > 0:
            self.classifier = nn.Sequential(
                nn.Dropout(0.2), nn.Linear(self.last_channel, num_classes)
            )

    def forward(self, x: Variable) -> Variable:
        return classify(self.features(x), self.pool2d_avg, self.classifier)


def mobilenet_v2(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV2:
    refuse_pretrained(pretrained)
    return MobileNetV2(scale, **kwargs)
