"""Generators of non-speech audio: colored noise, tones, music, impulsive noise, sirens and vocal bursts."""

import numpy as np
from numpy.typing import NDArray
from scipy import signal

from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples
from tonewise.runtime.types import Floats
from tonewise.training.augmentation.transforms import Random, apply_random_eq, compute_rms, perturb_speed

WAVETABLE_SIZE = 2048


def generate_colored_noise(sample_count: int, rng: Random) -> Samples:
    """Stationary noise from white to brown, sometimes with 50 or 60 Hz mains hum."""
    pole = rng.choice([0, 0.6, 0.9, 0.98])
    noise = signal.lfilter([1], [1, -pole], rng.standard_normal(sample_count))
    if rng.random() < 0.25:
        hum_gain = noise.std() * rng.uniform(0.3, 5)
        noise += hum_gain * _synthesize_harmonics(np.full(sample_count, rng.choice([50, 60])), rng)
    return apply_random_eq(noise.astype(np.float32), rng)


def generate_tones(sample_count: int, rng: Random) -> Samples:
    """Repeated beeps of one to three sinusoids, or DTMF-like pairs."""
    waveform, offset = np.zeros(sample_count, np.float32), 0
    tone_s, gap_s = _sample_log_uniform(rng, 0.04, 2.5), _sample_log_uniform(rng, 0.03, 2)
    frequencies_hz = _sample_log_uniform(rng, 300, 2000, int(rng.integers(1, 4)))
    is_dtmf = rng.random() < 0.5
    while offset < sample_count:
        times_s = np.arange(min(int(tone_s * SAMPLE_RATE), sample_count - offset)) / SAMPLE_RATE
        if is_dtmf:
            frequencies_hz = np.array([rng.uniform(600, 1000), rng.uniform(1100, 1700)])
        waveform[offset : offset + len(times_s)] = np.sin(2 * np.pi * frequencies_hz[:, None] * times_s).sum(
            0
        )
        offset += int((tone_s + gap_s * rng.uniform(0.8, 1.2)) * SAMPLE_RATE)
    return waveform


def generate_music(sample_count: int, rng: Random) -> Samples:
    """One to four instruments that each play a random walk in semitones, sometimes with percussion."""
    waveform, beat_s = np.zeros(sample_count, np.float32), rng.uniform(0.1, 0.5)
    for _ in range(rng.choice([1, 1, 2, 3, 4])):
        f0_hz, envelope = np.zeros(sample_count), np.zeros(sample_count)
        root_hz, semitone, offset = _sample_log_uniform(rng, 70, 900), 0, 0
        attack_s, decay_s = _sample_log_uniform(rng, 0.0005, 0.15), _sample_log_uniform(rng, 0.08, 10)
        sustain_fraction, beats_per_note = rng.choice([0.6, 0.9, 1, 1]), rng.choice([1, 1, 2, 4])
        while offset < sample_count:
            note_samples = int(beat_s * beats_per_note * rng.choice([1, 1, 1, 2, 3]) * SAMPLE_RATE)
            times_s = np.arange(min(note_samples, sample_count - offset)) / SAMPLE_RATE
            semitone = int(np.clip(semitone + rng.integers(-5, 6), -9, 12))
            release = ((sustain_fraction * note_samples / SAMPLE_RATE - times_s) / attack_s).clip(0, 1)
            note = slice(offset, offset + note_samples)
            f0_hz[note] = root_hz * 2 ** (semitone / 12)
            envelope[note] = (times_s / attack_s).clip(0, 1) * np.exp(-times_s / decay_s) * release
            offset += note_samples
        vibrato = np.sin(2 * np.pi * rng.uniform(4, 7) * np.arange(sample_count) / SAMPLE_RATE)
        f0_hz *= 1 + rng.choice([0, 0, 0.004, 0.015]) * vibrato
        waveform += rng.uniform(0.3, 1) * envelope * _synthesize_harmonics(f0_hz, rng)
    if rng.random() < 0.3:
        waveform += np.resize(generate_impulsive_noise(int(4 * beat_s * SAMPLE_RATE), rng), sample_count)
    return waveform


