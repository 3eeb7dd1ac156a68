"""docs/reference/strategies.md says what the compiler does with each pair and each field."""

import re
from itertools import combinations
from pathlib import Path

import pytest
from cases import documented_pairs
from harness import OPT, ROOT, read, refusal, run, succeed

DOCS = read(ROOT / "docs" / "reference" / "strategies.md")
SERVERS = "parameter servers"
NEED_SERVERS = {SERVERS, "a_sync", "hybrid", "slice_var_up", "min_block_size", "split_method"}
STRATEGIES = re.findall(r"\w+", re.search(r"^\| \| amp .*", DOCS, re.MULTILINE)[0])


DEGREES = {
    "sharding": "sharding_configs { sharding_degree: 2 }",
    "tensor_parallel": "tensor_parallel_configs { tensor_parallel_degree: 2 }",
    "pipeline": "hybrid_configs { pp_degree: 2 }",
}


def with_table(program):
    """Adds the rows of a sparse embedding to the loss."""
    table, rows = "tensor<10x4xf32>", "tensor<?x4xf32>"
    added = f"""%ids = fleet.feed "ids" : tensor<?xi64>
        %table = fleet.read @table : {table}
        %rows = fleet.gather %table[%ids] sparse : {table}, tensor<?xi64> -> {rows}
        %extra = fleet.reduce sum %rows dims [0, 1] : {rows} -> tensor<f32>
        %both = fleet.add %loss, %extra : tensor<f32>
        fleet.minimize %both"""
    first = f"""fleet.var parameter @table : {table}
        fleet.func @startup {{
        %start = fleet.constant 0.0 : {table}
        fleet.write @table, %start : {table}"""
    return program.replace("fleet.minimize %loss", added).replace("fleet.func @startup {", first)


def minimize(text, servers=0, trainers=2):
    """The command that compiles a small network with batch norm and one large parameter."""
    program = read(ROOT / "tests" / "lit" / "Inputs" / "convnet.mlir").replace("x10x", "x9000x")
    if not re.search("^lamb: true", text, re.MULTILINE):
        program = program.replace('"adam"', '"momentum", momentum = 0.9')
    program = program.replace(
        "\nfleet.var", '\nmodule attributes {fleet.loss = "loss"} {\nfleet.var', 1
    )
    if "hybrid: true" in text:
        program = with_table(program)
    Path("program.mlir").write_text(program + "}")
    if "pipeline: true" in text and "sync_batch_norm" not in text:
        text += " sync_batch_norm: false"
    Path("strategy").write_text(text)
    job = f"trainers={trainers} servers={servers}"
    return [OPT, "program.mlir", f"--fleet-minimize=strategy=strategy {job}"]


def test_the_table_has_every_pair():
    assert set(documented_pairs()) == set(combinations([*STRATEGIES, SERVERS], 2))


@pytest.mark.parametrize("pair", documented_pairs(), ids="+".join)
def test_a_pair_composes_as_the_table_says(pair):
    text = "".join(f"{name}: true {DEGREES.get(name, '')}\n" for name in pair if name != SERVERS)
    command = minimize(text, servers=2 if NEED_SERVERS & set(pair) else 0, trainers=4)
    if documented_pairs()[pair]:
        assert "of @trainers ranks 0" in succeed(*command)
    else:
        named = re.search(r"(\w+) cannot be combined with ([\w ]+):", refusal(*command))
        assert set(named.groups()) == set(pair)


def fields(message="DistributedStrategy", prefix=""):
    """Each field's path, with a value that is not its default."""
    proto = read(ROOT / "passes" / "pipeline" / "strategy.proto")
    body = re.sub("//.*", "", re.search(rf"message {message} {{(.*?)\n}}", proto, re.DOTALL)[1])
    found = re.findall(r"(?:optional|repeated) (\w+) (\w+) = \d+\s*(?:\[(.*)\])?;", body)
    assert len(found) == body.count(";")
    for kind, name, options in found:
        if f"message {kind} " in proto:
            yield from fields(kind, f"{prefix}{name}.")
        else:
            flipped = "false" if "default = true" in options else "true"
            others = {"bool": flipped, "string": "'other'", "Mode": "PS", "double": "0.25"}
            yield prefix + name, others.get(kind, "7")


