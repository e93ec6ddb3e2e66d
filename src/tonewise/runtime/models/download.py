"""Downloading a byte range of a file from the Hugging Face Hub, whose client only downloads whole files."""

from collections.abc import Callable, Iterator

import httpx2
from huggingface_hub.utils import build_hf_headers, http_stream_backoff  # type: ignore[attr-defined]

TIMEOUT_S = 30
MAX_STALLED_REQUESTS = 5  # Consecutive responses that add no bytes.
# Connection failures are not retried, so that an offline machine gets its error immediately.
_TRANSIENT_ERRORS = (httpx2.ReadError, httpx2.WriteError, httpx2.ReadTimeout, httpx2.RemoteProtocolError)


class DownloadError(Exception):
    """The message is the reason. It never includes request headers, which contain the token."""


def download_range(url: str, start: int, end: int, report_bytes: Callable[[int], None]) -> bytes:
    """Return the bytes from `start` up to `end`. A truncated response is resumed at its last byte."""
    data, stalled_count = bytearray(), 0
    while len(data) < end - start:
        if stalled_count == MAX_STALLED_REQUESTS:
            raise DownloadError(f"response truncated at {len(data)} of {end - start} bytes")
        stalled_count += 1
        for chunk in _stream_range(url, start + len(data), end):
            data += chunk
            stalled_count = 0
            report_bytes(len(data))
    return bytes(data)


def _stream_range(url: str, start: int, end: int) -> Iterator[bytes]:
    """Yield the non-empty chunks of one response, until `end` or until the connection is lost."""
    is_reading_body = False
    try:
        headers = build_hf_headers(library_name="tonewise")
        headers |= {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        with http_stream_backoff(
            "GET", url, headers=headers, timeout=TIMEOUT_S, retry_on_exceptions=_TRANSIENT_ERRORS
        ) as response:
            response.raise_for_status()
            is_reading_body = True
            offset = start if response.status_code == 206 else 0  # A mirror may ignore the Range header.
            for chunk in response.iter_bytes():
                if requested_part := chunk[max(0, start - offset) : end - offset]:
                    yield requested_part
                offset += len(chunk)
                if offset >= end:
                    return
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        if not (is_reading_body and isinstance(error, _TRANSIENT_ERRORS)):
            raise DownloadError(_describe_error(error)) from error


def _describe_error(error: Exception) -> str:
    if (response := getattr(error, "response", None)) is None:
        return type(error).__name__
    status_code = response.status_code
    status = f"HTTP {status_code} {httpx2.codes.get_reason_phrase(status_code)}".rstrip()
    if status_code == 429:
        return f"{status}: retry later, or set HF_TOKEN for a higher rate limit"
    return f"{status}: check HF_TOKEN" if status_code in (401, 403) else status
