"""Reads the files, judges what they hold and prints the report."""

import functools
import json
import os
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from proxy.audit import files, report, stored
from proxy.audit.outcome import judge
from proxy.audit.stored import BadEntryError, Stored
from proxy.audit.tally import Tally
from shims.apis import Policy
from shims.faults import Verdict

ALL_VALID, FAULTS_FOUND, NOT_ALL_READ = 0, 1, 2

_UNWRAPPED = 1000  # columns, so that a row of a table stays one line in a pipe


class Audit:
    """`api` serves for exchanges that name none."""

    def __init__(self, policy: Policy, api: str | None) -> None:
        self._policy, self._api, self._tally = policy, api, Tally()
        self._errors = Console(stderr=True, soft_wrap=True)

    def read_pair(self, request: BinaryIO, response: BinaryIO) -> None:
        entry = {"request": files.text_of(request).read(), "response": files.text_of(response).read()}
        self._add(response.name, functools.partial(stored.from_entry, entry, self._api))

    def read_log(self, file: BinaryIO, only_line: int | None) -> None:
        text = files.text_of(file)
        for number, line in self._with_progress(file, files.entries(text)):
            if only_line in (None, number):
                self._add(f"{file.name}:{number}", functools.partial(stored.from_line, line, self._api))
            if only_line and number >= only_line:
                break
        text.detach()  # the file is the caller's to close

    def finish(self, *, as_json: bool) -> int:
        """Returns the exit status."""
        tally, console = self._tally, Console(highlight=False)
        if as_json:
            print(json.dumps(report.as_json(tally), indent=2))
        else:
            if not console.is_terminal:
                console.width = _UNWRAPPED
            for part in report.as_text(tally):
                console.print(part)
        if tally.bad_count or not tally.exchanges:
            self._errors.print(report.plain(f"exchanges judged: {tally.exchanges}; not readable: {tally.bad_count}"))
            return NOT_ALL_READ
        return ALL_VALID if tally.verdicts[Verdict.VALID] == tally.exchanges else FAULTS_FOUND

    def _add(self, place: str, read: Callable[[], Stored]) -> None:
        try:
            self._tally.add(place, judge(read(), self._policy))
        except BadEntryError as error:
            self._tally.refuse(place, str(error))
            self._errors.print(report.plain(f"{place}: {error}"))

    def _with_progress(self, file: BinaryIO, entries: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
        if not self._errors.is_terminal:
            yield from entries
            return
        size = os.fstat(file.fileno()).st_size if file.seekable() else None
        columns = TextColumn("line {task.fields[line]:,}"), BarColumn(), TaskProgressColumn()
        with Progress(*columns, console=self._errors, transient=True) as progress:
            task = progress.add_task("", total=size, line=0)
            for entry in entries:
                progress.update(task, completed=file.tell() if size else 0, line=entry[0])
                yield entry
