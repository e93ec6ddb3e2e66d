"""The FastAPI application: routes, exception handlers and middleware."""

from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response, Security
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tonewise import InputError, Recognizer, UsageError
from tonewise.apps.server.auth import AuthMiddleware, build_error_response
from tonewise.apps.server.metrics import ServerMetrics
from tonewise.apps.server.schema import (
    ErrorResponse,
    SpansResponse,
    SummaryResponse,
    UploadOptions,
    format_validation_error,
)
from tonewise.apps.server.settings import ServerSettings
from tonewise.apps.server.uploads import NOTICE_HEADER, CorruptUploadError, UploadHandler
from tonewise.apps.server.websocket import StreamHandler
from tonewise.runtime.formats import FORMATS
from tonewise.runtime.formats.html import VIEWER_DIRECTORY
from tonewise.runtime.formats.palette import assign_colors
from tonewise.runtime.models.card import summarize_card

PAGE_DIRECTORY = Path(__file__).with_name("page")
# `mimetypes` reads the Windows registry, whose entry for .js can be wrong.
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

ERROR_DESCRIPTIONS = {
    400: "The multipart body is malformed.",
    401: "The token is missing or invalid.",
    403: "The Origin or Host header is not allowed.",
    408: "The upload stalled.",
    413: "The upload exceeds a size or duration limit.",
    415: "The body is not multipart/form-data.",
    422: "An option or a file is invalid.",
    503: "The server is at capacity. See Retry-After.",
}


def create_app(recognizer: Recognizer, settings: ServerSettings) -> FastAPI:
    metrics = ServerMetrics()
    uploads = UploadHandler(recognizer, settings, metrics)
    streams = StreamHandler(recognizer, settings, metrics)
    app = FastAPI(
        title="Tonewise",
        version=version("tonewise"),
        description="Speech emotion recognition. For streaming audio, use the WebSocket /v1/stream.",
        docs_url=None,  # Swagger UI and ReDoc load their scripts from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        # Generated clients depend on the operation IDs, so every route has an explicit `name`.
        generate_unique_id_function=lambda route: route.name,
        lifespan=uploads.run_workers,
    )
    app.state.uploads, app.state.streams = uploads, streams
    # This only declares the token in the OpenAPI schema. AuthMiddleware enforces it.
    security: dict[str, Any] = {"dependencies": [Security(HTTPBearer())]} if settings.token else {}

    @app.get("/health", name="health")
    async def get_health() -> dict[str, str]:
        """Succeeds once the model is loaded, regardless of load."""
        return {"status": "ok"}

    @app.get("/v1/model", name="model", responses=_describe_errors(401, 403), **security)
    async def get_model_card() -> dict[str, Any]:
        """The model card, the color of each class, and whether the model accepts a speaker baseline."""
        return summarize_card(recognizer.card) | {
            "colours": assign_colors(recognizer.labels),
            "takes_baseline": recognizer.takes_baseline,
        }

    @app.get(
        "/metrics",
        name="prometheus",
        responses={200: {"content": {"text/plain": {}}}, **_describe_errors(401, 403)},
        **security,
    )
    async def get_metrics() -> Response:
        """Metrics in the Prometheus text format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    request_content = {"multipart/form-data": {"schema": UploadOptions.model_json_schema()}}
    success_response: dict[str, Any] = {
        "model": SpansResponse | SummaryResponse,
        "content": {output_format.media_type: {} for output_format in FORMATS.values()},
    }
    app.post(
        "/v1/analyze",
        name="analyze",
        openapi_extra={"requestBody": {"required": True, "content": request_content}},
        responses={200: success_response, **_describe_errors(*ERROR_DESCRIPTIONS)},
        **security,
    )(uploads.analyze)
    app.websocket("/v1/stream", name="stream")(streams.handle_connection)

    static_files = _list_static_files()
    for url_path, path in static_files.items():
        app.add_route(url_path, _make_file_endpoint(path), include_in_schema=False)

    for exception_class in (HTTPException, ValidationError, InputError, UsageError, ClientDisconnect):
        app.add_exception_handler(exception_class, _handle_exception)
    app.add_middleware(AuthMiddleware, settings, public_paths={*static_files, "/health", "/openapi.json"})
    if settings.allowed_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.allowed_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization"],
            expose_headers=["Retry-After", NOTICE_HEADER],
        )
    app.add_middleware(metrics.instrument_app)
    return app


def _describe_errors(*status_codes: int) -> dict[int | str, dict[str, Any]]:
    return {code: {"model": ErrorResponse, "description": ERROR_DESCRIPTIONS[code]} for code in status_codes}


def _list_static_files() -> dict[str, Path]:
    """Map URL paths to the files of the page and the viewer."""
    return {"/": PAGE_DIRECTORY / "index.html"} | {
        f"/{directory.name}/{path.name}": path
        for directory in (PAGE_DIRECTORY, VIEWER_DIRECTORY)
        for path in directory.glob("*.*")
        if path.suffix != ".html"
    }


def _make_file_endpoint(path: Path) -> Callable[[Request], Response]:
    content = path.read_bytes()
    return lambda request: Response(content, media_type=MEDIA_TYPES[path.suffix])


async def _handle_exception(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            response = build_error_response(error.status_code, error.detail)
            response.headers.update(error.headers or {})
            return response
        case ValidationError():
            return build_error_response(422, format_validation_error(error))
        case ClientDisconnect():  # nginx's status code for this case. Only the metrics record it.
            return build_error_response(499, "the client disconnected")
        case CorruptUploadError():
            return JSONResponse({"detail": str(error), "spans": error.spans}, 422)
    return build_error_response(422, str(error))
