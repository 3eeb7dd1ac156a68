"""The data of probes/own_model.py and of its twin in C++, and commands that run them."""

import sys

import numpy as np
import pytest
from harness import BUILD, ROOT

FLAGS = ["--data_path", "train.csv", "--no_random"]


def write_rows():
    """Five batches of eight rows to train on, and rows to test on."""
    random = np.random.default_rng(0)
    for name, count in (("train.csv", 40), ("test.csv", 20)):
        points = random.normal(size=(count, 4))
        np.savetxt(name, np.c_[points, points[:, :3].argmax(1)], "%.4g", ",")


def script(language, caller, **options):
    settings = [f"{name}={value}" for name, value in options.items()]
    if language == "cpp":
        return [BUILD / "tests" / "own_model-probe", caller, *settings]
    if not (BUILD / "python").is_dir():
        pytest.skip("this build has no Python package")
    file = ROOT / "tests" / "support" / "probes" / "own_model.py"
    return ["env", f"PYTHONPATH={BUILD / 'python'}", sys.executable, file, caller, *settings]
