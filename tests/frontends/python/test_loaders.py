"""The loaders of FleetX's toolkit keep training data and validation data apart."""

import sys
from pathlib import Path

from corpora import photos
from harness import run

START = """
from fleet import applications
from fleet.distributed import fleet

def count(loader):
    print(sum(len(next(iter(batch.values()))) for batch in loader))

fleet.init()
"""


def counts_and_error(model, *lines):
    """Each script has a process of its own, since `init` is for the whole process."""
    script = [START, f"model = applications.{model}(size='tiny')", *lines]
    result = run(sys.executable, "-c", "\n".join(script))
    return [int(line) for line in result.stdout.split()], result.stderr


def test_a_validation_loader_takes_its_images_from_an_unused_training_loader():
    photos("photos")
    (validated, trained), _ = counts_and_error(
        "Resnet50",
        "training = model.get_train_dataloader('photos')",
        "count(model.get_val_dataloader('photos'))",
        "count(training)",
    )
    assert trained == 60 - validated < 60


def test_no_image_is_both_trained_and_validated_on():
    photos("photos")
    calls = [f"count(model.get_{use}_dataloader('photos'))" for use in ("train", "val")]
    for order, message in (
        (calls, "before the training loader is first used"),
        (calls[::-1], "make it after the training loader"),
    ):
        counts, error = counts_and_error("Resnet50", *order)
        assert counts == [60]
        assert message in error


def test_files_of_text_are_kept_apart_and_read_by_their_columns():
    Path("posts").mkdir()
    Path("posts/a.csv").write_text("post,stars\ngood,1\nbad,0\n")
    Path("posts/b.csv").write_text("stars,post\n1,fine\n")
    counts, error = counts_and_error(
        "StackedLstm",
        "training = model.get_train_dataloader('posts', columns='label=stars,text=post')",
        "count(model.get_val_dataloader('posts/b.csv'))",
        "count(training)",
        "model.get_val_dataloader('posts')",
    )
    assert counts == [1, 2]
    assert "no files to test on that are not for training" in error
