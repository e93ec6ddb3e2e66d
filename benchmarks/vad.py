"""Measure the VAD on speech, music and noise that it was not trained on."""

import argparse
from pathlib import Path

from common import print_header, print_row

from tests.support import vad
from tests.support.audio import read_manifest
from tonewise.training.augmentation.transforms import simulate_telephone_channel


def print_percentages(name: str, *fractions: float) -> None:
    print_row(name, ", ".join(f"{fraction:.1%}" for fraction in fractions))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the data directory of docs/model-card.md")
    data = parser.parse_args().data
    print_header("Audio", "In a segment")
    print_percentages("meetings, speech and non-speech time", *vad.measure_meetings(data))
    print_percentages("music, time", vad.measure_music(data))
    print_percentages("music by telephone, time", vad.measure_music(data, simulate_telephone_channel))
    print_percentages("noise, clips", vad.measure_clips_with_segment(vad.list_environmental_noises(data)))
    print_percentages("calls, speech and non-speech time", *vad.measure_calls(data))
    print_percentages("children, speech time", vad.measure_clip_recall(vad.list_children(data)))
    print_percentages("screams, speech time", vad.measure_clip_recall(vad.list_screams(data)[::3]))
    whisper_recall = vad.measure_clip_recall(read_manifest(data / "nemo")[::25], vad.synthesize_lpc_whisper)
    print_percentages("whispers, speech time", whisper_recall)
    for sound in ("laughing", "coughing", "breathing"):
        rows = read_manifest(data / "nonverbal", sound=sound)
        print_percentages(f"{sound}, {len(rows)} clips", vad.measure_clips_with_segment(rows))


if __name__ == "__main__":
    main()
