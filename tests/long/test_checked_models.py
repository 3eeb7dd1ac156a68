"""fleet-check on the synchronous cases of ResNet's and the translation model's all-pairs suite."""

import pytest
from harness import CHECK, strategy, succeed
from pairs import all_pairs, name_of
from test_model_pairs import AXES, JOBS, is_possible

MODELS = {
    "resnet": "--model resnet --data_set cifar10 --model_size tiny --iterations 1",
    "machine_translation": "--model machine_translation --model_size tiny",
}
CASES = [case for case in all_pairs(AXES, is_possible) if case["timing"] == "sync"]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_a_sound_job_passes(model, case):
    trainers, servers = JOBS[case["update"]]
    flags = f"{MODELS[model]} --optimizer momentum --learning_rate 0.01"
    flags += f" --worker_num {trainers} --server_num {servers}"
    flags += "".join(f" {AXES[axis][case[axis]]}" for axis in ("devices", "variables"))
    text = "min_block_size: 64 sync_batch_norm: true"
    assert "agree" in succeed(CHECK, *flags.split(), *strategy(text))
