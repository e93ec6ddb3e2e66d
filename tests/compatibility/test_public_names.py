"""Every name that the user docs of the released commit f5af5c0 show still exists."""

import dataclasses
import inspect
from importlib import import_module
from importlib.metadata import metadata
from operator import attrgetter

import pytest

from tests.compatibility.cli import run_cli

# Module -> {attribute path: the names of its documented parameters, fields or members}.
PYTHON_API = {
    "tonewise": {
        "Recognizer": "model threads labels card takes_baseline",
        "Recognizer.timeline": "audio sample_rate whole split_channels turns",
        "Recognizer.classify": "audio sample_rate detect_speech",
        "Recognizer.embed": "audio sample_rate",
        "Recognizer.stream": "sample_rate",
        "Recognizer.for_speaker": "sample_rate who",
        "Recognizer.with_self_baseline": "",
        "Recognizer.among": "labels",
        "Stream": "push peek finish",
        "Span": "start end emotion confidence uncertain probabilities file channel speaker text to_dict",
        "Turn": "start end speaker text",
        "TonewiseError": "",
        "InputError": "",
        "ModelError": "",
        "UsageError": "",
    },
    "tonewise.features": {
        "extract": "sample_rate",
        "Table": "values columns times_s",
        "configure": "",
        "FEATURES": "",
        "Feature": "",
    },
    "tonewise.runtime.features": {"Mel": "bands hop_s window_s denoise trim normalise"},
    "tonewise.corpora": {
        "read_corpus": "path merge drop subset",
        "Corpus": "utterances skipped notes",
        "Utterance": "path emotion speaker extra",
    },
    "tonewise.evaluation.copies": {"survey": ""},
    "tonewise.evaluation.scoring": {"evaluate": ""},
    "tonewise.evaluation.run": {"Run": "load save ua speaker_independent figures"},
    "tonewise.evaluation.report": {"write_report": ""},
    "tonewise.evaluation.comparison": {"compare": ""},
    "tonewise.experiments.train": {"train": "seed"},
    "tonewise.experiments.crossval": {"crossval": "settings"},
    "tonewise.experiments.reproduce": {"reproduce": ""},
    "tonewise.training.recipe": {"Recipe": "name settings inputs network"},
    "tonewise.training.settings": {"Settings": ""},
    "tonewise.training.network": {"Network": "forward loss parameter_groups begin_epoch", "Standardise": ""},
    "tonewise.training.front_end": {"Encoder": "gives"},
}

CORPUS_OPTIONS = "--merge --drop --subset"
TRAINING_OPTIONS = f"--recipe --set --seed --device --threads {CORPUS_OPTIONS}"
BASELINE_OPTIONS = "--baseline --self-baseline --no-self-baseline"
COMMAND_OPTIONS = {
    "analyze": "--format -o --output --model --threads --whole --split-channels --segments --labels "
    f"--summary --sort --status --timeout --cluster {BASELINE_OPTIONS}",
    "listen": "--device --list-devices --sample-rate --encoding --channels --format --final-only --model "
    f"--labels {BASELINE_OPTIONS}",
    "serve": "--host --port --token --allow-origin --model --threads --max-upload-mb --max-hours "
    "--max-requests --max-streams",
    "robot": "--simulate --reactions --print-reactions --format --model --labels --no-arms --keep-abilities "
    "--listen --timeout --untyped-audio",
    "info": "--json",
    "export": "-o --whisper",
    "corpus": f"--json {CORPUS_OPTIONS}",
    "features": "-f --feature -o --set --denoise --trim --normalise",
    "evaluate": "--model --split --labels --open-set --json --report --predictions --threads "
    + CORPUS_OPTIONS,
    "train": f"-o {TRAINING_OPTIONS}",
    "crossval": f"--split --folds --json --report --predictions --cluster {TRAINING_OPTIONS}",
    "compare": "--json --report",
    "reproduce": "--corpus -o --only --set --split --folds --seeds --device --threads --cluster",
}

COMMON_SETTINGS = """epochs batch_size learning_rate weight_decay optimiser schedule decay_epochs
    label_smoothing bf16 validation_share patience monitor validate_every refit balance corpus_weights
    corpus_leans copies augment noise rooms min_window_s max_window_s crop_s"""
RECIPE_SETTINGS = {
    "default": "encoder layers halve_after pooling hidden prosody tuned_layers tuning_rate",
    "skipgcngat": "prosody dropout width depth skips merge gat_layers heads pooling",
    "hybridemonet": "prosody dropout branches coefficients kernels filters lstm_width gcn_width "
    "fusion_width branch_share denoise",
    "prosody_resnet": "prosody dropout spectrogram depth width embedding",
    "sigwavnet": "prosody dropout levels kernels laht threshold sharpness joined centred dilations "
    "filters channels gru_layers gru_width gru_skip filter_rate gamma",
    "conformer_augru": "prosody dropout coefficients blocks width heads expansion kernel attention "
    "centre_loss denoise trim",
}


@pytest.mark.parametrize(
    ("module", "path"), [(module, path) for module, paths in PYTHON_API.items() for path in paths]
)
def test_python_name_exists(module, path):
    value = attrgetter(path)(import_module(module))
    if expected := set(PYTHON_API[module][path].split()):
        assert expected - {*dir(value), *inspect.signature(value).parameters} == set()


@pytest.mark.parametrize("command", COMMAND_OPTIONS)
def test_command_options_exist(command):
    help_words = run_cli(command, "--help", COLUMNS="250").replace(",", " ").split()
    assert set(COMMAND_OPTIONS[command].split()) - set(help_words) == set()


@pytest.mark.parametrize("recipe", RECIPE_SETTINGS)
def test_recipe_settings_exist(recipe):
    definition = import_module(f"tonewise.training.recipes.{recipe}").RECIPE
    settings = definition.settings
    assert recipe == "default" or "paper" in definition.presets
    expected = {*COMMON_SETTINGS.split(), *RECIPE_SETTINGS[recipe].split()}
    assert expected - {field.name for field in dataclasses.fields(settings)} == set()


def test_feature_names_and_settings_exist():
    from tonewise.features import FEATURES

    assert {"waveform", "mel", "mfcc", "cqt", "descriptors", "prosody"} <= set(FEATURES)
    expected = """denoise trim normalise hop_s window_s bands coefficients bins bins_per_octave min_hz
        min_f0_hz max_f0_hz"""
    actual = {field.name for feature in FEATURES.values() for field in dataclasses.fields(feature)}
    assert set(expected.split()) - actual == set()


def test_extras_exist():
    extras = metadata("tonewise").get_all("Provides-Extra")
    assert {"evaluate", "train", "serve", "cluster", "mic", "robot"} <= set(extras)
