"""Saves the models of paddle_cases.py with Paddle, and records what it computes for them.

    build/paddle-venv/bin/python tests/reference/record_paddle.py [CASE...]

paddle.safetensors then has, for each case, its two files as bytes, and its feeds and fetches in the
form that Fleet gives sequences and detections. Run with Paddle 3, it writes paddle3.safetensors,
whose programs are compressed JSON. With names, it records only those cases again.
"""

import lzma
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import paddle
import paddle_control_cases  # noqa: F401
import paddle_general_cases  # noqa: F401
from paddle import static
from paddle.base.proto import framework_pb2
from paddle_cases import CASES, IS_PADDLE_3, LENGTHS, Maker
from safetensors.numpy import load_file, save_file

# Paddle 3 has no LoD, cannot append single ops or return from a loop, and fails in
# create_global_var.
OLDER_CASES = {"detection_in_pixels", "lod", "padding", "recurrence", "tables", "tagging"}
OLDER_CASES.add("traced_return")


def padded(rows: Any, lengths: list[int], filler: float, width: int) -> Any:
    whole = np.full((len(lengths), width, *rows.shape[1:]), filler, rows.dtype)
    whole[np.arange(width) < np.array(lengths)[:, None]] = rows
    return whole


def without_stacks(file: Path) -> bytes:
    """Each op has the stack of the Python that made it, with that machine's paths."""
    program = framework_pb2.ProgramDesc.FromString(file.read_bytes())
    for block in program.blocks:
        for op in block.ops:
            kept = [each for each in op.attrs if not each.name.startswith("op_")]
            del op.attrs[:]
            op.attrs.extend(kept)
        for var in block.vars:
            del var.attrs[:]
    program.ClearField("op_version_map")
    return bytes(program.SerializeToString())


def save_built(maker: Maker, outputs: list[Any], prefix: Path, executor: Any) -> None:
    executor.run(static.default_startup_program())
    for parameter in static.default_main_program().global_block().all_parameters():
        if parameter.name == "positions":
            continue
        values = maker.random.uniform(-1, 1, parameter.shape).astype("float32")
        is_variance = parameter.name.endswith(".w_2") and "batch_norm" in parameter.name
        static.global_scope().find_var(parameter.name).get_tensor().set(
            values + 2 * is_variance, paddle.CPUPlace()
        )
    outputs = [each for each in outputs if each is not None]
    static.save_inference_model(str(prefix), maker.inputs, outputs, executor, clip_extra=False)


def save_traced(maker: Maker, kind: Any, prefix: Path) -> None:
    specs = [static.InputSpec(x.shape, maker.values[x.name].dtype, x.name) for x in maker.inputs]
    with paddle.base.dygraph.guard():
        paddle.seed(1)
        layer = kind()
        layer.eval()
        paddle.jit.save(layer, str(prefix), specs)


def record(name: str, prefix: Path) -> dict[str, Any]:
    maker, executor = Maker(), static.Executor(paddle.CPUPlace())
    made = CASES[name](maker)
    if isinstance(made, list):
        save_built(maker, made, prefix, executor)
    else:
        save_traced(maker, made, prefix)
    program, _, targets = static.load_inference_model(str(prefix), executor)
    for op in program.global_block().ops:
        # Saving drops an output without which 2.6 cannot take a batch's statistics on the CPU.
        if not IS_PADDLE_3 and op.type == "batch_norm" and op.attr("trainable_statistics"):
            spare = program.global_block().create_var(dtype="float32")
            op.desc.set_output("ReserveSpace", [spare.name])

    if IS_PADDLE_3:
        form, data = "json", lzma.compress(prefix.with_suffix(".json").read_bytes())
    else:
        form, data = "pdmodel", without_stacks(prefix.with_suffix(".pdmodel"))
    recorded = {form: np.frombuffer(data, np.uint8)}
    if prefix.with_suffix(".pdiparams").exists():
        recorded["pdiparams"] = np.fromfile(prefix.with_suffix(".pdiparams"), np.uint8)
    feed = dict(maker.values)
    for x in maker.inputs:
        values = maker.values[x.name]
        if not IS_PADDLE_3 and x.lod_level:
            feed[x.name] = paddle.base.create_lod_tensor(values, [LENGTHS], paddle.CPUPlace())
            is_ids = values.dtype == np.int64
            values = padded(
                values[:, 0] if is_ids else values, LENGTHS, -1 if is_ids else 9, max(LENGTHS)
            )
            if not is_ids:
                recorded[f"feed/{x.name}@LENGTHS"] = np.array(LENGTHS)
        recorded[f"feed/{x.name}"] = values.astype("int64") if values.dtype == "int32" else values
    for number, result in enumerate(executor.run(program, feed, targets, return_numpy=False)):
        values, lod = np.array(result), [] if IS_PADDLE_3 else result.recursive_sequence_lengths()
        if lod and name.startswith("detection"):
            values = padded(values, lod[0], -1, max(LENGTHS))
            values = np.take_along_axis(values, np.argsort(-values[..., 1:2], 1), 1)
        elif lod and lod[0] != [1] * len(LENGTHS):
            values = padded(values, lod[0], 0, max(LENGTHS))
        recorded[f"fetch/{number}"] = values
    return {f"{name}/{key}": value for key, value in recorded.items()}


def main() -> None:
    paddle.enable_static()
    file = Path(__file__).with_name(f"paddle{'3' * IS_PADDLE_3}.safetensors")
    tensors = load_file(file) if sys.argv[1:] else {}
    tensors = {key: own for key, own in tensors.items() if key.split("/")[0] not in sys.argv[1:]}
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or (CASES.keys() - OLDER_CASES if IS_PADDLE_3 else CASES):
            with (
                static.program_guard(static.Program(), static.Program()),
                paddle.utils.unique_name.guard(),
                static.scope_guard(static.Scope()),
            ):
                tensors |= record(name, Path(folder, name))
    save_file(tensors, file)


if __name__ == "__main__":
    main()
