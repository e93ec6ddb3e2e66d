"""Invariants of all features, on which models and training depend."""

import json
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.runtime.features.signals import (
    generate_noise,
    generate_tone,
    synthesize_phrase,
)
from tonewise import InputError, UsageError
from tonewise.features import FEATURES, configure
from tonewise.runtime.features.stft import matmul_single_threaded

pytestmark = pytest.mark.filterwarnings("error")
parametrize_features = pytest.mark.parametrize("name", FEATURES)


def assert_valid_output(feature, samples):
    original = samples.copy()
    values = feature(samples)
    assert values.dtype == np.float32 and values.size and np.isfinite(values).all()
    assert np.array_equal(samples, original)
    if not feature.is_sequence:
        assert values.shape == (len(feature.columns),)
    elif feature.name != "waveform" and not feature.trim:
        assert values.shape == (1 + len(samples) // feature.hop_samples, len(feature.columns))


@parametrize_features
@pytest.mark.parametrize("preprocess", [False, True])
def test_output_is_finite_for_any_length_and_signal(name, preprocess):
    feature = FEATURES[name](denoise=preprocess, trim=preprocess, normalise=preprocess)
    waveforms = [
        generate_tone(200),
        np.sign(generate_tone(100)),
        generate_noise(1),
        np.zeros(16000, "f"),
        np.ones(16000, "f"),
    ]
    for waveform in [*waveforms, generate_tone(200) * 1e-38, generate_tone(200) * 2**31]:
        for length in (0, 1, 2, 159, 160, 399, 640, 4000):
            assert_valid_output(feature, waveform[:length])


@parametrize_features
@given(
    cycle=arrays(np.float32, st.integers(1, 300), elements=st.floats(-1, 1, width=32)),
    length=st.integers(1, 6000),
    flags=st.fixed_dictionaries(dict.fromkeys(["denoise", "trim", "normalise"], st.booleans())),
)
def test_output_is_finite_for_periodic_signals(name, cycle, length, flags):
    assert_valid_output(FEATURES[name](**flags), np.resize(cycle, length))


@pytest.mark.parametrize("name", ["descriptors", "prosody"])
@pytest.mark.parametrize("hop_s", [0.002, 0.1])
@pytest.mark.parametrize(("min_f0_hz", "max_f0_hz"), [(40, 60), (40, 1500), (400, 1500)])
def test_accepts_extreme_pitch_settings(name, hop_s, min_f0_hz, max_f0_hz):
    assert_valid_output(
        configure(name, hop_s=hop_s, min_f0_hz=min_f0_hz, max_f0_hz=max_f0_hz),
        generate_tone(1.02 * min_f0_hz, 0.5),
    )


@parametrize_features
@pytest.mark.parametrize("preprocess", [False, True])
@pytest.mark.parametrize("gain", [2.0**-20, 2.0**100])
def test_output_is_gain_invariant(name, preprocess, gain):
    feature = FEATURES[name](denoise=preprocess, trim=preprocess)
    np.testing.assert_allclose(
        feature(synthesize_phrase() * gain), feature(synthesize_phrase()), rtol=1e-4, atol=1e-4
    )


def test_normalizes_after_trimming():
    assert FEATURES["waveform"](trim=True)(np.pad(generate_tone(200), 16000)).std() == pytest.approx(0.1)


def test_rejects_samples_that_would_overflow():
    with pytest.raises(InputError, match="normalise"):
        configure("mel")(generate_tone(200) * 1e30)


@pytest.mark.parametrize("name", ["mel", "mfcc", "cqt", "descriptors"])
def test_output_is_shift_invariant(name):
    feature, cycle = configure(name), synthesize_phrase()[: 20 * 1280]
    cycles = feature(np.tile(cycle, 8))[:-1].reshape(8, -1, len(feature.columns))[1:-1]
    np.testing.assert_allclose(cycles, np.broadcast_to(cycles[0], cycles.shape), atol=0.01)


@parametrize_features
def test_settings_round_trip_through_json(name):
    feature = FEATURES[name](trim=True)
    assert FEATURES[feature.name](**json.loads(json.dumps(asdict(feature)))) == feature
    assert len(set(feature.columns)) == len(feature.columns)


def test_column_counts():
    column_counts = {name: len(feature_class().columns) for name, feature_class in FEATURES.items()}
    assert column_counts == {
        "waveform": 1,
        "mfcc": 40,
        "descriptors": 34,
        "mel": 128,
        "cqt": 84,
        "prosody": 99,
    }


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("chroma", {}, "choose from waveform"),
        ("mel", {"band": 3}, "unknown setting 'band'; choose from"),
        ("mel", {"bands": 12.5}, "must be an integer"),
        ("mel", {"bands": True}, "must be an integer"),
        ("mel", {"bands": 400}, "too narrow"),
        ("mel", {"hop_s": 10}, "from 0.002 to 0.1"),
        ("mel", {"hop_s": float("nan")}, "hop_s"),
        ("mel", {"trim": "no"}, "True or False"),
        ("mfcc", {"bands": 26}, "coefficients"),
        ("cqt", {"bins": 100}, "below 8 kHz"),
        ("prosody", {"max_f0_hz": 50}, "max_f0_hz"),
    ],
)
def test_error_names_invalid_setting(name, settings, message):
    with pytest.raises(UsageError, match=message):
        configure(name, **settings)


@given(row_count=st.integers(1, 40), inner_dim=st.integers(1, 1200), width=st.integers(1, 150))
def test_tiled_matmul_matches_numpy(row_count, inner_dim, width):
    left, right = (np.random.default_rng(0).random((count, inner_dim), "f") for count in (row_count, width))
    np.testing.assert_allclose(matmul_single_threaded(left, right.T), left @ right.T, rtol=1e-4)


def test_features_import_no_optional_dependency():
    script = """
import sys, numpy, tonewise.features
for feature_class in tonewise.features.FEATURES.values():
    feature_class(denoise=True, trim=True)(numpy.sin(numpy.arange(8000, dtype="f") / 10))
assert not {"scipy", "librosa", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
