import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.apps.cli.conftest import run  # noqa: F401
from tests.support.audio import SAMPLE_RATE, make_silence, read_manifest
from tonewise import Turn
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.inference.format1_normalization import Format1Normalizer


@pytest.fixture(scope="module")
def meeting_path(data):
    return data / "meetings" / "trn05.opus"


def compute_neutral_fraction(recognizer, paths):
    spans = [span for path in paths for span in recognizer.timeline(path)]
    return np.average(
        [span.emotion == "neutral" for span in spans], weights=[span.duration for span in spans]
    )


def test_meetings_are_mostly_neutral_only_with_normalization(recognizer, data):
    paths = sorted((data / "meetings").glob("*.opus"))
    normalized_fraction = compute_neutral_fraction(recognizer.with_self_baseline(True), paths)
    unnormalized_fraction = compute_neutral_fraction(recognizer.with_self_baseline(False), paths)
    assert normalized_fraction >= 0.65 > unnormalized_fraction


def test_preserves_sustained_anger(recognizer, data):
    rows = [row for row in read_manifest(data / "cremad", split="test") if row["emotion"] == "angry"]
    speakers = {row["speaker"] for row in rows}
    assert len(speakers) > 1
    for speaker in speakers:
        samples = np.concatenate(
            [np.r_[read_audio(row["path"]), make_silence(0.6)] for row in rows if row["speaker"] == speaker]
        )
        emotions = [span.emotion for span in recognizer.timeline(samples, sample_rate=SAMPLE_RATE)]
        assert len(emotions) > 1  # Normalization starts at the second span.
        assert max(emotions, key=emotions.count) == "angry"


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.lists(st.floats(-25, 25), min_size=7, max_size=7), min_size=1, max_size=30))
def test_output_sums_to_one_and_exempts_anger(recognizer, logits):
    normalizer = Format1Normalizer(recognizer.card.self_baseline)
    for index, probabilities in enumerate(np.exp(logits) / np.exp(logits).sum(1, keepdims=True)):
        normalized = normalizer.normalize_probabilities(probabilities)
        assert normalized.sum() == pytest.approx(1)
        if index == 0 or recognizer.labels[probabilities.argmax()] == "angry":
            assert normalized == pytest.approx(probabilities)
        normalizer.update_statistics(probabilities)


def test_state_is_per_recording_channel_and_speaker(recognizer, meeting_path):
    samples = read_audio(meeting_path)
    expected = [span.probabilities for span in recognizer.timeline(samples, sample_rate=SAMPLE_RATE)]
    stereo = np.stack([samples, samples])
    stereo_spans = list(recognizer.timeline(stereo, sample_rate=SAMPLE_RATE, split_channels=True))
    for channel in (0, 1):
        assert [span.probabilities for span in stereo_spans if span.channel == channel] == expected

    turns = [Turn(0, 30, "ann"), Turn(30, 60, "bob"), Turn(60, 90, "ann")]
    repeated = np.tile(samples[: 30 * SAMPLE_RATE], 3)
    ann_first, bob, ann_second = recognizer.timeline(repeated, sample_rate=SAMPLE_RATE, turns=turns)
    assert ann_first.probabilities == bob.probabilities != ann_second.probabilities


def test_peek_does_not_update_statistics(recognizer, meeting_path):
    samples, stream, spans = read_audio(meeting_path), recognizer.stream(), []
    for chunk in np.array_split(samples, 20):
        spans += stream.push(chunk)
        stream.peek()
    assert spans + stream.finish() == list(recognizer.timeline(samples, sample_rate=SAMPLE_RATE))


def test_enrollment_disables_normalization(recognizer, meeting_path):
    enrolled = recognizer.for_speaker(meeting_path)
    expected = list(enrolled.with_self_baseline(False).timeline(meeting_path))
    assert list(enrolled.timeline(meeting_path)) == expected


def test_cli_option_disables_normalization(recognizer, meeting_path, run):  # noqa: F811
    records = run("analyze", meeting_path, "--format", "jsonl", "--no-self-baseline").records
    expected = [span.probabilities for span in recognizer.with_self_baseline(False).timeline(meeting_path)]
    assert [record["probabilities"] for record in records] == expected
    assert expected != [span.probabilities for span in recognizer.timeline(meeting_path)]
