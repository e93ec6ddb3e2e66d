import numpy as np
import pytest

from tests.support.speech import call_samples, encode_wav  # noqa: F401
from tonewise import AnalysisOptions, UsageError, analyze_file


def test_matches_timeline(recognizer, call_samples):  # noqa: F811
    analysis = analyze_file(call_samples, recognizer=recognizer, sample_rate=16000)
    assert analysis.spans == list(recognizer.timeline(call_samples, sample_rate=16000))
    assert (analysis.file, analysis.error_message) == (None, None)
    assert analysis.duration_s == len(call_samples) / 16000


def test_lazy_analysis_decodes_on_iteration(recognizer, call_samples):  # noqa: F811
    analysis = analyze_file(encode_wav(call_samples), recognizer=recognizer, filename="call.wav", lazy=True)
    assert analysis.duration_s == 0
    assert {span.file for span in analysis.spans} == {"call.wav"}
    assert analysis.duration_s == len(call_samples) / 16000


def test_default_options_keep_recognizer_settings(recognizer, call_samples):  # noqa: F811
    configured = recognizer.among(["sad", "happy"]).with_self_baseline(False)
    audio = encode_wav(call_samples)
    assert analyze_file(audio, recognizer=configured).spans == list(configured.timeline(audio))


def test_reports_unreadable_audio_in_result(recognizer):
    analysis = analyze_file(b"", recognizer=recognizer, filename="call.wav")
    assert (analysis.spans, analysis.error_message) == ([], "call.wav: the file is empty")


def test_lists_silent_channels(recognizer):
    stereo = encode_wav(np.zeros(8000), np.zeros(8000))
    analysis = analyze_file(stereo, AnalysisOptions(split_channels=True), recognizer=recognizer)
    assert (analysis.spans, list(analysis.channels)) == ([], [0, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baselines": ["hello.wav"]}, "got list"),
        ({"baselines": {0: "hello.wav"}}, "requires split_channels=True"),
        ({"baselines": {-1: "hello.wav"}, "split_channels": True}, "got channel -1"),
        ({"baselines": {"ann": "hello.wav"}}, "no speaker ann"),
    ],
)
def test_rejects_inapplicable_baselines(recognizer, options, message):
    with pytest.raises(UsageError, match=message):
        analyze_file(b"", AnalysisOptions(**options), recognizer=recognizer)
