"""Shared benchmark utilities: data discovery, timing, table output and a loopback server."""

import argparse
import io
import json
import os
import subprocess
import sys
import time
import wave
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

# No module-level import of Tonewise or NumPy: it would count toward a reference system's cold start.
if TYPE_CHECKING:
    from tonewise.runtime.audio.waveform import Samples

Command = Sequence[str | Path]

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
BUILD_DIRECTORY = REPOSITORY_ROOT / "build" / "benchmarks"
TONEWISE_COMMAND = [sys.executable, "-m", "tonewise"]
SAMPLE_RATE = 16_000
MAX_ROUND_COUNT = 5
TIME_BUDGET_S = 3

sys.path.insert(0, str(REPOSITORY_ROOT))  # For the audio encoder and reference features in tests/.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
SUBPROCESS_ENVIRONMENT = dict(os.environ)  # Without the thread limits below.
for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):  # NumPy reads these on import: import this module first.
    os.environ[f"{library}_NUM_THREADS"] = "1"

# Runs in a small intermediate process, because Linux includes a parent's memory in its child's peak RSS.
_MEASURE_SCRIPT = """
import json, resource, subprocess, sys, time
start_time = time.monotonic()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
wall_s, usage = time.monotonic() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6]))
"""


class ResourceUsage(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float  # RSS of the largest process.


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data", type=find_emodb_clips, required=True, help="a directory with EmoDB in emodb/"
    )
    return parser


def find_emodb_clips(data_directory: str) -> list[Path]:
    emodb_directory = Path(data_directory, "emodb")
    if not (paths := sorted(emodb_directory.rglob("??[ab]????.*"))):
        raise argparse.ArgumentTypeError(f"no EmoDB clips in {emodb_directory}")
    return paths


def time_fastest_round[Clip](
    function: Callable[[Clip], object], clips: Sequence[Clip], timer: Callable[[], float] = time.process_time
) -> float:
    """Return the seconds for all `clips`. CPU time covers all threads, because Praat starts its own."""
    function(clips[0])
    durations_s: list[float] = []
    while len(durations_s) < MAX_ROUND_COUNT and sum(durations_s) < TIME_BUDGET_S:
        start_time = timer()
        for clip in clips:
            function(clip)
        durations_s.append(timer() - start_time)
    return min(durations_s)


def _build_subprocess_options(core_count: int | None) -> dict[str, Any]:
    """Use the caller's original environment, and restrict CPU affinity to `core_count` cores."""
    cores = sorted(os.sched_getaffinity(0))[:core_count]
    return {"env": SUBPROCESS_ENVIRONMENT, "preexec_fn": lambda: os.sched_setaffinity(0, cores)}


def measure_command(command: Command, core_count: int | None = None) -> ResourceUsage:
    process = subprocess.run(
        [sys.executable, "-c", _MEASURE_SCRIPT, *command],
        capture_output=True,
        **_build_subprocess_options(core_count),
    )
    if process.returncode:
        sys.exit(process.stderr.decode())
    return ResourceUsage(*json.loads(process.stdout))


def print_header(*titles: str) -> None:
    from tonewise.evaluation.markdown import format_markdown_table

    print("\n" + format_markdown_table(titles, []), end="", flush=True)


def print_row(*cells: object) -> None:
    from tonewise.evaluation.markdown import format_markdown_row

    print(format_markdown_row(cells), end="", flush=True)


def encode_pcm16(samples: "Samples") -> bytes:
    return bytes((samples.clip(-1, 1) * 32767).astype("<i2"))


def encode_wav(samples: "Samples") -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as writer:
        writer.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        writer.writeframes(encode_pcm16(samples))
    return buffer.getvalue()


@contextmanager
def run_server(core_count: int | None = None) -> Iterator[tuple[str, int]]:
    """Run `tonewise serve` on loopback, and yield its address and process id."""
    command = [*TONEWISE_COMMAND, "serve", "--port", "0"]
    options = _build_subprocess_options(core_count)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            assert process.stderr
            yield process.stderr.readline().partition("http://")[2].split()[0], process.pid
        finally:
            process.kill()


def post_wav(connection: HTTPConnection, wav: bytes) -> object:
    part_header = b'--boundary\r\nContent-Disposition: form-data; name="file"; filename="a.wav"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=boundary"}
    connection.request("POST", "/v1/analyze", part_header + wav + b"\r\n--boundary--\r\n", headers)
    return json.load(connection.getresponse())["spans"]
