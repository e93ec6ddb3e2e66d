import io
import os
import signal
import threading

import pytest

from tonewise.runtime.audio.recording import read_audio

FILE_SIZE = 1 << 40


class EndlessFile(io.BytesIO):
    """A header followed by a terabyte of zeros. It sends SIGINT during its 20th read."""

    read_count = 0

    def seek(self, offset, whence=os.SEEK_SET):
        return super().seek(FILE_SIZE if whence == os.SEEK_END else offset)

    def read(self, size):
        self.read_count += 1
        if self.read_count == 20:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return super().read(size).ljust(size, b"\0")


@pytest.mark.parametrize(
    "header", [b"RIFF\0\0\0\0WAVEdata\2\0\0\0\1\1", b"FORM\x7f\xff\xff\xffAIFF"], ids=["wav", "aiff"]
)
def test_signal_stops_a_long_scan(header):
    with pytest.raises(KeyboardInterrupt):
        read_audio(file := EndlessFile(header))
    assert file.read_count < 20_000
