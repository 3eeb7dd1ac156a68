"""fleet-check on the synchronous cases of ResNet's and the translation model's all-pairs suite."""

from pathlib import Path

import pytest
from harness import CHECK, TRAIN, strategy, succeed
from pairs import all_pairs, name_of
from test_model_pairs import AXES, JOBS, is_possible

MODELS = {
    "resnet": "--model resnet --data_set cifar10 --model_size tiny",
    "machine_translation": "--model machine_translation --model_size tiny",
}
CASES = [case for case in all_pairs(AXES, is_possible) if case["timing"] == "sync"]


def smooth_program(model):
    """Saves the model with GELU for each ReLU.

    Among ResNet's many activations, one is often so near zero that the order of a sum decides its
    sign. With ReLU, the test would then pass or fail by the seed and the processor.
    """
    path = Path("model.mlir")
    optimizer = ["--optimizer", "momentum", "--learning_rate", 0.01]
    succeed(TRAIN, *MODELS[model].split(), *optimizer, "--emit_program", path)
    path.write_text(path.read_text().replace("fleet.relu", "fleet.gelu"))
    return path


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_a_sound_job_passes(model, case):
    trainers, servers = JOBS[case["update"]]
    flags = f"--program {smooth_program(model)} --worker_num {trainers} --server_num {servers}"
    flags += "".join(f" {AXES[axis][case[axis]]}" for axis in ("devices", "variables"))
    text = "min_block_size: 64 sync_batch_norm: true"
    assert "agree" in succeed(CHECK, *flags.split(), *strategy(text))
