"""Seeded selection of clips. No function here sees a model, so that all models get the same audio."""

import math
import zlib
from collections.abc import Iterator, Sequence
from itertools import cycle, islice

import numpy as np

from tonewise.corpora import Utterance
from tonewise.evaluation.splits import group_by

EMOTIONS = ("angry", "happy", "sad")
CALM_NEUTRAL_TURN_COUNT = 30
CALM_TURNS_PER_EMOTION = 2
MIN_CALM_RECORDING_COUNT = 36  # Per corpus. One recording per speaker would give too few emotional turns.
SUSTAINED_TURN_COUNT = 8


def create_rng(*keys: object) -> np.random.Generator:
    """Return a generator that depends only on `keys`, in every process."""
    return np.random.default_rng(zlib.crc32(repr(keys).encode()))


def draw_clips(
    clips: Sequence[Utterance], emotion: str, clip_count: int, rng: np.random.Generator
) -> list[Utterance]:
    """Draw clips of `emotion`, repeating one only after all have been drawn. Empty if there are none."""
    candidates = [clip for clip in clips if clip.emotion == emotion]
    return list(islice(cycle(shuffle_clips(candidates, rng)), clip_count))


def shuffle_clips(clips: Sequence[Utterance], rng: np.random.Generator) -> list[Utterance]:
    return [clips[index] for index in rng.permutation(len(clips))]


def select_subset(clips: Sequence[Utterance], max_clip_count: int) -> list[Utterance]:
    """Keep at most `max_clip_count` clips of each speaker and class."""
    return [
        clip
        for group in group_by(clips, lambda clip: (clip.speaker, clip.emotion))
        for clip in shuffle_clips(group, create_rng(group[0].speaker, group[0].emotion))[:max_clip_count]
    ]


def generate_calm_recordings(clips: Sequence[Utterance]) -> Iterator[list[Utterance]]:
    """Yield the turns of mostly neutral recordings of one speaker, equally many for each speaker."""
    speakers = group_by(clips, lambda clip: clip.speaker)
    turn_counts = {"neutral": CALM_NEUTRAL_TURN_COUNT} | dict.fromkeys(EMOTIONS, CALM_TURNS_PER_EMOTION)
    for speaker_clips in speakers:
        rng = create_rng("calm", speaker_clips[0].speaker)
        for _ in range(math.ceil(MIN_CALM_RECORDING_COUNT / len(speakers))):
            turns = [
                clip
                for emotion, turn_count in turn_counts.items()
                for clip in draw_clips(speaker_clips, emotion, turn_count, rng)
            ]
            yield shuffle_clips(turns, rng)


def generate_sustained_recordings(clips: Sequence[Utterance]) -> Iterator[list[Utterance]]:
    """Yield the turns of one recording for each speaker and each of EMOTIONS."""
    for speaker_clips in group_by(clips, lambda clip: clip.speaker):
        rng = create_rng("sustained", speaker_clips[0].speaker)
        for emotion in EMOTIONS:
            if turns := draw_clips(speaker_clips, emotion, SUSTAINED_TURN_COUNT, rng):
                yield turns
