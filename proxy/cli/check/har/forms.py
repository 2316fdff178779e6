"""What a recorded call becomes in each version. Nothing is sent."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from msgspec import structs

from proxy.cli.check import outline, review
from proxy.cli.check.har.archive import Answer
from proxy.cli.check.har.credentials import Censor
from proxy.cli.check.har.differences import Finding, Kind
from proxy.cli.check.outline import Outline
from proxy.tool_hop import outgoing
from proxy.tool_hop.flow import Flow
from shims.contracts import engine
from shims.contracts.chain import Chain
from shims.contracts.changes import Move
from shims.contracts.fields import HEADER, INPUT, QUERY, Fields, Target
from shims.contracts.routes import Pattern, has_dot_segment
from shims.faults import ToolResponseError
from shims.http import forms, request_bodies, requests
from shims.http.documents import Payload, Scope, WayBack
from shims.http.requests import Options, Request
from shims.json import JsonError, Raw, exact
from shims.json.editing import closed
from shims.json.paths import Path


@dataclass(frozen=True, slots=True)
class Form:
    """As it may be printed."""

    versions: tuple[str, ...]
    call: str | None  # its method, path and parameters. None if these versions have no form of it
    edits: tuple[str, ...] = ()  # +input.added, -input.removed and ~input.changed


class Forms:
    """`body` is None if it was not recorded."""

    def __init__(self, flow: Flow, body: bytes | None) -> None:
        request, self._flow = flow.request, flow
        self._source, self._reader = flow.terms.source, flow.reader
        self.lineage = requests.lineage_of(self._source, self._reader, request.method, request.rest, request.query)
        self._steps = self.lineage.steps if self.lineage else None
        names = self.lineage.header_names if self.lineage else frozenset()
        needs = flow.terms.router.needs(self.lineage, self._reader)
        self._given = outgoing.as_given(request, structs.replace(needs, header_names=needs.header_names | names), body)
        self._by_rank: dict[int, Request] = {}
        self._problems: dict[int, str] = {}
        for rank in self.lineage.ranks if self.lineage else ():
            try:
                self._by_rank[rank] = self._planned(Options(rank=rank), writer=None).forms[0][0]
            except ToolResponseError as error:
                self._problems[rank] = error.message

    def shown(self, censor: Censor) -> Iterator[Form]:
        """Versions that share a form are together."""
        names: dict[tuple[str | None, tuple[str, ...]], list[str]] = {}
        for rank, name in enumerate(self.lineage.contract.names if self.lineage else ()):
            form = self._by_rank.get(rank)
            call = censor.target(form.method, form.path, form.query) if form else None
            edits = dict.fromkeys(sign + censor.path(path) for sign, path in (self._edits(form) if form else ()))
            names.setdefault((call, tuple(edits)), []).append(name)
        return (Form(tuple(versions), *form) for form, versions in names.items())

    def obstacles(self, censor: Censor) -> Iterator[Finding]:
        """Why the sidecar would not send the call, or not to a replica of some version."""
        try:
            self._flow.allow(self._flow.tool.methods)
            if has_dot_segment(self._given.path):
                yield Finding(Kind.NOT_SENDABLE, "the path has a dot segment")
            needs = self._flow.terms.router.needs(self.lineage, self._reader)
            if not (needs.head or needs.protobuf):
                return
            served = {rank for _, ranks in self._planned(Options(), self._source.writer).forms for rank in ranks}
        except ToolResponseError as error:
            yield Finding(Kind.NOT_SENDABLE, censor.message(error.message))
            return
        for rank in sorted(self._problems.keys() - served) if self._source.writer is None else ():
            assert self.lineage
            said = f"version {self.lineage.contract.names[rank]}: {censor.message(self._problems[rank])}"
            yield Finding(Kind.NOT_SENDABLE, said)

    def routes_reached(self) -> Iterator[tuple[int, int, Pattern | str]]:
        """The version's rank, the route's place in it, and the `match`."""
        for rank, step in enumerate(self._steps or ()):
            assert self.lineage
            form = self._by_rank.get(rank)
            for place in {*step.places, *([] if step.mover is None else [step.mover])} if step else ():
                keys = self.lineage.contract.versions[rank].routes[place].keys
                matching = [key for key in keys if form and isinstance(key, Pattern) and _matches(key, form)]
                yield from ((rank, place, key) for key in matching or keys)

    def changes_tried(self, answer: Answer | None) -> Iterator[tuple[int, str, bool]]:
        """The rank and the label of each change to the request or the result, and whether it finds work there."""
        if self.lineage is None:
            return
        rank, request, result = self._reader.rank, self.lineage.request, self.lineage.result
        with contextlib.suppress(ToolResponseError, JsonError):
            roots = self._roots(self._given)
            fields = Fields(dict(roots), tuple(roots), Target(self._given.method, self._given.path))
            yield from _tried(request, {(at, change.label) for at, change, _ in review.met_in(request, fields, rank)})
        if answer and answer.body and answer.status < 300:
            payload = Payload(answer.body, answer.headers.get("Content-Type", ""), way=WayBack(self._steps))
            reached = review.reached_by(review.Sample("", payload, self._source, result, rank))
            yield from () if reached is None else _tried(result, reached)

    def _planned(self, options: Options, writer: int | None) -> requests.Sending:
        """A body that the contract has nothing to do in stays unread, as it does in the sidecar."""
        source = replace(self._source, writer=writer)
        needs = requests.needs_of(
            replace(source, writer=options.rank) if options.rank is not None else source, self._reader, self.lineage
        )
        is_read = needs.body or needs.protobuf or not self._given.body
        given = self._given if is_read else structs.replace(self._given, body=None)
        return requests.plan(given, source, self._reader, self._steps, options)

    def _edits(self, form: Request) -> Iterator[tuple[str, Path]]:
        """Parameters that come and go are left out, since the form's target shows them."""
        given = self._given
        whole = structs.replace(
            form,
            headers=given.headers if form.headers is None else form.headers,
            body=given.body if form.body is None else form.body,
        )
        if whole == given:
            return
        before, after = self._outline(given), self._outline(whole)
        for sign, one, other in (("-", before, after), ("+", after, before)):
            for path in one:
                is_outermost = len(path) == 2 or (len(path) > 2 and path[:-1] in other)
                if path not in other and is_outermost and path[0] != QUERY:
                    yield sign, path
        for path, values in before.items():
            are_containers = all(isinstance(each, dict | list) for each in (*values, *after.get(path, ())))
            if after.get(path, values) != values and not are_containers:
                yield "~", path

    def _outline(self, request: Request) -> Outline:
        found: Outline = {}
        for root, value in self._roots(request).items():
            found |= outline.of_value(exact.loads(bytes(value)), root)
        return found

    def _roots(self, request: Request) -> dict[str, Raw]:
        roots = {QUERY: forms.Form(request.query).value, HEADER: forms.object_of(request.headers or ())}
        scope = Scope(self.lineage.request if self.lineage else self._source.envelopes.request, self._reader.rank)
        with contextlib.suppress(ToolResponseError, JsonError):
            body = request.body and request_bodies.read(request.body, request.content_type, scope, must_parse=False)
            roots |= {INPUT: closed(body.value)} if body else {}
        return roots


def _tried(chain: Chain, reached: set[tuple[int, str]]) -> Iterator[tuple[int, str, bool]]:
    for rank, part in enumerate(chain.parts):
        labels = (change.label for change in part.changes if not isinstance(change, Move))
        yield from ((rank, label, (rank, label) in reached) for label in labels)


def _matches(pattern: Pattern, form: Request) -> bool:
    query = engine.query_of(Fields({QUERY: forms.Form(form.query).value}))
    return pattern.matches(Target(form.method, form.path), query)
