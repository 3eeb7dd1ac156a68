"""A U-Net that finds the bright box in noisy images, whose size changes from step to step.

fleetrun --nproc_per_node 3 unet.py OUTPUT_FOLDER
fleetrun --server_num 2 --worker_num 2 unet.py OUTPUT_FOLDER

The program is compiled once. The sides of an image can be any multiples of 4.
"""

import sys
from typing import Any

import numpy as np

import fleet as paddle
import fleet.distributed.fleet as fleet
from fleet import nn
from fleet.nn import functional

BATCH, STEPS = 8, 20


def block(inputs: int, outputs: int) -> nn.Layer:
    return nn.Sequential(
        nn.Conv2D(inputs, outputs, 3, padding=1), nn.GroupNorm(2, outputs), nn.Silu()
    )


class Level(nn.Layer):
    """Works at half the size on what it is given, and joins the result to that."""

    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        self.down = nn.Sequential(nn.AvgPool2D(2), block(channels, 2 * channels))
        self.below = Level(2 * channels, depth - 1) if depth > 1 else nn.Identity()
        self.up = nn.Conv2DTranspose(2 * channels, channels, 2, stride=2)
        self.join = block(2 * channels, channels)

    def forward(self, x: Any) -> Any:
        return self.join(paddle.concat([x, self.up(self.below(self.down(x)))], axis=1))


def share_of_batch(step: int) -> dict[str, Any]:
    random = np.random.default_rng(step)
    height, width = 4 * random.integers(2, 7, 2)
    masks = np.zeros((BATCH, 1, height, width), "float32")
    for mask in masks:
        top, left = random.integers(0, [height - 4, width - 4])
        mask[0, top : top + 5, left : left + 5] = 1
    images = (masks + random.normal(0, 0.3, masks.shape)).astype("float32")
    own = np.array_split(np.arange(BATCH), fleet.worker_num())[fleet.worker_index()]
    return {"image": images[own], "mask": masks[own]}


paddle.enable_static()
fleet.init()
image = paddle.static.data("image", [None, 1, None, None])
mask = paddle.static.data("mask", [None, 1, None, None])
network = nn.Sequential(block(1, 4), Level(4, depth=2), nn.Conv2D(4, 1, 1))
loss = functional.binary_cross_entropy_with_logits(network(image), mask)
fleet.distributed_optimizer(paddle.optimizer.Momentum(0.05)).minimize(loss)

if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
else:
    exe = paddle.static.Executor(paddle.CPUPlace())
    exe.run(paddle.static.default_startup_program())
    fleet.init_worker()
    for step in range(STEPS):
        (value,) = exe.run(feed=share_of_batch(step), fetch_list=[loss])
        print(f"step {step}: loss {value:.6f}")
    fleet.save_persistables(exe, sys.argv[1])
    fleet.stop_worker()
