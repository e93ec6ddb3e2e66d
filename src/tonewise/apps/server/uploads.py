"""`POST /v1/analyze`: receives uploads within the limits, and dispatches them to worker processes."""

import asyncio
import threading
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial

from fastapi import FastAPI, HTTPException, Request, Response, UploadFile
from starlette.datastructures import FormData
from starlette.formparsers import MultiPartParser
from starlette.requests import ClientDisconnect
from starlette.types import Message

from tonewise import InputError, Recognizer, Span
from tonewise.apps.server.metrics import ServerMetrics
from tonewise.apps.server.schema import MAX_BASELINES, BaselineUploads, UploadOptions, parse_upload_form
from tonewise.apps.server.settings import BYTES_PER_MB, ServerSettings
from tonewise.apps.server.upload_task import (
    DEFAULT_FILENAME,
    LimitExceededError,
    UploadedFile,
    UploadResult,
    UploadTask,
    process_upload,
)
from tonewise.batch.worker_main import ProgressState
from tonewise.batch.workers import TaskCancelledError, WorkerLostError, WorkerPool

NOTICE_HEADER = "Tonewise-Notice"
MIN_BYTES_PER_S = 1000  # A slower client would hold its slot indefinitely.
MAX_SPOOLED_UPLOADS = 4  # The limit on all uploads together, as a multiple of the limit on one.
MAX_FORM_FIELDS = 64  # A file that is sent without a name also counts as a field.
MAX_FIELD_BYTES = 1 << 16
WORKERS_PER_THREAD = 2  # More than one, so that a few long recordings do not delay every short one.
MAX_PRESTARTED_WORKERS = 4  # Each loads the model, so further workers start on demand.
SHUTDOWN_TIMEOUT_S = 5  # During shutdown, an upload that makes no progress for this long is cancelled.


class CorruptUploadError(InputError):
    """The recording could not be analyzed to its end. `spans` holds the results before the failure."""

    def __init__(self, message: str, spans: list[Span]) -> None:
        super().__init__(message)
        self.spans = [span.to_dict() for span in spans]


