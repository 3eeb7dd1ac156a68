"""What the tests of importing and exporting share."""

import lzma
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

# The sizes that the samples leave open.
INPUT_SHAPES = {"blazeface_2020": {"image": [3, 96, 128]}, "ocr_cls_2.3.2": {"x": [3, 48, 192]}}
PADDLE_MODELS = """blazeface_2020 cifar_resnet_2019 ctr_dnn_2019 fit_a_line_1.7.0 fit_a_line_2018
lenet_2.2.0 mnist_conv_2019 mnist_mlp_2018 ocr_cls_2.3.2 slot_dnn_2.0.0 text_lstm_2019
word2vec_1.6.3""".split()  # noqa: SIM905


@cache
def recorded(part="", version=""):
    """What tests/reference/record_paddle.py has recorded, below a part of its names."""
    tensors = load_file(Path(__file__).parents[1] / "reference" / f"paddle{version}.safetensors")
    return {key.removeprefix(part): value for key, value in tensors.items() if key.startswith(part)}


def unpack(case, folder, version=""):
    """Writes a recorded model's files."""
    Path(folder).mkdir()
    parts = recorded(f"{case}/", version)
    for suffix in {"pdmodel", "json", "pdiparams"} & parts.keys():
        data = parts[suffix].tobytes()
        Path(folder, f"model.{suffix}").write_bytes(
            lzma.decompress(data) if suffix == "json" else data
        )


def random_feed(inputs, batch, length, ids=2):
    """Lists of ids of any length are padded, all but the first."""
    random, feed = np.random.default_rng(batch), {}
    lengths = np.r_[length, random.integers(1, length + 1, batch - 1)]
    for x in inputs:
        shape = [batch, *[length if size == -1 else size for size in x.shape[1:]]]
        values = random.random(shape) if x.dtype == "float32" else random.integers(0, ids, shape)
        if x.dtype == "int64" and x.shape[1:] == (-1,):
            values[np.arange(length) >= lengths[:, None]] = -1
        if x.name == "columns":
            values += 4 * length  # CTC's labels need the frames.
        feed[x.name] = (lengths if x.name.endswith("@LENGTHS") else values).astype(x.dtype)
    return feed
