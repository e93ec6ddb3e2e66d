import io
import signal
import threading

import numpy as np
import pytest

from tests.runtime.audio.formats import AUDIO_FORMATS, NOISE
from tests.support.audio import (
    SAMPLE_RATE,
    encode_audio,
    insert_timestamp_gaps,
)
from tonewise.runtime.audio.recording import read_audio


@pytest.mark.parametrize("format_name", ["double", "flac", "mp3", "m4a", "ogg", "webm"])
def test_time_range_matches_full_decode(format_name):
    data = encode_audio(NOISE, *AUDIO_FORMATS[format_name])
    excerpt, full_waveform = read_audio(data, start=7.25, end=8.25), read_audio(data)
    assert len(excerpt) == SAMPLE_RATE
    correlation = np.correlate(
        full_waveform[round(7.24 * SAMPLE_RATE) : round(8.26 * SAMPLE_RATE)], excerpt
    ) / (excerpt @ excerpt)
    assert correlation.max() > 0.7


def test_fills_webm_timestamp_gap_with_silence():
    samples = read_audio(
        insert_timestamp_gaps(
            encode_audio(NOISE[:SAMPLE_RATE], *AUDIO_FORMATS["webm"]), 2, packet_interval=30
        )
    )
    assert (
        len(samples) / SAMPLE_RATE == pytest.approx(3, abs=0.1)
        and not samples[SAMPLE_RATE : 2 * SAMPLE_RATE].any()
    )


def test_propagates_keyboard_interrupt_during_seek():
    class InterruptingFile(io.BytesIO):
        signal_sent = False  # FFmpeg may seek again after the test, and a second signal would stop pytest.

        def seek(self, offset, whence=0):
            if threading.current_thread() is not threading.main_thread() and not self.signal_sent:
                self.signal_sent = True
                signal.raise_signal(signal.SIGINT)
            return super().seek(offset, whence)

    with pytest.raises(KeyboardInterrupt):
        read_audio(InterruptingFile(encode_audio(NOISE)))


def test_decodes_concatenated_mp3s_with_different_sample_rates():
    data = encode_audio(NOISE, "mp3", "libmp3lame", 44_100, "stereo") + encode_audio(
        NOISE, "mp3", "libmp3lame", 22_050
    )
    assert len(read_audio(data)) / SAMPLE_RATE == pytest.approx(24, abs=0.3)


def test_ignores_junk_chunk_and_latin1_tag():
    data = encode_audio(NOISE)
    tagged = data.replace(b"Lavf", b"Caf\xe9", 1)
    assert tagged != data and np.array_equal(read_audio(tagged), read_audio(data))
    assert np.array_equal(read_audio(data[:12] + b"JUNK\x1c\0\0\0" + bytes(28) + data[12:]), read_audio(data))
