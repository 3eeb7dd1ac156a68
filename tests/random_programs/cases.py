"""Seeded random programs, with their data, optimizers, strategies and jobs.

A model is written once, against the few ops that `in_fleet.py` and `in_torch.py` each provide.
"""

import re
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from random import Random

import numpy as np
from branches import Branches

SERVERS = "parameter servers"
# The strategies that keep the promise.
EXACT = ["recompute", "gradient_merge", "sync_batch_norm", "lars", "lamb", "hybrid", SERVERS]
EXACT += ["sharding", "pipeline", "tensor_parallel"]
ODD_SIZES = [1, 2, 3, 5, 7, 11, 13, 17, 33]
UPDATES = 3
# The settings that both sides need. The large epsilon keeps rounding noise from becoming a step.
RATE, MOMENTUM, EPSILON, CLIP, DECAY, LARS_COEFFICIENT = 0.05, 0.9, 0.1, 0.2, 0.01, 0.1


def documented_pairs():
    """Whether each pair of strategies composes, by the table of docs/reference/strategies.md."""
    docs = (Path(__file__).parents[2] / "docs" / "reference" / "strategies.md").read_text()
    columns = re.findall(r"\w+", re.search(r"^\| \| amp .*", docs, re.MULTILINE)[0])
    return {
        (column, row): cell == "yes"
        for row, cells in re.findall(r"^\| ([\w ]+) \| ((?:yes|no) .*)", docs, re.MULTILINE)
        for column, cell in zip(columns, re.findall(r"\w+", cells), strict=False)
    }