def generate_impulsive_noise(sample_count: int, rng: Random) -> Samples:
    """Decaying bursts of resonant noise, which resemble clicks, impacts, rustling and breaths."""
    waveform, decay_s = np.zeros(sample_count, np.float32), _sample_log_uniform(rng, 0.003, 0.2)
    for offset in rng.integers(0, sample_count, rng.integers(2, 30)):
        times_s = np.arange(min(int(6 * decay_s * SAMPLE_RATE), sample_count - offset)) / SAMPLE_RATE
        center_hz, q_factor = _sample_log_uniform(rng, 100, 3500), _sample_log_uniform(rng, 0.7, 30)
        burst = rng.standard_normal(len(times_s)) * np.exp(-times_s / decay_s)
        burst *= times_s ** rng.choice([0, 0, 1])
        burst = signal.lfilter(*signal.iirpeak(center_hz, q_factor, SAMPLE_RATE), burst)
        waveform[offset : offset + len(burst)] += rng.uniform(0.2, 1) * burst / (np.abs(burst).max() + 1e-12)
    return waveform


def generate_siren(sample_count: int, rng: Random) -> Samples:
    phase = 2 * np.pi * _sample_log_uniform(rng, 0.1, 5) * np.arange(sample_count) / SAMPLE_RATE
    sweep_octaves = signal.sawtooth(phase, rng.random()) * rng.uniform(0, 0.8)
    f0_hz = _sample_log_uniform(rng, 150, 1500) * 2**sweep_octaves
    return _synthesize_harmonics(f0_hz, rng).astype(np.float32)


def generate_note(rng: Random) -> Samples:
    """Two seconds of one pitch, from a solo instrument or from a section of detuned ones."""
    times_s = np.arange(2 * SAMPLE_RATE) / SAMPLE_RATE
    f0_hz, vibrato_depth = _sample_log_uniform(rng, 130, 520), rng.choice([0, 0, 0.005, 0.012])
    note = np.zeros(len(times_s))
    for _ in range(rng.choice([1, 2, 4])):
        vibrato = np.sin(2 * np.pi * (rng.uniform(4.5, 7) * times_s + rng.random()))
        note += _synthesize_harmonics(f0_hz * (rng.normal(1, 0.003) + vibrato_depth * vibrato), rng)
    return note.astype(np.float32)


