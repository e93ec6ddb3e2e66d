"""Write a WAV file of three synthetic pseudo-speech phrases: neutral, shouted and subdued."""

import sys
import wave
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000
VOWEL_FORMANTS_HZ = np.array(
    [[730, 1090, 2440], [530, 1840, 2480], [300, 2200, 2950], [570, 840, 2410], [440, 1100, 2300]]
)


def synthesize_phrase(
    rng: np.random.Generator,
    syllable_count: int,
    syllable_s: float,
    base_f0_hz: float,
    log_f0_std: float,
    spectral_tilt: float,
) -> NDArray[np.float64]:
    """Formant synthesis, with frication before some syllables. A low `spectral_tilt` is pressed phonation."""
    boundaries_s = np.cumsum([0, *rng.uniform(0.6, 1.5, syllable_count)]) * syllable_s
    times_s = np.arange(0, boundaries_s[-1], 1 / SAMPLE_RATE)
    centers_s = (boundaries_s[1:] + boundaries_s[:-1]) / 2
    syllable_position = np.interp(times_s, boundaries_s, np.arange(syllable_count + 1))

    intonation = np.interp(times_s, centers_s, rng.normal(0, log_f0_std, syllable_count))
    f0_hz = base_f0_hz * np.exp(intonation - 0.2 * times_s / boundaries_s[-1])
    f0_hz *= 1 + np.interp(times_s, times_s[::100], rng.normal(0, 0.008, len(times_s[::100])))

    envelope = np.sin(np.pi * (syllable_position % 1)) ** 0.7
    vowels = VOWEL_FORMANTS_HZ[rng.integers(len(VOWEL_FORMANTS_HZ), size=syllable_count)]
    formants_hz = [np.interp(times_s, centers_s, targets_hz) for targets_hz in vowels.T]
    formants_hz[0] *= 0.5 + 0.6 * envelope

    phase, voiced = 2 * np.pi * np.cumsum(f0_hz) / SAMPLE_RATE, np.zeros(len(times_s))
    for harmonic in range(1, int(4500 / base_f0_hz)):
        frequency_hz = harmonic * f0_hz
        resonances = [
            formant_hz**2 / np.hypot(formant_hz**2 - frequency_hz**2, 110 * frequency_hz)
            for formant_hz in [*formants_hz, 3500]
        ]
        voiced += np.prod(resonances, axis=0) * harmonic**-spectral_tilt * np.sin(harmonic * phase)

    has_frication = (rng.random(syllable_count + 1) < 0.4)[syllable_position.round().astype(int)]
    frication_gain = has_frication * (1 - envelope) ** 2
    frication = 0.3 * frication_gain * np.diff(rng.normal(size=len(times_s) + 1))
    return np.pad(voiced / voiced.std() * envelope**2 + frication, SAMPLE_RATE // 2)


def main(path: Path) -> None:
    rng = np.random.default_rng(1)
    waveform = np.concatenate(
        [
            0.5 * synthesize_phrase(rng, 13, 0.19, 115, 0.06, 1.2),
            synthesize_phrase(rng, 12, 0.2, 250, 0.17, 0.3),
            0.3 * synthesize_phrase(rng, 9, 0.3, 180, 0.03, 2.2),
        ]
    )
    waveform += rng.normal(0, 0.002, len(waveform))
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((waveform / np.abs(waveform).max() * 30_000).astype("<i2").tobytes())
    print(f"{path} is synthetic. To analyze a real recording: make run FILE=call.mp3", file=sys.stderr)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
