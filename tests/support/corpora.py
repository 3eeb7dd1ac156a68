"""Small made-up data sets for the predefined models. Samples differ in length or in size."""

import random
import struct
import zlib
from pathlib import Path

import numpy as np

WORDS = [f"w{number}" for number in range(30)]
SAMPLES = 48


def write_png(path, pixels):
    """`pixels` are bytes of [height, width, 3]."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + zlib.crc32(kind + body).to_bytes(4)

    header = struct.pack(">2I5B", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels.astype(np.uint8)))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


def noise(number, height, width):
    return np.random.default_rng(number).integers(0, 128, (height, width, 3))


def sentences(seed, count=SAMPLES):
    draw = random.Random(seed)
    return [draw.choices(WORDS, k=draw.randint(1, 8)) for _ in range(count)]


def write_splits(folder, suffix, line_of):
    for split, count in {"train": SAMPLES, "test": 13}.items():
        lines = [line_of(words) + "\n" for words in sentences(split, count)]
        Path(folder, f"{split}.{suffix}").write_text("".join(lines))


def text(folder):
    write_splits(folder, "txt", " ".join)


def labelled(folder):
    """The label says whether the last word is among the first half. One sentence is empty."""
    write_splits(folder, "txt", lambda words: f"{int(words[-1] in WORDS[:15])} {' '.join(words)}")
    train = Path(folder, "train.txt")
    train.write_text("1\n" + train.read_text().split("\n", 1)[1])


def parallel(folder):
    """A translation has capitals, and only the first five words."""
    write_splits(folder, "en", " ".join)
    write_splits(folder, "de", lambda words: " ".join(words[:5]).upper())


def photos(folder):
    """The class is the brightest channel."""
    for number in range(SAMPLES * 5 // 4):
        pixels = noise(number, 30 + number % 7, 40 - number % 5)
        pixels[..., number % 3] += 127
        write_png(Path(folder, f"class{number % 3}", f"{number}.png"), pixels)


def lines(folder):
    """Each character is a dark bar at its own height. The first is too narrow for its label."""
    characters, rows = "a\u00df\u4e2d\u6587", []
    for number, words in enumerate(sentences("lines", SAMPLES * 10 // 9)):
        label = [WORDS.index(word) % 4 for word in words[:4]] if number else [0, 1]
        pixels = 255 - noise(number, 8, 8 * len(label)) // 8
        for place, character in enumerate(label):
            pixels[2 * character : 2 * character + 2, 8 * place + 2 : 8 * place + 6] = 0
        write_png(Path(folder, f"{number}.png"), pixels if number else pixels[:, :1])
        own = "".join(characters[character] for character in label)
        rows.append(f"{number}.png\t{own}\n")
    Path(folder, "labels.tsv").write_text("".join(rows))


def scenes(folder):
    """Up to three bright rectangles on noise, and every fourth image has none."""
    draw = random.Random(0)
    for part in ("Annotations", "ImageSets/Main"):
        Path(folder, part).mkdir(parents=True)
    for number in range(SAMPLES + 12):
        pixels, objects = noise(number, 97, 101), ""
        for _ in range(number % 4):
            x, y, kind = draw.randrange(60), draw.randrange(60), draw.randrange(2)
            right, bottom = x + draw.randint(20, 36), y + draw.randint(20, 36)
            pixels[y:bottom, x:right, kind] = 255
            box = f"<xmin>{x}</xmin><ymin>{y}</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax>"
            objects += f"<object><name>kind{kind}</name><bndbox>{box}</bndbox></object>"
        write_png(Path(folder, "JPEGImages", f"{number}.png"), pixels)
        Path(folder, f"Annotations/{number}.xml").write_text(f"<annotation>{objects}</annotation>")
    for split, numbers in {"train": range(SAMPLES), "test": range(SAMPLES, SAMPLES + 12)}.items():
        Path(folder, f"ImageSets/Main/{split}.txt").write_text("".join(f"{n}\n" for n in numbers))


# A model's words on the command line, and what writes its data.
MODELS = {
    "resnet": photos,
    "vgg": photos,
    "se_resnext50": photos,
    "stacked_dynamic_lstm": labelled,
    "gru_lm": text,
    "machine_translation": parallel,
    "transformer": parallel,
    "crnn_ctc": lines,
    "ssd": scenes,
    "bert": text,
    "bert --task classify": labelled,
    "gpt2": text,
}
NORMALIZING = ["resnet", "vgg", "se_resnext50", "crnn_ctc", "ssd"]


def tiny(model):
    """The flags that train a tiny model on its data, which this writes."""
    folder = Path(MODELS[model].__name__)
    if not folder.exists():
        folder.mkdir()
        MODELS[model](folder)
    room = ["--seq_len", 20] if model == "bert" else []  # For two sentences.
    return ["--model", *model.split(), "--model_size", "tiny", "--data_path", folder, *room]
