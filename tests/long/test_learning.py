"""Each predefined model learns on real data, and beats a trivial baseline on held-out rows.

With `-s`, it prints the figures of docs/reference/performance.md.
"""

import gzip
import math
from collections import Counter

import pytest
import sacrebleu
from harness import TRAIN, metrics, real_data, run
from huggingface_hub import snapshot_download

HOUR = 3600


def results(flags, data, *more):
    command = [TRAIN, "--model", *flags.split(), "--data_path", real_data(data), *more]
    result = run(*command, "--with_test", "--metrics", "metrics.jsonl", timeout=HOUR)
    assert result.returncode == 0, result.stderr
    summary = metrics()[1]
    print(f"\n{flags}: {summary}")
    return {key.removeprefix("test_"): value for key, value in summary.items()}


def lines(data, name):
    with gzip.open(real_data(data) / f"{name}.gz", "rt") as file:
        return file.read().splitlines()


def unigram_perplexity(*ending):
    train, test = (
        Counter(
            word for line in lines("ptb", f"ptb.{split}.txt") for word in (*line.split(), *ending)
        )
        for split in ("train", "test")
    )
    surprise = sum(count * math.log(train.total() / train[word]) for word, count in test.items())
    perplexity = math.exp(surprise / test.total())
    print(f"unigram perplexity: {perplexity}")
    return perplexity


@pytest.mark.parametrize("model", ["resnet", "vgg --dropout 0", "se_resnext50"])
def test_flowers(model):
    found = results(f"{model} --model_size mini --class_num 5 --pass_num 30", "flowers")
    assert found["accuracy"] > 2 / 5  # Twice the share of any class.


def test_an_lstm_classifies_reviews():
    assert results("stacked_dynamic_lstm --pass_num 2", "sst2")["accuracy"] >= 0.74


def test_bert_fine_tunes_on_reviews():
    weights = snapshot_download(
        "google-bert/bert-base-uncased", allow_patterns=["*.json", "*.txt", "model.safetensors"]
    )
    flags = "bert --task classify --batch_tokens 512 --iterations 300 --learning_rate 4e-5"
    flags += " --learning_rate_decay_method cosine --decay_steps 300"
    assert results(flags, "sst2", "--init_from", weights)["accuracy"] >= 0.88


def test_a_gru_models_language():
    assert results("gru_lm --batch_size 20 --pass_num 1", "ptb")["perplexity"] < 250


def test_gpt2_models_language():
    flags = "gpt2 --model_size mini --batch_size 8 --iterations 600 --learning_rate 0.002"
    assert results(flags, "ptb")["perplexity"] < unigram_perplexity("<e>")


def test_bert_finds_masked_words():
    flags = "bert --model_size mini --batch_size 16 --iterations 1000 --learning_rate 0.001"
    assert results(flags, "ptb")["perplexity"] < unigram_perplexity()


@pytest.mark.parametrize(
    "flags",
    [
        "machine_translation --batch_tokens 512 --pass_num 2 --learning_rate 0.005",
        "transformer --batch_tokens 768 --pass_num 1",
    ],
)
def test_translation_beats_copying(flags):
    source, target = (lines("multi30k", f"test2016.{side}") for side in ("en", "de"))
    copying = sacrebleu.corpus_bleu(source, [target], tokenize="none", force=True).score
    print(f"BLEU of copying: {copying}")
    assert results(f"{flags} --model_size mini", "multi30k")["bleu"] > 2 * copying


def test_lines_of_early_print_are_read():
    found = results("crnn_ctc --model_size mini --batch_size 8 --pass_num 10", "ocr-early-print")
    assert found["cer"] < 0.2  # Empty output has 1.


def test_blood_cells_are_found():
    found = results("ssd --model_size mini --class_num 4 --batch_size 8 --pass_num 30", "bccd")
    assert found["map"] > 0.3  # Empty output has 0.
