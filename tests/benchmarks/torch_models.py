"""Trains one of fleet-train's models in PyTorch on fake data, and reports as fleet-train does."""

import argparse
import itertools
import json
import os
import statistics
import time
from pathlib import Path

import torch
from torch import Tensor, distributed, nn, optim

CLASSES = 10
WARM_UP_STEPS = 5  # As fleet-train's --skip_batch_num.


def mnist() -> nn.Module:
    def stage(inputs: int, filters: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, filters, 5), nn.ReLU(inplace=True), nn.MaxPool2d(2)]

    return nn.Sequential(*stage(1, 20), *stage(20, 50), nn.Flatten(), nn.Linear(800, CLASSES))


def conv_bn(inputs: int, filters: int, size: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, filters, size, stride, padding=size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(filters))


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, filters: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            conv_bn(inputs, filters, 3, stride), nn.ReLU(inplace=True), conv_bn(filters, filters, 3)
        )
        self.shortcut = nn.Identity() if inputs == filters else conv_bn(inputs, filters, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x).add_(self.shortcut(x)).relu_()


def resnet32() -> nn.Module:
    layers = [conv_bn(3, 16, 3), nn.ReLU(inplace=True)]
    for inputs, filters, stride in [(16, 16, 1), (16, 32, 2), (32, 64, 2)]:
        layers.append(BasicBlock(inputs, filters, stride))
        layers.extend(BasicBlock(filters, filters, 1) for _ in range(4))
    return nn.Sequential(*layers, nn.AvgPool2d(8), nn.Flatten(), nn.Linear(64, CLASSES))


class Training:
    """A model with its optimizer and a batch, on one device."""

    def __init__(self, name: str, batch: int, device: str, channels_last: bool, amp: bool) -> None:
        layout = torch.channels_last if channels_last else torch.contiguous_format
        if name == "mnist":
            self.model, shape = mnist().to(device, memory_format=layout), (1, 28, 28)
            self.optimizer = optim.Adam(self.model.parameters(), lr=0.001, fused=True)
        else:
            self.model, shape = resnet32().to(device, memory_format=layout), (3, 32, 32)
            self.optimizer = optim.SGD(self.model.parameters(), lr=0.01, momentum=0.9, fused=True)
        # The batch is made once and in the model's layout, so no step pays for loading it.
        self.images = torch.empty(batch, *shape, device=device, memory_format=layout).uniform_(
            -1, 1
        )
        self.labels = torch.randint(2, (batch,), device=device)

        def loss_of(images: Tensor, labels: Tensor) -> Tensor:
            with torch.autocast(device, torch.bfloat16, enabled=amp):
                return nn.functional.cross_entropy(self.model(images), labels)

        self.forward = loss_of

    def compile(self, mode: str = "default", fullgraph: bool = True) -> None:
        self.forward = torch.compile(self.forward, mode=mode, fullgraph=fullgraph)

    def step(self) -> None:
        self.optimizer.zero_grad(set_to_none=True)
        self.forward(self.images, self.labels).backward()
        self.optimizer.step()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=["mnist", "resnet"], required=True)
    parser.add_argument("--batch_size", type=int, required=True)
    parser.add_argument("--iterations", type=int, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--metrics", type=Path, required=True)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--channels_last", action="store_true")
    parser.add_argument("--amp", action="store_true", help="autocast to bfloat16")
    parser.add_argument("--store", help="with fleetrun, a new file through which DDP's ranks meet")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    torch.set_num_threads(args.threads)
    # Fake labels are soon learnt, and the denormal gradients that follow would slow PyTorch down.
    torch.set_flush_denormal(True)
    torch.manual_seed(0)

    begin = time.perf_counter()
    training = Training(args.model, args.batch_size, "cpu", args.channels_last, args.amp)
    rank = int(os.environ.get("PADDLE_TRAINER_ID", "0"))
    if args.store:
        ranks = int(os.environ["PADDLE_TRAINERS_NUM"])
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        distributed.init_process_group("gloo", f"file://{args.store}", rank=rank, world_size=ranks)
        training.model = nn.parallel.DistributedDataParallel(
            training.model, broadcast_buffers=False, gradient_as_bucket_view=True
        )
    if args.compile:
        training.compile(fullgraph=not args.store)

    ends = []
    for _ in range(args.iterations):
        training.step()
        ends.append(time.perf_counter())

    steps = [end - start for start, end in itertools.pairwise([begin, *ends])]
    summary = {
        "ms_per_step": 1000 * statistics.median(steps[WARM_UP_STEPS:]),
        "first_step_s": steps[0],
    }
    if rank == 0:
        args.metrics.write_text(json.dumps({"summary": summary}) + "\n")
    if args.store:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
