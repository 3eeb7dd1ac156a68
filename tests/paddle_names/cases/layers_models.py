"""The classifiers of vision.models."""

import zlib

import numpy as np
from case_registry import case


@case("paddle.vision.models.resnet34 resnext50_32x4d wide_resnet50_2 vgg13 vgg19 mobilenet_v2")
def parameters(paddle, t):
    models = paddle.vision.models
    made = [models.resnet34(), models.resnext50_32x4d(), models.wide_resnet50_2(num_classes=0)]
    made += [models.vgg13(batch_norm=True), models.vgg19(), models.mobilenet_v2(scale=0.35)]
    listed = [
        [(key, own.name, own.shape) for key, own in each.state_dict().items()] for each in made
    ]
    return [(len(own), zlib.crc32(str(own).encode())) for own in listed]


@case("paddle.vision.models.LeNet resnet18 MobileNetV2 VGG", seed_parameters=False)
def outputs(paddle, t):
    models = paddle.vision.models
    made = paddle.nn.LayerList([models.resnet18(num_classes=3), models.MobileNetV2(0.1, 3)])
    made.append(models.resnet.BottleneckBlock(4, 1, groups=2, dilation=2))
    made.append(models.VGG(models.vgg.make_layers([2, "M", 1], True), 0))
    made.append(models.LeNet()).eval()
    image = t.floats(1, 3, 32, 32)
    inputs = image, image, t.floats(1, 4, 3, 3), image, t.floats(1, 1, 28, 28)
    results = [model(x) for model, x in zip(made, inputs, strict=True)]
    executor = t.start()
    for weight in made.parameters():
        if len(weight.shape) > 1:
            fan = weight.shape[0] if len(weight.shape) == 2 else np.prod(weight.shape[1:])
            weight.set_value(np.float32(t.rng.uniform(-2, 2, weight.shape) / np.sqrt(fan)))
    # The signal fades in a deep model, so each result is scaled up to where it is compared.
    return [own / abs(own).max() for own in executor.run(feed=t.feed, fetch_list=results)]
