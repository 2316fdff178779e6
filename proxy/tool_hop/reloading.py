"""Puts changed contract files in force, without a restart. Files that would not start a sidecar change nothing."""

import asyncio
import contextlib
import hashlib
import os
from pathlib import Path

from proxy.lifecycle import last_good
from proxy.resources import Resources
from proxy.settings import Settings, SettingsError, ToolSettings, load
from proxy.tool_hop.hop import ToolHop
from proxy.tool_hop.terms import Terms

POLL_SECONDS = 1
RETRY_SECONDS = 3  # for files that were refused
SETTLE_SECONDS = 0.2  # a file that is being written can be a sound contract that lacks its last changes

_Marks = list[tuple[int, ...] | None]


def digest_of(tool: ToolSettings, pod: Settings) -> str | None:
    """Of the contract files that apply to a tool, and the files that they name."""
    shared = pod.contracts_file
    applies = shared is not None and (shared.contract.is_of_envelopes or shared is tool.own_contract)
    digests = [file.digest for file in (shared if applies else None, tool.contracts_file) if file]
    return hashlib.sha256("".join(digests).encode()).hexdigest()[:12] if len(digests) > 1 else next(iter(digests), None)


class Reloader:
    def __init__(self, resources: Resources, hop: ToolHop) -> None:
        self._hop, self._log, self._metrics = hop, resources.log, resources.metrics
        self._in_force, self._state = resources.settings, resources.state
        self._refusal: tuple[_Marks, list[str]] | None = None
        self._asked = asyncio.Event()
        self.digests: dict[str, str | None] = {}
        self._publish()
        self._metrics.contract_refused.set(bool(self._in_force.refused))
        if self._in_force.contract_files:
            last_good.keep(self._in_force, self._state)
            self._task = asyncio.create_task(self._watch())

    def ask(self) -> None:
        """Reads the files now, whether or not they seem to have changed."""
        self._asked.set()

    async def _watch(self) -> None:
        """Files are touched only in a thread, since a volume can hang."""
        if problems := list(self._in_force.refused):
            self._refuse(await asyncio.to_thread(_marks, self._in_force), problems)
        marks = None  # they may have changed since they were read at start-up
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._asked.wait(), RETRY_SECONDS if self._refusal else POLL_SECONDS)
            is_asked = self._asked.is_set()
            self._asked.clear()
            # A refused contract may be waiting for a file that only it names, which cannot be known here.
            if is_asked or self._refusal or marks != await asyncio.to_thread(_marks, self._in_force):
                try:
                    marks = await self._reload(is_asked)
                except Exception as error:
                    self._log.internal_error(error)
                    marks = await asyncio.to_thread(_marks, self._in_force)

    async def _reload(self, is_asked: bool) -> _Marks | None:
        """Returns the marks of the files as they were read, or None if they have to be read again."""
        known = self._in_force
        marks = await asyncio.to_thread(_marks, known)
        await asyncio.sleep(SETTLE_SECONDS)
        try:
            loaded = await asyncio.to_thread(load, os.environ)
            problems = last_good.changed_readers(known, loaded)
        except SettingsError as error:
            loaded, problems = known, error.problems
        if marks != await asyncio.to_thread(_marks, known):  # what was read may be of two versions
            return None
        if problems:
            self._refuse(marks, problems)
        elif is_asked or self._refusal or _digests(loaded) != _digests(known):
            await asyncio.to_thread(last_good.keep, loaded, self._state)
            self._put_in_force(loaded)
        return marks

    def _refuse(self, marks: _Marks, problems: list[str]) -> None:
        if self._refusal != (marks, problems):
            self._refusal = marks, problems
            self._metrics.contract_refused.set(1)
            self._metrics.contract_reloads["failed"].inc()
            self._log.write("error", "contract_refused", message="\n".join(problems))

    def _put_in_force(self, loaded: Settings) -> None:
        """A tool whose terms stay the same keeps them, and with them the shapes that were learned."""
        known, other = self._in_force, self._hop.other
        has_other_versions = _version_names(known) != _version_names(loaded)
        changed = {
            tool: Terms.of(loaded.tools[name], loaded)
            for name, tool in self._hop.tools.items()
            if has_other_versions or digest_of(loaded.tools[name], loaded) != self.digests[name]
        }
        other.put_in_force(Terms.of(ToolSettings(other.name, loaded.envelopes), loaded))
        for tool, terms in changed.items():
            tool.put_in_force(terms)
        self._in_force, self._refusal = loaded, None
        self._metrics.contract_refused.set(0)
        self._publish()
        self._metrics.contract_reloads["ok"].inc()
        in_force = {name: digest for name, digest in self.digests.items() if digest}
        self._log.write("info", "contract_reloaded", digests=in_force)
        for warning in (each for file in loaded.contract_files for each in file.warnings):
            self._log.write("warning", "contract_warning", message=warning)

    def _publish(self) -> None:
        self.digests = {name: digest_of(tool, self._in_force) for name, tool in self._in_force.tools.items()}
        self._metrics.contract_info.clear()
        for name, digest in self.digests.items():
            if digest:
                self._metrics.contract_info.labels(name, digest).set(1)


def _digests(settings: Settings) -> list[str]:
    return [file.digest for file in settings.contract_files]


def _version_names(settings: Settings) -> list[str]:
    return [version.name for version in settings.envelopes.versions]


def _marks(settings: Settings) -> _Marks:
    """What changes when a file is written, or a link on the way to it is swapped."""
    marks: _Marks = []
    for file in settings.contract_files:
        for path in (Path(file.name), *(Path(file.name).parent / name for name in file.named)):
            try:
                found = path.stat()
                marks.append((found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns))
            except OSError:
                marks.append(None)
    return marks
