"""Has the kernel end a connection whose other side has stopped reading. Only Linux can."""

import contextlib
import socket

STALLED_SECONDS = 120


def limit(connection: socket.socket | None, *, is_lifted: bool = False) -> None:
    """Connections inherit this from their listener."""
    if connection:
        with contextlib.suppress(AttributeError, OSError):
            connection.setsockopt(
                socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 0 if is_lifted else STALLED_SECONDS * 1000
            )
