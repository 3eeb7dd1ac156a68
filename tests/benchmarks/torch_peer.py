"""Trains a workload in PyTorch, and reports as fleet-train does."""

import itertools
import os

import peer
import torch
from networks import CTR_TABLE, NETWORKS, Batch
from torch import Tensor, distributed, nn, optim
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch_layers import TorchLayers, placed
from workloads import MOMENTUM, WEIGHT_DECAY, WORKLOADS


class Model(nn.Module):
    def __init__(self, name: str, layers: TorchLayers, device: str, amp: bool) -> None:
        super().__init__()
        self.network, self.layers, self.device, self.amp = NETWORKS[name], layers, device, amp

    def forward(self, batch: Batch) -> Tensor:
        with torch.autocast(self.device, torch.bfloat16, enabled=self.amp):
            return self.network(self.layers, batch)


def optimizers_of(name: str, layers: TorchLayers) -> list[optim.Optimizer]:
    kind, rate = WORKLOADS[name].optimizer, WORKLOADS[name].learning_rate
    dense = {key: each for key, each in layers.named_parameters() if each.requires_grad}
    lazy = [optim.SparseAdam([dense.pop(CTR_TABLE)], rate)] if CTR_TABLE in dense else []
    if kind == "momentum":
        return [*lazy, optim.SGD(dense.values(), rate, MOMENTUM, fused=True)]
    decay = WEIGHT_DECAY if kind == "adamw" else 0
    return [*lazy, optim.AdamW(dense.values(), rate, weight_decay=decay, fused=True)]


class Training:
    """A model with its optimizers and its batches, on one device."""

    def __init__(
        self,
        name: str,
        weights: peer.Arrays,
        batches: list[peer.Arrays],
        device: str = "cpu",
        channels_last: bool = False,
        amp: bool = False,
    ) -> None:
        self.name = name
        self.layers = TorchLayers(weights, device, channels_last)
        self.model = Model(name, self.layers, device, amp)
        self.optimizers = optimizers_of(name, self.layers)
        # The batches are on the device and in the model's layout, so no step pays for loading.
        ready = [
            {key: placed(torch.from_numpy(x), device, channels_last) for key, x in batch.items()}
            for batch in batches
        ]
        self.batches = itertools.cycle(ready)

    def compile(self, mode: str = "default") -> None:
        """Compiles all but a sparse table, which Inductor cannot train, and the fused LSTM."""
        for name in ("sparse_rows", "lstm"):
            setattr(self.layers, name, torch.compiler.disable(getattr(self.layers, name)))
        is_whole = isinstance(self.model, Model) and self.name not in (
            "ctr",
            "deepfm",
            "stacked_dynamic_lstm",
        )
        self.model = torch.compile(self.model, mode=mode, dynamic=False, fullgraph=is_whole)

    def step(self) -> Tensor:
        loss = self.model(next(self.batches))
        loss.backward()
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad(set_to_none=True)
        return loss.detach()


def use_cpu(threads: int) -> None:
    # Fake labels are soon learnt, and the denormal gradients that follow would slow PyTorch down.
    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)


def main() -> None:
    parser = peer.timed_argument_parser(__doc__)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--channels_last", action="store_true")
    parser.add_argument("--amp", action="store_true", help="autocast to bfloat16")
    parser.add_argument("--store", help="with fleetrun, a new file through which DDP's ranks meet")
    parser.add_argument("--fsdp", action="store_true", help="with --store, in the place of DDP")
    args = parser.parse_args()
    use_cpu(args.threads)
    weights, batches = peer.load(args.inputs)
    rank = int(os.environ.get("PADDLE_TRAINER_ID", "0"))

    def set_up() -> peer.Step:
        training = Training(args.model, weights, batches, "cpu", args.channels_last, args.amp)
        if args.store:
            ranks = int(os.environ["PADDLE_TRAINERS_NUM"])
            os.environ["GLOO_SOCKET_IFNAME"] = "lo"
            address = f"file://{args.store}"
            distributed.init_process_group("gloo", address, rank=rank, world_size=ranks)
        if args.fsdp:
            # As one unit, it is gathered once for both passes, which is FSDP's fastest setting.
            fully_shard(training.model, mesh=init_device_mesh("cpu", (ranks,)))
            training.optimizers = optimizers_of(args.model, training.layers)
        elif args.store:
            training.model = nn.parallel.DistributedDataParallel(
                training.model, broadcast_buffers=False, gradient_as_bucket_view=True
            )
        if args.compile:
            training.compile()
        return training.step

    lines = peer.train(set_up, args.iterations, args.skip_batch_num)
    if rank == 0:
        peer.report(args.metrics, lines)
    if args.store:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
