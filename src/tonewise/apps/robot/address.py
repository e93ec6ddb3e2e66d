"""TCP addresses of the robot and of the local audio receiver."""

import socket
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from tonewise.runtime.errors import UsageError

NAOQI_PORT = 9559


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    def __str__(self) -> str:
        return f"tcp://{self.host}:{self.port}"

    @classmethod
    def parse(cls, text: str, *, default_port: int = NAOQI_PORT) -> Self:
        """Parse tcp://HOST:PORT. The scheme and port are optional."""
        try:
            url = urlsplit(text.strip() if "://" in text else f"tcp://{text.strip()}")
            host = (url.hostname or "").encode("idna").decode()
            if url.scheme == "tcp" and host and ":" not in host and not (url.path.strip("/") or url.username):
                return cls(host, default_port if url.port is None else url.port)
        except ValueError:
            pass
        raise UsageError(f"an address must be tcp://HOST:PORT with a hostname or IPv4 address, got {text!r}")

    def find_local_address(self) -> Self:
        """Return the interface that routes to this host, with port 0, to avoid exposure to other networks."""
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp_socket:
            udp_socket.connect((self.host, self.port))  # For UDP this selects the route and sends nothing.
            return type(self)(udp_socket.getsockname()[0], 0)
