"""Measures of the VAD on audio that it was not trained on. benchmarks/vad.py prints them."""

from collections import defaultdict

import numpy as np
from scipy import linalg, signal

from tests.support.audio import SAMPLE_RATE, read_manifest
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.vad.segmenter import segment_waveform
from tonewise.training.vad.sources import compute_speech_labels

MASK_RATE = 50  # Frames per second.


def make_mask(intervals_s, waveform):
    mask = np.zeros(len(waveform) * MASK_RATE // SAMPLE_RATE, bool)
    for start_s, end_s in intervals_s:
        mask[round(start_s * MASK_RATE) : round(end_s * MASK_RATE)] = True
    return mask


def detect_speech(waveform):
    return make_mask([(segment.start, segment.end) for segment in segment_waveform(waveform, 6)], waveform)


def measure_detection(intervals_by_path):
    """Return the detected fractions of the time inside and outside the reference intervals."""
    waveforms = {path: read_audio(path) for path in intervals_by_path}
    reference = np.concatenate([make_mask(intervals_by_path[path], waveforms[path]) for path in waveforms])
    detected = np.concatenate([detect_speech(waveform) for waveform in waveforms.values()])
    return detected[reference].mean(), detected[~reference].mean()


def measure_meetings(data):
    intervals_by_path = {path: [] for path in (data / "meetings").glob("*.opus")}
    for line in (data / "meetings" / "speech.rttm").read_text("utf-8").splitlines():
        _, name, _, start_s, duration_s, *_ = line.split()
        interval = float(start_s), float(start_s) + float(duration_s)
        intervals_by_path[data / "meetings" / f"{name}.opus"].append(interval)
    return measure_detection(intervals_by_path)


def measure_calls(data):
    intervals_by_path = defaultdict(list)
    for row in read_manifest(data / "calls", split="validation"):
        intervals_by_path[row["path"]].append((float(row["start"]), float(row["end"])))
    return measure_detection(intervals_by_path)


def measure_music(data, transform=np.asarray):
    """Return the fraction of the test tracks' time that is in a segment."""
    rows = read_manifest(data / "music", split="test")
    return np.concatenate([detect_speech(transform(read_audio(row["path"]))) for row in rows]).mean()


def measure_clip_recall(rows, transform=np.asarray):
    """Return the detected fraction of the frames that have speech energy before `transform`."""
    clips = [np.pad(read_audio(row["path"]), SAMPLE_RATE // 2) for row in rows]
    padding_frames = MASK_RATE // 2
    detected = [
        detect_speech(transform(clip))[padding_frames:-padding_frames][
            compute_speech_labels(clip[SAMPLE_RATE // 2 : -SAMPLE_RATE // 2])
        ]
        for clip in clips
    ]
    return np.concatenate(detected).mean()


def measure_clips_with_segment(rows):
    return np.mean([bool(segment_waveform(read_audio(row["path"]), 6)) for row in rows])


def synthesize_lpc_whisper(waveform, order=18, frame_samples=400):
    """Excite each frame's LPC filter with noise. Training synthesizes whispers by another method."""
    rng, window = np.random.default_rng(0), signal.windows.hann(frame_samples, sym=False)
    emphasized, whisper = signal.lfilter([1, -0.97], [1], waveform), np.zeros(len(waveform), np.float32)
    for offset in range(0, len(waveform) - frame_samples, frame_samples // 2):
        frame = emphasized[offset : offset + frame_samples] * window
        autocorrelation = np.correlate(frame, frame, "full")[frame_samples - 1 :][: order + 1]
        autocorrelation[0] = 1.0001 * autocorrelation[0] + 1e-20
        coefficients = linalg.solve_toeplitz(autocorrelation[:-1], autocorrelation[1:])
        noise = signal.lfilter([1], np.r_[1, -coefficients], rng.standard_normal(frame_samples))
        whisper[offset : offset + frame_samples] += window * noise * frame.std() / noise.std()
    return whisper


def list_children(data):
    return [row for row in read_manifest(data / "learners", split="validation") if int(row["age"]) < 16]


def list_screams(data):
    """RAVDESS's angry and fearful clips of strong intensity."""
    rows = read_manifest(data / "ravdess")
    return [row for row in rows if row["path"].stem.split("-")[2:4] in (["05", "02"], ["06", "02"])]


def list_environmental_noises(data):
    rows = read_manifest(data / "noise", fold="5")
    return [row for row in rows if row["sound"] not in ("baby cry", "person sneeze")]
