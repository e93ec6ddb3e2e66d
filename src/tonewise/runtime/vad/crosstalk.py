"""Streaming crosstalk cancellation between split channels.

For each block, GCC-PHAT detects a leak and its delay. A subband filter then subtracts the leak, which keeps
overlapping speech. The VAD is gain-invariant and would detect any residual, so a mask marks the frames that
contain nothing else.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tonewise.runtime.audio.waveform import Samples
from tonewise.runtime.errors import InputError
from tonewise.runtime.types import Floats

Mask = NDArray[np.bool_]
Spectra = NDArray[np.complexfloating]  # Shape (frames, bins).

_HOP = 512  # 32 ms.
_WINDOW = np.sin(np.pi * np.arange(2 * _HOP) / (2 * _HOP)).astype(np.float32)
_BLOCK_FRAMES = 16
BLOCK_SAMPLES = _BLOCK_FRAMES * _HOP
MAX_DELAY_SAMPLES = BLOCK_SAMPLES

# Each step analyzes the previous, current and next blocks, and outputs the current one.
_FRAME_COUNT = 3 * _BLOCK_FRAMES
_CURRENT_FRAMES = slice(_BLOCK_FRAMES, 2 * _BLOCK_FRAMES + 1)  # Frame i is centered on sample i * _HOP.
_TAP_COUNT = 4  # The filter spans the next frame, the current one and two earlier ones.
_HISTORY_SAMPLES = MAX_DELAY_SAMPLES + _TAP_COUNT * _HOP
_BUFFER_SAMPLES = _HISTORY_SAMPLES + (_FRAME_COUNT + 1) * _HOP

_CORRELATION_WINDOW = np.hanning(3 * BLOCK_SAMPLES).astype(np.float32) ** 0.5
_CORRELATION_BINS = slice(200, 7400)  # 100 to 3600 Hz in an FFT of 4 blocks.
_MIN_PEAK_TO_RMS = 7.0  # Of the cross-correlation.
_STRONG_PEAK_TO_RMS = 15.0  # Unrelated speech can give lower peaks by chance.
_MIN_WEAK_DETECTIONS = 4  # One chance peak lasts for at most three overlapping windows.
_DETECTION_HISTORY_BLOCKS = 12
_MIN_CAUSAL_DELAY = 80  # 5 ms. With less delay, only the levels indicate the direction.
_MIN_ATTENUATION = 4.0  # 6 dB, for a leak without delay.
_MAX_DELAYED_GAIN = 100.0  # 20 dB: an echo exceeds its source if the source's channel has a low gain.
_MAX_REVERBERANT_GAIN = 0.1
_MAX_LOOP_GAIN = 10**-2.6  # Of the leaks in both directions: -13 dB each.

_BAND_EDGES = [6, 24, 44, 72, 112, 168, 240]  # FFT bins, 94 to 3750 Hz.
_BAND_COUNT = len(_BAND_EDGES) - 1
_FORGETTING_FACTOR = 0.9  # Per filter update.
_DRY_DECAY, _REVERBERANT_DECAY = 0.63, 0.84  # Of power per frame: reverberation times of 1 s and 2.5 s.
_MAX_DRY_RESIDUAL = 0.2  # Fractions of the leak's power that the filter leaves.
_MAX_NEW_RESIDUAL = 0.7
_MAX_MISSES = 60
_NOISE_QUANTILE = 0.1
_ACTIVE_RANGE = 10**-2.5  # Frames within 25 dB of the source's peak train the filter.
_MIN_ACTIVE_FRAMES = 4
_STATISTICS_FRAMES = 160
_MEDIAN_FORGETTING_FACTOR = 0.95
_SPEECH_MARGIN = 10.0  # The channel's own speech exceeds the expected residual and noise by 10 dB.
_MIN_SPEECH_FRAMES = 3
_HANGOVER_FRAMES = 4
_EPSILON = 1e-20


class MaskedBlock(NamedTuple):
    """`samples` and `mask` have shape (channels, samples). `mask` is True where there is only crosstalk."""

    samples: Samples
    mask: Mask | None = None


class CrosstalkCanceller:
    """Removes each channel's leak from the others, in a 16 kHz stream.

    Chunking does not affect the result. The output lags the input by 0.5 to 1.1 s, and a channel without a
    detected leak is unchanged.
    """

    def __init__(self, channel_count: int) -> None:
        self._buffer = np.zeros((channel_count, _HISTORY_SAMPLES + BLOCK_SAMPLES), np.float32)
        self._pending_samples = 0
        paths: list[dict[int, _LeakPath]] = [{} for _ in range(channel_count)]
        self._channels = [_ChannelCanceller(index, paths) for index in range(channel_count)]

    def push(self, samples: Samples) -> MaskedBlock:
        """Append `samples`, of shape (channels, samples), and return the output that is complete."""
        self._pending_samples += samples.shape[1]
        return self._process_samples(samples)

    def finish(self) -> MaskedBlock:
        """Return the remaining output."""
        return self._process_samples(np.zeros((len(self._buffer), 2 * BLOCK_SAMPLES + _HOP), np.float32))

    def _process_samples(self, samples: Samples) -> MaskedBlock:
        self._buffer = np.concatenate([self._buffer, samples], axis=1)
        block_count = max(0, (self._buffer.shape[1] - _BUFFER_SAMPLES) // BLOCK_SAMPLES + 1)
        output = np.empty((len(self._buffer), block_count, BLOCK_SAMPLES), np.float32)
        mask = np.empty(output.shape, bool)
        for index in range(block_count):
            window = self._buffer[:, :_BUFFER_SAMPLES]
            detections = _detect_leaks(window)
            for target, channel in enumerate(self._channels):
                output[target, index], mask[target, index] = channel.process_block(window, detections[target])
            self._buffer = self._buffer[:, BLOCK_SAMPLES:]
        shape = (len(output), block_count * BLOCK_SAMPLES)
        length = min(self._pending_samples, shape[1])
        self._pending_samples -= length
        return MaskedBlock(output.reshape(shape)[:, :length], mask.reshape(shape)[:, :length])


def cancel_crosstalk(blocks: Iterable[Samples]) -> Iterator[MaskedBlock]:
    """Apply `CrosstalkCanceller` to a recording. If `blocks` raises, the earlier audio is yielded first."""
    canceller = None
    try:
        for block in blocks:
            if len(block) == 1:
                yield MaskedBlock(block)
            else:
                canceller = canceller or CrosstalkCanceller(len(block))
                yield canceller.push(block)
    except InputError:
        if canceller:
            yield canceller.finish()
        raise
    if canceller:
        yield canceller.finish()


class _Detection(NamedTuple):
    delay: int  # In samples.
    is_strong: bool


def _detect_leaks(window: Samples) -> list[dict[int, _Detection]]:
    """Return, for each channel, the sources that may leak into it in `window`."""
    recent = window[:, -len(_CORRELATION_WINDOW) :] * _CORRELATION_WINDOW
    spectra = np.fft.rfft(recent, 4 * BLOCK_SAMPLES)[:, _CORRELATION_BINS]
    magnitudes = np.abs(spectra)
    phases = np.zeros((len(window), BLOCK_SAMPLES + 1), np.complex64)
    phases[:, _CORRELATION_BINS] = spectra / (magnitudes + _EPSILON)
    loudest = int(magnitudes.sum(axis=1).argmax())  # Pairs with it only, so the cost is linear in channels.
    detections: list[dict[int, _Detection]] = [{} for _ in window]
    for other in set(range(len(window))) - {loudest}:
        correlation = np.fft.irfft(phases[other] * phases[loudest].conj()) ** 2  # At 8 kHz.
        peak_index = int(correlation.argmax())
        lag = 2 * ((peak_index + BLOCK_SAMPLES) % len(correlation) - BLOCK_SAMPLES)
        peak_to_rms = float(correlation[peak_index] / (correlation.mean() + _EPSILON)) ** 0.5
        if peak_to_rms > _MIN_PEAK_TO_RMS:
            for source, target, delay in ((loudest, other, lag), (other, loudest, -lag)):
                if -_MIN_CAUSAL_DELAY < delay <= MAX_DELAY_SAMPLES:
                    detections[target][source] = _Detection(max(0, delay), peak_to_rms > _STRONG_PEAK_TO_RMS)
    return detections


class _Reference:
    """A source channel's spectra, delayed to align with its leak."""

    def __init__(self, samples: Samples, delay: int) -> None:
        self.delay = delay
        spectra = _compute_spectra(samples, delay + (_TAP_COUNT - 2) * _HOP, _FRAME_COUNT + _TAP_COUNT - 1)
        self.taps = sliding_window_view(spectra, _TAP_COUNT, axis=0)  # Shape (frames, bins, taps).
        band_power = _compute_band_power(spectra)[_TAP_COUNT - 2 :]
        self.power = band_power[:-1].sum(axis=1)
        self.band_power = np.maximum(band_power[:-1], band_power[1:])  # With a tolerance for the delay.


