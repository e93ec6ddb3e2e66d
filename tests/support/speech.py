"""Unambiguous acted speech, for the streaming and server tests."""

import io
import wave

import av
import numpy as np
import pytest

from tonewise.runtime.audio.recording import read_audio

EMOTIONS = ["neutral", "angry", "sad"]


def load_utterances(data, *names):
    """Concatenate EmoDB utterances as 16-bit samples, with 0.2 s of silence before each and 0.8 s after."""
    clips = [read_audio(next((data / "emodb").rglob(f"{name}.*"))) for name in names]
    return (np.concatenate([np.pad(clip, (3200, 12800)) for clip in clips]) * 32767).astype("<i2")


def encode_wav(*channels, rate=16000):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((len(channels), 2, rate, 0, "NONE", ""))
        writer.writeframes(np.stack(channels, axis=1).astype("<i2").tobytes())
    return file.getvalue()


def encode_audio(samples, container, codec, rate=16000):
    """Encode mono 16-bit samples at 16 kHz with FFmpeg, resampled to `rate`."""
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        stream = output.add_stream(codec, rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        frame.sample_rate = 16000
        output.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def strip_source_fields(spans):
    """Convert spans or JSON records to dicts without the fields that differ between interfaces."""
    records = (span if isinstance(span, dict) else span.to_dict() for span in spans)
    return [{key: record[key] for key in record.keys() - {"file", "provisional"}} for record in records]


@pytest.fixture(scope="session")
def call_samples(data):
    """One utterance for each of EMOTIONS."""
    return load_utterances(data, "03a02Nc", "03a05Wa", "03a04Ta")


@pytest.fixture(scope="session")
def enrollment_samples(data):
    """Neutral speech by the speaker of `call_samples`."""
    return load_utterances(data, "03a05Nd", "03b02Na")


@pytest.fixture(scope="session")
def expected_spans(call_samples, recognizer):
    spans = strip_source_fields(recognizer.timeline(call_samples, sample_rate=16000))
    assert [span["emotion"] for span in spans] == EMOTIONS
    return spans
