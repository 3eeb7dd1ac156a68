"""Records what Paddle, or PyTorch for a deviation, gives for the cases of one file.

build/paddle-venv/bin/python tests/paddle_names/record.py tests/paddle_names/cases/FILE.py [CASE...]
"""

import contextlib
import importlib
import subprocess
import sys
import tempfile
import traceback
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from case_registry import ROOT, cases_of
from case_results import load, save, summarize
from case_running import map_leaves, run_static, run_torch


def result_of(case):
    if case.torch:
        result = run_torch(case, importlib.import_module("torch"))
    else:
        paddle = importlib.import_module("paddle")
        assert paddle.__version__ == "2.6.2"
        paddle.seed(1)
        result, _ = run_static(case, paddle)
    for key, gradient in result["gradients"].items():
        assert np.isfinite(gradient).all(), f"the gradient of {key} is not finite"
        if not gradient.any():
            print(f"{case.name}: note that the gradient of {key} is all zeros")
    return map_leaves(summarize, result) if case.random else result


def main(file, *names):
    file, has_paddle = Path(file).resolve(), find_spec("paddle") is not None
    cases = cases_of(file)
    if unknown := set(names) - {case.name for case in cases}:
        sys.exit(f"{file.name} has no case {', '.join(unknown)}")
    chosen = [case for case in cases if case.name in names or not names]
    results, failed = load(file), []
    for case in chosen:
        if has_paddle == bool(case.torch):
            continue
        results.pop(case.name, None)
        try:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                results[case.name] = result_of(case)
        except Exception:
            traceback.print_exc()
            failed.append(case.name)
    save(file, {case.name: results[case.name] for case in cases if case.name in results})
    if has_paddle and any(case.torch for case in chosen):
        python = ROOT / "build/torch-venv/bin/python"
        if subprocess.run([python, __file__, file, *names], check=False).returncode:
            failed.append("deviations")
    if failed:
        sys.exit(f"not recorded: {', '.join(failed)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
