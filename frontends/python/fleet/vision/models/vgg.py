from collections.abc import Callable, Sequence
from typing import Any

from fleet import nn
from fleet._core import Variable
from fleet.vision.models._classifier import classify, refuse_pretrained


class VGG(nn.Layer):
    def __init__(self, features: nn.Layer, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.features, self.num_classes, self.with_pool = features, num_classes, with_pool
        self.avgpool = nn.AdaptiveAvgPool2D(7) if with_pool else None
        self.classifier: nn.Layer | None = None
        if num_classes > 0:
            self.classifier = nn.Sequential(
                *(nn.Linear(512 * 7 * 7, 4096), nn.ReLU(), nn.Dropout()),
                *(nn.Linear(4096, 4096), nn.ReLU(), nn.Dropout()),
                nn.Linear(4096, num_classes),
            )

    def forward(self, x: Variable) -> Variable:
        return classify(self.features(x), self.avgpool, self.classifier)


def make_layers(cfg: Sequence[Any], batch_norm: bool = False) -> nn.Sequential:
    """Each entry is the channels of a convolution, or "M" for pooling."""
    parts, channels = nn.LayerList(), 3
    for entry in cfg:
        if entry == "M":
            parts.append(nn.MaxPool2D(2))
            continue
        parts.append(nn.Conv2D(channels, entry, 3, padding=1))
        parts.extend([nn.BatchNorm2D(entry), nn.ReLU()] if batch_norm else [nn.ReLU()])
        channels = entry
    return nn.Sequential(*parts)


def _maker(*depths: int) -> Callable[..., VGG]:
    def make(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
        refuse_pretrained(pretrained)
        stages = zip((64, 128, 256, 512, 512), depths, strict=True)
        plan = [entry for width, depth in stages for entry in (*[width] * depth, "M")]
        return VGG(make_layers(plan, batch_norm), **kwargs)

    return make


vgg11, vgg13 = _maker(1, 1, 2, 2, 2), _maker(2, 2, 2, 2, 2)
vgg16, vgg19 = _maker(2, 2, 3, 3, 3), _maker(2, 2, 4, 4, 4)
