"""Waveform transforms: additive noise, reverberation, channel effects, and speed, pitch and VTLP changes."""

from collections.abc import Sequence

import av.filter
import numpy as np
from scipy import fft, ndimage, signal

from tonewise.runtime.audio.resampler import resample_waveform
from tonewise.runtime.audio.waveform import EMPTY_WAVEFORM, SAMPLE_RATE, Samples, make_audio_frame

Random = np.random.Generator

_TELEPHONE_FILTER = signal.butter(3, [300, 3400], "bandpass", fs=SAMPLE_RATE, output="sos")


def choose_item[Item](items: Sequence[Item], rng: Random) -> Item:
    return items[int(rng.integers(len(items)))]


def compute_rms(samples: Samples) -> float:
    return float(np.sqrt(np.mean(np.square(samples)))) + 1e-12


def sample_excerpt(samples: Samples, sample_count: int, rng: Random) -> Samples:
    """Return `sample_count` samples from a random offset, repeating the waveform if it is too short."""
    return np.resize(np.roll(samples, rng.integers(len(samples))), sample_count)


def apply_random_crop(samples: Samples, rng: Random) -> Samples:
    sample_count = round(len(samples) * rng.uniform(0.5, 0.9))
    return samples[rng.integers(len(samples) - sample_count + 1) :][:sample_count]


def apply_random_clipping(samples: Samples, rng: Random) -> Samples:
    limit = np.abs(samples).max() * rng.uniform(0.1, 0.8)
    return samples.clip(-limit, limit)


def add_noise(samples: Samples, noise: Samples, *, snr_db: float) -> Samples:
    return samples + noise * np.float32(compute_rms(samples) / compute_rms(noise) * 10 ** (-snr_db / 20))


def apply_rir(samples: Samples, rir: Samples, *, wet: float = 1) -> Samples:
    """Convolve with a room impulse response, preserving alignment, length and RMS.

    `wet` scales the reflections, and leaves the direct path unchanged.
    """
    rir = rir[max(0, int(np.abs(rir).argmax()) - 40) :].copy()
    rir[80:] *= wet
    reverberant: Samples = signal.fftconvolve(samples, rir)[: len(samples)]
    return reverberant * np.float32(compute_rms(samples) / compute_rms(reverberant))


def generate_rir(rng: Random) -> Samples:
    """Return a unit impulse followed by exponentially decaying noise, with an RT60 of 0.15 to 0.9 s."""
    sample_count = int(rng.uniform(0.15, 0.9) * SAMPLE_RATE)
    rir = 0.05 * rng.standard_normal(sample_count).clip(-3, 3) * np.logspace(0, -3, sample_count)
    rir[0] = 1
    return np.asarray(rir, np.float32)


def apply_random_eq(samples: Samples, rng: Random, *, std_db: float = 6) -> Samples:
    """Simulate a microphone with a smooth random frequency response."""
    fft_size = fft.next_fast_len(len(samples) + 512, real=True)
    spectrum = fft.rfft(samples, fft_size)
    warped_frequencies = np.sqrt(np.linspace(0, 1, len(spectrum)))
    gains = np.interp(warped_frequencies, np.linspace(0, 1, 8), 10 ** (rng.normal(0, std_db, 8) / 20))
    return np.asarray(fft.irfft(spectrum * gains.astype(np.float32), fft_size)[: len(samples)])


def simulate_telephone_channel(samples: Samples, *, band_pass: bool = True) -> Samples:
    """Encode as 8 kHz mu-law and decode. `band_pass` first limits the band to 300 to 3400 Hz."""
    filtered = signal.sosfilt(_TELEPHONE_FILTER, samples) if band_pass else samples
    narrowband = signal.resample_poly(filtered, 1, 2)
    full_scale = 2 * np.abs(narrowband).max() + 1e-12
    codes = np.round(127 * np.log1p(255 * np.abs(narrowband) / full_scale) / np.log(256))
    decoded = np.sign(narrowband) * full_scale * (256 ** (codes / 127) - 1) / 255
    return resample_waveform(decoded.astype(np.float32), SAMPLE_RATE // 2)[: len(samples)]


def perturb_speed(samples: Samples, factor: float) -> Samples:
    """Multiply both tempo and pitch by `factor`, by resampling."""
    # Multiples of 200 Hz keep the polyphase filter small.
    return resample_waveform(samples, 200 * round(factor * SAMPLE_RATE / 200))


def stretch_time(samples: Samples, factor: float) -> Samples:
    """Multiply the duration by `factor`, preserving pitch."""
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add_abuffer(sample_rate=SAMPLE_RATE, format="flt", layout="mono")
    graph.link_nodes(source, graph.add("atempo", str(1 / factor)), graph.add("abuffersink")).configure()
    graph.push(make_audio_frame(samples))
    graph.push(None)
    chunks = [EMPTY_WAVEFORM]
    while True:
        try:
            chunks.append(graph.pull().to_ndarray()[0])
        except EOFError:
            return np.concatenate(chunks)


def shift_pitch(samples: Samples, semitones: float) -> Samples:
    factor = 2 ** (semitones / 12)
    return perturb_speed(stretch_time(samples, factor), factor)


def perturb_vocal_tract(samples: Samples, rng: Random) -> Samples:
    """Warp the spectral envelope piecewise linearly, preserving pitch (VTLP).

    Formants shift separately, which simulates another vocal tract or another language's vowels.
    """
    stft_options = {"nperseg": 512, "noverlap": 384}
    spectrum = signal.stft(samples, **stft_options)[2].T
    cepstrum = fft.irfft(np.log(np.abs(spectrum) + 1e-7 * compute_rms(samples)))
    cepstrum[:, 28:-27] = 0  # Liftering: the low quefrencies hold the envelope and no harmonics.
    envelope, bins = fft.rfft(cepstrum).real, np.arange(spectrum.shape[1])
    knots = np.array([0, 12, 30, 60, 100, 160, 256])
    warped_knots = knots * np.exp(rng.normal(0, 0.07) + rng.normal(0, 0.07, len(knots)))
    source_bins = np.interp(bins, knots, warped_knots).round().astype(int).clip(0, bins[-1])
    warped = signal.istft((spectrum * np.exp(envelope[:, source_bins] - envelope)).T, **stft_options)[1]
    return np.asarray(warped[: len(samples)], np.float32)


def simulate_whisper(samples: Samples, rng: Random) -> Samples:
    """Replace the excitation with noise, keep the spectral envelope, and attenuate the low frequencies."""
    stft_options = {"nperseg": 512, "noverlap": 384}
    power = np.abs(signal.stft(samples, **stft_options)[2]) ** 2
    # Smoothing over about one F0 interval removes the harmonics.
    envelope = np.sqrt(ndimage.gaussian_filter1d(power, rng.uniform(2.5, 4.5), axis=0))
    noise = signal.stft(rng.standard_normal(len(samples), np.float32), **stft_options)[2]
    whisper = signal.istft(noise * envelope, **stft_options)[1][: len(samples)]
    high_pass = signal.butter(2, rng.uniform(150, 1200), "highpass", fs=SAMPLE_RATE, output="sos")
    whisper = signal.sosfilt(high_pass, whisper).astype(np.float32)
    return np.asarray(whisper * np.float32(compute_rms(samples) / compute_rms(whisper)))