class Case:
    def __init__(self, seed):
        self.seed, random = seed, Random(seed)
        self.choose_strategies(random)
        self.choose_job(random)
        self.optimizer = random.choice(["sgd", "momentum", "adam", "adagrad"])
        if self.uses("lars") or self.uses("lamb"):
            self.optimizer = "momentum" if self.uses("lars") else "adam"
        self.clip = random.choice([None, None, "value", "norm", "global_norm"])
        self.regularizes = random.random() < 0.25
        self.halves_rate = random.random() < 0.25

        kinds = ["ids", "tokens", "sequences", "rows", "images"]
        self.kind = random.choice(kinds[:2] if self.uses("hybrid") else kinds)
        self.length, self.words = random.randint(2, 7), random.randint(9, 40)
        self.features, self.classes = random.choice(ODD_SIZES), random.randint(2, 9)
        self.image = [random.randint(1, 3), random.randint(3, 7), random.randint(3, 7)]
        self.has_dropout = random.random() < 0.2
        self.has_batch_norm = self.kind in ("rows", "images", "ids") and not self.uses("pipeline")
        self.has_batch_norm &= self.uses("sync_batch_norm") or random.random() < 0.4
        # The last window may be short, and a replica may have no samples.
        steps = UPDATES * self.window - random.randrange(self.window)
        self.batches = [
            [4 if replica == full else random.randint(0, 5) for replica in range(self.replicas)]
            for full in random.choices(range(self.replicas), k=steps)
        ]
        # Gradient merge and pipelines refuse a loss that relates samples.
        self.relates_samples = random.random() < 0.4 and self.window == 1
        self.relates_samples &= not self.uses("pipeline")

    def uses(self, strategy):
        return strategy in self.strategies

    def choose_strategies(self, random):
        refused = {frozenset(pair) for pair, composes in documented_pairs().items() if not composes}
        count = random.choice([0, 1, 2, 2, 3, 3, 4, 4])
        while True:
            self.strategies = sorted(random.sample(EXACT, count))
            if not refused & set(map(frozenset, combinations(self.strategies, 2))):
                return

    def choose_job(self, random):
        def degree(strategy):
            return 1 if not self.uses(strategy) else 2 if len(divided) > 1 else random.randint(2, 3)

        divided = {"sharding", "pipeline", "tensor_parallel"} & set(self.strategies)
        shards, stages, parts = map(degree, ["sharding", "pipeline", "tensor_parallel"])
        copies = random.randint(1, 2 if len(divided) == 1 and shards * stages * parts == 2 else 1)
        self.replicas = shards * copies if divided else random.randint(1, 3)
        self.trainers = self.replicas * stages * parts
        self.servers = random.randint(1, 2) if self.uses("hybrid") or self.uses(SERVERS) else 0
        self.devices = 2 if not divided and (self.trainers == 1 or random.random() < 0.2) else 1
        self.window = random.randint(2, 3) if self.uses("gradient_merge") else 1

        switches = set(self.strategies) - divided - {SERVERS}
        self.fields = dict.fromkeys(switches, True) | {"min_block_size": random.choice([4, 8192])}
        self.fields["gradient_merge_configs"] = {"k_steps": self.window}
        degrees = {"sharding_degree": shards, "pp_degree": stages, "mp_degree": parts}
        self.fields["hybrid_configs"] = degrees
        if shards > 1:
            self.fields["sharding_configs"] = {"stage": random.randint(1, 3)}
        if stages > 1:
            order = random.choice(["1F1B", "F-then-B"])
            micro_batches = random.randint(1, 4)
            self.fields["pipeline_configs"] = {
                "accumulate_steps": micro_batches,
                "schedule_mode": order,
            }
        if self.uses("lars"):
            self.fields["lars_configs"] = {"lars_coeff": LARS_COEFFICIENT}

    def merges_alone(self):
        """Whether one process must merge too, since some results belong to each step."""
        return self.has_dropout or self.has_batch_norm

    def samples(self, step):
        """A step's global batch. Sequences are padded with -1."""
        random, count = np.random.default_rng([self.seed, step]), sum(self.batches[step])
        kept = np.arange(self.length) < random.integers(1, self.length + 1, (count, 1))
        shape = self.image if self.kind == "images" else [self.features]
        labelled = kept & (random.random(kept.shape) < 0.7)
        return {
            "x": random.normal(size=(count, *shape)).astype("float32"),
            "ids": np.where(kept, random.integers(0, self.words, kept.shape), -1),
            "tags": np.where(labelled, random.integers(0, self.classes, kept.shape), -1),
            "label": random.integers(0, self.classes, count),
            "maybe": random.integers(-1, 2, count),
            "target": random.normal(size=(count, 1)).astype("float32"),
        }

    def part(self, step, replica):
        first = sum(self.batches[step][:replica])
        rows = slice(first, first + self.batches[step][replica])
        return {name: values[rows] for name, values in self.samples(step).items()}

    def windows(self):
        """The steps of each update."""
        steps = range(len(self.batches))
        return [steps[first : first + self.window] for first in steps[:: self.window]]

    def joined(self, steps):
        batches = [self.samples(step) for step in steps]
        return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}

    def loss(self, ops):
        branches = Branches(self, ops, Random(f"branches {self.seed}"))
        return Model(self, ops, Random(-self.seed - 1), branches).loss()

    def __repr__(self):
        return f"Case({vars(self)})"


