from collections.abc import Callable
from typing import Any

from fleet import nn
from fleet._core import Variable
from fleet.vision.models._classifier import classify, refuse_pretrained

_STAGES = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}


class _Block(nn.Layer):
    """Convolutions `conv1`, `conv2`, ... with norms `bn1`, `bn2`, ..., and a shortcut."""

    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Callable[[int], nn.Layer] | None = None,
    ) -> None:
        super().__init__()
        steps = self._steps(
            planes,
            planes * base_width // 64 * groups,
            {"stride": stride, "groups": groups, "dilation": dilation, "padding": dilation},
        )
        self._depth = len(steps)
        for number, (channels, size, options) in enumerate(steps, 1):
            self.add_sublayer(
                f"conv{number}", nn.Conv2D(inplanes, channels, size, bias_attr=False, **options)
            )
            self.add_sublayer(f"bn{number}", (norm_layer or nn.BatchNorm2D)(channels))
            inplanes = channels
        self.relu, self.downsample = nn.ReLU(), downsample

    def _steps(self, planes: int, width: int, window: dict[str, int]) -> list[Any]:
        """Each convolution's channels, size and options. `window` is for the first of size 3."""
        raise NotImplementedError

    def forward(self, x: Variable) -> Any:
        y = self.bn1(self.conv1(x))
        for number in range(2, self._depth + 1):
            y = getattr(self, f"bn{number}")(getattr(self, f"conv{number}")(self.relu(y)))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class BasicBlock(_Block):
    def _steps(self, planes: int, width: int, window: dict[str, int]) -> list[Any]:
        if (width, window["groups"], window["dilation"]) != (planes, 1, 1):
            raise ValueError("only a BottleneckBlock has groups, a width or a dilation")
        return [(planes, 3, window), (planes, 3, {"padding": 1})]


class BottleneckBlock(_Block):
    expansion = 4

    def _steps(self, planes: int, width: int, window: dict[str, int]) -> list[Any]:
        return [(width, 1, {}), (width, 3, window), (planes * self.expansion, 1, {})]


class ResNet(nn.Layer):
    def __init__(
        self,
        block: Any,
        depth: int = 50,
        width: int = 64,
        num_classes: int = 1000,
        with_pool: bool = True,
        groups: int = 1,
    ) -> None:
        super().__init__()
        if depth not in _STAGES:
            raise ValueError(f"a ResNet's depth is one of {list(_STAGES)}, not {depth}")
        self.num_classes, self.with_pool = num_classes, with_pool
        channels = 64
        self.conv1 = nn.Conv2D(3, channels, 7, 2, 3, bias_attr=False)
        self.bn1, self.relu, self.maxpool = (
            nn.BatchNorm2D(channels),
            nn.ReLU(),
            nn.MaxPool2D(3, 2, 1),
        )
        for stage, count in enumerate(_STAGES[depth]):
            planes, stride = 64 << stage, 2 if stage else 1
            outputs, shortcut = planes * block.expansion, None
            if stride > 1 or outputs != channels:
                projection = nn.Conv2D(channels, outputs, 1, stride, bias_attr=False)
                shortcut = nn.Sequential(projection, nn.BatchNorm2D(outputs))
            blocks = [block(channels, planes, stride, shortcut, groups, width)]
            blocks += [block(outputs, planes, 1, None, groups, width) for _ in range(count - 1)]
            self.add_sublayer(f"layer{stage + 1}", nn.Sequential(*blocks))
            channels = outputs
        self.avgpool = nn.AdaptiveAvgPool2D(1) if with_pool else None
        self.fc = nn.Linear(channels, num_classes) if num_classes > 0 else None

    def forward(self, x: Variable) -> Variable:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        return classify(
            self.layer4(self.layer3(self.layer2(self.layer1(x)))), self.avgpool, self.fc
        )


def _maker(depth: int, **settings: Any) -> Callable[..., ResNet]:
    def make(pretrained: bool = False, **kwargs: Any) -> ResNet:
        refuse_pretrained(pretrained)
        return ResNet(BasicBlock if depth < 50 else BottleneckBlock, depth, **settings, **kwargs)

    return make


resnet18, resnet34, resnet50, resnet101, resnet152 = map(_maker, _STAGES)
resnext50_32x4d, resnext101_32x4d, resnext152_32x4d = (
    _maker(depth, groups=32, width=4) for depth in (50, 101, 152)
)
resnext50_64x4d, resnext101_64x4d, resnext152_64x4d = (
    _maker(depth, groups=64, width=4) for depth in (50, 101, 152)
)
wide_resnet50_2, wide_resnet101_2 = _maker(50, width=128), _maker(101, width=128)
