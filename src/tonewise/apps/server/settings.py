"""Access control settings and resource limits."""

import re
from dataclasses import dataclass, field

from tonewise.runtime.errors import UsageError

BYTES_PER_MB = 1_000_000
RETRY_AFTER_S = 2
MAX_BASELINE_S = 300
MAX_FRAME_BYTES = 1 << 20


@dataclass(frozen=True, kw_only=True)
class ServerSettings:
    token: str | None = field(default=None, repr=False)
    allowed_origins: tuple[str, ...] = ()  # For cross-origin requests.
    max_upload_mb: float = 4000  # Two hours of 48 kHz, 24-bit stereo WAV are 2,074 MB.
    max_hours: float = 8
    max_requests: int = 64  # Uploads being received, queued or processed.
    max_streams: int = 200
    stall_timeout_s: float = 20  # Maximum time for which a client may neither send nor read.
    idle_timeout_s: float = 60  # Maximum time between a stream's frames.
    decode_timeout_s: float = 60  # Maximum time without decoding progress.

    def __post_init__(self) -> None:
        if self.token is not None and not re.fullmatch(r"[!-~]{16,}", self.token):
            raise UsageError("the token must be at least 16 printable ASCII characters, without spaces")
        for origin in self.allowed_origins:
            if not re.fullmatch(r"https?://[a-z0-9.:\[\]_-]+", origin):
                raise UsageError(
                    f"--allow-origin must be an origin such as https://app.example.com:8443, got {origin!r}"
                )
        for option, value in (("--max-upload-mb", self.max_upload_mb), ("--max-hours", self.max_hours)):
            if not value > 0:
                raise UsageError(f"{option} must be greater than 0, got {value:g}")

    @property
    def max_duration_s(self) -> float:
        return self.max_hours * 3600
