"""Image classifiers as layers, whose parameters have the paths that Paddle's have."""

from fleet.vision.models.lenet import LeNet
from fleet.vision.models.mobilenetv2 import MobileNetV2, mobilenet_v2
from fleet.vision.models.resnet import (
    ResNet,
    resnet18,
    resnet34,
    resnet50,
    resnet101,
    resnet152,
    resnext50_32x4d,
    resnext50_64x4d,
    resnext101_32x4d,
    resnext101_64x4d,
    resnext152_32x4d,
    resnext152_64x4d,
    wide_resnet50_2,
    wide_resnet101_2,
)
from fleet.vision.models.vgg import VGG, vgg11, vgg13, vgg16, vgg19
