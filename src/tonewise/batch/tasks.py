"""The unit of work of a batch, and its serialized result."""

import json
import sys
from dataclasses import dataclass
from typing import NamedTuple

from tonewise.batch.inputs import STDIN, STDIN_NAME, InputFile
from tonewise.runtime.audio.recording import AudioSource, Recording, spool_pipe
from tonewise.runtime.inference.analysis import Analysis, AnalysisOptions, analyze_file
from tonewise.runtime.inference.recognizer import Recognizer
from tonewise.runtime.types import Span, Turn
from tonewise.runtime.utils.progress import ProgressCallback


class Task(NamedTuple):
    input_file: InputFile
    turns: list[Turn] | None = None
    error_message: str | None = None  # Set if the input is already known to be unusable.
    thread_count: int = 1
    key: bytes = b""  # The journal key of its result.
    size_bytes: int = 0


class TaskResult(NamedTuple):
    """A finished analysis. It is JSON and not a pickle, so that reading a journal cannot execute code."""

    key: bytes
    error_message: str | None
    fields_json: str = "{}"

    @classmethod
    def from_analysis(cls, key: bytes, analysis: Analysis) -> "TaskResult":
        spans = [
            {name: value for name, value in vars(span).items() if name != "file"} for span in analysis.spans
        ]
        fields = {
            "spans": spans,
            "duration_s": analysis.duration_s,
            "channels": list(analysis.channels),
            "notices": analysis.notices,
        }
        return cls(key, analysis.error_message, json.dumps(fields))

    def to_analysis(self, input_file: InputFile, options: AnalysisOptions) -> Analysis:
        file, fields = input_file.file, json.loads(self.fields_json)
        spans = [Span(**span, file=file) for span in fields.pop("spans", ())]
        audio = Recording(file, **options.decoding) if input_file.is_file else None
        return Analysis(file, input_file.name, spans, error_message=self.error_message, audio=audio, **fields)


@dataclass(frozen=True)
class TaskAnalyzer:
    """The state that all tasks share. It is sent once to each worker."""

    recognizer: Recognizer
    options: AnalysisOptions

    def analyze_task(self, task: Task, progress: ProgressCallback, *, lazy: bool = False) -> Analysis:
        file = task.input_file.file
        if task.error_message:
            return Analysis(file, task.input_file.name, [], error_message=task.error_message)
        audio: AudioSource = file
        if file == STDIN:  # Spooled here, because the HTML format decodes the audio a second time.
            audio = sys.stdin.buffer if sys.stdin.buffer.seekable() else spool_pipe(sys.stdin.buffer)
        analysis = analyze_file(
            audio,
            self.options,
            recognizer=self.recognizer,
            turns=task.turns,
            filename=STDIN_NAME if file == STDIN else None,
            threads=task.thread_count,
            progress=progress,
            lazy=True,
        )
        analysis.file, analysis.name = file, task.input_file.name
        if not lazy:
            analysis.spans = list(analysis.spans)
        return analysis
