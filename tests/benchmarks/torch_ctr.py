"""Trains the CTR model in PyTorch on Criteo's rows in memory, and reports as fleet-train does."""

import itertools

import criteo
import networks
import numpy as np
import peer
import torch
from torch_peer import Training, use_cpu


def initial_weights(seed: int) -> peer.Arrays:
    random = np.random.default_rng(seed)
    shape = criteo.TABLE_ROWS, criteo.EMBEDDING_SIZE
    weights = {networks.CTR_TABLE: criteo.EMBEDDING_RANGE * random.uniform(-1, 1, shape)}
    for number, (inputs, outputs) in enumerate(itertools.pairwise(criteo.WIDTHS)):
        weights[f"fc_{number}.w_0"] = random.normal(0, inputs**-0.5, (inputs, outputs))
        weights[f"fc_{number}.b_0"] = np.zeros(outputs)
    return {name: weight.astype(np.float32) for name, weight in weights.items()}


def inputs_of(rows: criteo.Rows) -> peer.Arrays:
    return {"ids": rows.ids, "dense": rows.dense, "label": rows.labels}


def main() -> None:
    parser = criteo.argument_parser(__doc__)
    parser.add_argument("--compile", action="store_true", help="compile all but the table")
    args = parser.parse_args()
    use_cpu(args.threads)
    rows = criteo.training_rows(args)
    places = np.arange(len(rows)).reshape(-1, args.batch_size)
    training = Training(
        "ctr", initial_weights(args.seed), [inputs_of(rows.take(p)) for p in places]
    )
    if args.compile:
        training.compile()

    summary = peer.train(lambda: training.step, len(places), criteo.WARM_UP_STEPS)[-1]["summary"]
    summary["examples_per_s"] = 1000 * args.batch_size / summary["mean_ms_per_step"]
    if args.with_test:
        test = criteo.read(args.test_data_path)
        batch = {name: torch.from_numpy(x) for name, x in inputs_of(test).items()}
        with torch.no_grad():
            scores = networks.ctr_logits(training.layers, batch).softmax(1)[:, 1]
        summary["test_auc"] = criteo.auc(test.labels, scores.numpy())
    criteo.report(args.metrics, summary)


if __name__ == "__main__":
    main()
