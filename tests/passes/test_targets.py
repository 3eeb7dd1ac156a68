"""A plan for another processor holds only that processor's instructions, and trains the same."""

import json
import re
import struct
from pathlib import Path

import pytest
from harness import (
    EMBEDDING,
    EXEC,
    SERVERS,
    TOLERANCE,
    TRAIN,
    distance,
    model_flags,
    refusal,
    run,
    succeed,
    train,
)

SMALL = ["--program", EMBEDDING, "--use_fake_data"]

# A program whose filter is too large for a generated kernel.
CONVOLUTION = """
!images = tensor<?x160x2x2xf32>
!filter = tensor<160x160x3x3xf32>
#window = #fleet.window<size = [3, 3], strides = [1, 1], padding = [1, 1], dilations = [1, 1]>
module attributes {fleet.version = 1 : i64} {
  fleet.var parameter @w : !filter
  fleet.func @startup {
    %w = fleet.constant 0.0 : !filter
    fleet.write @w, %w : !filter
  }
  fleet.func @main {
    %x = fleet.feed "x" : !images
    %w = fleet.read @w : !filter
    %y = fleet.conv2d %x, %w window #window : !images, !filter -> !images
    %loss = fleet.reduce sum %y dims [0, 1, 2, 3] : !images -> tensor<f32>
    fleet.minimize %loss with {optimizer = {kind = "sgd"},
                               schedule = {kind = "constant", rate = 1.0}}
  }
}
"""

# What the GNU assembler accepts for each level.
V2 = "generic64+sse4.2+popcnt"
V3 = V2 + "+avx2+fma+f16c+bmi+bmi2+lzcnt+movbe"
LEVELS = {"x86-64-v2": V2, "x86-64-v3": V3}


def require_flag(flag):
    if flag not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this processor lacks {flag}")


def instructions(plan="plan"):
    """The distinct instructions of all a plan's kernels, without jumps, calls and padding."""
    contents = Path(plan).read_bytes()
    objects = []
    for start in (found.start() for found in re.finditer(b"\x7fELF\x02\x01", contents)):
        # An object ends with its table of sections.
        table, size, count = struct.unpack_from("<Q10xHH", contents, start + 40)
        objects.append(Path(f"{len(objects)}.o"))
        objects[-1].write_bytes(contents[start : start + table + size * count])
    listing = succeed("objdump", "-d", "--no-addresses", "--no-show-raw-insn", *objects)
    lines = {line.partition("#")[0].strip() for line in re.findall(r"^\t(.*)", listing, re.M)}
    assert len(lines) > 100
    return sorted(line for line in lines if not re.search(r"^j|^call|nop", line))


def beyond(architecture, lines):
    """The assembler's complaints about the instructions that an architecture lacks."""
    Path("code.s").write_text("\n".join([*lines, ""]))
    return run("as", f"-march={architecture}", "code.s").stderr


@pytest.mark.parametrize("target", LEVELS)
def test_a_plan_stays_within_its_level_and_trains_to_the_native_weights(smooth, target):
    require_flag("avx2")
    succeed(TRAIN, *smooth, "--target_cpu", target, "--emit_plan", "plan")
    assert beyond(LEVELS[target], instructions()) == ""
    assert distance(train("plan", command=[EXEC]), train(*smooth)) < TOLERANCE


@pytest.mark.parametrize("target", LEVELS)
def test_half_floats_scans_and_servers_stay_within_the_level(target):
    job = ["--worker_num", 2, "--server_num", 1, "--amp", "--use_fake_data"]
    succeed(
        TRAIN,
        *model_flags("stacked_dynamic_lstm"),
        *job,
        "--target_cpu",
        target,
        "--emit_plan",
        "plan",
    )
    assert beyond(LEVELS[target], instructions()) == ""


@pytest.mark.parametrize(("target", "lower"), [("x86-64-v3", V2), ("x86-64-v4", V3)])
def test_a_plan_uses_its_level_even_from_a_cache_of_another(target, lower):
    for each in ("x86-64-v2", target):
        succeed(TRAIN, *SMALL, "--target_cpu", each, "--emit_plan", "plan", FLEET_NO_AVX512="1")
    assert "Error" in beyond(lower, instructions())


def test_a_plan_demands_no_feature_that_its_code_cannot_use():
    require_flag("avx512_bf16")
    # Sapphire Rapids also has AMX and AVX-512 FP16, and Zen 3 has SSE4a.
    for target in ("sapphirerapids", "znver3"):
        job = ["--worker_num", 2, "--server_num", 2, "--emit_plan", "plan"]
        succeed(TRAIN, *SMALL, "--target_cpu", target, *job)
        assert not re.search(rb"amx|fp16|sse4a|aes", Path("plan").read_bytes())
        assert distance(train("plan", command=[EXEC], mode=SERVERS), train(*SMALL)) < TOLERANCE


def test_a_processor_that_lacks_a_feature_refuses_and_names_a_target_that_runs():
    flags = [*SMALL, "--target_cpu", "skylake-avx512"]
    succeed(TRAIN, *flags, "--emit_plan", "plan")
    for command in ([EXEC, "plan"], [TRAIN, *flags]):
        message = refusal(*command, FLEET_NO_AVX512="1")
        assert re.search("compiled for skylake-avx512 and needs .*avx512f", message)
    target = re.search(r"--target_cpu ([\w-]+)", message)[1]
    weights = train(*SMALL, "--target_cpu", target, FLEET_NO_AVX512="1")
    assert distance(weights, train(*SMALL)) < TOLERANCE


def test_an_unknown_processor_is_refused_with_the_known_ones():
    message = refusal(TRAIN, *SMALL, "--target_cpu", "zen3", "--emit_plan", "plan")
    assert re.search("--target_cpu: unknown processor 'zen3'.* native, .* znver3, ", message)
    assert not Path("plan").exists()


@pytest.mark.parametrize(("target", "algorithm"), [("x86-64-v2", "onednn"), ("haswell", "packed")])
def test_the_dump_and_the_profile_name_the_algorithm_that_runs(target, algorithm):
    require_flag("avx2")
    Path("program.mlir").write_text(CONVOLUTION)
    flags = ["--program", "program.mlir", "--use_fake_data", "--iterations", 1, "--profile"]
    output = succeed(TRAIN, *flags, "--target_cpu", target, "--dump_ir", "ir", DNNL_VERBOSE="1")
    (dump,) = Path("ir").glob("*main-choose-algorithms.mlir")
    assert re.findall(r'algorithm = "(\w+)"', dump.read_text()) == [algorithm] * 2
    assert re.search(rf"convolution +Bx2x2x160 +{algorithm} ", output)
    (process,) = json.loads(Path("fleet-trace.json").read_text())["otherData"]["processes"]
    ops = {op["op"]: op["algorithm"] for op in process["devices"][0]["ops"] if op["algorithm"]}
    assert ops == {"convolution": algorithm, "convolution_grad_filter": algorithm}
    # oneDNN prints each primitive that it runs.
    assert (",convolution," in output) == (algorithm == "onednn")
