"""Streaming VAD models, which output speech probabilities for each 20 ms frame."""

from functools import cache

import numpy as np
from onnxruntime import InferenceSession

from tonewise.runtime.audio.waveform import EMPTY_WAVEFORM, Samples
from tonewise.runtime.types import Floats
from tonewise.runtime.utils.onnx_session import WEIGHTS_DIRECTORY, open_session
from tonewise.runtime.vad.features import HOP_SAMPLES, VadFeatureExtractor

VAD_MODEL_PATH = WEIGHTS_DIRECTORY / "detector.onnx"
VAD_STATE_DIM = 96

# The VAD outputs two probabilities per frame, which differ in their right context.
SHORT_LOOKAHEAD_FRAMES = 4  # 80 ms, for the segment boundaries.
LONG_LOOKAHEAD_FRAMES = 20  # 400 ms, to reject false alarms such as the first note of a melody.
CONFIRM_DELAY_FRAMES = LONG_LOOKAHEAD_FRAMES - SHORT_LOOKAHEAD_FRAMES


class VadModel:
    """A small recurrent network, and its state for one stream."""

    def __init__(self) -> None:
        self._feature_extractor = VadFeatureExtractor()
        self._state = np.zeros((1, 1, VAD_STATE_DIM), np.float32)
        self._warmup_frames = SHORT_LOOKAHEAD_FRAMES  # The first outputs refer to frames before the stream.

    def push(self, samples: Samples) -> Floats:
        """Return speech probabilities with shape (new frames, 2).

        Row `i` has the short-lookahead probability of frame `i`, then the long-lookahead probability of
        frame `i - CONFIRM_DELAY_FRAMES`.
        """
        features = self._feature_extractor.push(samples)
        if not len(features):
            return features[:, :2]
        inputs = {"features": features[:, None], "state": self._state}
        probabilities, self._state = _get_session().run(None, inputs)
        skipped_frames = self._warmup_frames
        self._warmup_frames = max(0, skipped_frames - len(probabilities))
        return np.asarray(probabilities[skipped_frames:, 0])


class NonSilenceVad:
    """Replaces `VadModel` for audio that is known to be speech: only constant frames are non-speech."""

    def __init__(self) -> None:
        self._buffer = EMPTY_WAVEFORM

    def push(self, samples: Samples) -> Floats:
        samples = np.concatenate([self._buffer, samples])
        complete_frames, self._buffer = np.split(samples, [len(samples) // HOP_SAMPLES * HOP_SAMPLES])
        is_active = np.ptp(complete_frames.reshape(-1, HOP_SAMPLES), axis=1) > 0
        return np.stack([is_active, np.zeros_like(is_active)], axis=1).astype(np.float32)


@cache
def _get_session() -> InferenceSession:
    return open_session(VAD_MODEL_PATH)
