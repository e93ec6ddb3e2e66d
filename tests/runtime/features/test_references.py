"""Real speech, compared with librosa, openSMILE and Praat. docs/features.md lists the tolerances."""

import numpy as np
import pytest

from tests.runtime.features import references
from tonewise.features import configure
from tonewise.runtime.features import build_mel_filterbank
from tonewise.runtime.features.formants import estimate_formants


@pytest.mark.parametrize("name", ["mel", "mfcc"])
def test_mel_and_mfcc_match_librosa(clips, name):
    for clip in clips:
        np.testing.assert_allclose(
            configure(name)(clip), getattr(references, f"compute_{name}")(clip), atol=0.01, rtol=0
        )


@pytest.mark.parametrize(("bands", "fft_size"), [(80, 400), (128, 512)])
def test_mel_filterbank_matches_librosa(bands, fft_size):
    expected = references.librosa.filters.mel(sr=16000, n_fft=fft_size, n_mels=bands)
    np.testing.assert_allclose(build_mel_filterbank(bands, fft_size), expected, atol=1e-7)


@pytest.mark.filterwarnings("ignore:n_fft")
@pytest.mark.parametrize(
    ("settings", "librosa_settings"),
    [
        ({}, {}),
        (
            {"bins": 120, "bins_per_octave": 24, "min_hz": 110, "hop_s": 0.01},
            {"n_bins": 120, "bins_per_octave": 24, "fmin": 110, "hop_length": 160},
        ),
    ],
)
def test_cqt_approximates_librosa(clips, settings, librosa_settings):
    for clip in clips[::4]:
        expected = references.compute_cqt(clip, **librosa_settings)
        errors = np.abs(configure("cqt", **settings)(clip) - expected)
        assert np.median(errors) < 0.3
        assert np.quantile(errors[expected > expected.max() - 30], 0.99) < 1.5


def test_descriptors_match_opensmile(clips):
    pairs = [(configure("descriptors")(clip), references.compute_descriptors(clip)) for clip in clips]
    # openSMILE smooths the last frames with frames past the end.
    actual, reference = (
        np.concatenate([pair[side][: len(pair[0]) - 3] for pair in pairs]) for side in (0, 1)
    )
    errors = np.abs(actual - reference).reshape(-1, 2, 17)
    assert errors[..., [*range(13), 14]].max() < 0.002  # MFCC and energy.
    assert np.quantile(errors[..., 13], 0.9, axis=0).max() < 0.005  # openSMILE counts runs of zeros.
    assert np.corrcoef(actual[:, 15], reference[:, 15])[0, 1] > 0.6  # The voicing measures differ.


@pytest.fixture(scope="module")
def praat_analyses(clips):
    return [references.PraatAnalysis(clip) for clip in clips]


def test_f0_matches_praat(clips, praat_analyses):
    reference = np.concatenate([analysis.f0_hz for analysis in praat_analyses])
    frames = [np.round(analysis.times_s * 100).astype(int) for analysis in praat_analyses]
    tracks = (configure("prosody").track_pitch(clip).f0_hz for clip in clips)
    actual = np.concatenate([track[indices] for track, indices in zip(tracks, frames, strict=True)])
    assert np.mean((actual > 0) == (reference > 0)) > 0.99
    is_voiced_in_both = (actual > 0) & (reference > 0)
    assert np.quantile(np.abs(actual[is_voiced_in_both] / reference[is_voiced_in_both] - 1), 0.99) < 0.01


def test_formants_match_praat(clips, praat_analyses):
    errors = []
    for clip, reference in zip(clips, praat_analyses, strict=True):
        times_s = reference.times_s[:-1][reference.f0_hz[:-1] > 0] + 0.005  # Praat's formant frames.
        actual = estimate_formants(clip, 80, np.round(times_s * 200).astype(int))
        errors.append(np.abs(actual / reference.get_formants(times_s) - 1))
    assert np.quantile(np.concatenate(errors), 0.9, axis=0).max() < 0.02


def test_prosody_matches_praat(clips, praat_analyses):
    prosody = configure("prosody")
    actual = dict(zip(prosody.columns, np.transpose([prosody(clip) for clip in clips]), strict=True))
    means = np.transpose(
        [
            np.nanmean(analysis.get_formants(analysis.times_s[analysis.f0_hz > 0]), 0)
            for analysis in praat_analyses
        ]
    )
    for column, reference, max_median_error, min_correlation in [
        ("f0_mean", [analysis.f0_hz[analysis.f0_hz > 0].mean() for analysis in praat_analyses], 0.005, 0.99),
        *((f"f{number}_mean", mean, 0.02, 0.97) for number, mean in enumerate(means, 1)),
        ("jitter_mean", [analysis.jitter for analysis in praat_analyses], 0.1, 0.9),
        ("shimmer_mean", [analysis.shimmer for analysis in praat_analyses], 0.03, 0.97),
    ]:
        assert np.median(np.abs(actual[column] / reference - 1)) < max_median_error, column
        assert np.corrcoef(actual[column], reference)[0, 1] > min_correlation, column
