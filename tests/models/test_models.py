"""Every predefined model of images or sequences, at its smallest size."""

import json
import math
from pathlib import Path

import pytest
from corpora import MODELS, NORMALIZING, tiny
from harness import (
    ALL_REDUCE,
    EXEC,
    NOTICEABLE,
    TOLERANCE,
    TRAIN,
    distance,
    every_model,
    launcher,
    merge,
    metrics,
    norm,
    read,
    refusal,
    run,
    strategy,
    succeed,
    train,
    weights,
)

MOMENTUM = ["--optimizer", "momentum", "--learning_rate", 0.02]
MEASURES = {
    "resnet": "accuracy top5",
    "vgg": "accuracy top5",
    "se_resnext50": "accuracy top5",
    "stacked_dynamic_lstm": "accuracy",
    "gru_lm": "accuracy perplexity",
    "machine_translation": "accuracy bleu",
    "transformer": "accuracy perplexity bleu",
    "crnn_ctc": "cer",
    "ssd": "map",
    "bert": "accuracy perplexity next_sentence_accuracy",
    "bert --task classify": "accuracy",
    "gpt2": "accuracy perplexity",
}


def measures():
    return {key[5:]: value for key, value in metrics()[1].items() if key.startswith("test_")}


def predictions():
    return [json.loads(line) for line in read("predictions").splitlines()]


def test_no_model_is_left_out():
    assert set(every_model()) - set(MODELS) == {"mnist", "ctr", "word2vec", "tdm"}


@pytest.mark.parametrize("model", MODELS)
def test_a_model_trains_and_is_tested_on_fake_data(model):
    flags = ["--model", *model.split(), "--model_size", "tiny", "--use_fake_data"]
    train(*flags, "--with_test", batch=3, steps=2)
    assert all(step["loss"] > 0 for step in metrics()[0])
    assert set(measures()) == {"loss", *MEASURES[model].split()}
    assert None not in measures().values()


@pytest.mark.parametrize("model", MODELS)
def test_a_job_matches_one_process(model, distributed):
    """Each trainer draws its own part of the dropout."""
    flags, steps = [*tiny(model), *MOMENTUM], 4
    if model in NORMALIZING:
        flags, steps = [*flags, *strategy("sync_batch_norm: true")], 1
    start, alone = train(*flags, steps=0), train(*flags, steps=steps)
    job = train(*flags, mode=distributed, steps=steps)
    assert distance(alone, start) > NOTICEABLE
    assert distance(job, alone) < TOLERANCE


@pytest.mark.parametrize("model", MODELS)
def test_a_saved_model_gives_the_same_results_with_and_without_padding(model):
    succeed(TRAIN, *tiny(model), "--iterations", 12, "--batch_size", 8, "--save_dir", "saved")
    flags = [*tiny(model), "--init_from", "saved", "--infer_only", "--predictions", "predictions"]
    succeed(TRAIN, *flags, "--batch_size", 1, "--metrics", "metrics.jsonl")
    expected, outputs = measures(), predictions()
    succeed(TRAIN, *flags, "--batch_size", 7, "--metrics", "metrics.jsonl")
    assert {key: measures()[key] for key in expected} == pytest.approx(expected, rel=1e-4)
    assert [line["sample"] for line in outputs] == list(range(len(outputs)))
    for padded, unpadded in zip(predictions(), outputs, strict=True):
        rows = [line["output"] for line in (padded, unpadded)]
        flat = [sum(row, []) if model == "ssd" else row for row in rows]  # noqa: RUF017
        assert flat[0] == pytest.approx(flat[1], abs=1e-4)


