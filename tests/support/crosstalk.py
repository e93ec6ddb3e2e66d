"""Simulated crosstalk on the `calls` corpus, shared by the tests and benchmarks/crosstalk.py."""

import csv
from collections import defaultdict
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from scipy import signal

from tonewise.runtime.audio.recording import Recording, read_audio
from tonewise.runtime.audio.waveform import SAMPLE_RATE
from tonewise.runtime.inference.pipeline import RecognitionPipeline
from tonewise.runtime.models.model import ModelOutput

ROLES = ("agent", "caller")
LEAK_LEVELS_DB = (-15, -20, -25, -30, -40)
MIN_OVERLAP_S = 0.1
MIN_EXTENSION_S = 0.5
ECHO_TAIL_S = 0.3


@dataclass(frozen=True)
class Condition:
    delays_ms: tuple = (0,)
    response: str | None = None  # "band" for a telephone band-pass with a reflection, or "room".
    quiet_db: float = 0  # The gain of one party, before the leak.
    channel_db: float = 0  # The gain of one channel, after the leak.


_DELAYS_MS = (10, 50, 120, 200)
CONDITIONS = {
    f"{name}{suffix}": Condition(delays_ms, response, quiet_db)
    for suffix, quiet_db in (("", 0), ("-quiet", -30))
    for name, delays_ms, response in (
        ("plain", (0,), None),
        ("delayed", _DELAYS_MS, None),
        ("filtered", (0, *_DELAYS_MS[1:]), "band"),
        ("room", (0, *_DELAYS_MS[1:]), "room"),
    )
} | {"plain-gain": Condition(channel_db=-30), "delayed-gain": Condition(_DELAYS_MS, channel_db=-30)}


@dataclass
class Call:
    samples: np.ndarray
    turns: list  # (channel, start, end).
    baseline: list  # The spans of each channel, analyzed alone.


@dataclass
class Score:
    turn_count: int = 0
    leaked_count: int = 0
    found_count: int = 0
    kept_count: int = 0

    @property
    def leaked_fraction(self):
        return self.leaked_count / self.turn_count

    @property
    def kept_fraction(self):
        return self.kept_count / self.found_count


class ConstantClassifier:
    """Replaces the emotion model, which does not affect where the spans are."""

    model = SimpleNamespace(card=SimpleNamespace(max_window_s=6.0))

    def predict_segment(self, segment, **_):
        return ModelOutput(np.ones(1), np.ones(1), segment.end - segment.start)

    def create_normalizer(self, *_):
        return None


def detect_spans(samples, turns=None):
    """Return (channel, start, end) of the spans with speech, for `samples` of shape (channels, samples)."""
    recording = Recording(samples, sample_rate=SAMPLE_RATE)
    pipeline = RecognitionPipeline(recording, ConstantClassifier(), turns=turns, split_channels=True)
    predictions = pipeline.generate_predictions(1)
    return [(item.source.channel, item.start, item.end) for item in predictions if item.output]


def read_calls(data, split, max_count=None):
    """Read the calls between the speakers of `split`."""
    rows_by_call = defaultdict(list)
    with (data / "calls" / "manifest.csv").open() as file:
        for row in csv.DictReader(file):
            rows_by_call[row["call"]].append(row)
    calls = []
    for rows in rows_by_call.values():
        paths = {row["role"]: row["path"] for row in rows}
        if len(calls) != max_count and len(paths) == 2 and all(row["split"] == split for row in rows):
            sides = [read_audio(data / "calls" / paths[role]) for role in ROLES]
            length = max(map(len, sides))
            samples = np.stack([np.pad(side, (0, length - len(side))) for side in sides])
            turns = [
                (ROLES.index(row["role"]), float(row["start"]), float(row["end"]))
                for row in rows
                if row["split"] == split
            ]
            baseline = [
                (channel, *span[1:]) for channel in (0, 1) for span in detect_spans(samples[[channel]])
            ]
            calls.append(Call(samples, turns, baseline))
    return calls


def make_band_response():
    response = signal.sosfilt(
        signal.butter(4, (300, 3000), "bandpass", fs=SAMPLE_RATE, output="sos"), signal.unit_impulse(800)
    )
    return response - 0.5 * np.pad(response, (400, 0))[:800]


def make_leak(samples, level_db, delay_ms=0, response=None):
    """Return a delayed and filtered copy of `samples`, with an RMS `level_db` relative to theirs."""
    leak = samples if response is None else signal.oaconvolve(samples, response)[: len(samples)]
    leak = leak * 10 ** (level_db / 20) * samples.std() / leak.std()
    return np.pad(leak, (delay_ms * SAMPLE_RATE // 1000, 0))[: len(samples)].astype(np.float32)


def simulate_call(call, index, condition, data):
    """Add a leak in both directions. `index` selects its level, delay and room, and the quiet party."""
    samples, quiet_channel = call.samples.copy(), index // len(LEAK_LEVELS_DB) % 2
    samples[quiet_channel] *= 10 ** (condition.quiet_db / 20)
    response = make_band_response() if condition.response == "band" else None
    if condition.response == "room":
        rooms = sorted((data / "rooms").rglob("*.flac"))
        response = read_audio(rooms[7 * index % len(rooms)])
    level_db = LEAK_LEVELS_DB[index % len(LEAK_LEVELS_DB)]
    delay_ms = condition.delays_ms[index % len(condition.delays_ms)]
    samples += np.stack([make_leak(side, level_db, delay_ms, response) for side in samples[::-1]])
    samples[quiet_channel] *= 10 ** (condition.channel_db / 20)
    return np.round(samples * 32768) / 32768  # 16-bit quantization limits the cancellation, as in a file.


def measure_overlap(span, others):
    """Return the seconds of `span` that `others` cover on its channel."""
    channel, start, end = span
    return sum(max(0, min(end, other[2]) - max(start, other[1])) for other in others if other[0] == channel)


def is_leaked(turn, spans, baseline):
    """Whether the other channel has a new span during `turn`, or a span that `turn` has extended."""
    channel, start, end = turn
    for span in spans:
        overlap = (span[0], max(start, span[1]), min(end + ECHO_TAIL_S, span[2]))
        if span[0] != channel and (overlap_s := overlap[2] - overlap[1]) >= MIN_OVERLAP_S:
            added_s = overlap_s - measure_overlap(overlap, baseline)
            if measure_overlap(span, baseline) < MIN_OVERLAP_S or added_s >= MIN_EXTENSION_S:
                return True
    return False


def measure_condition(calls, condition, data):
    """Count the turns that leak to the other channel, and those that are still found on their own."""
    score = Score()
    for index, call in enumerate(calls):
        spans = detect_spans(simulate_call(call, index, condition, data))
        for turn in call.turns:
            score.turn_count += 1
            score.leaked_count += is_leaked(turn, spans, call.baseline)
            if measure_overlap(turn, call.baseline) >= MIN_OVERLAP_S:
                score.found_count += 1
                score.kept_count += measure_overlap(turn, spans) >= MIN_OVERLAP_S
    return score
