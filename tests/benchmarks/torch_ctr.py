"""Trains the CTR model in PyTorch on batches in memory, and reports as fleet-train does."""

import itertools
import statistics
import time

import criteo
import torch
from torch import Tensor, nn, optim


def dense_layers() -> nn.Module:
    layers = []
    for inputs, outputs in itertools.pairwise(criteo.WIDTHS):
        linear = nn.Linear(inputs, outputs)
        nn.init.normal_(linear.weight, std=inputs**-0.5)
        nn.init.zeros_(linear.bias)
        layers += [linear, nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


def tensors(rows: criteo.Rows) -> list[Tensor]:
    return [torch.from_numpy(array) for array in (rows.ids, rows.dense, rows.labels)]


def main() -> None:
    parser = criteo.argument_parser(__doc__)
    parser.add_argument("--compile", action="store_true", help="compile all but the table")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(args.seed)

    table = nn.Embedding(criteo.TABLE_ROWS, criteo.EMBEDDING_SIZE, sparse=True)
    nn.init.uniform_(table.weight, -criteo.EMBEDDING_RANGE, criteo.EMBEDDING_RANGE)
    layers = dense_layers()
    optimizers = [
        optim.SparseAdam(table.parameters(), lr=criteo.LEARNING_RATE),
        optim.Adam(layers.parameters(), lr=criteo.LEARNING_RATE, fused=True),
    ]

    def logits_of(embeddings: Tensor, dense: Tensor) -> Tensor:
        return layers(torch.cat([embeddings.flatten(1), dense], 1))

    def loss_of(embeddings: Tensor, dense: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits_of(embeddings, dense), labels)

    forward = torch.compile(loss_of, fullgraph=True) if args.compile else loss_of
    columns = [column.split(args.batch_size) for column in tensors(criteo.training_rows(args))]

    ends = []
    for ids, dense, labels in zip(*columns, strict=True):
        forward(table(ids), dense, labels).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad(set_to_none=True)
        ends.append(time.perf_counter())

    steps = [end - start for start, end in itertools.pairwise(ends[criteo.WARM_UP_STEPS - 1 :])]
    summary = {
        "ms_per_step": 1000 * statistics.median(steps),
        "examples_per_s": args.batch_size / statistics.mean(steps),
    }
    if args.with_test:
        test = criteo.read(args.test_data_path)
        ids, dense, _ = tensors(test)
        with torch.no_grad():
            scores = logits_of(table(ids), dense).softmax(1)[:, 1]
        summary["test_auc"] = criteo.auc(test.labels, scores.numpy())
    criteo.report(args.metrics, summary)


if __name__ == "__main__":
    main()
