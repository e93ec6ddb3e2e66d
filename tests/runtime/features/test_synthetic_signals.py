"""Feature values of synthetic signals, compared with their analytic values."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from tests.runtime.features.signals import (
    FORMANTS_HZ,
    generate_noise,
    generate_tone,
    synthesize_phrase,
    synthesize_pulses,
    synthesize_vowel,
)
from tests.support.audio import make_silence
from tonewise.features import FEATURES, configure
from tonewise.runtime.features.denoise import subtract_noise, trim_silence
from tonewise.runtime.features.stft import compute_deltas

RELEASED_CASES = json.loads(Path(__file__).with_name("released.json").read_text())


def extract_columns(name, samples, **settings):
    feature = configure(name, **settings)
    return dict(zip(feature.columns, feature(samples).T, strict=True))


def compute_rms(samples):
    return np.sqrt(np.mean(np.square(samples)))


@pytest.mark.parametrize("case", RELEASED_CASES, ids=lambda case: case["name"])
def test_values_match_released_version(case):
    """Saved models were trained on these. Add a setting or a feature; never edit released.json's cases."""
    values = FEATURES[case["name"]](**case["settings"])(synthesize_phrase())
    assert list(values.shape) == case["shape"]
    np.testing.assert_allclose(values[case["rows"]].ravel(), case["values"], rtol=2e-3, atol=case["atol"])


def test_default_settings_are_pinned():
    pinned = [(case["name"], case["settings"]) for case in RELEASED_CASES]
    assert all((name, asdict(feature_class())) in pinned for name, feature_class in FEATURES.items())


def test_tone_peaks_in_expected_bin():
    assert configure("cqt")(generate_tone(440))[30].argmax() == 45
    assert configure("mel")(generate_tone(1000))[30].argmax() == 42  # 15 of 45.2 Mel.


@pytest.mark.parametrize("name", ["mel", "mfcc", "cqt", "descriptors"])
def test_frames_are_centered(name):
    impulse = make_silence(1)
    impulse[7680] = 1
    feature = configure(name)
    column = {"mel": 60, "mfcc": 0, "cqt": 70, "descriptors": 0}[name]
    assert feature(impulse)[:, column].argmax() * feature.hop_samples == 7680


def test_descriptors_of_tone():
    frame = {name: values[50] for name, values in extract_columns("descriptors", generate_tone(200)).items()}
    assert frame["f0_hz"] == approx(200, abs=0.1)
    assert frame["voicing"] == approx(1, abs=0.01)
    assert frame["zcr"] == approx(2 * 200 / 16000, abs=0.003)
    assert frame["log_energy"] == approx(np.log(0.5**2 / 2), abs=1e-3)
    assert frame["delta_f0_hz"] == approx(0, abs=0.01)


def test_noise_is_unvoiced():
    columns = extract_columns("descriptors", generate_noise(1))
    assert not columns["f0_hz"].any()
    assert columns["voicing"].max() < 0.3
    assert not configure("prosody")(generate_noise(1)).any()


def test_deltas_are_slopes_with_edge_padding():
    assert compute_deltas(3 * np.arange(7, dtype="f")) == approx([1.5, 2.4, 3, 3, 3, 2.4, 1.5])


@pytest.mark.parametrize("f0_hz", [80, 123, 210, 333, 480, 580])
@pytest.mark.parametrize("hop_s", [0.01, 0.025])
def test_estimates_vowel_f0(f0_hz, hop_s):
    columns = extract_columns("prosody", synthesize_vowel(f0_hz), hop_s=hop_s)
    assert columns["f0_mean"] == approx(f0_hz, rel=0.002)
    assert columns["voiced_share"] == 1
    assert columns["jitter_mean"] < 0.002
    assert columns["shimmer_mean"] < 0.02


