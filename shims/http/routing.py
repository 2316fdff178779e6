"""Finds what a contract asks of a call, from its method and its URL alone.

Most calls differ from an earlier one only in their ids. Those share what was found for it, its forms included.
"""

import functools
import re

from msgspec import Struct, structs

from shims.contracts.fields import Target
from shims.contracts.lineage import Lineage
from shims.faults import ToolResponseError
from shims.http import requests
from shims.http.documents import Reader, Source
from shims.http.requests import Needs, Request, Sending

REMEMBERED_PATHS = 512
MAX_PATH_CHARACTERS = 300  # of one that is remembered

_PLAIN_ID = re.compile(r"[\w-]+", re.ASCII)  # it is written alike wherever in a path it goes


class Course(Struct, frozen=True):
    lineage: Lineage | None
    needs: Needs
    sending: Sending | None = None  # if nothing but the path and the method decide that


class Router:
    def __init__(self, source: Source) -> None:
        self._source, self._lineages = source, source.contract_file.lineages if source.contract_file else None
        self._needs: dict[tuple[Lineage | None, int, int], Needs] = {}
        self._remembered = functools.lru_cache(REMEMBERED_PATHS)(self._of_outline)

    def course(self, reader: Reader, method: str, path: str, query: str) -> Course:
        lineages, found = self._lineages, None
        if lineages and lineages.has_routes and len(path) <= MAX_PATH_CHARACTERS and "~" not in path:
            outline, ids = _without_ids(path, lineages.contract.words)
            found = self._remembered(reader, method, outline)
        if found is None:
            lineage = requests.lineage_of(self._source, reader, method, path, query)
            return Course(lineage, self.needs(lineage, reader))
        if (sending := found.sending) is None:
            return found
        filled = [(Request(form.method, _with_ids(form.path, ids), query), ranks) for form, ranks in sending.forms]
        return Course(found.lineage, found.needs, structs.replace(sending, forms=filled))

    def needs(self, lineage: Lineage | None, reader: Reader) -> Needs:
        key = lineage, reader.rank, reader.version.rank
        if (needs := self._needs.get(key)) is None:
            needs = self._needs[key] = requests.needs_of(self._source, reader, lineage)
        return needs

    def _of_outline(self, reader: Reader, method: str, outline: str) -> Course | None:
        """None if the calls of this path differ by their queries."""
        assert self._lineages
        if self._lineages.depends_on_query(Target(method, outline), reader.rank):
            return None
        lineage = requests.lineage_of(self._source, reader, method, outline)
        needs = self.needs(lineage, reader)
        if not (lineage and needs.is_only_moved):
            return Course(lineage, needs)
        try:
            sending = requests.plan(Request(method, outline), self._source, reader, lineage.steps)
        except ToolResponseError:  # planning the call itself will say why
            return Course(lineage, needs)
        return Course(lineage, needs, sending)


def _without_ids(path: str, words: frozenset[str] | None) -> tuple[str, list[str]]:
    """The path with `~0~`, `~1~` and so on for the segments that no pattern spells out, and those segments.

    No move encodes such a stand-in.
    """
    if words is None:
        return path, []
    segments, ids = path.split("/"), list[str]()
    for place, segment in enumerate(segments):
        if segment and segment not in words and _PLAIN_ID.fullmatch(segment):
            if segment not in ids:
                ids.append(segment)
            segments[place] = f"~{ids.index(segment)}~"
    return "/".join(segments), ids


def _with_ids(outline: str, ids: list[str]) -> str:
    for number, text in enumerate(ids):
        outline = outline.replace(f"~{number}~", text)
    return outline