class _RunningMedian:
    """A median over recent frames, weighted by the source's amplitude so that its pauses count little."""

    def __init__(self, initial_value: Floats) -> None:
        self.value = initial_value
        self._values: Floats = np.zeros((0, len(initial_value)))
        self._weights: Floats = np.zeros(0)

    def update(self, values: Floats, source_power: Floats) -> None:
        if not len(values):
            return
        weights = np.concatenate([_MEDIAN_FORGETTING_FACTOR * self._weights, np.sqrt(source_power)])
        kept = weights.argsort()[-_STATISTICS_FRAMES:]
        self._values, self._weights = np.concatenate([self._values, values])[kept], weights[kept]
        order, columns = self._values.argsort(axis=0), np.arange(values.shape[1])
        ranks = (self._weights[order].cumsum(axis=0) < self._weights.sum() / 2).sum(axis=0)
        self.value = self._values[order[ranks, columns], columns]


class _LeakPath:
    """The filter from one channel to another, and a model of the residual that it fails to cancel."""

    def __init__(self, delay: int) -> None:
        self.delay = delay
        self.remaining_misses = 0  # The path expires after this many blocks without a detection.
        self._covariance = np.zeros((_HOP + 1, _TAP_COUNT, _TAP_COUNT), np.complex128)
        self._correlation = np.zeros((_HOP + 1, _TAP_COUNT, 1), np.complex128)
        self._filter = np.zeros((_HOP + 1, _TAP_COUNT), np.complex64)
        self._statistics = _RunningMedian(np.ones(2))
        self._residual_gain = _RunningMedian(np.zeros(_BAND_COUNT))
        self._initial_envelope: Floats = np.zeros(_BAND_COUNT)

    @property
    def is_reverberant(self) -> bool:
        return bool(self._statistics.value[1] > _MAX_DRY_RESIDUAL)

    @property
    def gain(self) -> float:
        """The leak's power relative to the source's."""
        return float(self._statistics.value[0])

    def update_statistics(self, gains: Floats, residual_fractions: Floats, source_power: Floats) -> None:
        self._statistics.update(np.stack([gains, residual_fractions], axis=1), source_power)

    def estimate_leak(self, taps: Spectra) -> Spectra:
        return np.asarray(sum(taps[..., tap] * self._filter[:, tap] for tap in range(_TAP_COUNT)))

    def measure_residual(self, reference: _Reference, target: Spectra, frames: Mask) -> Floats:
        """Return the fraction of the target's power that remains in each of `frames`."""
        residual = target[frames] - self.estimate_leak(reference.taps[frames])
        return _compute_power(residual) / (_compute_power(target[frames]) + _EPSILON)

    def update_filter(self, reference: _Reference, target: Spectra, frames: Mask) -> None:
        """Take one step of reweighted least squares. Bins with the target's own speech get little weight."""
        taps, target = reference.taps[frames], target[frames]
        leak = self.estimate_leak(taps)
        error = np.square(np.abs(target - leak), dtype=float) + 1e-3 * np.square(np.abs(target), dtype=float)
        variance = error + np.roll(error, 1, axis=1) + np.roll(error, -1, axis=1) + 1e-2 * error.mean(axis=0)
        inputs = taps.transpose(1, 0, 2).astype(np.complex128, order="C")
        weighted = (inputs.conj() * (1 / (variance.T[..., None] + _EPSILON))).transpose(0, 2, 1)
        self._covariance = _FORGETTING_FACTOR * self._covariance + weighted @ inputs
        self._correlation = _FORGETTING_FACTOR * self._correlation + weighted @ target.T[..., None]
        ridge = 2e-4 * np.trace(self._covariance, axis1=1, axis2=2).real[:, None, None] + _EPSILON
        solution = np.linalg.solve(self._covariance + ridge * np.eye(_TAP_COUNT), self._correlation)
        self._filter = solution[..., 0].astype(np.complex64)

    def predict_residual(self, reference: _Reference, band_power: Floats, frames: Mask) -> Floats:
        """Return the expected residual by frame and band, after learning from `band_power` in `frames`."""
        decay = (_REVERBERANT_DECAY if self.is_reverberant else _DRY_DECAY) ** np.arange(_FRAME_COUNT)[
            :, None
        ]
        envelope = decay * np.maximum.accumulate(reference.band_power / decay).clip(
            min=self._initial_envelope
        )
        self._initial_envelope = envelope[_BLOCK_FRAMES]
        self._residual_gain.update(
            band_power[frames] / (envelope[frames] + _EPSILON), reference.power[frames]
        )
        return np.asarray(self._residual_gain.value * envelope)


