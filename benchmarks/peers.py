"""Benchmark Tonewise and reference systems on the same audio and cores. Requires Linux; prints Markdown."""

import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from http.client import HTTPConnection
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

from common import (
    SAMPLE_RATE,
    TONEWISE_COMMAND,
    Command,
    ResourceUsage,
    create_parser,
    encode_wav,
    measure_command,
    post_wav,
    print_header,
    print_row,
    run_server,
    time_fastest_round,
)

# isort: split
from reference_systems import REFERENCE_SYSTEMS, System
from workloads import Workload, make_clips, make_mp3, make_wav_directory

from tonewise import Recognizer
from tonewise.runtime.audio.recording import read_audio
from tonewise.runtime.models.registry import get_model_path

BARE_RUNTIME_NAME = "Bare ONNX Runtime"
BARE_RUNTIME_SCRIPT = """
import sys, av, numpy, onnxruntime
samples = numpy.random.default_rng(0).normal(0, 0.1, (1, 64000)).astype("float32")
onnxruntime.InferenceSession(sys.argv[1]).run(None, {"waveform": samples})
"""


@dataclass(frozen=True)
class WorkloadSizes:
    clip_count: int = 10
    file_count: int = 5000
    mp3_minutes: int = 60
    short_mp3_minutes: int = 12
    start_count: int = 7
    training_clip_count: int = 64


Section = Callable[[list[Path], WorkloadSizes], None]  # Its docstring is printed as the title and caption.
QUICK_SIZES = WorkloadSizes(
    clip_count=1, file_count=100, mp3_minutes=2, short_mp3_minutes=1, start_count=1, training_clip_count=16
)


@cache
def load_reference_system(name: str) -> System:
    return REFERENCE_SYSTEMS[name]()


def load_classifier(model_path: Path | None = None) -> System:
    return partial(Recognizer(model_path, threads=1).classify, sample_rate=SAMPLE_RATE)


def measure_analyze_command(path: Path, core_count: int | None = None) -> ResourceUsage:
    with tempfile.TemporaryDirectory() as directory:
        return measure_command(
            [*TONEWISE_COMMAND, "analyze", path, "-o", f"{directory}/spans.jsonl"], core_count
        )


def find_emodb_directory(paths: list[Path]) -> Path:
    return next(parent for parent in paths[0].parents if parent.name == "emodb")


def benchmark_clips(paths: list[Path], sizes: WorkloadSizes) -> None:
    """One clip, on one thread

    Milliseconds in the fastest round: CPU time, except client-side latency for HTTP. Tonewise's times include
    the VAD. The last column is computed from the 4 s clips.
    """
    clip_sets = [make_clips(paths, duration_s, sizes.clip_count) for duration_s in (1, 4)]

    def benchmark_system[Clip](
        name: str,
        function: Callable[[Clip], object],
        input_sets: list[list[Clip]],
        tonewise_ms: list[float] | None = None,
        timer: Callable[[], float] = time.process_time,
    ) -> list[float]:
        times_ms = [
            1000 * time_fastest_round(function, clips, timer) / sizes.clip_count for clips in input_sets
        ]
        ratios = [
            f"{time_ms / base_ms:.1f}x"
            for time_ms, base_ms in zip(times_ms, tonewise_ms or times_ms, strict=True)
        ]
        print_row(name, *(f"{time_ms:.1f}" for time_ms in times_ms), *ratios, f"{times_ms[1] / 4:.1f}")
        return times_ms

    print_header("", "1 s", "4 s", "Ratio to Tonewise, 1 s", "4 s", "CPU-hours per 1,000 audio hours")
    tonewise_ms = benchmark_system("Tonewise, Python", load_classifier(), clip_sets)
    with run_server(core_count=1) as (address, _):
        wav_sets = [list(map(encode_wav, clips)) for clips in clip_sets]
        send_request = partial(post_wav, HTTPConnection(address))
        benchmark_system("Tonewise, HTTP", send_request, wav_sets, tonewise_ms, timer=time.monotonic)
    for name in REFERENCE_SYSTEMS:
        benchmark_system(name, load_reference_system(name), clip_sets, tonewise_ms)


