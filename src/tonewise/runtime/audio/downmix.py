"""Streaming conversion to mono that does not let channels of opposite polarity cancel."""

import numpy as np

from tonewise.runtime.audio.waveform import EMPTY_WAVEFORM, Samples, downmix_to_mono

FRAME_S = 0.02
MAX_BATCH_FRAMES = 200  # Bounds the work that a polarity change discards.
# A CUSUM test on each frame's gain: how much louder the mix would be with one channel inverted. Spaced
# microphones cancel single harmonics briefly, which stays below the threshold. An inverted copy passes it
# in three frames.
GAIN_ALLOWANCE_DB = 5
MAX_GAIN_DB = 60
THRESHOLD_DB = 150


class Downmixer:
    """Averages the channels, and inverts one that cancels the others. Chunking does not affect the output.

    A frame's polarities depend only on earlier frames, so there is no latency.
    """

    def __init__(self, sample_rate: int) -> None:
        self._frame_length = round(FRAME_S * sample_rate)
        self._partial_frame: Samples
        self._reset_state(1)

    def push(self, channels: Samples) -> Samples:
        """Mix samples of shape (channels, samples)."""
        if len(channels) == 1:
            return channels[0]  # type: ignore[no-any-return]
        if len(channels) != len(self._polarities):
            self._reset_state(len(channels))
        output_offset = self._partial_frame.shape[1]  # Its samples have already been returned.
        samples = np.concatenate([self._partial_frame, channels], axis=1) if output_offset else channels
        chunks, offset = [EMPTY_WAVEFORM], 0
        while offset < samples.shape[1]:
            batch = samples[:, offset : offset + MAX_BATCH_FRAMES * self._frame_length]
            if (self._polarities < 0).any():
                batch = batch * self._polarities
            mix = downmix_to_mono(batch)
            valid_length = self._update_polarities(batch, mix)
            chunks.append(mix[:valid_length])
            offset += valid_length
        self._partial_frame = samples[:, offset - offset % self._frame_length :].copy()
        return np.concatenate(chunks)[output_offset:]

    def _reset_state(self, channel_count: int) -> None:
        self._polarities = np.ones((channel_count, 1), np.float32)
        self._scores_db = np.zeros(channel_count - 1)  # Channel 0 is the reference.
        self._partial_frame = np.zeros((channel_count, 0), np.float32)

    def _update_polarities(self, channels: Samples, mix: Samples) -> int:
        """Test the complete frames, up to the first change. Return the number of valid samples in `mix`."""
        if len(mix) < self._frame_length:
            return len(mix)
        frames, mix_frames = self._split_frames(channels[1:]), self._split_frames(mix)
        weight = 2 / len(channels)  # Inverting a channel subtracts this multiple of it from the mix.
        power = np.vecdot(mix_frames, mix_frames).astype(np.float64)
        inverted_power = (
            power - 2 * weight * np.vecdot(frames, mix_frames) + weight**2 * np.vecdot(frames, frames)
        )
        epsilon = np.finfo(np.float32).tiny
        gains_db = 10 * np.log10(np.maximum(inverted_power, epsilon) / np.maximum(power, epsilon))
        increments_db = np.minimum(gains_db, MAX_GAIN_DB) - GAIN_ALLOWANCE_DB
        if self._scores_db.any() or (increments_db > 0).any():
            for frame_count, frame_increments_db in enumerate(increments_db.T, 1):
                self._scores_db = np.maximum(0, self._scores_db + frame_increments_db)
                if self._scores_db.max() > THRESHOLD_DB:
                    self._polarities[1 + self._scores_db.argmax()] *= -1
                    self._scores_db[:] = 0
                    return frame_count * self._frame_length
        return len(mix)

    def _split_frames(self, samples: Samples) -> Samples:
        """Return the complete frames of the last axis, without their DC offsets."""
        length = samples.shape[-1] // self._frame_length * self._frame_length
        frames = samples[..., :length].reshape(*samples.shape[:-1], -1, self._frame_length)
        centered_frames: Samples = frames - frames.mean(axis=-1, keepdims=True)
        return centered_frames
