"""The server process: listening socket, connection timeouts and graceful shutdown."""

import asyncio
import logging
import socket
import sys
from contextlib import suppress
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from tonewise import Recognizer, TonewiseError, UsageError
from tonewise.apps.server.app import create_app
from tonewise.apps.server.auth import is_loopback
from tonewise.apps.server.settings import MAX_FRAME_BYTES, ServerSettings

MIN_OPEN_FILE_LIMIT = 10_000


def create_listening_socket(host: str, port: int, settings: ServerSettings) -> socket.socket:
    host = host.strip("[]")
    if settings.token is None and not is_loopback(host):
        raise UsageError(
            f"--host {host!r} is not a loopback address and requires a token; set TONEWISE_TOKEN"
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        # A localhost name must bind to loopback, regardless of DNS.
        address = "127.0.0.1" if is_loopback(host) and host.endswith("localhost") else host
        server_socket = socket.create_server((address, port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise TonewiseError(f"cannot listen on {host}:{port} ({reason}); change --host or --port") from error
    # Accepted connections inherit this. Nagle's algorithm would delay each response body by 40 ms.
    server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return server_socket


class Server(uvicorn.Server):
    def __init__(self, recognizer: Recognizer, settings: ServerSettings) -> None:
        self.app = create_app(recognizer, settings)
        config = uvicorn.Config(
            self.app,
            http=_make_http_protocol(settings.stall_timeout_s),
            ws="websockets-sansio",
            ws_max_size=MAX_FRAME_BYTES,
            ws_per_message_deflate=False,  # Audio barely compresses, and silence would inflate 1000-fold.
            lifespan="on",  # With "auto", uvicorn would ignore an exception during startup.
            log_level="warning",
            access_log=False,
            server_header=False,
        )
        super().__init__(config)
        logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # Its warnings quote request bodies.
        _raise_open_file_limit()

    def request_shutdown(self, *_: object) -> None:
        """Start a graceful shutdown. Usable as a signal handler, and from any thread."""
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # uvicorn closes WebSockets at once and sends the lifespan event last, so that event is too late.
        self.app.state.uploads.begin_shutdown()
        await self.app.state.streams.close_streams()
        await super().shutdown(sockets)


def _make_http_protocol(timeout_s: float) -> type[asyncio.Protocol]:
    class IdleTimeoutProtocol(H11Protocol):
        """Aborts a connection that sends no request or reads no response. uvicorn has no such timeout.

        `cycle`, the current request, is the only uvicorn state read here: it has no public equivalent.
        """

        _is_write_paused = False
        _timer: asyncio.TimerHandle

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._check_progress(transport, None)

        def connection_lost(self, exc: Exception | None) -> None:
            self._timer.cancel()
            super().connection_lost(exc)

        def pause_writing(self) -> None:
            self._is_write_paused = True
            super().pause_writing()

        def resume_writing(self) -> None:
            self._is_write_paused = False
            super().resume_writing()

        def _check_progress(self, transport: asyncio.Transport, previous_state: object) -> None:
            if transport.get_protocol() is not self:  # Upgraded to a WebSocket.
                return
            state = self.cycle, transport.get_write_buffer_size()
            is_processing = self.cycle and not self.cycle.response_complete and not self._is_write_paused
            if state == previous_state and not is_processing:
                transport.abort()
            else:
                loop = asyncio.get_running_loop()
                self._timer = loop.call_later(timeout_s, self._check_progress, transport, state)

    return IdleTimeoutProtocol


def _raise_open_file_limit() -> None:
    """The default soft limit (256 on macOS, 1,024 on Linux) would be reached before the server's limits."""
    if sys.platform != "win32":
        import resource

        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, MIN_OPEN_FILE_LIMIT), hard_limit))