def benchmark_archives(paths: list[Path], sizes: WorkloadSizes) -> None:
    """Archives, through the command line

    Wall-clock seconds per run. The files are hard links to EmoDB's utterances; the MP3 is 44.1 kHz stereo.
    Reference systems are timed in Python on the first files and the first 4 s windows, including decoding.
    """
    wav_workload, mp3_workload = (
        make_wav_directory(paths, sizes.file_count),
        make_mp3(paths, sizes.mp3_minutes),
    )
    workloads = {f"{sizes.file_count:,} files": wav_workload, f"{sizes.mp3_minutes} min of MP3": mp3_workload}
    real_time_factors = []
    print_header("Input", "One core", "Two cores", "Speedup", "Times real time, two cores", "Peak MB")
    for name, (path, duration_s) in workloads.items():
        single_core, dual_core = measure_analyze_command(path, 1), measure_analyze_command(path, 2)
        print_row(
            name,
            f"{single_core.wall_s:.1f}",
            f"{dual_core.wall_s:.1f}",
            f"{single_core.wall_s / dual_core.wall_s:.2f}x",
            f"{duration_s / dual_core.wall_s:,.0f}",
            f"{dual_core.peak_mb:.0f}",
        )
        real_time_factors.append(single_core.cpu_s / duration_s)

    print_header("CPU-hours per 1,000 audio hours", *workloads)
    print_row("Tonewise", *(f"{1000 * factor:.1f}" for factor in real_time_factors))
    wav_paths = sorted(wav_workload.path.rglob("*.wav"))[: sizes.clip_count]
    wav_duration_s = sum(len(read_audio(path)) for path in wav_paths) / SAMPLE_RATE
    mp3_duration_s = 4 * sizes.clip_count

    def process_file(system: System, path: Path) -> object:
        return system(read_audio(path))

    def process_windows(system: System, path: Path) -> object:
        return list(map(system, read_audio(path, end=mp3_duration_s).reshape(-1, 4 * SAMPLE_RATE)))

    for name in REFERENCE_SYSTEMS:
        system = load_reference_system(name)
        wav_cpu_s = time_fastest_round(partial(process_file, system), wav_paths)
        mp3_cpu_s = time_fastest_round(partial(process_windows, system), [mp3_workload.path])
        print_row(
            name, f"{1000 * wav_cpu_s / wav_duration_s:.1f}", f"{1000 * mp3_cpu_s / mp3_duration_s:.1f}"
        )


def benchmark_cold_start(paths: list[Path], sizes: WorkloadSizes) -> None:
    """Cold start

    A new process and one 4 s clip, with a warm disk cache; the fastest of several starts. Bare ONNX Runtime
    only imports onnxruntime and av, loads the default model and runs it once.
    """
    with tempfile.NamedTemporaryFile(suffix=".wav") as wav_file:
        Path(wav_file.name).write_bytes(encode_wav(make_clips(paths, 4, 1)[0]))
        classify_script = f"import tonewise; tonewise.Recognizer().classify({wav_file.name!r})"
        commands: dict[str, Command] = {
            BARE_RUNTIME_NAME: [sys.executable, "-c", BARE_RUNTIME_SCRIPT, get_model_path()],
            "Tonewise, Python": [sys.executable, "-c", classify_script],
            "Tonewise, command line": [*TONEWISE_COMMAND, "analyze", wav_file.name],
        }
        rounds = [list(map(measure_command, commands.values())) for _ in range(sizes.start_count)]
        usage_by_name = dict(zip(commands, map(min, zip(*rounds, strict=True)), strict=True))
        reference_script = Path(__file__).with_name("reference_systems.py")
        for name in REFERENCE_SYSTEMS:
            load_reference_system(name)  # Excludes downloads and exports from the measurement.
            usage_by_name[name] = measure_command([sys.executable, reference_script, name, wav_file.name])
    print_header("", "Seconds", "CPU seconds", "Ratio to bare ONNX Runtime", "Peak MB")
    for name, usage in usage_by_name.items():
        ratio = usage.wall_s / usage_by_name[BARE_RUNTIME_NAME].wall_s
        print_row(name, f"{usage.wall_s:.2f}", f"{usage.cpu_s:.2f}", f"{ratio:.2f}x", f"{usage.peak_mb:.0f}")


def print_scaling_table(make_workload: Callable[[int], Workload], base_size: int, unit: str) -> None:
    print_header("Input", "Seconds", "Seconds per audio hour", "Peak MB", "Memory ratio")
    base_usage = None
    for size in (base_size, 10 * base_size):
        path, duration_s = make_workload(size)
        usage = measure_analyze_command(path)
        base_usage = base_usage or usage
        print_row(
            f"{size:,} {unit}",
            f"{usage.wall_s:.1f}",
            f"{3600 * usage.wall_s / duration_s:.1f}",
            f"{usage.peak_mb:.0f}",
            f"{usage.peak_mb / base_usage.peak_mb:.2f}x",
        )


def benchmark_memory(paths: list[Path], sizes: WorkloadSizes) -> None:
    """Peak memory

    Peak RSS of `analyze`, on all cores. The longer MP3 repeats the shorter.
    """
    print_scaling_table(partial(make_mp3, paths), sizes.short_mp3_minutes, "min of MP3")


def benchmark_scaling(paths: list[Path], sizes: WorkloadSizes) -> None:
    """Scaling with input size

    On all cores; memory is the peak RSS of the largest process. The MP3 repeats one chunk, and the files are
    hard links.
    """
    print_scaling_table(partial(make_mp3, paths), sizes.mp3_minutes, "min of MP3")
    print_scaling_table(partial(make_wav_directory, paths), sizes.file_count, "files")


