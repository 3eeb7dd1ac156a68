"""A model that starts from saved weights is the saved model, and only its head starts fresh."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from corpora import MODELS, tiny
from harness import (
    EXEC,
    SERVERS,
    TRAIN,
    Job,
    distance,
    message_of,
    metrics,
    read,
    refusal,
    succeed,
    train,
)
from safetensors.numpy import load_file, save_file

CLASSIFIER = "bert --task classify"
SMALL = {
    "gpt2": {"n_layer": 2, "n_embd": 12, "n_head": 3, "n_inner": 20, "n_positions": 16},
    "bert": {
        "num_hidden_layers": 2,
        "hidden_size": 12,
        "num_attention_heads": 3,
        "intermediate_size": 20,
        "max_position_embeddings": 24,
        "type_vocab_size": 3,
    },
}


def named(model):
    """The flags of a model and its data, with no size and no task."""
    flags = tiny(model)
    return [*flags[:2], "--data_path", flags[flags.index("--data_path") + 1]]


def write_config(folder, config):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "config.json").write_text(json.dumps(config))


def save_small(model):
    """Saves a model of sizes that no flag gives, with weights large enough for settings to show."""
    write_config("small", {"model_type": model, "vocab_size": 41, **SMALL[model]})
    flags = ["--model_config", "small", "--iterations", 0, "--save_dir", "saved"]
    succeed(TRAIN, *named(model), *flags)
    random = np.random.default_rng(0)
    saved = {
        name: random.normal(0, 0.5, weight.shape).astype(np.float32)
        for name, weight in load_file("saved/model.safetensors").items()
    }
    save_file(saved, "saved/model.safetensors")
    return saved


def save_tiny(model, *flags):
    succeed(TRAIN, *tiny(model), "--iterations", 0, "--seed", 7, "--save_dir", "saved", *flags)
    return load_file("saved/model.safetensors")


def loss_of(*flags):
    succeed(TRAIN, *flags, "--init_from", "saved", "--infer_only", "--metrics", "metrics.jsonl")
    return metrics()[1]["test_loss"]


@pytest.mark.parametrize("model", MODELS)
def test_a_saved_model_loads_without_its_flags(model):
    own = {"resnet": "--class_num 4", "vgg": "--dropout 0", "ssd": "--class_num 3"}.get(model, "")
    flags = ["--iterations", 0, "--seed", 7, "--with_test", "--metrics", "metrics.jsonl"]
    if MODELS[model].__name__ in ("photos", "lines"):
        flags += ["--test_data_path", shutil.copytree(tiny(model)[-1], "all")]
    succeed(TRAIN, *tiny(model), *own.split(), *flags, "--save_dir", "saved")
    expected = metrics()[1]["test_loss"]
    assert loss_of(*named(model)) == expected


def test_a_resnet_for_cifar_loads_without_its_flags():
    flags = ["--model", "resnet", "--use_fake_data"]
    saved = train(*flags, "--data_set", "cifar10", "--model_size", "tiny", "--seed", 7, steps=0)
    save_file(saved, "model/model.safetensors")
    assert distance(train(*flags, "--init_from", "model", steps=0), saved) == 0


@pytest.mark.parametrize(
    ("model", "shapes"),
    [
        ("gpt2", {"h.1.mlp.c_fc.weight": (12, 20), "wpe.weight": (16, 12), "wte.weight": (41, 12)}),
        (
            "bert",
            {
                "bert.encoder.layer.1.intermediate.dense.weight": (20, 12),
                "bert.embeddings.position_embeddings.weight": (24, 12),
                "bert.embeddings.token_type_embeddings.weight": (3, 12),
                "bert.embeddings.word_embeddings.weight": (41, 12),
            },
        ),
    ],
)
def test_the_config_gives_the_sizes(model, shapes):
    saved = save_small(model)
    assert {name: saved[name].shape for name in shapes} == shapes
    assert distance(train(*named(model), "--init_from", "saved", steps=0), saved) == 0


@pytest.mark.parametrize("model", SMALL)
def test_the_config_gives_the_spread_of_fresh_weights(model):
    write_config("small", {"model_type": model, "initializer_range": 3, **SMALL[model]})
    start = train(*named(model), "--model_config", "small", steps=0)
    assert max(start.values(), key=np.size).std() == pytest.approx(3, rel=0.01)


def test_the_config_gives_a_resnet_its_blocks():
    sizes = {"depths": [2, 1], "hidden_sizes": [8, 12], "embedding_size": 8, "image_size": 32}
    write_config("small", {"model_type": "resnet", "layer_type": "basic", **sizes})
    saved = train(*named("resnet"), "--model_config", "small", steps=0)
    prefix, suffix = "resnet.encoder.stages.", ".convolution.weight"
    assert {
        name[len(prefix) : -len(suffix)]: weight.shape
        for name, weight in saved.items()
        if name.startswith(prefix) and name.endswith(suffix)
    } == {
        **{f"0.layers.{block}.layer.{each}": (8, 8, 3, 3) for block in (0, 1) for each in (0, 1)},
        "1.layers.0.shortcut": (12, 8, 1, 1),
        "1.layers.0.layer.0": (12, 8, 3, 3),
        "1.layers.0.layer.1": (12, 12, 3, 3),
    }


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        (
            "gpt2",
            {
                "n_head": 2,
                "activation_function": "relu",
                "layer_norm_epsilon": 0.1,
                "scale_attn_weights": False,
                "scale_attn_by_inverse_layer_idx": True,
            },
        ),
        ("bert", {"num_attention_heads": 2, "hidden_act": "silu", "layer_norm_eps": 0.1}),
    ],
)
def test_a_setting_that_changes_no_shape_is_honoured_or_refused(model, changes):
    save_small(model)
    flags = [*named(model), "--init_from", "saved"]
    succeed(TRAIN, *flags, "--emit_plan", "plan")
    succeed(TRAIN, *flags[:2], "--model_config", "saved", "--emit_program", "program.mlir")
    program = ["--program", "program.mlir", *flags[2:4]]
    usual, config = loss_of(*named(model)), json.loads(read("saved/config.json"))
    assert loss_of(*program) == usual
    for key, value in changes.items():
        write_config("saved", config | {key: value})
        assert abs(loss_of(*named(model)) - usual) > 1e-4, key
        message = f"config.json has {key} {json.dumps(value)}, but the model has {key} "
        assert message in refusal(TRAIN, *program, "--init_from", "saved", "--infer_only")
        assert message in refusal(EXEC, "plan", "--iterations", 0)


def test_another_spelling_or_a_default_is_no_disagreement():
    save_tiny("gpt2")
    succeed(TRAIN, *tiny("gpt2"), "--emit_plan", "plan")
    sizes = {"n_layer": 1, "n_embd": 16, "n_head": 2, "vocab_size": 50, "n_inner": None}
    write_config("saved", {**sizes, "activation_function": "gelu_pytorch_tanh"})
    succeed(EXEC, "plan", "--init_from", "saved", "--iterations", 0)
    del sizes["n_layer"]
    write_config("saved", sizes)
    assert "has no n_layer, but the model has n_layer 1" in refusal(
        EXEC, "plan", "--init_from", "saved"
    )


@pytest.mark.parametrize(
    ("model", "config", "message"),
    [
        ("bert", {"model_type": "roberta"}, 'model_type "roberta", but this model has "bert"'),
        ("bert", {"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ("bert", {"is_decoder": True}, "is_decoder true"),
        ("bert", {"tie_word_embeddings": False}, "tie_word_embeddings false"),
        ("bert", {"hidden_act": "mish"}, 'hidden_act "mish", but Fleet has only gelu, '),
        ("bert", {"type_vocab_size": 1}, "type_vocab_size 1"),
        ("bert", {"auto_map": {"AutoModel": "own.Model"}}, "auto_map"),
        ("bert", {"num_attention_heads": 7}, "must divide the width 768"),
        (
            "bert",
            {"architectures": ["BertForSequenceClassification"], "id2label": {"0": "score"}},
            "picks one of several classes; give class_num",
        ),
        ("gpt2", {"add_cross_attention": True}, "add_cross_attention true"),
        ("gpt2", {"n_layer": "6"}, 'n_layer "6", but it must be a whole number'),
        ("gpt2", {"n_layer": 10**6}, "at most 1000 layers"),
        ("gpt2", {"num_attention_heads": 4}, "num_attention_heads 4, but this model has 12"),
        ("gpt2", {"resid_pdrop": 1}, "resid_pdrop 1"),
        ("resnet", {"layer_type": "preactivation"}, "layer_type"),
        ("resnet", {"num_channels": 1}, "num_channels 1"),
        ("resnet", {"depths": [2, 2]}, "one for each of hidden_sizes"),
    ],
)
def test_what_fleet_cannot_honour_is_refused_by_name(model, config, message):
    write_config("saved", {"model_type": model, **config})
    assert message in refusal(TRAIN, "--model", model, "--use_fake_data", "--init_from", "saved")


def test_other_files_that_fleet_cannot_follow_are_named():
    flags = [*tiny("resnet"), "--init_from", "saved"]
    save_tiny("resnet")
    Path("saved/model.safetensors").rename("saved/model.safetensors.index.json")
    assert "has model.safetensors.index.json, but Fleet reads one" in refusal(TRAIN, *flags)
    Path("saved/preprocessor_config.json").write_text('{"image_mean": [0.5, 0.5, 0.5]}')
    assert "preprocessor_config.json has image_mean [0.5,0.5,0.5]" in refusal(TRAIN, *flags)
    Path("saved/config.json").write_text('{"model_type": ')
    assert "saved/config.json is not JSON" in refusal(TRAIN, *flags)


def test_a_flag_that_contradicts_the_config_is_refused():
    save_small("gpt2")
    flags = [*named("gpt2"), "--init_from", "saved"]
    for more, message in {
        "--model_size tiny": "has n_layer 2, but that contradicts the size 'tiny'",
        "--vocab_size 45": "has vocab_size 41, but the model has vocab_size 45",
        "--seq_len 17": "takes a seq_len of at most 16",
    }.items():
        assert message in refusal(TRAIN, *flags, *more.split())
    assert len(train(*flags, "--vocab_size", 45, "--fresh", "wte", steps=0)["wte.weight"]) == 45


def test_a_config_of_the_users_own_is_neither_read_nor_replaced():
    saved = save_tiny("gpt2")
    write_config("saved", {"learning_rate": 0.1})
    assert distance(train(*tiny("gpt2"), "--init_from", "saved", steps=0), saved) == 0
    assert "would replace saved/config.json" in refusal(TRAIN, *tiny("gpt2"), "--save_dir", "saved")


def test_a_checkpoint_of_a_configured_model_gives_a_warm_start():
    save_small("gpt2")
    tuned = train(*named("gpt2"), "--init_from", "saved", "--checkpoint_dir", "run", steps=1)
    warm = train(*named("gpt2"), "--model_config", "saved", "--warm_start", "run", steps=0)
    assert distance(warm, tuned) == 0
    config = json.loads(read("saved/config.json"))
    Path("saved/config.json").write_text(json.dumps(config | {"n_head": 1}))
    for flag in "--warm_start", "--checkpoint_dir":
        message = refusal(TRAIN, *named("gpt2"), "--model_config", "saved", flag, "run")
        assert "the checkpoint's config.json" in message
        assert "n_head" in message


@pytest.mark.parametrize(
    "model", ["resnet", "vgg", "se_resnext50", "stacked_dynamic_lstm", "ssd", CLASSIFIER]
)
def test_another_class_count_needs_no_flag_and_no_config(model):
    saved = save_tiny(model)
    Path("saved/config.json").unlink()
    start = train(*tiny(model), "--class_num", 5, "--init_from", "saved", steps=0)
    fresh = [name for name in start if not np.array_equal(start[name], saved[name])]
    assert len(fresh) == (4 if model == "ssd" else 2)
    assert all(start[name].shape != saved[name].shape for name in fresh)


def test_only_what_is_named_starts_fresh(mode):
    saved, untrained = save_tiny("gpt2"), train(*tiny("gpt2"), steps=0)
    save_file(
        {name: weight for name, weight in saved.items() if name != "wpe.weight"},
        "saved/model.safetensors",
    )
    flags = [*tiny("gpt2"), "--init_from", "saved", "--fresh", "wpe, h.0.mlp"]
    expected = saved | {
        name: untrained[name] for name in saved if name.startswith(("wpe", "h.0.mlp"))
    }
    assert distance(train(*flags, mode=mode, steps=0), expected) == 0


def test_a_variable_that_does_not_fit_is_named():
    saved = save_tiny("gpt2")
    flags = [*tiny("gpt2"), "--init_from", "saved"]
    del saved["ln_f.bias"]
    save_file(saved | {"wpe.weight": saved["wpe.weight"][:9]}, "saved/model.safetensors")
    message = refusal(TRAIN, *flags)
    assert "lacks wpe.weight (saved as [9, 16], not [1024, 16]), ln_f.bias; " in message
    assert "--fresh" in message
    assert "'h.1' is to start fresh, but no" in refusal(TRAIN, *flags, "--fresh", "wpe,ln_f,h.1")
    assert "--fresh has no effect" in refusal(TRAIN, *tiny("gpt2"), "--fresh", "wpe")


def test_a_server_checks_its_own_file():
    saved = save_tiny("gpt2")
    shutil.copytree("saved", "other")
    save_file({"wte.weight": saved["wte.weight"]}, "other/model.safetensors")
    with Job(SERVERS) as job:
        flags = [*tiny("gpt2"), "--init_from", "saved", "--iterations", 1, "--threads", 1]
        results = job.run([TRAIN, *flags], {"server 1": ["--init_from", "other"]})
    assert all("other/model.safetensors lacks " in message_of(each) for each in results.values())


def test_further_layers_are_left_out_only_by_name():
    saved = save_tiny("gpt2")
    deeper = saved | {name.replace("h.0", "h.1"): saved[name] for name in saved}
    deeper["h.0.attn.bias"] = np.ones(1, np.float32)  # A mask, and no layer.
    save_file({f"transformer.{name}": deeper[name] for name in deeper}, "saved/model.safetensors")
    flags = [*tiny("gpt2"), "--init_from", "saved"]
    for use in ([], ["--infer_only"]):
        assert "has no place for: transformer.h.1.attn" in refusal(TRAIN, *flags, *use)
    assert distance(train(*flags, "--fresh", "h.1", steps=0), saved) == 0


def test_a_vocabulary_that_renumbers_the_saved_words_is_refused():
    save_tiny("gpt2")
    flags = [*tiny("gpt2"), "--init_from", "saved", "--vocab_path", "words", "--iterations", 0]
    words = read("saved/words.txt").split()
    Path("words").mkdir()
    Path("words/words.txt").write_text("\n".join([*words, "more"]))
    succeed(TRAIN, *flags)
    Path("words/words.txt").write_text("\n".join([*words[:2], *words[:1:-1]]))
    assert f"id 2 is '{words[2]}' in " in refusal(TRAIN, *flags)
    succeed(TRAIN, *flags, "--fresh", "wte")
