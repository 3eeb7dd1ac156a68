"""fleet-train's checkpoints: resuming, on any job, and what can go wrong with the folder."""

import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from checkpoints import (
    BATCH,
    ENDLESS,
    FOLDER,
    SAVING,
    classifier,
    command,
    kill_after,
    state_at,
    steps_in,
)
from harness import (
    ALL_REDUCE,
    ALONE,
    EXEC,
    NOTICEABLE,
    SERVERS,
    TOLERANCE,
    TRAIN,
    Job,
    assert_all_report,
    assert_all_succeed,
    distance,
    embedding,
    launcher,
    merge,
    metrics,
    on_cpu_and_gpu,
    read,
    refusal,
    strategy,
    succeed,
    train,
    wait_for,
    weights,
    write_idx,
)

HALVES = """amp: true
    amp_configs { dtype: 'float16' init_loss_scaling: 4 incr_every_n_steps: 2 } """
STOPPED = 128 + signal.SIGTERM


@pytest.fixture
def flags(digits):
    return classifier(digits)


def fit(flags, steps, mode=ALONE, batch=BATCH):
    return train(*flags, mode=mode, batch=batch, steps=steps)


def assert_resumes_exactly(flags, mode):
    """Step 10 is in the second pass, and in the fourth window of a merge of three steps."""
    unbroken = fit([*flags, "--checkpoint_dir", "unbroken"], 20, mode)
    losses, summary = metrics()
    kill_after(10, flags, mode)
    resumed = fit([*flags, *SAVING], 20, mode)
    assert distance(resumed, unbroken) == 0
    assert state_at(20) == state_at(20, "unbroken")
    assert metrics()[0] == losses
    assert metrics()[1]["examples"] == summary["examples"]


@on_cpu_and_gpu
def test_a_killed_job_resumes_bit_for_bit(flags, mode):
    assert_resumes_exactly([*flags, *strategy(HALVES + merge(3))], mode)


@pytest.mark.parametrize(
    ("text", "more", "mode"),
    [
        ("localsgd: true localsgd_configs { k_steps: 4 }", [], ALL_REDUCE),
        ("dgc: true dgc_configs { rampup_begin_step: 3 sparsity: 0.9 }", [], ALL_REDUCE),
        (merge(3), ["--gpus", 2], ALL_REDUCE),
        ("a_sync: true a_sync_configs { half_async: true }", [], (1, 2)),
    ],
    ids=["localsgd", "dgc", "devices", "half_async"],
)
def test_state_that_differs_among_trainers_resumes_too(flags, text, more, mode):
    assert_resumes_exactly([*flags, *more, *strategy(text)], mode)


@pytest.mark.parametrize(
    ("first", "others"),
    [(ALL_REDUCE, [ALONE, (4, 0), (2, 3)]), (SERVERS, [ALONE, ALL_REDUCE, (4, 1), (1, 3)])],
    ids=["all-reduce", "servers"],
)
def test_a_checkpoint_resumes_in_any_job(flags, first, others):
    flags += ["--gradient_merge", 3]
    unbroken = fit(flags, 20)
    assert distance(fit(flags, 10), unbroken) > NOTICEABLE
    kill_after(10, flags, first)
    for mode in others:
        assert distance(fit([*flags, *SAVING], 20, mode), unbroken) < TOLERANCE, mode
        shutil.rmtree(FOLDER / "step-20")


@pytest.mark.parametrize("hashed", [False, True], ids=["rows", "hashed"])
def test_tables_are_cut_anew_with_their_optimizers_state(hashed):
    flags = embedding('kind = "momentum", momentum = 0.9', dropout=0.25)
    if hashed:
        flags = ["--model", "ctr", "--is_distributed", "--use_fake_data"]
    unbroken = fit(flags, 8, (2, 1))
    fit([*flags, *SAVING], 4, SERVERS)
    for mode, more in [((1, 3), []), (SERVERS, ["--hybrid"]), (ALONE, [])]:
        assert distance(fit([*flags, *SAVING, *more], 8, mode), unbroken) < TOLERANCE, mode
        shutil.rmtree(FOLDER / "step-8")


@pytest.mark.parametrize("sync_mode", ["async", "geo"])
def test_an_asynchronous_job_resumes_and_so_does_one_process(flags, sync_mode):
    free = [*flags, *SAVING, "--sync_mode", sync_mode, "--checkpoint_steps", 4]
    saved = fit(free, 10, SERVERS)
    assert distance(fit([*flags, *SAVING], 10), saved) == 0
    fit(free, 16, SERVERS)
    losses, summary = metrics()
    assert [line["step"] for line in losses][-6:] == [11, 12, 13, 14, 15, 16]
    assert summary["examples"] == 2 * 120
    assert steps_in() == [10, 12, 16]