def test_estimates_vowel_formants():
    columns = extract_columns("prosody", synthesize_vowel(100))
    assert [columns[f"f{number}_mean"] for number in (1, 2, 3)] == approx(FORMANTS_HZ[:3], rel=0.05)


def test_estimates_f0_glide_trend():
    columns = extract_columns("prosody", synthesize_vowel(120, 1, 80))
    for column in ("f0_slope", "run_slope_mean", "run_gradient_mean", "delta_f0_mean"):
        assert columns[column] == approx(80, rel=0.05), column
    expected = {"intercept": 120, "min": 120, "max": 200, "range": 80, "iqr": 40, "std": 80 / 12**0.5}
    assert {statistic: columns[f"f0_{statistic}"] for statistic in expected} == approx(expected, abs=3)
    assert columns["run_error_mean"] < 0.5


def test_measures_voiced_runs_and_pauses():
    columns = extract_columns("prosody", synthesize_phrase())
    assert [columns["voiced_s_min"], columns["voiced_s_max"]] == approx([0.4, 0.6], abs=0.03)
    assert [columns["unvoiced_s_mean"], columns["unvoiced_s_range"]] == approx([0.3, 0], abs=0.03)
    assert [columns["run_slope_min"], columns["run_slope_max"]] == approx([-100, 50], rel=0.05)
    assert columns["voiced_share"] == approx(1 / 1.3, abs=0.02)
    assert columns["delta_f0_max"] < 100  # The F0 jump across the pause is excluded.


def test_distinguishes_jitter_from_shimmer():
    jittered = extract_columns("prosody", synthesize_pulses(np.resize([159, 161], 100)))
    assert jittered["jitter_mean"] == approx(2 / 160, rel=0.05)
    assert jittered["shimmer_mean"] < 0.02
    shimmered = extract_columns("prosody", synthesize_pulses(np.full(100, 160), [0.95, 1.05]))
    assert shimmered["shimmer_mean"] == approx(0.1, rel=0.15)  # Each cycle decays into the next.
    assert shimmered["jitter_mean"] < 0.001


def test_prosody_ignores_surrounding_silence():
    prosody = configure("prosody")
    assert prosody(np.pad(synthesize_phrase(), 16000)) == approx(
        prosody(synthesize_phrase()), rel=1e-2, abs=1e-2
    )


@pytest.mark.parametrize("padding", [0, 16000])
def test_denoising_attenuates_noise_and_preserves_speech(padding):
    clean = synthesize_phrase()
    noisy = np.pad(clean + generate_noise(len(clean) / 16000, 0.03, seed=1), (0, padding))
    denoised = subtract_noise(noisy)[: len(clean)]
    assert compute_rms(denoised[:2500]) < 0.4 * compute_rms(noisy[:2500])
    assert compute_rms(denoised - clean) < 0.55 * 0.03


def test_denoising_preserves_clean_signal_boundaries():
    waveform = np.concatenate([generate_tone(300, 0.5), generate_noise(0.5, 1e-4), generate_tone(300, 0.503)])
    np.testing.assert_allclose(subtract_noise(waveform), waveform, atol=2e-3)


@pytest.mark.parametrize("noise_rms", [0, 1e-4, 0.01])
def test_trimming_adapts_to_noise_floor(noise_rms):
    waveform = np.concatenate(
        [
            make_silence(1),
            synthesize_vowel(120, 0.5),
            make_silence(1),
            0.3 * synthesize_vowel(120, 0.5),
            make_silence(1),
        ]
    )
    waveform += generate_noise(len(waveform) / 16000, noise_rms)
    trimmed = trim_silence(waveform)
    assert 1.1 < len(trimmed) / 16000 < 1.35
    assert np.square(trimmed).sum() > 0.95 * np.square(waveform).sum()


@pytest.mark.parametrize("waveform", [make_silence(1), generate_noise(1), generate_tone(200)])
def test_trimming_preserves_stationary_signal(waveform):
    assert len(trim_silence(waveform)) == len(waveform)
