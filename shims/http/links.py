"""A URL in an answer, as the reader's version has that route."""

import contextlib
import functools
import re
from collections.abc import Collection

from shims.contracts import engine
from shims.contracts.changes import Change, Convert, Move, Presence, Rename
from shims.contracts.detection import Reading
from shims.contracts.fields import QUERY, Fields, Node, Target
from shims.contracts.lineage import Lineage, Lineages
from shims.contracts.migration import Migration, Rules
from shims.faults import ToolResponseError
from shims.http.documents import WayBack
from shims.http.forms import Form
from shims.json import Raw, exact
from shims.json.editing import Value, closed, type_of
from shims.json.paths import RESULT

_MORE_PARAMETERS = re.compile(r"\{&[\w,.*]++\}\Z")  # as HAL writes them: RFC 6570 section 3.2.9
_OF_A_LINK = Rules(is_request=True, adds_defaults=False)


def moved(lineages: Lineages, writers: Collection[int], reader: int, target: str, method: str = "GET") -> str:
    """`target` is a path and a query below the tool's URL, which one of the versions `writers` takes with `method`.

    Where the answer has not told its version, the URL itself may: only what shows in it is changed.
    """
    if template := _MORE_PARAMETERS.search(target):
        return moved(lineages, writers, reader, target[: template.start()], method) + template[0]
    for writer in sorted(set(writers) - {reader}, key=lambda rank: abs(rank - reader)):
        with contextlib.suppress(ToolResponseError):
            if (found := _moved_from(lineages, writer, reader, target, method, reader not in writers)) != target:
                return found
    return target


def relink_body(found: Reading, lineage: Lineage, reader: int, way: WayBack, writers: Collection[int]) -> None:
    """For the fields that the contract names in `links`. `writers` decide where the answer does not."""
    possible = [rank for rank in found.possible if rank in writers] or found.possible
    move = functools.partial(moved, lineage.lineages, possible, reader)

    @functools.lru_cache(64)
    def relinked(url: str) -> str:
        return way.relink(url, move) if way.relink else move(url) if url.startswith("/") else url

    def replaced(value: Value) -> Value:
        url = exact.text_in(closed(value)) if type_of(value) == "string" else ""
        if not url or relinked(url) == url:
            return value
        found.changed.add(RESULT)
        new = Raw(exact.dumps(relinked(url)))
        return value.holding(new) if isinstance(value, Node) else new

    for path in {lineage.result.path_in(path, rank, reader) for rank, path in lineage.links}:
        found.fields.replace(path, lambda values: list(map(replaced, values)))


def _moved_from(lineages: Lineages, writer: int, reader: int, target: str, method: str, is_sure: bool) -> str:
    path, _, text = target.partition("?")
    chain = lineages.follow(Fields({QUERY: Form(text).value}, (QUERY,), Target(method, path)), writer).request
    changes, query = list(filter(_is_in_a_url, chain.between(writer, reader))), Form(text, chain.changes)
    fields, migration = Fields({QUERY: query.value}, (QUERY,), Target(method, path)), Migration(_OF_A_LINK)
    if not is_sure:  # values are changed only if a name or a path shows that the URL is the writer's
        names, trial = [each for each in changes if isinstance(each, Move | Rename)], Migration(_OF_A_LINK)
        engine.migrate(names, fields.copy(), trial)
        if not trial.changed:
            return target
    for change in changes:
        engine.apply(change, fields, migration)
    if migration.failure and "{" not in text:  # the caller fills in `t={t}` with a value of its own version
        return target
    assert isinstance(fields.target, Target)
    if (fields.target.method == "GET") != (method == "GET") or not migration.changed:
        return target
    text = query.written(fields.roots[QUERY]) if QUERY in migration.changed else text
    return f"{fields.target.path}?{text}" if text else fields.target.path


def _is_in_a_url(change: Change) -> bool:
    is_of_the_query = all(path[0] == QUERY for path in change.paths) and not isinstance(change, Convert | Presence)
    return is_of_the_query or isinstance(change, Move)