def test_the_last_checkpoints_are_kept_and_nothing_else_is_touched(flags):
    (FOLDER / "step-2").mkdir(parents=True)
    own = [FOLDER / "notes.txt", FOLDER / "step-2" / "notes.txt"]
    for file in own:
        file.write_text("mine")
    fit([*flags, *SAVING, "--checkpoint_steps", 2, "--keep_checkpoints", 2], 7)
    assert steps_in() == [6, 7]
    assert [read(file) for file in own] == ["mine", "mine"]


def test_a_plan_resumes_a_job(flags):
    unbroken = fit(flags, 6)
    fit([*flags, *SAVING], 3)
    succeed(TRAIN, *flags, "--emit_plan", "plan")
    resumed = train(*SAVING, batch=BATCH, steps=6, command=(EXEC, "plan"))
    assert distance(resumed, unbroken) == 0


def test_another_batch_size_goes_on_at_the_same_sample(flags):
    fit([*flags, *SAVING], 10)
    output = succeed(TRAIN, *flags, *SAVING, "--batch_size", 8, "--pass_num", 2)
    assert "epoch 2 goes on after batch 4" in output
    assert "21 steps, 240 examples" in output


def test_a_warm_start_takes_only_the_weights(flags):
    succeed(*launcher(SERVERS), *command([*flags, *SAVING, "--save_dir", "start"], SERVERS, 5))
    expected = fit([*flags, "--init_from", "start"], 5)
    for place in (FOLDER, FOLDER / "step-5"):
        assert distance(fit([*flags, "--warm_start", place], 5), expected) == 0
    # A job that restarts must not begin again from there.
    both = [*flags, "--warm_start", FOLDER, "--checkpoint_dir", "own"]
    fit(both, 3)
    assert distance(fit(both, 5), expected) == 0


def test_a_warm_start_leaves_fresh_only_what_is_named(digits):
    succeed(*command([*classifier(digits), *SAVING], ALONE, 2))
    wider = [*classifier(digits, 80), "--warm_start", FOLDER, "--iterations", 0]
    assert "name what starts fresh" in refusal(TRAIN, *wider)
    before = train(*classifier(digits), "--warm_start", FOLDER, steps=0)
    first, *others = sorted(before)
    after = train(*classifier(digits), "--warm_start", FOLDER, "--fresh", first, steps=0)
    assert (after[first] == train(*classifier(digits), steps=0)[first]).all()
    assert (after[first] != before[first]).any()
    assert all((after[name] == before[name]).all() for name in others)


def test_trainers_that_each_have_a_shard_are_refused(flags):
    shards = [write_idx(name, 20, labels=[label] * 20) for label, name in enumerate("ab")]
    with Job(ALL_REDUCE) as job:
        own = {f"trainer {rank}": ["--data_path", shard] for rank, shard in enumerate(shards)}
        assert_all_report(job.run([TRAIN, *flags], own), "each trainer needs all")


def test_a_job_saves_by_time(flags, mode):
    timed = [*flags, *SAVING, "--checkpoint_minutes", 0.002, "--keep_checkpoints", 1000]
    with Job(mode) as job:
        for name in job.names:
            job.start(name, command(timed, mode, ENDLESS))
        wait_for(lambda: len(steps_in()) > 1)
        job.processes["trainer 0"].terminate()
        assert {result.returncode for result in job.wait().values()} == {STOPPED}


def test_a_deleted_folder_comes_back_whole(flags, mode):
    with Job(mode) as job:
        for name in job.names:
            job.start(name, command([*flags, *SAVING], mode, ENDLESS))
        wait_for(lambda: read("metrics.jsonl"))
        shutil.rmtree(FOLDER)
        job.processes["trainer 0"].terminate()
        assert {result.returncode for result in job.wait().values()} == {STOPPED}
    (step,) = steps_in()
    assert (FOLDER / "lock").exists()
    assert "resumed from" in succeed(*command([*flags, *SAVING], ALONE, step + 1))


@pytest.mark.parametrize("target", ["fleetrun", "server 1", "trainer 1"])
def test_sigterm_saves_and_stops(flags, target):
    endless = command([*flags, *SAVING], SERVERS, ENDLESS)
    with Job(ALONE if target == "fleetrun" else SERVERS) as job:
        for name in job.names:
            job.start(name, [*launcher(SERVERS), *endless] if target == "fleetrun" else endless)
        wait_for(lambda: read("metrics.jsonl"))
        job.processes.get(target, job.processes["trainer 0"]).terminate()
        results = job.wait()
    assert {result.returncode for result in results.values()} == {STOPPED}, results
    (step,) = steps_in()
    assert f"step {step} is saved" in results["trainer 0"].stdout
    resumed = fit([*flags, *SAVING], step + 3, SERVERS)
    assert distance(resumed, fit(flags, step + 3, SERVERS)) == 0