@pytest.mark.parametrize("model", ["stacked_dynamic_lstm", "machine_translation", "transformer"])
@pytest.mark.parametrize("text", ["recompute: true", merge(3), "amp: true"])
def test_strategies_apply_to_scans_and_attention(model, text):
    flags = [*tiny(model), *MOMENTUM, *(["--dropout", 0] if model == "transformer" else [])]
    start, plain = train(*flags, steps=0), train(*flags, steps=2)
    window = 3 if "merge" in text else 1
    job = train(*flags, *strategy(text), mode=ALL_REDUCE, batch=12 // window, steps=2 * window)
    if "amp" in text:
        assert 0 < norm(job, plain) < 0.1 * norm(plain, start)
    else:
        assert distance(job, plain) < TOLERANCE


def test_other_lengths_need_no_other_kernels():
    flags = [*tiny("transformer"), "--iterations", 6]
    succeed(TRAIN, *flags, "--batch_size", 1, FLEET_CACHE_DIR="cache")
    kernels = set(Path("cache").iterdir())
    succeed(TRAIN, *flags, "--batch_tokens", 60, FLEET_CACHE_DIR="cache")
    assert kernels
    assert set(Path("cache").iterdir()) == kernels


def test_batches_by_tokens_hold_each_sample_once(mode):
    flags = [*tiny("machine_translation"), "--batch_tokens", 30, "--pass_num", 1]
    succeed(*launcher(mode), TRAIN, *flags, "--threads", 1, "--metrics", "metrics.jsonl")
    assert metrics()[1]["examples"] == 48
    assert metrics()[1]["steps"] > 3


def test_a_reader_of_lines_writes_the_text_that_it_has_learnt():
    flags = ["--pass_num", 60, "--batch_size", 8, "--learning_rate", 0.01, "--eval_steps", 10**6]
    succeed(TRAIN, *tiny("crnn_ctc"), *flags, "--predictions", "predictions")
    labels = dict(line.split("\t") for line in read("lines/labels.tsv").splitlines())
    assert len(predictions()) == 7
    assert all(line["text"] == labels[Path(line["file"]).name] for line in predictions())


def test_bleu_counts_all_of_a_reference_that_is_longer_than_the_output():
    flags = tiny("machine_translation")
    for split in ("train", "test"):
        Path(f"parallel/{split}.en").write_text("go\n" * 8)
        Path(f"parallel/{split}.de").write_text("a b c d e f g h i j\n" * 8)
    flags += ["--seq_len", 6, "--iterations", 80, "--learning_rate", 0.05, "--with_test"]
    assert (
        run(TRAIN, *flags, "--metrics", "metrics.jsonl", "--predictions", "predictions").returncode
        == 0
    )
    assert predictions()[0]["text"] == "a b c d e"
    assert measures()["bleu"] == pytest.approx(100 * math.exp(1 - 10 / 5))


@pytest.mark.parametrize("model", ["gpt2", "transformer", "crnn_ctc"])
def test_an_emitted_program_reads_as_its_model_does(model):
    *named, _, folder = tiny(model)
    succeed(TRAIN, *named, "--emit_program", "program.mlir")
    flags = ["--data_path", folder, "--iterations", 2, "--save_dir", "model"]
    succeed(TRAIN, *named, *flags)
    expected = weights()
    succeed(TRAIN, "--program", "program.mlir", *flags)
    assert distance(weights(), expected) == 0


def test_files_are_chosen_by_the_words_of_their_names():
    flags = [*tiny("stacked_dynamic_lstm"), "--pass_num", 1, "--metrics", "metrics.jsonl"]
    Path("labelled/train.txt").rename("labelled/pretrain_latest.txt")
    Path("labelled/test.txt").rename("labelled/pretrain_test.txt")
    succeed(TRAIN, *flags, "--with_test", "--predictions", "predictions")
    assert (metrics()[1]["examples"], len(predictions())) == (48, 13)


def test_images_are_held_out_only_if_the_run_tests():
    flags = [*tiny("resnet"), "--metrics", "metrics.jsonl"]
    succeed(TRAIN, *flags, "--pass_num", 1, "--save_dir", "saved")
    assert metrics()[1]["examples"] == 60
    succeed(TRAIN, *flags, "--pass_num", 1, "--with_test", "--predictions", "predictions")
    assert metrics()[1]["examples"] == 60 - len(predictions()) < 60
    succeed(TRAIN, *flags, "--init_from", "saved", "--infer_only", "--predictions", "predictions")
    assert len(predictions()) == 60


def test_columns_are_picked_by_a_flag_that_a_plan_keeps():
    Path("a.csv").write_text('stars;post;user\n1;"fine\nfilm";ann\n0;dull;bob\n')
    flags = [*tiny("stacked_dynamic_lstm"), "--data_path", "a.csv", "--iterations", 1]
    assert "with --columns label=COLUMN,text=COLUMN" in refusal(TRAIN, *flags)
    succeed(TRAIN, *flags, "--columns", "label=stars,text=post", "--emit_plan", "plan")
    succeed(EXEC, "plan", "--save_dir", "saved")
    assert read("saved/words.txt").split() == ["<e>", "<unk>", "dull", "film", "fine"]
    assert "--columns has no effect" in refusal(TRAIN, *tiny("transformer"), "--columns", "text=1")


@pytest.mark.parametrize(
    ("model", "place", "limit"),
    [
        ("stacked_dynamic_lstm", "train.txt, line 1", "0 to 0"),
        ("resnet", "photos has 3 classes", "1"),
        ("ssd", "JPEGImages/", "0 to 0"),
    ],
)
def test_a_label_beyond_the_classes_is_found_before_training(model, place, limit):
    message = refusal(TRAIN, *tiny(model), "--class_num", 1, "--iterations", 0)
    assert place in message
    assert f"but the model takes {limit}; see --class_num" in message


def test_a_label_that_is_too_long_for_ctc_is_a_bad_line():
    flags = [*tiny("crnn_ctc"), "--image_size", 4, "--pass_num", 1, "--metrics", "metrics.jsonl"]
    Path("lines/labels.tsv").write_text("0.png\tab\n1.png\taa\n")
    assert "1.png: it needs 3 frames for CTC, but the model has 2" in refusal(TRAIN, *flags)
    assert run(TRAIN, *flags, "--max_bad_lines", 1).returncode == 0
    assert metrics()[1]["examples"] == 1
    assert metrics()[0][0]["loss"] > 0  # Although the image is narrower than two frames.


def test_an_overlong_sentence_is_cut_with_a_warning():
    result = run(TRAIN, *tiny("stacked_dynamic_lstm"), "--seq_len", 3, "--iterations", 1)
    assert result.returncode == 0
    assert "to the limit of 3 tokens" in result.stderr


@pytest.mark.parametrize(
    ("model", "cut"),
    [("stacked_dynamic_lstm", None), ("transformer", None), ("bert --task classify", 512)],
)
def test_by_default_a_sentence_is_cut_only_to_the_models_positions(model, cut):
    flags = tiny(model)
    for file in flags[-1].glob("train.*"):
        file.write_text("1" + " w1" * 600)
    result = run(TRAIN, *flags, "--iterations", 1)
    assert result.returncode == 0
    assert f"to the limit of {cut} tokens" in result.stderr if cut else result.stderr == ""


@pytest.mark.parametrize(
    "model", ["stacked_dynamic_lstm", "transformer", "machine_translation", "bert --task classify"]
)
@pytest.mark.parametrize("cut", [[], ["--seq_len", 5]], ids=["whole", "cut"])
def test_a_saved_model_cuts_sentences_as_it_was_trained_to(model, cut):
    flags = tiny(model)
    training = ["--iterations", 1, "--with_test", "--save_dir", "saved"]
    assert run(TRAIN, *flags, *cut, *training, "--predictions", "before").returncode == 0
    result = run(TRAIN, *flags, "--init_from", "saved", "--infer_only", "--predictions", "after")
    assert Path("after").read_text() == Path("before").read_text()
    assert ("cut " in result.stderr) == bool(cut)
    assert ("seq_len" in Path("saved/config.json").read_text()) == bool(cut)


def test_no_translation_is_cut_short_in_silence():
    flags = tiny("transformer")
    succeed(TRAIN, *flags, "--iterations", 0, "--save_dir", "saved")
    for name in "bare", "parallel/test.en", "parallel/test.de":
        Path(name).write_text("w1 " * 12)
    bare = ["--model", "transformer", "--init_from", "saved", "--data_path", "bare"]
    bare += ["--infer_only", "--unlabelled", "--predictions", "out"]
    for test in [*flags, "--iterations", 0, "--with_test"], bare:
        assert "of 13 tokens, but translations stop at 10" in refusal(TRAIN, *test)
        result = run(TRAIN, *test, "--seq_len", 13)
        assert result.returncode == 0
        assert "1 of 1 translations have not ended at the limit of 13 tokens" in result.stderr


def test_a_corrupt_image_is_named():
    flags = tiny("resnet")
    Path("photos/class1/1.png").write_bytes(Path("photos/class1/1.png").read_bytes()[:200])
    assert "class1/1.png" in refusal(TRAIN, *flags, "--pass_num", 1)


def test_misaligned_files_are_named():
    flags = tiny("transformer")
    Path("parallel/train.de").write_text("ONE\n")
    message = refusal(TRAIN, *flags)
    assert "train.en has 48 lines" in message
    assert "train.de has 1" in message


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model gru_lm --image_size 8", "gru_lm has no use for image_size"),
        ("--model ssd --model_size xl", "ssd has the sizes tiny, mini, base, not 'xl'"),
        ("--model gpt2 --seq_len 1025", "gpt2 takes a seq_len of at most 1024"),
        ("--model vgg --dropout 1", "vgg needs a dropout of at least 0 and below 1"),
        ("--model mnist --model_size tiny", "mnist has no use for model_size"),
        ("--model mnist --batch_tokens 9", "--batch_tokens has no effect"),
        ("--model mnist --vocab_path .", "--vocab_path has no effect"),
        ("--model mnist --predictions out", "--predictions has no effect without --with_test"),
        ("--model mnist --infer_only --pass_num 1", "have no effect with --infer_only"),
        ("--model mnist --infer_only --optimizer sgd", "--optimizer has no effect with --infer"),
        ("--model mnist --unlabelled", "--unlabelled needs --infer_only"),
        ("--model mnist --init_from no/where", "no/where, which does not exist"),
        ("--model mnist --freeze conv,fc", "--freeze leaves no parameter to train"),
        ("--model transformer --learning_rate_decay_method cosine", "needs --learning_rate"),
        ("--model mnist --freeze nothing", "--freeze names 'nothing', but no parameter"),
    ],
)
def test_a_setting_that_cannot_apply_is_refused(flags, message):
    assert message in refusal(TRAIN, *flags.split(), "--use_fake_data")