FIELDS = dict(fields())
# Where the value above is not valid or makes no difference here.
VALUES = {
    "amp_configs.dtype": "'float16'",
    "amp_configs.incr_ratio": "3",
    "amp_configs.custom_white_list": "'softmax_with_cross_entropy'",
    "amp_configs.custom_black_list": "'conv2d'",
    "amp_configs.custom_black_varnames": "'w'",
    "recompute_configs.checkpoints": "'chances'",
    "lars_configs.exclude_from_weight_decay": "'w'",
    "lamb_configs.exclude_from_weight_decay": "'w'",
    "fuse_grad_size_in_MB": "1",
    "min_block_size": "1000000",
    "split_method": "'HashName'",
    "passes.before_autodiff": "'fleet-lars'",
    "sharding_configs.stage": "3",
    "sharding_configs.segment_broadcast_MB": "1e-5",
    "pipeline_configs.schedule_mode": "'F-then-B'",
    "pipeline_configs.stage_ends": "'chances'",
}
# What the other fields of a message must be, for one to make a difference or to be valid.
BESIDE = {
    "dgc_configs": "sparsity: [0.5, 0.9]",  # A ramp of one sparsity has no length.
    "sharding_configs": "sharding_degree: 2",
    "sharding_configs.segment_broadcast_MB": "sharding_degree: 2 stage: 3",
    "pipeline_configs.schedule_mode": "accumulate_steps: 4",
    "tensor_parallel_configs": "tensor_parallel_degree: 2",
}
# test_mesh.py and test_plan.py see what these do.
ELSEWHERE = r"auto(_configs.*)?|sharding|tensor_parallel|.*_degree|.*\.parameters"


# These leave the program as it is. test_gpu_calls.py and test_async_rules.py see their effects.
AT_RUN_TIME = [
    "cudnn_exhaustive_search",
    "conv_workspace_size_limit",
    "a_sync_configs.launch_barrier",
]


def listed(pattern):
    return re.findall(r"`([\w.]+)`", " ".join(re.findall(pattern, DOCS, re.MULTILINE)))


REFUSED = listed(r"^Any other field is refused(?:.+\n)+")
NEEDLESS = listed(r"^\| Field \| Why it is needless(?:.+\n)+")


def is_in(names, field):
    return field in names or field.split(".")[0] in names


@pytest.fixture(scope="module")
def compiled():
    """Compiles with a strategy, once for each text."""
    known = {}

    def result(text, servers):
        if (text, servers) not in known:
            known[text, servers] = run(*minimize(text, servers))
        return known[text, servers]

    return result


def test_the_refused_fields_exist():
    assert REFUSED
    assert all(any(is_in([name], field) for field in FIELDS) for name in REFUSED)


@pytest.mark.parametrize("field", [each for each in FIELDS if not re.fullmatch(ELSEWHERE, each)])
def test_a_field_works_or_is_needless_or_is_refused(compiled, field):
    message, _, name = field.rpartition(".")
    value = VALUES.get(field, "'cse'" if message == "passes" else FIELDS[field])
    setting = f"{name}: {value}"
    owner = message.removesuffix("_configs")
    base = f"{owner}: true\n" if owner in STRATEGIES else ""
    servers = 2 if NEED_SERVERS & {field, owner} else 0
    beside = BESIDE.get(field, BESIDE.get(message, ""))
    before, after = (
        base + (f"{message} {{ {beside} {text} }}" if message else text) for text in ("", setting)
    )
    result = compiled(after, servers)
    if is_in(REFUSED, field):
        assert result.returncode == 1
        assert f"the strategy has {field}: " in result.stderr
    else:
        assert result.returncode == 0, result.stderr
        assert (result.stdout == compiled(before, servers).stdout) == is_in(
            NEEDLESS + AT_RUN_TIME, field
        )


@pytest.mark.parametrize("value", ["PIPELINE", "HETER"])
def test_other_modes_are_refused(value):
    assert f"the strategy has mode: {value}" in refusal(*minimize(f"mode: {value}"))


@pytest.mark.parametrize(
    "field", [each for each in FIELDS if re.match(r"(?!a_sync|hybrid)\w+_configs\.", each)]
)
def test_a_setting_without_its_switch_is_refused(field):
    message, name = field.split(".")
    result = refusal(*minimize(f"{message} {{ {name}: {VALUES.get(field, FIELDS[field])} }}"))
    switch = message.removesuffix("_configs")
    assert is_in(REFUSED, field) or re.search(
        f"{message} has {name}: .*, but {switch} is off", result
    )


def test_a_dp_degree_of_1_needs_one_trainer():
    text = "hybrid_configs { dp_degree: 1 }"
    assert "dp_degree is 1, but the job has 2 trainers" in refusal(*minimize(text))
    assert "of @trainers ranks 0 to 1" in succeed(*minimize(text, trainers=1))
