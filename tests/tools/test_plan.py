"""fleet-plan's choices and its page, on clusters that are written down. Nothing here is timed."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from harness import (
    EXEC,
    PLAN,
    PROGRAMS,
    TOLERANCE,
    TRAIN,
    distance,
    launcher,
    read,
    refusal,
    run,
    strategy,
    succeed,
    train,
)

MLP = PROGRAMS / "mlp.mlir"
GPT2 = ["--model", "gpt2", "--model_size", "tiny", "--vocab_size", 50_000, "--batch_size", 1]
ETHERNET = "trainers_per_host: 1 between_hosts { gb_per_s: 1 } to_servers { gb_per_s: 1 }"
MIB = 2**20


def cluster(text):
    Path("cluster").write_text(text)
    return ["--cluster", "cluster"]


def memory(mebibytes, trainers=4):
    return cluster(
        f"trainers: {trainers} trainer {{ process_mib: 1 memory_gib: {mebibytes / 1024} }}"
    )


def rows(*flags):
    """The milliseconds, the mebibytes and the words of each strategy that is shown."""
    found = re.findall(r"^ +([\d.]+) +\d+ +([\d.]+)  (.*)", succeed(PLAN, *flags), re.M)
    return [(float(ms), float(size), words) for ms, size, words in found]


def test_a_table_goes_to_servers_and_a_convolutional_network_does_not():
    many = cluster(f"trainers: 16 servers: 8 {ETHERNET}")
    assert "servers" in rows("--model", "ctr", "--batch_size", 1000, *many)[0][2]
    resnet = ["--model", "resnet", "--data_set", "cifar10"]
    assert (
        rows(*resnet, *cluster(f"trainers: 7 servers: 1 {ETHERNET}"))[0][2] == "all-reduce: chosen"
    )


def test_servers_are_used_where_the_job_asks_for_them():
    job = ["--model", "ctr", "--worker_num", 2, "--server_num", 2]
    assert all("servers" in words for *_, words in rows(*job, "--is_distributed"))
    assert [words for *_, words in rows(*job, "--hybrid")] == ["hybrid: tables on servers"]


@pytest.mark.parametrize(
    ("command", "text", "message"),
    [
        ([PLAN, "--predict"], "", "not auto: true"),
        ([TRAIN, "--use_fake_data", "--device", "CPU", "--gpus", 2], "", "with several"),
        ([TRAIN, "--use_fake_data"], "auto_configs { batch_size: 7 }", "7 contradicts"),
    ],
)
def test_auto_is_refused_where_it_would_plan_another_job(command, text, message):
    assert message in refusal(*command, "--program", MLP, *strategy(f"auto: true {text}"))


def test_a_model_that_does_not_fit_is_divided_or_refused():
    ((_, whole, _),) = rows(*GPT2, "--predict", "--worker_num", 4, *memory(1000))
    _, needed, chosen = rows(*GPT2, *memory(whole / 2), "--output", "chosen")[0]
    assert needed <= whole / 2
    assert re.search("sharding|tensor", chosen)
    train(*GPT2[:-2], "--use_fake_data", "--strategy", "chosen", mode=(4, 0), batch=4, steps=1)
    assert "no strategy fits: the smallest, " in refusal(PLAN, *GPT2, *memory(whole / 20))


def test_a_lossy_strategy_is_chosen_only_if_it_is_allowed():
    flags = ["--program", MLP, "--batch_size", 4096]
    flags += cluster("trainer { gpu: true product_gflops: 1 half_product_gflops: 10 }")
    assert not any("amp" in words for *_, words in rows(*flags))
    assert "amp" in rows(*flags, "--allow_lossy")[0][2]


def test_a_prediction_follows_from_the_clusters_figures():
    free = "memory_gb_per_s: 1e9 launch_us: 1e-9"
    flags = ["--program", MLP, "--predict", "--batch_size", 1000]
    one = cluster(f"trainer {{ product_gflops: 1 {free} }}")
    flops = 2 * 1000 * (2 * 784 * 64 + 3 * 64 * 10)
    assert rows(*flags, *one)[0][0] == pytest.approx(flops / 1e6, abs=0.01)
    assert rows(*flags, *one, "--examples_per_s", 500)[0][0] == pytest.approx(2000)
    link = "inside_host { latency_us: 1e-9 gb_per_s: 0.001 }"
    two = cluster(f"trainers: 2 {link} trainer {{ product_gflops: 1 {free} }}")
    gradients = 4 * (784 * 64 + 64 * 10 + 2)
    assert rows(*flags, *two)[0][0] == pytest.approx(flops / 1e6 + gradients / 1e3, abs=0.01)


def test_a_pipeline_has_its_bubble():
    flags = ["--model", "gpt2", "--model_size", "mini", "--vocab_size", 10, "--predict"]
    flags += cluster("trainers: 2 trainer { product_gflops: 1 attention_gflops: 1 }")
    ideal = rows(*flags)[0][0]
    for parts in (1, 4):
        text = f"pipeline: true pipeline_configs {{ accumulate_steps: {parts} }}"
        assert rows(*flags, *strategy(text))[0][0] == pytest.approx(
            ideal * (1 + 1 / parts), rel=0.05
        )


@pytest.mark.parametrize("text", ["", "hybrid_configs { sharding_degree: 2 }", "pipeline: true"])
def test_predicted_tensors_are_those_of_the_real_job(text):
    flags = ["--program", MLP, "--optimizer", "adam", *strategy(text)]
    predicted = rows(*flags, "--predict", "--batch_size", 2000, *memory(1000, trainers=2))[0][1]
    train(*flags, "--use_fake_data", "--profile", mode=(2, 0), batch=4000, steps=1)
    peak = json.loads(read("fleet-trace.json"))["otherData"]["processes"][0]["peak_bytes"]
    tensors = peak["parameters"] + peak["state"] + peak["activations"]
    assert tensors / MIB <= predicted - 1 + 0.05 <= 1.1 * tensors / MIB


def test_a_process_grows_with_its_plan_and_its_job_unless_its_size_is_described():
    def beyond_bare(trainers, *model):
        flags = [*model, "--predict", "--worker_num", trainers]
        described = rows(*flags, *cluster("trainer { process_mib: 76 }"))[0][1]
        return rows(*flags)[0][1] - described

    small = beyond_bare(1, "--program", MLP)
    assert 0 <= small < 0.5
    assert beyond_bare(2, "--program", MLP) == pytest.approx(small + 7, abs=0.25)
    assert beyond_bare(1, "--model", "resnet", "--data_set", "cifar10") > 2


def test_auto_divides_a_job_that_would_not_fit_and_keeps_its_result():
    flags = [*GPT2[:-2], "--use_fake_data", "--optimizer", "momentum", "--learning_rate", 0.05]
    ((_, whole, _),) = rows(*GPT2, "--optimizer", "momentum", "--predict", *memory(1000))
    memory(whole / 2)
    auto = strategy('auto: true auto_configs { cluster: "cluster" }')
    job = train(*flags, *auto, "--dump_ir", "ir", mode=(4, 0), batch=4, steps=2)
    assert list(Path("ir").glob("*declare-mesh.mlir"))
    assert distance(job, train(*flags, batch=4, steps=2)) < TOLERANCE
    plain = train("--program", MLP, "--use_fake_data", *strategy("auto: true"), mode=(2, 1))
    assert distance(plain, train("--program", MLP, "--use_fake_data")) < TOLERANCE


def test_a_job_measures_its_own_cluster():
    succeed(*launcher((2, 1)), PLAN, "--measure", "cluster")
    assert {"trainer", "server", "inside_host", "to_servers"} == set(
        re.findall(r"(\w+) {", read("cluster"))
    )
    assert rows("--program", MLP, "--cluster", "cluster", "--predict")[0][0] > 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trainer { gflops: 1 }", 'cluster:1:17: Message type "fleet.proto.Device" has no field'),
        ("trainer { product_gflops: 0 }", "cluster: product_gflops must be positive"),
        ("between_hosts { gb_per_s: nan }", "cluster: gb_per_s must be positive"),
        ("", "cluster says nothing"),
        ("trainers: 0", "from 1 to 4096 trainers"),
    ],
)
def test_a_faulty_cluster_is_refused(text, message):
    assert message in refusal(PLAN, "--program", MLP, *cluster(text))


def test_a_cluster_saved_on_windows_reads_alike():
    clean = rows("--program", MLP, *cluster("# Two\ntrainers: 2\n"))
    assert rows("--program", MLP, *cluster("\ufeff# Two\r\n\r\ntrainers: 2")) == clean


class Page(HTMLParser):
    """The tags of a page, and the texts of the rows of each table."""

    def __init__(self, text):
        super().__init__()
        self.tags, self.tables, self.cell = set(), {}, None
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "table":
            self.rows = self.tables[dict(attrs)["id"]] = []
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")
        self.cell = tag in ("td", "th")

    def handle_endtag(self, tag):
        self.cell = False

    def handle_data(self, data):
        if self.cell:
            self.rows[-1][-1] += data


MARKUP = "<img src=x onerror=alert(1)>&amp;"


def write_page(mode=(2, 2), text=""):
    """The report of a real job, one of whose parameters has markup for a name."""
    Path("program.mlir").write_text(read(MLP).replace("@output", f'@"{MARKUP}"'))
    flags = ["--program", "program.mlir", *strategy(text), "--batch_size", 100]
    flags += ["--worker_num", mode[0], "--server_num", mode[1]]
    succeed(TRAIN, *flags, "--use_fake_data", "--iterations", 20, "--emit_plan", "plan")
    succeed(*launcher(mode), EXEC, "plan", "--profile")
    succeed(PLAN, *flags, "--predict", "--trace", "fleet-trace.json", "--report", "page.html")
    return Path("page.html")


def test_the_page_shows_the_job_and_its_names_as_text():
    page = Page(write_page().read_text())
    assert not page.tags & {"img", "script", "link"}
    assert [MARKUP, "parameter", "server0", "[64, 10]", ""] in page.tables["variables"]
    assert ["trainer", "messages to server1", "98.0 KiB"] in page.tables["flows"]
    assert any(
        row[0] == "fleet-split-roles" and "+3 role" in row[2] for row in page.tables["passes"]
    )
    assert [row[0] for row in page.tables["times"][1:]] == ["trainer 0", "server 0", "server 1"]
    assert all(cell.endswith(("ms", "MiB")) for row in page.tables["times"][1:] for cell in row[1:])
    other = ["--program", MLP, "--predict", "--report", "page.html", "--trace"]
    assert "the trace of another job" in run(PLAN, *other, "fleet-trace.json").stderr
    assert "is not a trace of --profile" in run(PLAN, *other, MLP).stderr