class UploadHandler:
    def __init__(self, recognizer: Recognizer, settings: ServerSettings, metrics: ServerMetrics) -> None:
        self._settings, self._metrics = settings, metrics
        self._max_workers = WORKERS_PER_THREAD * recognizer.threads
        self._pool = WorkerPool(partial(process_upload, recognizer), settings.decode_timeout_s)
        self._dispatcher = ThreadPoolExecutor(self._max_workers, "upload")  # One thread per busy worker.
        self._received_bytes: dict[object, int] = {}  # By request slot.
        metrics.active_uploads.set_function(lambda: len(self._received_bytes))

    @asynccontextmanager
    async def run_workers(self, app: FastAPI) -> AsyncIterator[None]:
        """The application's lifespan."""
        try:
            self._pool.start_workers(min(self._max_workers, MAX_PRESTARTED_WORKERS))
            yield
        finally:
            self._pool.begin_shutdown(0)
            self._dispatcher.shutdown(cancel_futures=True)
            self._pool.close()

    def begin_shutdown(self) -> None:
        """Let uploads finish as long as they make progress, so that a hung decoder cannot delay the exit."""
        self._pool.begin_shutdown(SHUTDOWN_TIMEOUT_S)

    async def analyze(self, request: Request) -> Response:
        """Recognize the emotions in one recording. Options that are not files may also be in the query."""
        async with self._receive_form(request) as form:
            options, baselines = parse_upload_form(request.query_params, form)
            cancelled = threading.Event()
            # After the body, the only remaining ASGI message is a disconnect.
            disconnect = asyncio.ensure_future(request.receive())
            disconnect.add_done_callback(lambda _: cancelled.set())
            try:
                future = self._dispatcher.submit(self._run_in_worker, options, baselines, cancelled)
                result = await asyncio.wrap_future(future)
            finally:
                disconnect.cancel()
        if result.error_message:
            raise CorruptUploadError(result.error_message, result.spans)
        self._metrics.count_spans(result.spans)
        headers = {NOTICE_HEADER: ". ".join(result.notices)} if result.notices else {}
        return Response(result.body, headers=headers, media_type=result.media_type)

    def _run_in_worker(
        self, options: UploadOptions, baselines: BaselineUploads, cancelled: threading.Event
    ) -> UploadResult:
        if cancelled.is_set():
            raise ClientDisconnect
        task, descriptors = self._make_task(options, baselines)
        counted_s = 0.0

        def count_audio(progress: ProgressState) -> None:
            nonlocal counted_s
            if (decoded_s := progress[0]) > counted_s:  # A retry starts again from 0.
                self._metrics.audio_seconds.labels("upload").inc(decoded_s - counted_s)
                counted_s = decoded_s

        try:
            result: UploadResult = self._pool.run_task(
                task, descriptors, on_progress=count_audio, cancelled=cancelled
            )
        except LimitExceededError as error:
            raise HTTPException(413, str(error)) from error
        except WorkerLostError as error:
            raise InputError(f"{task.filename}: {error}") from error
        except TaskCancelledError as error:
            if cancelled.is_set():
                raise ClientDisconnect from error
            raise HTTPException(503, "the server is shutting down; retry later") from error
        return result

    def _make_task(self, options: UploadOptions, baselines: BaselineUploads) -> tuple[UploadTask, list[int]]:
        """Small files travel in the task. Those that Starlette spooled to disk travel as descriptors."""
        descriptors: list[int] = []

        def attach_file(upload: UploadFile) -> UploadedFile:
            if (size_bytes := upload.size or 0) <= MultiPartParser.spool_max_size:
                return UploadedFile(upload.filename or "", size_bytes, upload.file.read())
            descriptors.append(upload.file.fileno())
            return UploadedFile(upload.filename or "", size_bytes, len(descriptors) - 1)

        task = UploadTask(
            filename=options.file.filename or DEFAULT_FILENAME,
            audio=attach_file(options.file),
            segments=attach_file(options.segments) if options.segments else None,
            baselines=[(key, attach_file(upload)) for key, upload in baselines],
            options=options.to_analysis_options(),
            format_name=options.format,
            summary=options.summary,
            sort=options.sort,
            max_duration_s=self._settings.max_duration_s,
        )
        return task, descriptors

    @asynccontextmanager
    async def _receive_form(self, request: Request) -> AsyncIterator[FormData]:
        """Hold a request slot. Large files are spooled to unnamed temporary files, closed on exit."""
        self._validate_size(int(request.headers.get("content-length", 0)))
        if len(self._received_bytes) >= self._settings.max_requests:
            raise HTTPException(503, "the server is busy; retry later")
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            raise HTTPException(415, "send the recording as a multipart field, as in curl -F file=@call.wav")
        slot, loop, stall_timeout_s = object(), asyncio.get_running_loop(), self._settings.stall_timeout_s
        deadline = loop.time() + stall_timeout_s
        max_total_bytes = MAX_SPOOLED_UPLOADS * self._settings.max_upload_mb * BYTES_PER_MB

        async def receive_chunk() -> Message:
            nonlocal deadline
            async with asyncio.timeout_at(deadline):
                message = await request.receive()
            size_bytes = len(message.get("body", b""))
            deadline = min(deadline + size_bytes / MIN_BYTES_PER_S, loop.time() + stall_timeout_s)
            self._received_bytes[slot] += size_bytes
            self._validate_size(self._received_bytes[slot])
            if sum(self._received_bytes.values()) > max_total_bytes:
                raise HTTPException(503, "the server is receiving too many large uploads; retry later")
            return message

        self._received_bytes[slot] = 0
        try:
            async with Request(request.scope, receive_chunk).form(
                max_files=MAX_BASELINES + 2, max_fields=MAX_FORM_FIELDS, max_part_size=MAX_FIELD_BYTES
            ) as form:
                yield form
        except TimeoutError as error:
            raise HTTPException(408, "the upload stalled", {"Connection": "close"}) from error
        except OSError as error:
            raise HTTPException(503, f"the server cannot process the upload: {error.strerror}") from error
        finally:
            del self._received_bytes[slot]

    def _validate_size(self, size_bytes: int) -> None:
        if size_bytes > (limit_mb := self._settings.max_upload_mb) * BYTES_PER_MB:
            raise HTTPException(413, f"the upload exceeds this server's limit of {limit_mb:g} MB")
