"""What the short and the long suite of random programs both check."""

import json
import sys
from pathlib import Path

import pytest
from cases import Case
from harness import BUILD, FLEETRUN, NOTICEABLE, TOLERANCE, distance, read, run, succeed
from safetensors.numpy import load_file

IN_FLEET = [sys.executable, Path(__file__).with_name("in_fleet.py")]
PACKAGE = {"PYTHONPATH": str(BUILD / "python"), "OPENBLAS_NUM_THREADS": "1"}
PARALLELISM = Path(__file__).parents[2] / "docs" / "reference" / "parallelism.md"
# A part of each refusal that a case may meet, and the words of that page which give its reason.
REFUSALS = {
    "tensor_parallel finds no product or embedding to divide": "with nothing to cut is refused",
    "pipeline cannot cut this model into": "with too few layers for its stages is refused",
    "sharding finds no dense parameter": "no other parameter of more than one element is refused",
}


def is_documented(refusal):
    page = " ".join(read(PARALLELISM).split())
    return any(part in refusal and reason in page for part, reason in REFUSALS.items())


def check_refusals(count):
    refusals = json.loads(succeed(*IN_FLEET, "compile", count, timeout=count, **PACKAGE))
    assert {seed: why for seed, why in refusals.items() if not is_documented(why)} == {}
    assert len(refusals) <= count / 10


def check_job(seed):
    """Returns the case's first variables, and those that its job and one process both end with."""
    case = Case(seed)
    size = ["--server_num", case.servers, "--worker_num"] if case.servers else ["--nproc_per_node"]
    job = run(FLEETRUN, *size, case.trainers, *IN_FLEET, "job", seed, **PACKAGE)
    if job.returncode != 0 and is_documented(job.stderr):
        pytest.skip("the job is refused, for a documented reason")
    assert job.returncode == 0, (case, job.stderr)
    succeed(*IN_FLEET, "alone", seed, **PACKAGE)
    start, alone, together = (
        load_file(f"{run}/model.safetensors") for run in ("start", "alone", "job")
    )
    assert distance(alone, start) > NOTICEABLE, case
    assert distance(together, alone) < TOLERANCE, case
    return start, together
