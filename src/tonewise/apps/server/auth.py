"""Bearer-token authentication, Origin and Host checks, and security headers."""

import hmac
import ipaddress
from collections.abc import Container
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tonewise.apps.server.settings import RETRY_AFTER_S, ServerSettings

# Browsers cannot set headers on a WebSocket, and URLs get logged. A browser therefore offers two
# subprotocols: this one, and "bearer." followed by the hex-encoded token.
SUBPROTOCOL = "tonewise"

_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "media-src blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": str(RETRY_AFTER_S)}}


def build_error_response(status_code: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status_code, _HEADERS_BY_STATUS.get(status_code))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


class AuthMiddleware:
    """Rejects a request before its body is read. `public_paths` require no token."""

    def __init__(self, app: ASGIApp, settings: ServerSettings, public_paths: Container[str]) -> None:
        self._app, self._settings, self._public_paths = app, settings, public_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        error_response = self._check_access(HTTPConnection(scope))
        await (error_response or self._app)(scope, receive, send_with_headers)

    def _check_access(self, connection: HTTPConnection) -> Response | None:
        """Return an error response, or None if the request is allowed."""
        host, origin = connection.headers.get("host", "").lower(), connection.headers.get("origin")
        token = self._settings.token
        # DNS rebinding makes another site's page same-origin, but with that site's Host and no token.
        if token is None and not is_loopback(_parse_hostname(host)):
            return build_error_response(403, "Host must be a loopback name, because the server has no token")
        if origin not in (None, f"http://{host}", f"https://{host}", *self._settings.allowed_origins):
            return build_error_response(403, "Origin must be this server or be listed with --allow-origin")
        if token and connection.scope["path"] not in self._public_paths and not _has_token(connection, token):
            return build_error_response(401, "missing or invalid token; send Authorization: Bearer TOKEN")
        return None


def _parse_hostname(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _has_token(connection: HTTPConnection, token: str) -> bool:
    scheme, _, credentials = connection.headers.get("authorization", "").partition(" ")
    expected_subprotocol = f"bearer.{token.encode().hex()}"
    pairs = [(subprotocol, expected_subprotocol) for subprotocol in connection.scope.get("subprotocols", ())]
    if scheme.lower() == "bearer":
        pairs.append((credentials.strip(), token))
    return any(
        hmac.compare_digest(actual.encode(errors="replace"), expected.encode()) for actual, expected in pairs
    )
