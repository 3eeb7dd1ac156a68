"""A GAN that learns a cloud of points. Both networks are updated from one forward pass.

python gan.py OUTPUT_FOLDER
fleetrun --nproc_per_node 2 gan.py OUTPUT_FOLDER
fleetrun --server_num 2 --worker_num 2 gan.py OUTPUT_FOLDER
"""

import sys
from typing import Any

import numpy as np

import fleet as paddle
import fleet.distributed.fleet as fleet
from fleet import nn, static
from fleet.nn.functional import softplus

NOISE, HIDDEN, BATCH, STEPS = 4, 16, 64, 100
CENTRE = np.array([2.0, -1.0])


def batch(step: int) -> dict[str, Any]:
    """This trainer's part of a batch."""
    random = np.random.default_rng(step)
    real, noise = random.normal(CENTRE, 0.5, (BATCH, 2)), random.normal(size=(BATCH, NOISE))
    own = np.array_split(np.arange(BATCH), fleet.worker_num())[fleet.worker_index()]
    return {"real": real[own], "noise": noise[own]}


paddle.enable_static()
fleet.init()

generator = nn.Sequential(nn.Linear(NOISE, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, 2))
discriminator = nn.Sequential(nn.Linear(2, HIDDEN), nn.Tanh(), nn.Linear(HIDDEN, 1))

real = static.data("real", [None, 2])
real.stop_gradient = False
fake = generator(static.data("noise", [None, NOISE]))
of_real, of_fake = discriminator(real), discriminator(fake)

# A penalty on the discriminator's slope at the real points keeps the two from circling each other.
(slope,) = static.gradients(of_real, real)
assert slope is not None
penalty = paddle.sum(slope**2, axis=1, keepdim=True)
discriminator_loss = paddle.mean(softplus(-of_real) + softplus(of_fake) + penalty)
generator_loss = paddle.mean(softplus(-of_fake))

for network, loss in ((discriminator, discriminator_loss), (generator, generator_loss)):
    optimizer = paddle.optimizer.Adam(0.01, 0.5, epsilon=1e-4, parameters=network.parameters())
    fleet.distributed_optimizer(optimizer).minimize(loss)

centre = paddle.mean(fake, axis=0)

if fleet.is_server():
    fleet.init_server()
    fleet.run_server()
else:
    exe = static.Executor(paddle.CPUPlace())
    exe.run(static.default_startup_program())
    fleet.init_worker()
    for step in range(STEPS):
        (made,) = exe.run(feed=batch(step), fetch_list=[centre])
        print(f"step {step}: distance {np.linalg.norm(made - CENTRE):.4f}")
    fleet.save_persistables(exe, sys.argv[1])
    fleet.stop_worker()
