"""Jobs with several programs that share parameters, as a GAN has."""

import sys
from pathlib import Path

import pytest
from harness import ALL_REDUCE, SERVERS, TOLERANCE, distance, launcher, run, succeed, weights

# A critic scores what a maker makes. With `shared`, both programs train the embedding.
GAN = """
import sys
import numpy as np
import fleet as paddle
import fleet.distributed.fleet as fleet
from fleet import static

flags = set(sys.argv[1:])
fleet.init()
rank, ranks = fleet.worker_index(), fleet.worker_num()

def fc(x, size, name):
    attrs = [paddle.ParamAttr(f"{name}.{kind}") for kind in "wb"]
    return paddle.tanh(static.nn.fc(x, size, weight_attr=attrs[0], bias_attr=attrs[1]))

def build(trained, sign, optimizer, startup):
    program = static.Program()
    with static.program_guard(program, startup):
        ids, real = static.data("ids", [None, 1], "int64"), static.data("real", [None, 4])
        rows = static.nn.embedding(ids, [6, 4], "sparse" in flags, param_attr="maker_rows")
        made = fc(paddle.reshape(rows, [-1, 4]), 4, "maker.fc")
        scores = [fc(fc(x, 8, "critic.a"), 1, "critic.b") for x in (made, real)]
        loss = paddle.mean(sign * scores[0] - scores[1])
        trained = (trained, "maker_rows") if "shared" in flags else trained
        parameters = [each for each in program.all_parameters() if each.name.startswith(trained)]
        strategy = fleet.DistributedStrategy()
        strategy.min_block_size, strategy.a_sync = 8, "a_sync" in flags
        fleet.distributed_optimizer(optimizer, strategy).minimize(loss, None, parameters)
    return program

startup = static.Program()
critic = build("critic", 1, paddle.optimizer.Momentum(0.1, 0.9), startup)
other = static.Program() if "apart" in flags else startup
maker = build("maker", -1, paddle.optimizer.Momentum(0.2, 0.9), other)
checkpoints = fleet.Checkpoints("checkpoints") if "checkpoints" in flags else None
if fleet.is_server():
    fleet.init_server(*["first"] * ("loads" in flags))
    fleet.run_server()
    sys.exit()

executor = static.Executor(paddle.CPUPlace(1))
executor.run(startup)
if "loads" in flags and not fleet.server_num():
    fleet.load_persistables(executor, "first")
first = checkpoints.restore() if checkpoints else 3 * ("loads" in flags)
for step in range(first, 3 if "half" in flags else 6):
    random = np.random.default_rng(step)
    feed = {"ids": random.integers(6, size=(4, 1)), "real": random.random((4, 4), "float32")}
    # The first trainer has all the samples of the last step, and the other has stopped.
    if step < 5:
        feed = {name: values[rank::ranks] for name, values in feed.items()}
    elif rank > 0:
        break
    for program in [critic, critic, maker][:: -1 if rank and "swapped" in flags else 1]:
        executor.run(program, feed)
if checkpoints and "half" in flags:
    checkpoints.save(3)
fleet.stop_worker()
fleet.save_persistables(executor, "first" if "half" in flags else "model")
"""


@pytest.fixture(autouse=True)
def gan(isolate):
    Path("gan.py").write_text(GAN)


def train(job, *flags):
    succeed(*launcher(job) or [sys.executable], "gan.py", *flags)


def alone(*flags):
    succeed(sys.executable, "gan.py", *flags)
    return weights()


@pytest.mark.parametrize("flags", [[], ["shared", "sparse"]], ids=["gan", "shared table"])
def test_a_job_equals_one_process(flags):
    expected = alone(*flags)
    assert len(expected) == 7
    for job in (ALL_REDUCE, SERVERS):
        train(job, *flags)
        assert distance(weights(), expected) < TOLERANCE


@pytest.mark.parametrize("means", ["checkpoints", "loads"])
def test_a_job_resumes_with_the_state_of_both_programs(means):
    expected = alone()
    train(SERVERS, "half", "checkpoints")
    train(ALL_REDUCE if means == "checkpoints" else SERVERS, means)
    assert distance(weights(), expected) < TOLERANCE


@pytest.mark.parametrize(
    ("job", "flag", "message"),
    [
        (ALL_REDUCE, "swapped", "trainer 0 runs the program that was minimized at"),
        (SERVERS, "swapped", "must run the job's programs in the same order"),
        (ALL_REDUCE, "apart", "programs must share their startup program"),
        (SERVERS, "a_sync", "a job with several programs cannot use a_sync"),
        (SERVERS, "sparse", "only the servers have the table 'maker_rows'"),
    ],
)
def test_what_cannot_be_done_is_an_error(job, flag, message):
    result = run(*launcher(job), "gan.py", flag)
    assert result.returncode == 1
    assert message in result.stderr
