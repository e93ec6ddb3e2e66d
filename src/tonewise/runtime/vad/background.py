"""Rejection of background voices: speech far below the level of a split channel's own party."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tonewise.runtime.audio.waveform import Samples
from tonewise.runtime.errors import InputError
from tonewise.runtime.types import Floats
from tonewise.runtime.vad.features import HOP_SAMPLES
from tonewise.runtime.vad.segmenter import Segment

# Under 30 dB, because the utterances of a voice that is 30 dB down on average vary in level.
BACKGROUND_MARGIN_DB = 25
_MAX_SPEECH_LEVEL_DB = -6  # Relative to full scale. Louder speech would be clipped.
_MIN_PARTY_S = 0.6  # A shorter sound, such as a knock, does not set the party's level.
_PARTY_QUANTILE = 0.25  # From the top, so that one shout does not set it either.
_LEVEL_FRAMES = 10  # 200 ms, about one syllable.
_MIN_BACKGROUND_FRAMES = 30
MAX_HELD_ITEMS = 2000  # Bounds the memory of the lookahead: more than an hour of speech.
_MAX_MONO_DIFFERENCE = 0.01  # -20 dB, which admits the coding noise of a lossy stereo file.


class LeveledItem[Item](NamedTuple):
    """A segment's result. With `level_db` None, it is always kept."""

    item: Item
    channel: int | None
    level_db: float | None
    duration_s: float


class MonoDetector:
    """Detects a mono mix: one channel, or copies of one."""

    def __init__(self) -> None:
        self._energy = self._difference_energy = 0.0

    @property
    def is_mono(self) -> bool:
        return self._difference_energy <= _MAX_MONO_DIFFERENCE * self._energy

    def push(self, block: Samples) -> None:
        self._energy += float(np.square(block[0]).sum())
        self._difference_energy += float(np.square(block[1:] - block[0]).sum())


def drop_background[Item](entries: Iterable[LeveledItem[Item]]) -> Iterator[Item]:
    """Yield the items that are not background, in order. If `entries` raises, earlier items come first.

    A background voice may precede the party's first words, so a quiet item is held until the party's level
    shows that it is background, `MAX_HELD_ITEMS` follow it, or `entries` ends.
    """
    party_levels: dict[int | None, PartyLevel] = defaultdict(PartyLevel)
    held: deque[LeveledItem[Item]] = deque()

    def release_items(max_held_count: int) -> Iterator[Item]:
        while held:
            item, channel, level_db, _ = held[0]
            if level_db is None or _is_certain_foreground(level_db):
                yield item
            elif not party_levels[channel].is_background(level_db):
                if len(held) <= max_held_count:
                    return
                yield item
            held.popleft()

    try:
        for entry in entries:
            if entry.level_db is not None:
                party_levels[entry.channel].add_segment(entry.level_db, entry.duration_s)
            held.append(entry)
            yield from release_items(MAX_HELD_ITEMS)
    except InputError:
        yield from release_items(0)
        raise
    yield from release_items(0)


def measure_level(samples: Samples) -> float:
    """Return the level of the loudest 200 ms, in dB relative to full scale."""
    return float(_compute_levels(samples).max())


class PartyLevel:
    """The speech level of one channel's party, from a histogram of the channel's segments."""

    def __init__(self) -> None:
        self._seconds_by_level: dict[int, float] = defaultdict(float)

    def add_segment(self, level_db: float, duration_s: float) -> None:
        self._seconds_by_level[round(level_db)] += duration_s

    def is_background(self, level_db: float) -> bool:
        """Compare `level_db` with the segments added so far."""
        histogram = sorted(self._seconds_by_level.items(), reverse=True)

        def find_level(duration_s: float) -> float:
            """Return the highest level that `duration_s` of speech reaches."""
            for level, seconds in histogram:
                if (duration_s := duration_s - seconds) <= 0:
                    return level
            return -math.inf

        min_party_level = find_level(_MIN_PARTY_S) - BACKGROUND_MARGIN_DB
        party_s = sum(seconds for level, seconds in histogram if level > min_party_level)
        return level_db <= find_level(max(_MIN_PARTY_S, _PARTY_QUANTILE * party_s)) - BACKGROUND_MARGIN_DB


def _is_certain_foreground(level_db: float) -> bool:
    """Whether no later speech can be loud enough to make `level_db` background.

    A level above full scale comes from unnormalized floats, whose maximum is unknown.
    """
    return _MAX_SPEECH_LEVEL_DB - BACKGROUND_MARGIN_DB < level_db <= 0


def split_at_level_changes(segment: Segment) -> list[Segment]:
    """Separate the parts of `segment` far below its loudest, so each part has only one kind of voice."""
    levels = _compute_levels(segment.samples)
    is_quiet = levels <= levels.max() - BACKGROUND_MARGIN_DB
    runs = np.flatnonzero(np.diff(is_quiet, prepend=False, append=False)).reshape(-1, 2)
    boundaries = {0, len(segment.samples)}
    for start, end in runs[np.diff(runs)[:, 0] >= _MIN_BACKGROUND_FRAMES].tolist():
        boundaries |= {frame * HOP_SAMPLES for frame in (start, end) if frame < len(levels)}
    return [
        Segment(segment.start_sample + start, segment.samples[start:end])
        for start, end in pairwise(sorted(boundaries))
    ]


def _compute_levels(samples: Samples) -> Floats:
    """Return the level in dB of the 200 ms around each frame."""
    frames = np.pad(samples, (0, -len(samples) % HOP_SAMPLES), "edge").reshape(-1, HOP_SAMPLES)
    power = np.pad(frames.var(axis=1, dtype=float), (_LEVEL_FRAMES // 2, _LEVEL_FRAMES // 2 - 1))
    return np.asarray(10 * np.log10(sliding_window_view(power, _LEVEL_FRAMES).mean(axis=1) + 1e-30))