class _ChannelCanceller:
    """The leak paths into one channel. `paths` has those of all channels, by target and then by source."""

    def __init__(self, index: int, paths: list[dict[int, _LeakPath]]) -> None:
        self._index, self._all_paths, self._paths = index, paths, paths[index]
        self._power_history = np.zeros((0, _BAND_COUNT))
        self._recent_detections: deque[dict[int, _Detection]] = deque(maxlen=_DETECTION_HISTORY_BLOCKS)

    def process_block(self, window: Samples, detections: dict[int, _Detection]) -> tuple[Samples, Mask]:
        """Return the current block without its leaks, and its mask."""
        block = window[self._index, _HISTORY_SAMPLES + BLOCK_SAMPLES :][:BLOCK_SAMPLES]
        self._recent_detections.append(detections)
        if not (self._paths or detections):
            return block, np.zeros(BLOCK_SAMPLES, bool)
        residual = spectra = _compute_spectra(window[self._index], 0, _FRAME_COUNT)
        band_power = _compute_band_power(spectra)
        noise = _compute_quantile(np.concatenate([self._power_history, band_power]), _NOISE_QUANTILE)
        expected_residual, leak_power = np.zeros_like(band_power), np.zeros(_FRAME_COUNT)
        for source in sorted({*self._paths, *detections}, key=lambda source: -window[source].var()):
            target_power = band_power.sum(axis=1)
            delay = detections[source].delay if source in detections else None
            reference, frames = self._adapt_path(source, window[source], delay, residual)
            if path := self._paths.get(source):
                leak = path.estimate_leak(reference.taps)
                # Subtracting a leak that has stopped or changed would add crosstalk.
                is_reduced = _compute_power(residual - leak) < target_power
                residual = residual - leak * is_reduced[:, None]
                band_power = _compute_band_power(residual)
                frames &= is_reduced | (_MIN_ATTENUATION * target_power < reference.power)
                expected_residual += path.predict_residual(
                    reference, (band_power - noise).clip(min=0), frames
                )
                leak_power += _compute_power(leak)
        self._power_history = np.concatenate([self._power_history, band_power[_CURRENT_FRAMES][:-1]])
        self._power_history = self._power_history[-_STATISTICS_FRAMES:]

        has_leak = leak_power + expected_residual.sum(axis=1) > noise.sum() / 2
        mask = _build_mask(has_leak, band_power / (expected_residual + noise + _EPSILON))
        leak_frames = np.fft.irfft((spectra - residual)[_CURRENT_FRAMES]) * _WINDOW
        leak_samples = (leak_frames[:-1, _HOP:] + leak_frames[1:, :_HOP]).ravel()
        return block - leak_samples.astype(np.float32), mask

    def _adapt_path(
        self, source: int, samples: Samples, delay: int | None, target: Spectra
    ) -> tuple[_Reference, Mask]:
        """Create, update or expire the path from `source`. Return its reference and training frames."""
        path, target_power = self._paths.get(source), _compute_power(target)
        reference = _Reference(samples, path.delay if path else delay or 0)
        no_frames = np.zeros(_FRAME_COUNT, bool)
        if delay is None:
            if path and reference.power.sum() > _MIN_ATTENUATION * target_power.sum():
                path.remaining_misses -= 1
                if path.remaining_misses < 0:
                    del self._paths[source]
            return reference, no_frames

        detected = reference if delay == reference.delay else _Reference(samples, delay)
        frames = (target_power > 0) & (target_power < self._get_max_gain(source, delay) * detected.power)
        frames &= detected.power > _ACTIVE_RANGE * detected.power.max()
        frames[:_BLOCK_FRAMES] = False
        if frames.sum() < _MIN_ACTIVE_FRAMES:
            return reference, no_frames
        fractions = path.measure_residual(reference, target, frames) if path else np.ones(frames.sum())
        if (fraction := _compute_quantile(fractions, 0.5)) > _MAX_DRY_RESIDUAL:
            # Fit to every second frame and score on the others, because few frames are easily overfitted.
            candidate, is_even = _LeakPath(delay), np.cumsum(frames) % 2 == 0
            candidate.update_filter(detected, target, frames & is_even)
            new_fraction = _compute_quantile(
                candidate.measure_residual(detected, target, frames & ~is_even), 0.5
            )
            # A long reverberation cannot be cancelled, but its low level still identifies it as a leak.
            gain = _compute_quantile(target_power[frames] / detected.power[frames], 0.5)
            is_leak = new_fraction < _MAX_NEW_RESIDUAL or (
                gain < _MAX_REVERBERANT_GAIN and self._is_detection_reliable(source)
            )
            if new_fraction < fraction / 3 if path else is_leak:
                candidate.update_filter(detected, target, frames)
                path = self._paths[source] = candidate
                reference, fractions = detected, np.full_like(fractions, new_fraction)
        if path:
            path.update_filter(reference, target, frames)
            source_power = detected.power[frames]
            path.update_statistics(target_power[frames] / source_power, fractions, source_power)
            path.remaining_misses = min(path.remaining_misses + 4, _MAX_MISSES)
        return reference, frames

    def _is_detection_reliable(self, source: int) -> bool:
        """Whether the latest detection of `source` is strong, or repeats earlier ones."""
        recent = [detections[source] for detections in self._recent_detections if source in detections]
        similar_count = sum(abs(detection.delay - recent[-1].delay) <= _HOP for detection in recent)
        return recent[-1].is_strong or similar_count >= _MIN_WEAK_DETECTIONS

    def _get_max_gain(self, source: int, delay: int) -> float:
        """Return the highest ratio of this channel's power to the source's that can be a leak."""
        if delay >= _MIN_CAUSAL_DELAY:
            return _MAX_DELAYED_GAIN
        # If the channels' gains differ, both parties can be louder on one channel. A known path then tells
        # the directions apart, because the product of both leaks' gains does not depend on those gains.
        max_gain = 1 / _MIN_ATTENUATION
        if (opposite := self._all_paths[source].get(self._index)) and not opposite.is_reverberant:
            max_gain = min(
                max(max_gain, _MAX_LOOP_GAIN / opposite.gain), 1 / (_MIN_ATTENUATION**2 * opposite.gain)
            )
        if (path := self._paths.get(source)) and not path.is_reverberant:
            max_gain = min(max_gain, path.gain / _MAX_LOOP_GAIN)
        return max_gain


