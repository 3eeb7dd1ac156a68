"""What the CPU's back end refuses to take from an old plan or from its environment."""

from pathlib import Path

from harness import EMBEDDING, EXEC, TRAIN, refusal, succeed


def test_a_plan_of_version_1_is_refused_with_the_command_that_makes_it_again():
    succeed(TRAIN, "--program", EMBEDDING, "--use_fake_data", "--emit_plan", "plan")
    body = Path("plan").read_bytes().partition(b"\n")[2]
    Path("plan").write_bytes(b"fleet plan 1\n" + body)
    message = refusal(EXEC, "plan")
    assert "plan is a plan of version 1" in message
    assert "'fleet-train --emit_plan' writes one" in message


def test_the_environment_cannot_lower_the_precision_of_onednn():
    flags = [
        "--model",
        "se_resnext50",
        "--model_size",
        "tiny",
        "--use_fake_data",
        "--iterations",
        1,
    ]
    # Its grouped convolutions go to oneDNN, which prints each primitive with its attributes.
    output = succeed(TRAIN, *flags, DNNL_VERBOSE="1", DNNL_DEFAULT_FPMATH_MODE="BF16")
    convolutions = [line for line in output.splitlines() if ",convolution," in line]
    assert convolutions
    assert not any("fpmath" in line for line in convolutions)
