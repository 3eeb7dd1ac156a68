"""Trains one of compare_models.py's models in PyTorch on fake data, and reports as Fleet does."""

import argparse
import itertools
import json
import statistics
import time
from pathlib import Path

import torch
from torch import Tensor, nn, optim
from torch.nn import functional
from torch_models import WARM_UP_STEPS, conv_bn

DROPOUT = 0.1


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.before = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.after = nn.Sequential(nn.Linear(width, width), nn.Dropout(DROPOUT))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU("tanh"),
            nn.Linear(4 * width, width),
            nn.Dropout(DROPOUT),
        )

    def forward(self, x: Tensor) -> Tensor:
        thirds = self.before(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        seen = functional.scaled_dot_product_attention(*thirds, dropout_p=DROPOUT, is_causal=True)
        x = x + self.after(seen.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Gpt2(nn.Module):
    VOCABULARY, WIDTH = 50_257, 768

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Parameter(0.02 * torch.randn(self.VOCABULARY, self.WIDTH))
        self.positions = nn.Parameter(0.02 * torch.randn(1024, self.WIDTH))
        blocks = [Block(self.WIDTH, heads=12) for _ in range(12)]
        self.body = nn.Sequential(nn.Dropout(DROPOUT), *blocks, nn.LayerNorm(self.WIDTH))

    def forward(self, ids: Tensor) -> Tensor:
        x = self.body(functional.embedding(ids, self.words) + self.positions[: ids.shape[1]])
        return functional.linear(x.flatten(0, 1), self.words)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, filters: int, stride: int) -> None:
        super().__init__()
        outputs = 4 * filters
        self.body = nn.Sequential(
            conv_bn(inputs, filters, 1),
            nn.ReLU(inplace=True),
            conv_bn(filters, filters, 3, stride),
            nn.ReLU(inplace=True),
            conv_bn(filters, outputs, 1),
        )
        self.shortcut = nn.Identity() if inputs == outputs else conv_bn(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x).add_(self.shortcut(x)).relu_()


def resnet50() -> nn.Module:
    layers = [conv_bn(3, 64, 7, stride=2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    channels = 64
    for stage, blocks in enumerate([3, 4, 6, 3]):
        for block in range(blocks):
            layers.append(Bottleneck(channels, 64 << stage, 2 if stage and not block else 1))
            channels = 256 << stage
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000))


class Lstm(nn.Module):
    """Its sequences have one length and are not packed, so that oneDNN's fused LSTM runs them."""

    VOCABULARY, WIDTH = 5147, 512

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Sequential(
            nn.Embedding(self.VOCABULARY, self.WIDTH), nn.Linear(self.WIDTH, self.WIDTH), nn.Tanh()
        )
        self.lstm = nn.LSTM(self.WIDTH, self.WIDTH)
        self.classifier = nn.Linear(self.WIDTH, 2)

    def forward(self, words: Tensor) -> Tensor:
        _, (hidden, _) = self.lstm(self.embed(words.T))
        return self.classifier(hidden[0])


def set_up(args: argparse.Namespace) -> tuple[nn.Module, optim.Optimizer, Tensor, Tensor]:
    """The model, its optimizer, and a batch's inputs and labels."""
    update = {"foreach" if args.foreach else "fused": True}
    labels = torch.randint(2, (args.batch_size,))
    if args.model == "resnet":
        layout = torch.channels_last if args.channels_last else torch.contiguous_format
        model = resnet50().to(memory_format=layout)
        images = torch.empty(args.batch_size, 3, 224, 224, memory_format=layout).uniform_(-1, 1)
        return model, optim.SGD(model.parameters(), 0.01, 0.9, **update), images, labels
    model, rate = (Gpt2(), 1e-4) if args.model == "gpt2" else (Lstm(), 1e-3)
    ids = torch.randint(model.VOCABULARY, (args.batch_size, args.seq_len))
    if args.model == "gpt2":
        labels = torch.randint(model.VOCABULARY, (ids.numel(),))
    return model, optim.Adam(model.parameters(), rate, **update), ids, labels


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", choices=["gpt2", "resnet", "stacked_dynamic_lstm"], required=True
    )
    parser.add_argument("--data_set", choices=["imagenet"])
    parser.add_argument("--seq_len", type=int, default=80)
    parser.add_argument("--batch_size", type=int, required=True)
    parser.add_argument("--iterations", type=int, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--metrics", type=Path, required=True)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--channels_last", action="store_true")
    parser.add_argument("--foreach", action="store_true", help="in place of the fused optimizer")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)

    ends = [time.perf_counter()]
    model, optimizer, inputs, labels = set_up(args)

    def loss_of(inputs: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(model(inputs), labels)

    # torch.compile leaves nn.LSTM out of its graphs.
    whole = not isinstance(model, Lstm)
    forward = torch.compile(loss_of, fullgraph=whole) if args.compile else loss_of
    for _ in range(args.iterations):
        optimizer.zero_grad(set_to_none=True)
        forward(inputs, labels).backward()
        optimizer.step()
        ends.append(time.perf_counter())

    steps = [end - start for start, end in itertools.pairwise(ends)]
    summary = {
        "ms_per_step": 1000 * statistics.median(steps[WARM_UP_STEPS:]),
        "first_step_s": steps[0],
    }
    args.metrics.write_text(json.dumps({"summary": summary}) + "\n")


if __name__ == "__main__":
    main()