@dataclass
class Model:
    case: Case
    ops: object
    random: Random
    branches: Branches
    names: int = 0
    squares: dict = field(default_factory=dict)  # By width, a layer that later ones may share.

    def name(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def linear(self, x, size, may_freeze=True, has_bias=True):
        """Leave out a bias that has no effect: LARS and LAMB make a step of its rounding noise."""
        name, frozen = self.name("linear"), may_freeze and self.random.random() < 0.2
        if x.shape[-1] == size and may_freeze:
            name, frozen = self.squares.setdefault(size, (name, frozen))
        return self.ops.linear(x, size, name, frozen, has_bias)

    def activation(self, x):
        return getattr(self.ops, self.random.choice(["tanh", "sigmoid", "gelu"]))(x)

    def block(self, x, mask=None):
        ops, width = self.ops, x.shape[-1]
        kinds = ["plain", "residual", "gate", "join"] + ["layer_norm"] * (width > 2)
        kinds += ["dropout"] * 3 * self.case.has_dropout
        if mask is not None:
            kinds += ["attention", "lstm", "time_major", "time_major"]
        match self.random.choice(kinds):
            case "plain":
                return self.activation(self.linear(x, self.random.choice(ODD_SIZES)))
            case "residual":
                hidden = self.activation(self.linear(x, self.random.choice([width, 19])))
                return x + self.linear(hidden, width)
            case "gate":
                return x * ops.sigmoid(self.linear(x, width))
            case "join":
                return ops.concat([x, ops.tanh(self.linear(x, 3))])
            case "layer_norm":
                return ops.layer_norm(x, self.name("norm"))
            case "dropout":
                return ops.dropout(x)
            case "attention":
                heads = self.random.randint(1, 3)
                q, k, v = (self.linear(x, 3 * heads, has_bias=part != "k") for part in "qkv")
                seen = ops.attention(q, k, v, heads, mask, causal=self.random.random() < 0.5)
                return x + self.linear(seen, width)
            case "lstm":
                return ops.lstm(x, self.random.choice([2, 5]), mask, self.name("lstm"))
        y = self.activation(self.linear(ops.swap_leading(x), self.random.choice(ODD_SIZES)))
        if self.case.has_dropout and self.case.kind == "tokens":
            y = ops.dropout_of_rows(y)
        return ops.swap_leading(y)

    def blocks(self, x, mask=None):
        for _ in range(self.random.randint(1, 3)):
            x = self.block(x, mask)
        return self.branches.of_features(x, mask)

    def normalized(self, x):
        return self.ops.batch_norm(x, self.name("batch")) if self.case.has_batch_norm else x

    def encode(self):
        """The features of each sample, and those of each position if the model keeps them."""
        case, ops, random = self.case, self.ops, self.random
        if case.kind == "rows":
            return ops.tanh(self.linear(ops.input("x"), random.choice(ODD_SIZES))), None
        if case.kind == "images":
            x = ops.input("x")
            for _ in range(random.randint(1, 2)):
                filters, size = random.randint(1, 5), random.choice([1, 3])
                x = ops.tanh(self.normalized(ops.conv(x, filters, size, self.name("conv"))))
            x = self.branches.of_images(x)
            return ops.tanh(self.linear(ops.flatten(x), random.choice(ODD_SIZES))), None
        ids = ops.input("ids")
        sparse = case.uses("hybrid") or (case.kind != "sequences" and random.random() < 0.6)
        size = [case.words, case.features]
        x = ops.embedding(ids, size, "table", sparse)
        if case.kind != "ids":
            x = self.blocks(x, ids >= 0)
        elif random.random() < 0.5:
            x = x * ops.embedding(ops.input("tags"), size, "table", sparse) + x
        pooled = ops.sum(x * ops.floats(ids >= 0)[:, :, None], 1) / case.length
        return pooled, None if case.kind == "ids" else x

    def mean_over_labels(self, x, labels):
        """Each of the ways in which people write it."""
        ops, logits = self.ops, self.linear(x, self.case.classes, may_freeze=False)
        form = self.random.randrange(3)
        if form == 0:
            return ops.mean_cross_entropy(logits, labels)
        terms, mask = ops.cross_entropies(logits, labels), ops.floats(labels >= 0)
        if form == 1:
            return ops.sum(terms) * (1 / (ops.sum(mask) + 0.5))
        return ops.sum(terms * (mask / ops.at_least_one(ops.sum(mask))))

    def loss(self):
        case, ops, random = self.case, self.ops, self.random
        pooled, positions = self.encode()
        x = self.blocks(self.normalized(pooled))

        def errors():
            return (self.linear(x, 1, may_freeze=False) - ops.input("target")) ** 2

        def classified():
            logits = self.linear(x, case.classes, may_freeze=False)
            return ops.mean(ops.cross_entropies(logits, ops.input("label")))

        terms = [classified, lambda: ops.mean(errors()), lambda: ops.sum(errors()) * 0.05]
        terms.append(lambda: self.mean_over_labels(x, ops.input("maybe")))
        if positions is not None:
            terms += [lambda: self.mean_over_labels(positions, ops.input("tags"))] * 3
        first, second = random.choices(terms, k=2)
        loss = first() + 0.5 * second() if random.random() < 0.4 else first()
        if random.random() < 0.2:
            loss = loss + 0.01 * ops.sum(ops.last_weight() ** 2)
        return loss + 0.5 * self.branches.in_batch_loss(x) if case.relates_samples else loss
