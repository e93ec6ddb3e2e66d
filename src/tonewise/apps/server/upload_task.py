"""The processing of one upload. It runs in a worker process, so this module must not import FastAPI."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath
from typing import BinaryIO, NamedTuple

from tonewise.apps.server.settings import BYTES_PER_MB, MAX_BASELINE_S
from tonewise.batch.worker_main import TaskContext
from tonewise.runtime.audio.recording import Recording, read_audio
from tonewise.runtime.audio.waveform import SAMPLE_RATE, Samples
from tonewise.runtime.errors import InputError, TonewiseError
from tonewise.runtime.formats import encode_utf8
from tonewise.runtime.formats.readers import parse_turns
from tonewise.runtime.formats.rendering import render_analyses, resolve_format
from tonewise.runtime.formats.turn_index import select_turns
from tonewise.runtime.inference.analysis import Analysis, AnalysisOptions, BaselineKey, analyze_file
from tonewise.runtime.inference.recognizer import Recognizer
from tonewise.runtime.inference.summary import resolve_sort_emotion
from tonewise.runtime.types import Span, Turn
from tonewise.runtime.utils.files import decode_text

MIN_MULTITHREADED_BYTES = 1 << 20
MAX_SEGMENTS_MB = 32
MAX_TURNS = 20_000
MAX_CONCURRENT_TURNS = 32  # Each open turn buffers its own audio.
MAX_MATCHED_NAME_LENGTH = 255  # Matching tries every suffix of the path, so its cost is quadratic.
DEFAULT_FILENAME = "upload"


class LimitExceededError(TonewiseError):
    """The upload exceeds one of the server's limits."""


class UploadedFile(NamedTuple):
    filename: str
    size_bytes: int
    content: bytes | int  # The bytes, or for a file spooled to disk an index into `TaskContext.files`.

    def open(self, context: TaskContext) -> BinaryIO:
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        file = context.files[self.content]
        file.seek(0)  # A worker that was lost shared this offset.
        return file


@dataclass(frozen=True, kw_only=True)
class UploadTask:
    filename: str
    audio: UploadedFile
    segments: UploadedFile | None
    baselines: Sequence[tuple[BaselineKey, UploadedFile]]
    options: AnalysisOptions
    format_name: str
    summary: bool
    sort: str
    max_duration_s: float

    @property
    def stem(self) -> str:
        return PureWindowsPath(self.filename).stem or DEFAULT_FILENAME


class UploadResult(NamedTuple):
    spans: list[Span]
    error_message: str | None = None
    body: bytes = b""
    media_type: str = ""
    notices: Sequence[str] = ()


def process_upload(recognizer: Recognizer, task: UploadTask, context: TaskContext) -> UploadResult:
    output_format = resolve_format(
        task.format_name,
        whole=task.options.whole,
        segments=task.segments is not None,
        summary=task.summary,
        sort=bool(task.sort),
        option_prefix="",
    )
    labels = task.options.configure_recognizer(recognizer).labels
    sort_emotion = resolve_sort_emotion(task.sort, labels) if task.summary else None
    analysis = _analyze_upload(recognizer, task, context)
    analysis.spans = spans = list(analysis.spans)
    if analysis.error_message:
        return UploadResult(spans, analysis.error_message)
    body = io.BytesIO()
    for chunk in render_analyses(output_format, [analysis], labels=labels, sort_emotion=sort_emotion):
        context.send_heartbeat()
        body.write(encode_utf8(chunk))
    return UploadResult(spans, None, body.getvalue(), output_format.media_type, analysis.notices)


def _analyze_upload(recognizer: Recognizer, task: UploadTask, context: TaskContext) -> Analysis:
    def enforce_duration_limit(name: str, decoded_s: float, total_s: float | None) -> None:
        context.report_progress(analysis.duration_s, None)
        # A small file can hold days of silence, whatever its header declares.
        if max(decoded_s, total_s or 0) * len(analysis.channels) > task.max_duration_s:
            raise _make_duration_error(f"{task.filename}: the duration", task.max_duration_s)

    turns = _read_turns(task.segments, task, context) if task.segments else None
    try:
        baselines = _decode_baselines(task, context)
        analysis = analyze_file(
            task.audio.open(context),
            replace(task.options, baselines=baselines, baseline_sample_rate=SAMPLE_RATE),
            recognizer=recognizer,
            turns=turns,
            filename=task.filename,
            threads=1 if task.audio.size_bytes < MIN_MULTITHREADED_BYTES else None,
            progress=enforce_duration_limit,
            lazy=True,
        )
    except InputError as error:  # Errors in the recording itself go to `error_message`.
        raise InputError(f"baseline: {error}") from error
    analysis.name = task.stem
    return analysis


def _decode_baselines(task: UploadTask, context: TaskContext) -> dict[BaselineKey, list[Samples]]:
    waveforms: dict[BaselineKey, list[Samples]] = {}
    decoding = replace(task.options, audio_stream=None).decoding
    remaining_s = float(MAX_BASELINE_S)
    for key, file in task.baselines:
        recording = Recording(file.open(context), filename=file.filename, **decoding)
        waveform = read_audio(recording, end=remaining_s + 1)
        remaining_s -= len(waveform) / SAMPLE_RATE
        if remaining_s < 0:
            raise LimitExceededError(
                f"baseline: the total duration exceeds {MAX_BASELINE_S} s; 10 s per speaker is enough"
            )
        waveforms.setdefault(key, []).append(waveform)
        context.send_heartbeat()
    return waveforms


def _read_turns(file: UploadedFile, task: UploadTask, context: TaskContext) -> list[Turn]:
    if file.size_bytes > MAX_SEGMENTS_MB * BYTES_PER_MB:
        raise LimitExceededError(
            f"segments: must be at most {MAX_SEGMENTS_MB} MB, got {file.size_bytes} bytes"
        )
    try:
        turns_by_recording = parse_turns(decode_text(file.open(context).read()))
    except InputError as error:
        raise InputError(f"segments: {error}") from error
    path = PureWindowsPath(task.filename[-MAX_MATCHED_NAME_LENGTH:])
    if not turns_by_recording or (turns := select_turns(path, turns_by_recording)) is None:
        raise InputError(f"segments: has no turns for {task.stem}")
    if len(turns) > MAX_TURNS:
        raise LimitExceededError(f"segments: must have at most {MAX_TURNS} turns, got {len(turns)}")
    if _exceeds_concurrency(turns):
        raise LimitExceededError(f"segments: at most {MAX_CONCURRENT_TURNS} turns may overlap")
    durations_s = [turn.end - turn.start for turn in turns]
    if math.inf in durations_s:  # One turn may last until the end of the recording, which has its own limit.
        durations_s.remove(math.inf)
    if sum(durations_s) > task.max_duration_s:
        raise _make_duration_error("segments: the total duration of the turns", task.max_duration_s)
    context.send_heartbeat()
    return turns


def _exceeds_concurrency(turns: Sequence[Turn]) -> bool:
    end_times = sorted(turn.end for turn in turns)
    return any(turn.start < end for turn, end in zip(turns[MAX_CONCURRENT_TURNS:], end_times, strict=False))


def _make_duration_error(subject: str, max_duration_s: float) -> LimitExceededError:
    return LimitExceededError(
        f"{subject} exceeds this server's limit of {max_duration_s / 3600:g} hours; send it in parts"
    )
