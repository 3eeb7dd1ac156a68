"""Meshes of version 1, which gave three degrees in place of named axes."""

import shutil

from harness import STORED, TOLERANCE, distance, metrics, strategy, train

MESH = STORED / "mesh"
MODEL = ["--program", MESH / "model.mlir", "--use_fake_data"]
LAYOUT = "hybrid_configs { pp_degree: 2 mp_degree: 2 } pipeline_configs { accumulate_steps: 2 }"


def test_divided_text_of_version_1_computes_what_one_process_does():
    divided = train("--program", MESH / "roles.mlir", "--use_fake_data", mode=(4, 0), steps=4)
    assert distance(divided, train(*MODEL, steps=4)) < TOLERANCE


def test_a_divided_checkpoint_of_version_1_resumes_whole_and_divided():
    expected = train(*MODEL, steps=4)
    for folder, mode, text in ("whole", (1, 0), ""), ("divided", (4, 0), LAYOUT):
        shutil.copytree(MESH / "checkpoints", folder)
        flags = [*strategy(text), "--checkpoint_dir", folder, "--metrics", f"{folder}.jsonl"]
        assert distance(train(*MODEL, *flags, mode=mode, steps=4), expected) < TOLERANCE
        assert [step["step"] for step in metrics(f"{folder}.jsonl")[0]] == [3, 4]
