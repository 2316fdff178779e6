"""Saves faulty exchanges for `qwen-sidecar audit`, one JSON line each. They hold prompts, so this is opt-in."""

import asyncio
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from proxy.http.bodies import Body, Hold, OverloadedError, TooLargeError
from proxy.settings import SettingsError
from proxy.telemetry.logs import Log, now
from shims import jsontext
from shims.faults import Fault, ModelReason, codes_of, verdict_of

FORMAT = 1


class Capture:
    def __init__(self, path: Path, max_bytes: int, log: Log) -> None:
        try:
            self._file = os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab", buffering=0)
        except OSError as error:
            raise SettingsError([f"QWEN_CAPTURE_FILE: cannot write {path}: {error.strerror}"]) from None
        self._room = max_bytes - path.stat().st_size
        self._log = log
        self._writer = ThreadPoolExecutor(1, "capture")  # a slow disk must not hold up replies

    def start(self, api: str, request: bytes, hold: Hold) -> "Recording | None":
        return Recording(self, api, request, Body(hold)) if self._room > 0 else None

    def append(self, line: bytes) -> None:
        if len(line) > self._room:
            self._log.write("warning", "capture_skipped", message="the exchange does not fit in QWEN_CAPTURE_MAX_BYTES")
            self._room *= self._room > 1 << 16  # what is left is too little to keep trying
            return
        self._room -= len(line)
        asyncio.get_running_loop().run_in_executor(self._writer, self._file.write, line).add_done_callback(
            self._written
        )

    def _written(self, write: "asyncio.Future[int]") -> None:
        if error := write.exception():
            self._room = 0
            self._log.write("warning", "capture_stopped", message=str(error))


@dataclass(slots=True)
class Recording:
    """Request and reply are saved as text, as they came, so that `audit` judges the very same bytes."""

    capture: Capture
    api: str
    request: bytes
    reply: Body | None

    def add(self, piece: bytes) -> None:
        try:
            if self.reply:
                self.reply.add(piece)
        except (TooLargeError, OverloadedError):
            self.reply = None

    def save(self, faults: Sequence[Fault], request_id: str) -> None:
        if not self.reply or not self.reply.size or any(fault.reason is ModelReason.CLIENT_GONE for fault in faults):
            return
        entry = {
            "format": FORMAT,
            "time": now(),
            "request_id": request_id,
            "api": self.api,
            "verdict": verdict_of(faults).value,
            "faults": codes_of(faults),
            "request": self.request.decode(errors="surrogateescape"),
            "response": self.reply.take().decode(errors="surrogateescape"),
        }
        self.capture.append(jsontext.dumps(entry) + b"\n")
