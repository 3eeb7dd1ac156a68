"""FleetX's toolkit: applications, their loaders and trainers."""

import re

import pytest
from corpora import tiny
from downloads import publish_photos, serving
from harness import ALL_REDUCE, BUILD, TRAIN, launcher, metrics, read, refusal, run, succeed

APPLICATION = BUILD / "tests" / "application-probe"


def reported(output):
    """What the first trainer has printed as `name: number`."""
    text = output + read("log/workerlog.0")
    return {name: float(value) for name, value in re.findall(r"^(.+): ([\d.e-]+)$", text, re.M)}


def test_a_trainer_computes_what_fleet_train_does(mode):
    flags = [*tiny("stacked_dynamic_lstm"), "--optimizer", "momentum", "--learning_rate", 0.1]
    flags += ["--batch_size", 12, "--pass_num", 3, "--with_test", "--metrics", "metrics.jsonl"]
    succeed(TRAIN, *flags)
    configs = ["--lr", 0.1, "--batch_size", 12 // mode[0], "--epoch", 3]
    found = reported(succeed(*launcher(mode), APPLICATION, "labelled", *configs))
    assert found["val loss"] == pytest.approx(metrics()[1]["test_loss"], abs=1e-5)
    assert found["val accuracy"] == pytest.approx(metrics()[1]["test_accuracy"], abs=1e-5)
    assert found["speed"] > 0


def test_a_function_serves_as_a_data_set():
    output = succeed(APPLICATION, "-", "--lr", 0.3, "--batch_size", 6, "--epoch", 30)
    assert "epoch 30, step 300: loss " in output
    assert reported(output)["val accuracy"] == 1


def test_a_bad_setting_is_named():
    assert "--epoch" in refusal(APPLICATION, "-", "--epoch", "many")


def test_the_example_downloads_images_and_trains_resnet50():
    publish_photos()
    with serving("remote", "fs.yaml"):
        example = [BUILD / "examples" / "resnet50", "--download_config", "fs.yaml"]
        result = run(*launcher(ALL_REDUCE), *example, "--batch_size", 2, no_proxy="*", timeout=600)
    assert result.returncode == 0, result.stderr
    assert {"val loss", "val accuracy", "val top5"} <= reported(result.stdout).keys()
