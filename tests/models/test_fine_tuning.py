"""Starting from saved weights, freezing some, and testing on the way."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from corpora import tiny
from harness import TOLERANCE, TRAIN, distance, metrics, read, refusal, succeed, train
from safetensors.numpy import load_file, save_file

CLASSIFIER = "bert --task classify"
MOMENTUM = ["--optimizer", "momentum", "--learning_rate", 0.05]


@pytest.fixture
def pretrained():
    """The weights of a tiny BERT, which is saved in the folder `pretrained`."""
    succeed(TRAIN, *tiny("bert"), "--iterations", 3, "--seed", 7, "--save_dir", "pretrained")
    return load_file("pretrained/model.safetensors")


@pytest.fixture
def tuning(pretrained):
    return [*tiny(CLASSIFIER), *MOMENTUM, "--init_from", "pretrained"]


def test_it_says_what_is_loaded_and_what_starts_fresh(pretrained, tuning):
    output = succeed(TRAIN, *tuning, "--iterations", 0, "--save_dir", "start")
    start = load_file("start/model.safetensors")
    shared = start.keys() & pretrained.keys()
    assert all(np.array_equal(start[name], pretrained[name]) for name in shared)
    assert f"loaded {len(shared)} variable(s) from " in output
    assert "starting fresh: classifier.weight, classifier.bias\n" in output
    assert "not used: cls.predictions.bias" in output


def test_a_job_fine_tunes_as_one_process_does(tuning, distributed):
    assert distance(train(*tuning, mode=distributed, steps=3), train(*tuning, steps=3)) < TOLERANCE


def test_older_names_and_names_without_the_prefix_are_found(pretrained, tuning):
    expected = train(*tuning, steps=0)
    renamed = {
        name.removeprefix("bert.").replace("LayerNorm.weight", "LayerNorm.gamma"): weight
        for name, weight in pretrained.items()
    }
    save_file(renamed, "pretrained/model.safetensors")
    assert distance(train(*tuning, steps=0), expected) == 0


def test_a_head_of_another_shape_starts_fresh():
    succeed(TRAIN, *tiny("resnet"), "--iterations", 1, "--save_dir", "saved")
    flags = ["--class_num", 3, "--init_from", "saved/model.safetensors", "--iterations", 1]
    output = succeed(TRAIN, *tiny("resnet"), *flags)
    assert "classifier.1.weight (saved as [102, 64], not [3, 64])" in output


def test_a_fresh_head_cannot_predict():
    succeed(TRAIN, *tiny("resnet"), "--class_num", 3, "--iterations", 1, "--save_dir", "saved")
    flags = ["--class_num", 102, "--init_from", "saved", "--infer_only"]
    message = refusal(TRAIN, *tiny("resnet"), *flags)
    assert "lacks classifier.1.weight (saved as [3, 64], not [102, 64])" in message


def test_class_folders_keep_their_numbers_where_one_is_missing():
    flags = [*tiny("resnet"), "--class_num", 3, "--metrics", "metrics.jsonl"]
    shutil.copytree("photos", "some", ignore=shutil.ignore_patterns("class0"))
    succeed(
        TRAIN,
        *flags,
        "--pass_num",
        20,
        "--save_dir",
        "saved",
        "--with_test",
        "--test_data_path",
        "some",
    )
    assert metrics()[1]["test_accuracy"] == 1
    succeed(TRAIN, *flags, "--data_path", "some", "--init_from", "saved", "--infer_only")
    assert metrics()[1]["test_accuracy"] == 1


@pytest.mark.parametrize("model", ["resnet", "crnn_ctc", "ssd", "transformer", CLASSIFIER])
def test_samples_without_labels_get_the_same_predictions(model):
    succeed(TRAIN, *tiny(model), "--iterations", 30, "--batch_size", 8, "--save_dir", "saved")
    flags = [*tiny(model), "--init_from", "saved", "--infer_only", "--predictions", "out"]
    succeed(TRAIN, *flags, "--batch_size", 1)
    expected = [json.loads(line) for line in read("out").splitlines()]
    if "file" in expected[0]:
        Path("bare").mkdir()
        for line in expected:
            shutil.copy(line["file"], f"bare/{line['sample']:03}.png")
    elif model == "transformer":
        shutil.copy("parallel/test.en", "bare")
    else:
        Path("bare").write_text(
            "".join(line[2:] for line in read("labelled/test.txt").splitlines(True))
        )
    output = succeed(TRAIN, *flags, "--batch_size", 1, "--unlabelled", "--data_path", "bare")
    found = [json.loads(line)["output"] for line in read("out").splitlines()]
    assert found == [line["output"] for line in expected]
    assert "test loss" not in output


def test_a_frozen_layers_number_is_no_prefix_of_others():
    flags = ["--model", "ssd", "--freeze", "depthwise.1", "--emit_program", "/dev/stdout"]
    text = succeed(TRAIN, *flags)
    assert re.findall(r"var buffer @\"?depthwise\.(\d+)\.convolution", text) == ["1"]


def test_the_weights_of_another_model_are_refused(pretrained):
    flags = [*tiny("resnet"), "--init_from", "pretrained"]
    assert 'has model_type "bert", but this model has "resnet"' in refusal(TRAIN, *flags)
    Path("pretrained/config.json").unlink()
    assert "model.safetensors has none of this model's variables" in refusal(TRAIN, *flags)


def test_weights_without_their_vocabulary_are_refused(tuning):
    Path("pretrained/words.txt").unlink()
    assert "has no vocabulary beside its weights" in refusal(TRAIN, *tuning)


def test_frozen_parameters_keep_their_values(tuning, mode):
    frozen = ("bert.embeddings", "bert.encoder.layer.0.attention")
    start = train(*tuning, steps=0)
    tuned = train(*tuning, "--freeze", ",".join(frozen), mode=mode, steps=3)
    kept = {name for name in start if np.array_equal(start[name], tuned[name])}
    assert kept == {name for name in start if name.startswith(frozen)}


def test_testing_every_few_steps_changes_nothing(tuning, mode):
    tested = train(*tuning, "--eval_steps", 2, mode=mode, steps=5)
    tests = [record for record in metrics()[0] if "test_loss" in record]
    assert [record["step"] for record in tests] == [2, 4]
    train(*tuning, "--with_test", steps=2)
    assert tests[0]["test_loss"] == pytest.approx(metrics()[1]["test_loss"], abs=TOLERANCE)
    assert distance(tested, train(*tuning, steps=5)) < TOLERANCE


def test_predictions_give_the_reported_accuracy(tuning):
    succeed(TRAIN, *tuning, "--iterations", 20, "--save_dir", "tuned")
    flags = ["--model", *CLASSIFIER.split(), "--model_size", "tiny", "--init_from", "tuned"]
    flags += ["--infer_only", "--data_path", "labelled/test.txt", "--predictions", "out"]
    succeed(TRAIN, *flags, "--metrics", "metrics.jsonl")
    chosen = [np.argmax(json.loads(line)["output"]) for line in read("out").splitlines()]
    labels = [int(line[0]) for line in read("labelled/test.txt").splitlines()]
    assert np.mean(np.equal(chosen, labels)) == pytest.approx(metrics()[1]["test_accuracy"])
    assert metrics()[1]["steps"] == 0