def benchmark_recipes(paths: list[Path], sizes: WorkloadSizes) -> None:
    """Recipes

    CPU time on one thread, with EmoDB's utterances. Features are computed once; the training loop runs every
    epoch. Inference uses the exported model on a 4 s clip, including the VAD and feature extraction.
    """
    from tonewise.corpora import read_corpus
    from tonewise.evaluation.copies import survey
    from tonewise.training.recipe import load_recipe
    from tonewise.training.recipes import RECIPES
    from tonewise.training.trainer import Trainer

    utterances = read_corpus(find_emodb_directory(paths)).utterances
    stride = len(utterances) // sizes.training_clip_count
    duplicate_scan = survey(utterances[::stride][: sizes.training_clip_count])
    train_indices = range(len(duplicate_scan.utterances))
    clips = make_clips(paths, 4, sizes.clip_count)
    overrides = {"epochs": 2, "copies": 0, "validation_share": 0, "balance": "weights", "refit": False}
    print_header(
        "Recipe",
        "Features, clips/s",
        "Training loop, clips/s",
        "Inference, ms",
        "Times real time",
        "Model MB",
    )
    for name in RECIPES:
        # The temporary directory is also an empty feature cache.
        with (
            tempfile.TemporaryDirectory() as directory,
            patch("tonewise.training.feature_cache.get_cache_directory", return_value=Path(directory)),
        ):
            trainer = Trainer(load_recipe(name, overrides), duplicate_scan, threads=1)
            start_time = time.process_time()
            trainer.feature_cache.prepare_clips(train_indices, copies=0, threads=1, progress=trainer.progress)
            features_s = time.process_time() - start_time
            model = trainer.fit(train_indices)
            model_path = Path(directory, "model.onnx")
            model_path.write_bytes(trainer.export_model(model).SerializeToString())
            inference_s = time_fastest_round(load_classifier(model_path), clips) / len(clips)
            print_row(
                f"`{name}`",
                f"{len(train_indices) / features_s:,.0f}",
                f"{len(train_indices) * len(model.curve) / model.cpu_s:,.0f}",
                f"{1000 * inference_s:.1f}",
                f"{4 / inference_s:,.0f}",
                f"{model_path.stat().st_size / 1e6:.1f}",
            )


def make_script_section(filename: str, title: str, *quick_arguments: str) -> Section:
    def run_script(paths: list[Path], sizes: WorkloadSizes) -> None:
        data_directory = find_emodb_directory(paths).parent
        command: Command = [sys.executable, Path(__file__).with_name(filename), "--data", data_directory]
        subprocess.run([*command, *(quick_arguments if sizes is QUICK_SIZES else ())], check=True)

    run_script.__doc__ = title
    return run_script


DEFAULT_SECTIONS: dict[str, Section] = {
    "clips": benchmark_clips,
    "archives": benchmark_archives,
    "cold": benchmark_cold_start,
    "memory": benchmark_memory,
    "recipes": benchmark_recipes,
    "features": make_script_section("features.py", "Features", "--clips", "2"),
}
SECTIONS = DEFAULT_SECTIONS | {
    "long": benchmark_scaling,
    "server": make_script_section("server.py", "The server under load", "--streams", "2", "--seconds", "3"),
}


def print_environment() -> None:
    cpu_match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    libraries = ", ".join(
        f"{name} {version(name)}" for name in ("onnxruntime", "av", "torch", "transformers", "opensmile")
    )
    print(f"{cpu_match[1] if cpu_match else platform.machine()}, {len(os.sched_getaffinity(0))} cores.")
    print(f"Python {platform.python_version()}, {libraries}. Initial load average: {os.getloadavg()[0]:.1f}.")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument(
        "sections",
        nargs="*",
        help=f"any of {', '.join(SECTIONS)}, or all; default: {', '.join(DEFAULT_SECTIONS)}",
    )
    parser.add_argument("--quick", action="store_true", help="use minimal inputs, as a smoke test")
    options = parser.parse_args()
    if invalid_names := set(options.sections) - {*SECTIONS, "all"}:
        parser.error(f"invalid section {min(invalid_names)!r}; choose from {', '.join(SECTIONS)}, all")

    get_model_path()  # Downloads and assembles the model before any measurement.
    print_environment()
    for name in SECTIONS if "all" in options.sections else options.sections or DEFAULT_SECTIONS:
        title, _, caption = str(SECTIONS[name].__doc__).partition("\n")
        print(f"\n## {title}\n\n{' '.join(caption.split())}".rstrip(), flush=True)
        start_time = time.monotonic()
        SECTIONS[name](options.data, QUICK_SIZES if options.quick else WorkloadSizes())
        print(f"{name} took {time.monotonic() - start_time:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