def sequence_note(note: Samples, sample_count: int, rng: Random) -> Samples:
    """Play a bass line, chords and a melody in a major scale by transposing `note`, like a sampler."""
    semitones = [octave + degree for octave in (-12, 0, 12) for degree in (0, 2, 4, 5, 7, 9, 11)]
    times_s = np.arange(len(note)) / SAMPLE_RATE
    attack_s, decay_s = _sample_log_uniform(rng, 0.002, 0.08), _sample_log_uniform(rng, 0.1, 3)
    note = (note * (times_s / attack_s).clip(0, 1) * np.exp(-times_s / decay_s)).astype(np.float32)
    notes = [perturb_speed(note, 2 ** (semitone / 12)) for semitone in semitones]
    waveform, beat_samples = np.zeros(sample_count, np.float32), int(rng.uniform(0.09, 0.35) * SAMPLE_RATE)
    for lowest_index, chord_size in ((0, 1), (4, 3), (10, rng.choice([1, 1, 2]))):
        interval = beat_samples * rng.choice([1, 2] if lowest_index == 10 else [2, 3, 4])
        window = signal.windows.tukey(2 * int(interval * rng.uniform(0.5, 2)), 0.3)
        release, gain = window[len(window) // 2 :], rng.uniform(0.1, 1) / np.sqrt(chord_size)
        for offset in range(beat_samples * rng.integers(2), sample_count, interval):
            for chord_note in notes[lowest_index + rng.integers(8) :: 2][:chord_size]:
                length = min(len(chord_note), len(release), sample_count - offset)
                velocity = gain * rng.lognormal(0, 0.4)
                waveform[offset : offset + length] += velocity * chord_note[:length] * release[:length]
    return waveform


def generate_vocal_bursts(sample_count: int, rng: Random) -> Samples:
    """Breaths, coughs or laughter. Unlike in speech, the formants are constant."""
    # The ranges of a burst's duration, of the gap after it, and of its voiced fraction.
    duration_range_s, gap_range_s, voicing_range, attack_fraction = [
        ((0.25, 1.3), (0.05, 0.7), (0, 0), 0.4),  # Breaths.
        ((0.15, 0.45), (0.03, 0.8), (0, 0.4), 0.04),  # Coughs.
        ((0.08, 0.16), (0.04, 0.12), (0.2, 0.9), 0.25),  # Laughter.
    ][rng.integers(3)]
    envelope, f0_hz, offset = np.zeros(sample_count), np.zeros(sample_count), 0
    mean_f0_hz = _sample_log_uniform(rng, 140, 500)
    while offset < sample_count:
        phase = np.linspace(0, 1, int(rng.uniform(*duration_range_s) * SAMPLE_RATE))
        burst = (phase / attack_fraction).clip(0, 1) * (1 - phase) ** rng.uniform(0.7, 2.5)
        span = slice(offset, offset + len(phase))
        envelope[span] = rng.lognormal(0, 0.4) * burst[: sample_count - offset]
        f0_hz[span] = mean_f0_hz * rng.lognormal(0, 0.1) * (1 - 0.25 * phase[: sample_count - offset])
        offset += len(phase) + int(rng.uniform(*gap_range_s) * SAMPLE_RATE)
    voicing = rng.uniform(*voicing_range)
    glottal_pulses = signal.sawtooth(2 * np.pi * np.cumsum(f0_hz) / SAMPLE_RATE)
    source = envelope * (3 * voicing * glottal_pulses + (1 - voicing) * rng.standard_normal(sample_count))
    waveform = np.zeros(sample_count, np.float32)
    for formant_hz in rng.uniform([350, 1000, 2200, 3200], [1000, 1900, 3000, 4200]):
        formant = signal.lfilter(*signal.iirpeak(formant_hz, rng.uniform(2, 12), SAMPLE_RATE), source)
        waveform += rng.lognormal(0, 0.6) * formant
    return waveform / compute_rms(waveform)


# Repetition sets each generator's sampling weight.
NOISE_GENERATORS = [
    generate_colored_noise,
    generate_tones,
    *[generate_music] * 3,
    *[generate_impulsive_noise] * 2,
    generate_siren,
]


def _synthesize_harmonics(f0_hz: Floats, rng: Random) -> Floats:
    """Wavetable synthesis with random harmonic amplitudes. `f0_hz` has one value per sample."""
    harmonics = np.arange(1, rng.choice([1, 3, 6, 12, 40]) + 1)
    amplitudes = harmonics ** -rng.uniform(0.3, 2) * rng.lognormal(0, rng.random(), len(harmonics))
    amplitudes[1::2] *= rng.choice([0, 1, 1])
    phases = 2 * np.pi * harmonics[:, None] * np.arange(WAVETABLE_SIZE) / WAVETABLE_SIZE
    wavetable = amplitudes @ np.sin(phases)
    indices = (np.cumsum(f0_hz) * WAVETABLE_SIZE / SAMPLE_RATE).astype(np.int64) % WAVETABLE_SIZE
    return np.asarray(wavetable[indices] / np.abs(wavetable).max())


def _sample_log_uniform(rng: Random, low: float, high: float, size: int | None = None) -> NDArray[np.float64]:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))
