"""Benchmark each feature and its reference implementation, on one thread."""

from collections.abc import Callable

from common import SAMPLE_RATE, create_parser, print_header, print_row, time_fastest_round

# isort: split
from tests.runtime.features import references
from tonewise.features import configure
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.audio.waveform import Samples
from tonewise.runtime.features.denoise import subtract_noise, trim_silence

Extractor = Callable[[Samples], object]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--clips", type=int, default=30, help="the number of clips")
    options = parser.parse_args()
    paths = options.data[:: max(1, len(options.data) // options.clips)][: options.clips]
    clips = [read_audio(path, end=4) for path in paths]
    duration_s = sum(map(len, clips)) / SAMPLE_RATE

    print(
        f"\n{len(clips)} clips, {duration_s:.0f} s of speech. CPU ms per 4 s of audio, in the fastest round."
    )
    print_header("Feature", "ms", "Times real time", "Reference", "Reference ms", "Speedup")
    cases: list[tuple[str, Extractor, str, Extractor | None]] = [
        ("mel", configure("mel"), "librosa", references.compute_mel),
        ("mfcc", configure("mfcc"), "librosa", references.compute_mfcc),
        ("cqt", configure("cqt"), "librosa", references.compute_cqt),
        ("descriptors", configure("descriptors"), "openSMILE", references.compute_descriptors),
        (
            "prosody",
            configure("prosody"),
            "Praat: pitch, formants, jitter, shimmer",
            references.PraatAnalysis,
        ),
        ("denoise", subtract_noise, "", None),
        ("trim", trim_silence, "", None),
    ]
    for name, extractor, library, reference in cases:
        cpu_s = time_fastest_round(extractor, clips)
        reference_cells = ["", "", ""]
        if reference:
            reference_s = time_fastest_round(reference, clips)
            reference_cells = [
                library,
                f"{4000 * reference_s / duration_s:.2f}",
                f"{reference_s / cpu_s:.1f}",
            ]
        print_row(
            f"`{name}`", f"{4000 * cpu_s / duration_s:.2f}", f"{duration_s / cpu_s:,.0f}", *reference_cells
        )


if __name__ == "__main__":
    main()
