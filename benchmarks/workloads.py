"""Benchmark inputs, generated from EmoDB and cached in build/. Large inputs repeat its clips."""

import shutil
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from common import BUILD_DIRECTORY, SAMPLE_RATE, encode_wav

from tests.support.audio import encode_audio
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.audio.waveform import Samples
from tonewise.runtime.utils.files import write_atomically

SILENCE_S = 0.5
MP3_CHUNK_MINUTES = 12  # A longer MP3 repeats the frames of one chunk.
FILES_PER_DIRECTORY = 500
WAV_HEADER_BYTES = 44


class Workload(NamedTuple):
    path: Path
    duration_s: float


def make_clips(paths: list[Path], duration_s: int, clip_count: int) -> list[Samples]:
    """Crop the centers of the longest utterances, so that the VAD passes all of the audio to the model."""
    longest_paths = sorted(paths, key=lambda path: -path.stat().st_size)[:clip_count]
    sample_count = duration_s * SAMPLE_RATE
    return [
        np.resize(samples[max(0, len(samples) - sample_count) // 2 :], sample_count)
        for samples in map(read_audio, longest_paths)
    ]


def make_wav_directory(paths: list[Path], file_count: int) -> Workload:
    """Create a directory tree of 16 kHz WAV files. Repeated clips are hard links."""
    directory = BUILD_DIRECTORY / f"files-{file_count}"
    if not directory.exists():
        temporary_directory = directory.with_suffix(".tmp")
        shutil.rmtree(temporary_directory, ignore_errors=True)
        wav_paths = [
            temporary_directory / f"{index // FILES_PER_DIRECTORY:03}" / f"{index:05}.wav"
            for index in range(file_count)
        ]
        for index, wav_path in enumerate(wav_paths):
            wav_path.parent.mkdir(parents=True, exist_ok=True)
            if index < len(paths):
                wav_path.write_bytes(encode_wav(read_audio(paths[index])))
            else:
                wav_path.hardlink_to(wav_paths[index % len(paths)])
        temporary_directory.rename(directory)
    pcm_bytes = sum(wav_path.stat().st_size - WAV_HEADER_BYTES for wav_path in directory.rglob("*.wav"))
    return Workload(directory, pcm_bytes / 2 / SAMPLE_RATE)


def make_mp3(paths: list[Path], minutes: int) -> Workload:
    """Create a 44.1 kHz stereo MP3 of utterances separated by short silences."""
    mp3_path = BUILD_DIRECTORY / f"speech-{minutes}min.mp3"
    if not mp3_path.exists():
        BUILD_DIRECTORY.mkdir(parents=True, exist_ok=True)
        with write_atomically(mp3_path) as temporary_path, temporary_path.open("wb") as file:
            if minutes > MP3_CHUNK_MINUTES and minutes % MP3_CHUNK_MINUTES == 0:
                chunk = make_mp3(paths, MP3_CHUNK_MINUTES).path.read_bytes()
                file.writelines([chunk] * (minutes // MP3_CHUNK_MINUTES))
            else:
                samples = np.concatenate(list(_generate_utterances(paths, minutes)))
                # Without an ID3 tag or a Xing frame, chunks can be concatenated.
                muxer_options = {"write_xing": "0", "id3v2_version": "0"}
                file.write(encode_audio(samples, "mp3", "libmp3lame", 44_100, "stereo", **muxer_options))
    with av.open(mp3_path) as container:
        return Workload(mp3_path, (container.duration or 0) / av.time_base)


def _generate_utterances(paths: list[Path], minutes: int) -> Iterator[Samples]:
    remaining_samples = minutes * 60 * SAMPLE_RATE
    for path in cycle(paths):
        samples = np.pad(read_audio(path), (0, round(SILENCE_S * SAMPLE_RATE)))[:remaining_samples]
        yield samples
        remaining_samples -= len(samples)
        if not remaining_samples:
            return
