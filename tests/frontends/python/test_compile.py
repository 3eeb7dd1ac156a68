"""What `compile` and a saved program refuse. tests/jobs/test_own_models.py trains with them."""

import pytest
from harness import TRAIN, refusal, succeed

import fleet
from fleet import static


def minimized(rate=0.1):
    fleet.optimizer.SGD(rate).minimize(static.nn.fc(static.data("x", [None, 2]), 1).mean())
    return static.default_main_program()


@pytest.mark.parametrize("option", ["save_dir", "checkpoint_dir", "metrics", "device"])
def test_an_option_that_a_plan_does_not_keep_is_refused(option):
    with pytest.raises(fleet.Error, match=f"does not keep the option {option}; give it to run"):
        fleet.compile(minimized(), **{option: "CPU"})


def test_a_scheduler_that_nothing_would_step_is_refused():
    minimized(fleet.optimizer.lr.StepDecay(0.1, 2)).save("program.mlir")
    command = [TRAIN, "--program", "program.mlir", "--use_fake_data", "--iterations", 1]
    assert "only its script can step" in refusal(*command)
    assert "1 steps" in succeed(*command, "--learning_rate", 0.1)


def test_a_program_is_printed_with_its_lines_only_on_request():
    program = minimized()
    assert "loc(" not in str(program)
    assert f'loc("{__file__}"' in program.to_string(with_details=True)


def test_only_a_main_program_that_can_train_is_saved():
    program = minimized()
    with pytest.raises(fleet.Error, match="a clone for testing cannot be saved"):
        program.clone(for_test=True).save("program.mlir")
    with pytest.raises(fleet.Error, match="needs a main program"):
        static.default_startup_program().save("program.mlir")
