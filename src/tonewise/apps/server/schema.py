"""Request and response models, for validation and for the OpenAPI schema."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Literal, cast

from fastapi import UploadFile
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette import datastructures

from tonewise.apps.server.settings import MAX_BASELINE_S
from tonewise.runtime.audio.headerless import FileEncoding
from tonewise.runtime.audio.pcm import Encoding
from tonewise.runtime.audio.waveform import MAX_CHANNELS, MAX_SAMPLE_RATE, MIN_SAMPLE_RATE, SAMPLE_RATE
from tonewise.runtime.errors import UsageError
from tonewise.runtime.formats.rendering import FORMAT_NAMES
from tonewise.runtime.inference.analysis import AnalysisOptions, BaselineKey, parse_baseline_key
from tonewise.runtime.inference.recognizer import Recognizer
from tonewise.runtime.types import Span
from tonewise.runtime.utils.text import parse_labels

MAX_BASELINES = 16
BASELINE_FIELD_PREFIX = "baseline."
MULAW_SAMPLE_RATE = 8000
FILE_REQUIRED_MESSAGE = "must be a file with a name, as in curl -F file=@call.wav"

BaselineUploads = list[tuple[BaselineKey, UploadFile]]


class _RecognizerOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")  # A misspelled option would silently change the result.

    labels: Annotated[str, Field(description="Restrict predictions to these classes: A,B.")] = ""
    self_baseline: Annotated[bool, Field(description="Apply online speaker normalization.")] = True

    def to_analysis_options(self) -> AnalysisOptions:
        return AnalysisOptions(labels=parse_labels(self.labels or None), self_baseline=self.self_baseline)

    def configure_recognizer(self, recognizer: Recognizer) -> Recognizer:
        return self.to_analysis_options().configure_recognizer(recognizer)


class UploadOptions(_RecognizerOptions):
    model_config = ConfigDict(
        json_schema_extra={
            "patternProperties": {
                r"^baseline\..+$": {
                    "type": "array",
                    "maxItems": MAX_BASELINES,
                    "items": {"type": "string", "contentMediaType": "application/octet-stream"},
                    "description": "Enrollment audio for one speaker of `segments`, or for one channel.",
                }
            }
        }
    )

    file: Annotated[UploadFile, Field(description="An audio or video file.")]
    format: Literal[*FORMAT_NAMES] = "json"  # type: ignore[valid-type]
    whole: Annotated[bool, Field(description="Return one result instead of a timeline.")] = False
    split_channels: Annotated[
        bool, Field(description="Return one timeline per channel, or per audio stream.")
    ] = False
    audio_stream: Annotated[
        int | None, Field(ge=0, description="The audio stream to read. Default: the one flagged as default.")
    ] = None
    encoding: Annotated[
        Literal[*map(str, FileEncoding)] | None,  # type: ignore[valid-type]
        Field(description="The encoding of a headerless file. Default: by the file name's extension."),
    ] = None
    sample_rate: Annotated[
        int | None,
        Field(
            ge=MIN_SAMPLE_RATE, le=MAX_SAMPLE_RATE, description="The sample rate of a headerless file, in Hz."
        ),
    ] = None
    channels: Annotated[
        int | None, Field(ge=1, le=MAX_CHANNELS, description="The channel count of a headerless file.")
    ] = None
    segments: Annotated[
        UploadFile | None,
        Field(description="Turns to use: RTTM, SRT, WebVTT, TextGrid, ELAN or a JSON transcript."),
    ] = None
    baseline: Annotated[
        list[UploadFile],
        Field(
            max_length=MAX_BASELINES,
            description="Enrollment audio: neutral speech of the speaker. "
            "Name the field `baseline.WHO` to apply it to one speaker or channel.",
        ),
    ] = []
    summary: Annotated[bool, Field(description="Return one row per channel or speaker.")] = False
    sort: Annotated[str, Field(description="The emotion that ranks the summary.")] = ""

    def to_analysis_options(self) -> AnalysisOptions:
        return replace(
            super().to_analysis_options(),
            whole=self.whole,
            split_channels=self.split_channels,
            audio_stream=self.audio_stream,
            encoding=self.encoding,
            sample_rate=self.sample_rate,
            channels=self.channels,
        )


class StreamOptions(_RecognizerOptions):
    sample_rate: Annotated[int, Field(ge=MIN_SAMPLE_RATE, le=MAX_SAMPLE_RATE)] = 0  # 0: set by `encoding`.
    encoding: Encoding = Encoding.PCM16
    channels: Annotated[int, Field(ge=1, le=MAX_CHANNELS)] = 1
    provisional: bool = False
    baseline_s: Annotated[float, Field(ge=0, le=MAX_BASELINE_S)] = 0

    @property
    def effective_sample_rate(self) -> int:
        return self.sample_rate or (MULAW_SAMPLE_RATE if self.encoding is Encoding.MULAW else SAMPLE_RATE)


class SpansResponse(BaseModel):
    spans: list[Span]


class SummaryResponse(BaseModel):
    summary: list[dict[str, object]]


class ErrorResponse(BaseModel):
    detail: Annotated[str, Field(description="A one-line error message.")]
    spans: Annotated[
        list[Span], Field(description="For a corrupt recording, the spans before the error.")
    ] = []


def parse_upload_form(
    query: Mapping[str, str], form: datastructures.FormData
) -> tuple[UploadOptions, BaselineUploads]:
    """Validate a request. Return its options, and the files of `baseline` and of every `baseline.WHO`."""
    if (file_count := len(form.getlist("file"))) > 1:
        raise UsageError(f"file: send one per request, got {file_count}")
    fields = {name: value for name, value in form.items() if not name.startswith(BASELINE_FIELD_PREFIX)}
    options = UploadOptions.model_validate({**query, **fields, "baseline": form.getlist("baseline")})
    baselines: BaselineUploads = [(None, upload) for upload in options.baseline]
    for name, upload in form.multi_items():
        if not name.startswith(BASELINE_FIELD_PREFIX):
            continue
        if not isinstance(upload, datastructures.UploadFile):
            raise UsageError(f"{name}: {FILE_REQUIRED_MESSAGE}")
        key = parse_baseline_key(
            name.removeprefix(BASELINE_FIELD_PREFIX),
            has_turns=options.segments is not None,
            split_channels=options.split_channels,
        )
        if key is None:
            raise UsageError(
                f"{name}: expected baseline.SPEAKER with segments, or baseline.CHANNEL with split_channels"
            )
        baselines.append((key, cast(UploadFile, upload)))
    if len(baselines) > MAX_BASELINES:
        raise UsageError(f"baseline: send at most {MAX_BASELINES} files in total, got {len(baselines)}")
    return options, baselines


def format_validation_error(error: ValidationError) -> str:
    """Format the first error as one line. The client's value is omitted, since it may be very long."""
    details = error.errors()[0]
    messages = {
        "extra_forbidden": "unknown option",
        "missing": "send it as a multipart field, as in curl -F file=@call.wav",
        "value_error": FILE_REQUIRED_MESSAGE,
    }
    return f"{details['loc'][0]}: {messages.get(details['type'], details['msg'])}"
