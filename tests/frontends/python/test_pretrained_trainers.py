"""The toolkit's trainers pair saved weights with their architecture, words and classes."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from corpora import tiny
from harness import SERVERS, TRAIN, launcher, metrics, read, run, succeed

START = """
import fleet
from fleet import applications
from fleet.distributed.fleet import init_from

fleet.init()
model = applications.{}
fleet.distributed_optimizer(fleet.optimizer.SGD(0.1)).minimize(model.loss)
"""
LSTM = "StackedLstm(size='tiny')"
TRAINER = "trainer = fleet.CPUTrainer(init_from='saved')"
TRAINING = "training = model.get_train_dataloader('other')"
VALIDATION = "validation = model.get_val_dataloader('labelled/test.txt')"
VALIDATE = "trainer.val(model, validation)"


def script(model, *lines):
    """Each script has a process of its own, since `init` is for the whole process."""
    Path("script.py").write_text("\n".join([START.format(model), *lines]))
    return [sys.executable, "script.py"]


def failure(model, *lines):
    result = run(*script(model, *lines))
    assert result.returncode == 1, result
    return result.stderr


def loss_in(output):
    return pytest.approx(float(re.search(r"val loss: (.*)", output)[1]), rel=1e-5)


def saved_loss(model, *flags):
    """Trains a model into `saved`, and returns its loss on the test data."""
    own = ["--iterations", 10, "--with_test", "--metrics", "metrics.jsonl", "--save_dir", "saved"]
    succeed(TRAIN, *tiny(model), *own, *flags)
    return metrics()[1]["test_loss"]


@pytest.fixture
def loss():
    """That of a saved LSTM. The sentences in `other` would rank its words otherwise."""
    Path("other").write_text("1 w3 w3 w29\n0 w7 w11\n")
    return saved_loss("stacked_dynamic_lstm")


@pytest.mark.parametrize(
    "calls",
    [
        [TRAINING, VALIDATION, TRAINER],
        [TRAINER, TRAINING, VALIDATION],
        [VALIDATION, TRAINER, TRAINING],
        [VALIDATION, "trainer = fleet.CPUTrainer()", "init_from('saved', trainer.exe)", TRAINING],
    ],
)
def test_loaders_take_the_saved_vocabulary_in_any_order(loss, calls):
    show = "print(next(iter(training))['words'].max())"
    output = succeed(*script(LSTM, *calls, VALIDATE, show))
    assert loss_in(output) == loss
    words = read("saved/words.txt").split()
    assert int(output.split()[-1]) == max(map(words.index, ["w3", "w29", "w7", "w11"]))


def test_a_loader_that_was_used_with_other_words_is_refused(loss):
    calls = [TRAINING, VALIDATION, "len(training)", TRAINER, VALIDATE]
    assert "has been used with other words or classes than those of " in failure(LSTM, *calls)
    assert loss_in(succeed(*script("StackedLstm(config='saved')", *calls))) == loss
    calls[0] = TRAINING.replace("other", "labelled")
    assert loss_in(succeed(*script(LSTM, *calls))) == loss


def test_another_vocabulary_needs_fresh_embeddings(loss):
    Path("words").mkdir()
    Path("words/words.txt").write_text("<e>\n<unk>\nnew\n")
    training = "training = model.get_train_dataloader('other', vocab_path='words')"
    for calls in ([training, TRAINER], [TRAINER, training]):
        assert "but not in the vocabulary of words" in failure(LSTM, *calls)
    fresh = "fleet.CPUTrainer(init_from='saved', fresh=['embedding'])"
    assert "starting fresh: embedding.weight\n" in succeed(*script(LSTM, training, fresh))
    Path("saved/words.txt").unlink()
    assert "has no vocabulary beside its weights" in failure(LSTM, TRAINING, TRAINER)


def test_the_loaders_of_one_model_number_words_alike(loss):
    training = TRAINING.replace("other", "labelled")
    calls = ["trainer = fleet.CPUTrainer()", VALIDATE]
    outputs = [
        succeed(*script(LSTM, *loaders, *calls))
        for loaders in ([training, VALIDATION], [VALIDATION, training])
    ]
    assert outputs[0] == outputs[1]
    calls = [training, "len(training)", TRAINING, "len(training)"]
    assert "other ids than an earlier loader" in failure(LSTM, *calls)


def test_loaders_keep_the_saved_classes():
    tiny("resnet")
    shutil.copytree("photos", "some", ignore=shutil.ignore_patterns("class0"))
    expected = saved_loss("resnet", "--class_num", 3, "--test_data_path", "some")
    calls = ["validation = model.get_val_dataloader('some')", TRAINER, VALIDATE]
    assert loss_in(succeed(*script("Resnet50(size='tiny', class_num=3)", *calls))) == expected


def test_loaders_hold_out_no_image_that_the_weights_were_trained_on():
    tiny("resnet")
    model, training = "Resnet50(size='tiny')", "training = model.get_train_dataloader('photos')"
    calls = ["trainer = fleet.CPUTrainer()", "trainer.fit(model, training, 1)"]
    succeed(*script(model, training, *calls, "trainer.save(model, 'saved')"))
    validation = "validation = model.get_val_dataloader('photos')"
    assert "with no images held out" in failure(model, training, validation, TRAINER, VALIDATE)


def test_a_built_model_refuses_another_config():
    expected = saved_loss("bert")
    calls = ["validation = model.get_val_dataloader('text', batch_size=5)", TRAINER, VALIDATE]
    assert loss_in(succeed(*script("BertBase(config='saved')", *calls))) == expected
    config = json.loads(read("saved/config.json"))
    Path("saved/config.json").write_text(json.dumps(config | {"num_attention_heads": 4}))
    message = failure("BertBase(size='tiny')", TRAINER)
    assert "has num_attention_heads 4, but the model has num_attention_heads 2" in message


@pytest.mark.parametrize("mode", [(1, 0), SERVERS], ids=["alone", "servers"])
def test_what_a_trainer_saves_loads_again(loss, mode):
    calls = [TRAINING, VALIDATION, TRAINER, "trainer.fit(model, training, 3)", VALIDATE]
    output = succeed(*launcher(mode), *script(LSTM, *calls, "trainer.save(model, 'tuned')"))
    flags = ["--model", "stacked_dynamic_lstm", "--init_from", "tuned", "--infer_only"]
    succeed(TRAIN, *flags, "--data_path", "labelled/test.txt", "--metrics", "metrics.jsonl")
    assert loss_in(output + read("log/workerlog.0")) == metrics()[1]["test_loss"] != loss
    assert read("tuned/words.txt") == read("saved/words.txt")


def test_a_users_own_program_names_its_head():
    text = """
import sys, fleet
from fleet import static
from fleet.distributed import fleet as job

fleet.init()
hidden = static.nn.fc(static.data("x", [-1, 4]), 3)
loss = fleet.mean(static.nn.fc(hidden, int(sys.argv[1])))
fleet.distributed_optimizer(fleet.optimizer.SGD(0.1)).minimize(loss)
executor = static.Executor()
executor.run(static.default_startup_program())
exec(sys.argv[2])
"""
    succeed(sys.executable, "-c", text, 2, "job.save_persistables(executor, 'saved')")
    result = run(sys.executable, "-c", text, 5, "job.init_from('saved', executor)")
    assert "lacks fc_1.w_0 (saved as [3, 2], not [3, 5])" in result.stderr
    output = succeed(sys.executable, "-c", text, 5, "job.init_from('saved', fresh=['fc_1'])")
    assert "loaded 2 variable(s)" in output