def truncate(data):
    return data[:-1]


def alter(data):
    return data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("server1.safetensors", truncate, "is damaged: it has"),
        ("server1.safetensors", alter, "is damaged: its checksum"),
        ("server1.safetensors", None, "is missing here: server 1 wrote it"),
        ("manifest", alter, "is damaged"),
        ("manifest", lambda data: data.replace(b"checkpoint 2", b"checkpoint 9"), "9"),
    ],
)
def test_damage_is_named_and_the_checkpoint_before_still_works(flags, name, damage, cause):
    unbroken = fit([*flags, *SAVING, "--checkpoint_steps", 4], 8, SERVERS)
    file = FOLDER / "step-8" / name
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    with Job(SERVERS) as job:
        results = job.run(command([*flags, *SAVING], SERVERS, 12))
    assert_all_report(results, str(file), cause, f"remove {file.parent}")
    assert steps_in() == [4, 8]
    shutil.rmtree(file.parent)
    assert distance(fit([*flags, *SAVING], 8, SERVERS), unbroken) == 0


def test_a_changed_model_is_refused(digits):
    saved = fit([*classifier(digits), *SAVING], 4)
    message = refusal(*command([*classifier(digits, hidden=32), *SAVING], ALONE, 8))
    assert "is of another model: 'hidden' is float32 [784, 64] there" in message
    assert distance(fit([*classifier(digits), *SAVING], 4), saved) == 0


def test_a_second_job_is_kept_out_of_the_folder(flags):
    with Job(ALONE) as job:
        job.start("trainer 0", command([*flags, *SAVING], ALONE, ENDLESS))
        wait_for(lambda: read("metrics.jsonl"))
        first = job.processes["trainer 0"]
        message = refusal(*launcher(ALL_REDUCE), TRAIN, *flags, *SAVING)
        assert "in use by another job" in message
        assert f"pid {first.pid}" in message
        first.terminate()
        assert job.wait()["trainer 0"].returncode == STOPPED
    (step,) = steps_in()
    assert "resumed from" in succeed(*command([*flags, *SAVING], ALONE, step + 1))


@pytest.fixture
def small_disk():
    """A folder on a file system of 640 KiB, which lasts as long as a process in its namespace."""
    Path("disk").mkdir()
    mount = "mount -t tmpfs -o size=640k tmpfs disk && cd disk && echo ready && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", mount], **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip("cannot mount a tmpfs")
        yield ["nsenter", "--mount", "--target", holder.pid, f"--wd={Path.cwd()}"]


def test_a_full_disk_leaves_the_last_checkpoint(flags, small_disk, mode):
    """A checkpoint takes 400 KiB."""
    place = Path.cwd() / "disk"
    job = [*small_disk, *launcher(mode), *command([*flags, "--checkpoint_dir", place], mode, 8)]
    message = refusal(*job, "--checkpoint_steps", 4)
    assert f"cannot save {place}/step-8" in message
    assert "No space left on device" in message
    assert f"resumed from {place}/step-4" in succeed(*job, "--iterations", 4, "--save_dir", "model")
    assert distance(weights(), fit(flags, 4, mode)) == 0


def test_without_a_shared_folder_each_process_needs_its_shards(flags):
    def apart(mode, steps):
        with Job(mode) as job:
            folders = {name: ["--checkpoint_dir", name] for name in job.names}
            return job.run(command([*flags, "--save_dir", "model"], mode, steps), folders)

    assert_all_succeed(apart(SERVERS, 4))
    assert_all_succeed(apart(SERVERS, 8))
    assert distance(weights(), fit(flags, 8, SERVERS)) == 0
    assert_all_report(apart((2, 1), 12), "server 0/step-8/server1.safetensors is missing here")


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("--checkpoint_steps 5", "no effect without --checkpoint_dir"),
        ("--checkpoint_dir run --checkpoint_minutes -1", "must be 0 or more"),
        ("--save_dir hdfs:/user/model", "only checkpoints can go to a URI"),
        ("--checkpoint_dir afs:/user/run", "hadoop"),
        ("--checkpoint_dir classifier.mlir", "classifier.mlir"),
        ("--warm_start nowhere", "nowhere holds no checkpoint"),
        ("--warm_start . --init_from .", "contradicts"),
    ],
)
def test_bad_flags_are_refused(flags, more, cause):
    assert cause in refusal(TRAIN, *flags, *more.split())


@pytest.mark.parametrize("forgetful", ["server 1", "trainer 1"])
def test_all_processes_need_the_flag(flags, forgetful):
    with Job(SERVERS) as job:
        others = {name: SAVING for name in job.names if name != forgetful}
        results = job.run(command(flags, SERVERS, 4), others)
    assert_all_report(results, "checkpoint")
