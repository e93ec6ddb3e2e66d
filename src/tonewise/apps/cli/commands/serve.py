"""`tonewise serve`."""

import signal
from typing import Annotated

import typer

from tonewise import Recognizer
from tonewise.apps.cli.console import stderr
from tonewise.apps.cli.options import ModelOption, ThreadsOption
from tonewise.apps.cli.progress import show_progress_bars
from tonewise.apps.cli.signals import TERMINATION_SIGNALS
from tonewise.apps.server.settings import ServerSettings


def serve(
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Bind address. A non-loopback address requires a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 selects a free port.")] = 8000,
    token: Annotated[
        str | None,
        typer.Option(envvar="TONEWISE_TOKEN", help="Bearer token. The variable keeps it out of ps output."),
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="Allow cross-origin requests from this origin; may be repeated."),
    ] = None,
    model: ModelOption = None,
    threads: ThreadsOption = None,
    max_upload_mb: Annotated[
        float, typer.Option(metavar="MB", help="Maximum request size.")
    ] = ServerSettings.max_upload_mb,
    max_hours: Annotated[
        float, typer.Option(metavar="H", help="Maximum duration of a recording or stream.")
    ] = ServerSettings.max_hours,
    max_requests: Annotated[
        int, typer.Option(metavar="N", min=1, help="Maximum concurrent uploads, including queued ones.")
    ] = ServerSettings.max_requests,
    max_streams: Annotated[
        int, typer.Option(metavar="N", min=0, help="Maximum concurrent streams.")
    ] = ServerSettings.max_streams,
    timeout: Annotated[
        float,
        typer.Option(metavar="SECONDS", min=1, max=86_400, help="Maximum time without decoding progress."),
    ] = ServerSettings.decode_timeout_s,
) -> None:
    """Serve the HTTP and WebSocket API, and the web page."""
    from tonewise.apps.server.runner import Server, create_listening_socket

    settings = ServerSettings(
        token=token,
        allowed_origins=tuple(origin.lower().rstrip("/") for origin in allow_origin or ()),
        max_upload_mb=max_upload_mb,
        max_hours=max_hours,
        max_requests=max_requests,
        max_streams=max_streams,
        decode_timeout_s=timeout,
    )
    with create_listening_socket(host, port, settings) as server_socket:
        with show_progress_bars() as progress:
            server = Server(Recognizer(model, threads=threads, progress=progress), settings)
        # uvicorn re-raises the signal after shutdown, which would otherwise give a nonzero exit status.
        for signal_number in TERMINATION_SIGNALS:
            signal.signal(signal_number, server.request_shutdown)
        address, port = server_socket.getsockname()[:2]
        url_host = f"[{address}]" if ":" in address else address
        stderr.print(f"Tonewise is at http://{url_host}:{port} (Ctrl-C stops it)", soft_wrap=True)
        server.run([server_socket])
