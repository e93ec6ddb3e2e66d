import pytest

from tonewise.runtime.audio.recording import read_audio


@pytest.fixture(scope="session")
def clips(data):
    """25 lossless clips, of all ten speakers and all seven emotions."""
    waveforms = map(read_audio, sorted((data / "emodb" / "wav").iterdir())[::22])
    # Praat centers its frames within the clip. At these lengths they align with Tonewise's frames.
    return [waveform[: (len(waveform) - 1) // 160 * 160 + 1] for waveform in waveforms]
