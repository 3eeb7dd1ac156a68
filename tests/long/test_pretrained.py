"""With published weights, Fleet's models compute what those of `transformers` do."""

import gzip
from pathlib import Path

import pytest
import torch
import transformers
from harness import BUILD, TRAIN, metrics, real_data, succeed
from huggingface_hub import snapshot_download
from PIL import Image
from safetensors.torch import load_file, save_file
from torchvision.models import ResNet50_Weights
from twins import token_loss, unpadded

GPT2, BERT, RESNET = "openai-community/gpt2", "google-bert/bert-base-uncased", "microsoft/resnet-50"
TOLERANCE = 1e-3


def snapshot(name):
    return snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])


def padded(rows):
    rows = [torch.as_tensor(row) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)


def reviews(count):
    with gzip.open(real_data("sst2") / "dev.txt.gz", "rt") as file:
        return [next(file).strip().split(" ", 1)[1] for _ in range(count)]


def probe(model, task, folder, **inputs):
    save_file(inputs, "feed")
    succeed(BUILD / "tests" / "model-probe", model, "base", task, "test", "feed", "results", folder)
    results = load_file("results")
    return results["logits"], results["output"]


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=TOLERANCE)


@torch.no_grad()
def test_gpt2_logits():
    texts, folder = reviews(3), snapshot(GPT2)
    rows = transformers.AutoTokenizer.from_pretrained(folder)(texts)["input_ids"]
    ids, following = padded(row[:-1] for row in rows), padded(row[1:] for row in rows)
    logits, output = probe("gpt2", "-", folder, ids=ids, next_ids=following)

    expected = transformers.GPT2LMHeadModel.from_pretrained(folder)(**unpadded(ids)).logits
    assert_close(logits[ids >= 0], expected[ids >= 0])
    assert output.equal(expected.argmax(2).where(ids >= 0, -1))


@torch.no_grad()
def test_bert_logits():
    texts, folder = reviews(6), snapshot(BERT)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    pairs = tokenizer(texts[:3], texts[3:], return_token_type_ids=True)
    ids, segments = padded(pairs["input_ids"]), padded(pairs["token_type_ids"])
    positions = padded(torch.arange(2, len(row) - 1, 7) for row in pairs["input_ids"])
    rows, slots = (positions >= 0).nonzero(as_tuple=True)
    places, hidden = (rows, positions[rows, slots]), torch.full_like(positions, -1)
    hidden[rows, slots] = ids[places]
    ids[places] = tokenizer.mask_token_id
    logits, output = probe(
        "bert",
        "pretrain",
        folder,
        ids=ids,
        segments=segments,
        masked_positions=positions,
        masked_ids=hidden,
        is_random=torch.ones(3, 1, dtype=torch.int64),
    )

    model = transformers.BertForPreTraining.from_pretrained(folder)
    expected = model(**unpadded(ids, segments)).prediction_logits[places]
    assert_close(logits[rows, slots], expected)
    assert output[rows, slots].equal(expected.argmax(1))


@torch.no_grad()
def test_resnet_logits():
    files = [
        min(kind.iterdir()) for kind in sorted(real_data("flowers").iterdir()) if kind.is_dir()
    ]
    folder, prepare = snapshot(RESNET), ResNet50_Weights.IMAGENET1K_V1.transforms()
    pixel = torch.stack([prepare(Image.open(file).convert("RGB")) for file in files])
    label = torch.zeros(len(files), 1, dtype=torch.int64)
    logits, output = probe("resnet", "imagenet", folder, pixel=pixel, label=label)

    expected = transformers.ResNetForImageClassification.from_pretrained(folder)(pixel).logits
    assert_close(logits, expected)
    assert_close(output, expected.softmax(1))


@torch.no_grad()
def test_gpt2_loss_on_a_file():
    lines, folder, length = reviews(12), snapshot(GPT2), 64
    Path("reviews.txt").write_text("\n".join([*lines[:5], "", *lines[5:]]))
    flags = ["--init_from", folder, "--infer_only", "--seq_len", length]
    succeed(TRAIN, "--model", "gpt2", *flags, "--data_path", "reviews.txt", "--metrics", "metrics")

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    stream = [tokenizer.bos_token_id]
    for row in tokenizer(lines)["input_ids"]:
        stream += [*row, tokenizer.eos_token_id]
    ids = padded(torch.tensor(stream[:-1]).split(length))
    following = padded(torch.tensor(stream[1:]).split(length))
    logits = transformers.GPT2LMHeadModel.from_pretrained(folder)(**unpadded(ids)).logits
    expected = token_loss(logits, following).item()
    assert metrics("metrics")[1]["test_loss"] == pytest.approx(expected, abs=1e-4)
