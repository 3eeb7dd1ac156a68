"""No later run holds out for a test the images that its weights were trained on."""

import shutil
from pathlib import Path

import pytest
from checkpoints import FOLDER, SAVING
from corpora import noise, tiny, write_png
from harness import TRAIN, refusal, succeed

SEEN = "with no images held out"
STEP = ["--iterations", 1, "--save_dir", "saved"]
TEST = ["--iterations", 0, "--with_test"]
SAVED = ["--init_from", "saved"]


@pytest.mark.parametrize("model", ["resnet", "crnn_ctc", "ssd"])
def test_images_that_were_trained_on_are_not_held_out_later(model):
    flags = tiny(model)
    if model == "ssd":
        lists = Path("scenes/ImageSets/Main")
        (lists / "trainval.txt").write_text("".join(f"{number}\n" for number in range(60)))
        (lists / "test.txt").rename(lists / "val.txt")
    succeed(TRAIN, *flags, *STEP, *SAVING)
    for start in SAVING, ["--warm_start", FOLDER], SAVED:
        assert SEEN in refusal(TRAIN, *flags, *start, *TEST)
    succeed(TRAIN, *flags, *STEP, "--with_test")
    succeed(TRAIN, *flags, *SAVED, *TEST)


def test_a_folder_whose_lists_keep_the_test_apart_is_tested_later():
    succeed(TRAIN, *tiny("ssd"), *STEP)
    succeed(TRAIN, *tiny("ssd"), *SAVED, *TEST)


def test_a_folder_is_known_by_its_images_through_later_training():
    flags = tiny("resnet")[:-1]
    succeed(TRAIN, *flags, "photos", *STEP)
    shutil.copytree("photos", "other")
    for file in Path("other").glob("*/*.png"):
        write_png(file, noise(100 + int(file.stem), 32, 32))
    succeed(TRAIN, *flags, "other", *SAVED, *STEP, "--with_test")
    Path("photos").rename("moved")
    write_png("moved/class0/00.png", noise(0, 32, 32))
    assert SEEN in refusal(TRAIN, *flags, "moved", *SAVED, *TEST)
    succeed(TRAIN, *flags, "moved", *SAVED, *TEST, "--test_data_path", "other")


def test_a_run_without_a_step_trains_on_no_image():
    flags = [*tiny("resnet"), *SAVING]
    succeed(TRAIN, *flags, *STEP, "--with_test")
    succeed(TRAIN, *flags, *STEP)
    succeed(TRAIN, *flags, "--iterations", 2, "--with_test")
    succeed(TRAIN, *flags, "--iterations", 3)
    assert SEEN in refusal(TRAIN, *flags, "--iterations", 4, "--with_test")
