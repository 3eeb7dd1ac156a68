"""Words and classes keep their numbers under the weights that were trained with them."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from checkpoints import FOLDER, SAVING
from corpora import tiny
from harness import ALL_REDUCE, TRAIN, Job, assert_all_report, metrics, refusal, succeed

WORDS = ["--model", "gru_lm", "--model_size", "tiny", "--seq_len", 4]


@pytest.fixture(autouse=True)
def texts(isolate):
    Path("first").write_text("a b b c c c\n" * 20)
    Path("second").write_text("c b b a a a\n" * 20)


def files_after(*flags):
    """What a run without steps saves."""
    succeed(TRAIN, *flags, "--iterations", 0, "--save_dir", "saved")
    files = {file.name: file.read_bytes() for file in Path("saved").iterdir()}
    shutil.rmtree("saved")
    return files


@pytest.mark.parametrize("model", [WORDS, ["--model", "word2vec"]], ids=["gru_lm", "word2vec"])
@pytest.mark.parametrize("flag", ["--checkpoint_dir", "--warm_start"])
def test_other_text_is_read_with_the_checkpoints_vocabulary(model, flag):
    before = files_after(*model, "--data_path", "first", *SAVING)
    assert before != files_after(*model, "--data_path", "second")
    shutil.rmtree(FOLDER / "vocabulary", ignore_errors=True)
    assert before == files_after(*model, "--data_path", "second", flag, FOLDER)


def test_a_resume_refuses_another_vocabulary_by_name():
    files_after(*WORDS, "--data_path", "first", *SAVING)
    succeed(TRAIN, *WORDS, "--data_path", "second", "--iterations", 0, "--save_dir", "other")
    flags = [*WORDS, "--data_path", "second", *SAVING]
    assert "another vocabulary" in refusal(TRAIN, *flags, "--vocab_path", "other")
    assert files_after(*flags, "--vocab_path", FOLDER / "vocabulary")


def test_trainers_whose_data_give_other_words_are_refused():
    with Job(ALL_REDUCE) as job:
        own = {"trainer 0": ["--data_path", "first"], "trainer 1": ["--data_path", "second"]}
        assert_all_report(job.run([TRAIN, *WORDS], own), "the data's words or classes")


@pytest.mark.parametrize(
    ("room", "expected"),
    [(4, ["class0", "class1", "class2", "ants"]), (3, ["class0", "ants", "class2"])],
)
def test_a_new_class_moves_no_other(room, expected):
    flags = [*tiny("resnet"), "--class_num", room]
    succeed(TRAIN, *flags, *SAVING, "--iterations", 0, "--save_dir", "old")
    Path("photos/class1").rename("photos/ants")
    for start in SAVING, ["--init_from", "old"]:
        assert json.loads(files_after(*flags, *start)["classes.json"]) == expected


def test_classes_have_the_numbers_that_a_config_gives_them():
    flags = [*tiny("resnet"), "--class_num", 3]
    succeed(TRAIN, *flags, "--iterations", 0, "--save_dir", "old")
    config = json.loads(Path("old/config.json").read_text())
    assert config["id2label"] == {"0": "class0", "1": "class1", "2": "class2"}
    assert config["label2id"] == {"class0": 0, "class1": 1, "class2": 2}

    test = [*flags, "--init_from", "old", "--infer_only"]

    def scores():
        succeed(TRAIN, *test, "--metrics", "metrics.jsonl")
        return metrics()[1]["test_loss"]

    in_order = scores()
    Path("old/classes.json").write_text(json.dumps(["class2", "class0", "class1"]))
    permuted = scores()
    Path("old/classes.json").unlink()
    config["id2label"] = {"0": "Class2", "1": "class0", "2": "class1"}
    Path("old/config.json").write_text(json.dumps(config))
    assert scores() == permuted != in_order
    saved = files_after(*flags, "--init_from", "old")
    assert json.loads(saved["classes.json"]) == ["class2", "class0", "class1"]
    Path("photos/class1").rename("photos/n1")
    assert "has the class 'n1'" in refusal(TRAIN, *test)
    for number in 0, 2:
        Path(f"photos/class{number}").rename(f"photos/n{number}")
    assert scores() == in_order


@pytest.mark.parametrize("model", ["gpt2", "bert"])
def test_a_language_model_reads_the_text_column_of_a_table(model):
    lines = ["a fine film", 'it is, "alas", long', "", "not so fine", "a long film"]
    Path("plain.txt").write_text("\n".join(lines))
    for name, column in ("known.csv", "text"), ("other.csv", "message"):
        with Path(name).open("w", newline="") as file:
            csv.writer(file).writerows([("id", column), *enumerate(lines)])
    flags = ["--model", model, "--model_size", "tiny", "--iterations", 2, "--data_path"]

    def trained(*data):
        succeed(TRAIN, *flags, *data, "--save_dir", "saved")
        return [Path("saved", name).read_bytes() for name in ("words.txt", "model.safetensors")]

    assert trained("plain.txt") == trained("known.csv")
    assert trained("plain.txt") == trained("other.csv", "--columns", "text=message")
    assert "--columns text=COLUMN" in refusal(TRAIN, *flags, "other.csv")
    Path("titled.csv").write_text("Films of the year\n" + Path("known.csv").read_text())
    assert "line 1: cannot tell the columns" in refusal(TRAIN, *flags, "titled.csv")
    Path("texts.jsonl").write_text('{"text": "a fine film"}')
    assert "is JSON" in refusal(TRAIN, *flags, "texts.jsonl")
