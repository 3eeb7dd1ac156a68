"""Trains a program of images from Python, on NumPy's arrays, and reports as fleet-train does."""

import itertools
import re

import peer
from workloads import PROGRAM_FILE

import fleet
from fleet import static


def main() -> None:
    parser = peer.timed_argument_parser(__doc__)
    parser.add_argument("--threads", type=int, required=True)
    args = parser.parse_args()
    _, batches = peer.load(args.inputs)
    feeds = itertools.cycle([each | {"label": each["label"][:, None]} for each in batches])

    def set_up() -> peer.Step:
        startup, file = static.Program(), args.inputs / PROGRAM_FILE
        program = static.Program.load(file, startup)
        loss = re.findall(r'fleet.name "(mean.+?)"', file.read_text())
        executor = static.Executor(fleet.CPUPlace(args.threads))
        executor.run(startup)
        return lambda: executor.run(program, next(feeds), loss)[0].item()

    peer.report(args.metrics, peer.train(set_up, args.iterations, args.skip_batch_num))


if __name__ == "__main__":
    main()