def _build_mask(has_leak: Mask, excess_ratios: Floats) -> Mask:
    """Return the current block's mask by sample, from each band's power over its expected residual."""
    exceeds_residual = excess_ratios.clip(max=3 * _SPEECH_MARGIN).mean(axis=1) > _SPEECH_MARGIN
    has_speech = ~_dilate_mask(~exceeds_residual, _MIN_SPEECH_FRAMES // 2)
    frame_mask = _dilate_mask(has_leak, _HANGOVER_FRAMES) & ~_dilate_mask(has_speech, _HANGOVER_FRAMES)
    return frame_mask[_CURRENT_FRAMES].repeat(_HOP)[_HOP // 2 : -_HOP // 2]


def _compute_spectra(samples: Samples, delay: int, frame_count: int) -> Spectra:
    frames = sliding_window_view(samples[_HISTORY_SAMPLES - delay - _HOP :], 2 * _HOP)[::_HOP][:frame_count]
    return np.fft.rfft(frames * _WINDOW)


def _compute_band_power(spectra: Spectra) -> Floats:
    power = np.square(np.abs(spectra[:, : _BAND_EDGES[-1]]), dtype=float)
    return np.add.reduceat(power, _BAND_EDGES[:-1], axis=1)


def _compute_power(spectra: Spectra) -> Floats:
    return np.asarray(_compute_band_power(spectra).sum(axis=1))


def _compute_quantile(values: Floats, quantile: float) -> Floats:
    """Like `np.quantile` along axis 0 without interpolation, at a tenth of its overhead."""
    return np.asarray(np.sort(values, axis=0)[int(quantile * len(values))])


def _dilate_mask(mask: Mask, radius: int) -> Mask:
    return np.convolve(mask, np.ones(2 * radius + 1), "same") > 0
